"""The limit on the API's open connections, which keeps it from running out of file descriptors."""

import asyncio
import resource
import socket
from contextlib import suppress
from typing import Any

import uvicorn
from starlette.types import Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from mien.core.errors import MienError
from mien_service.api.problems import build_problem_response

ACCEPT_BATCH_SIZE = 16
"""asyncio accepts this many connections at a time, before any of them can be refused."""
_LISTEN_BACKLOG = 2048
_DESCRIPTORS_PER_CONNECTION = 2  # The socket, and a file that is uploaded or downloaded.
# Connections past the limit are kept until they have sent a request and received its 503.
_MAX_EXCESS_CONNECTIONS = 128
_EXCESS_TIMEOUT_SECONDS = 5
# For the excess connections, Redis, S3, webhooks and plots.
_RESERVED_DESCRIPTORS = 384


def reserve_descriptors(max_connections: int) -> int:
    """Raise the soft limit on open files. Returns how many of `max_connections` it allows."""
    needed = max_connections * _DESCRIPTORS_PER_CONNECTION + _RESERVED_DESCRIPTORS
    soft, hard = (
        needed if limit == resource.RLIM_INFINITY else limit
        for limit in resource.getrlimit(resource.RLIMIT_NOFILE)
    )
    if soft < needed:
        with suppress(ValueError, OSError):
            hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(needed, hard), hard_limit))
            soft = min(needed, hard)
    allowed = (soft - _RESERVED_DESCRIPTORS) // _DESCRIPTORS_PER_CONNECTION
    return min(max_connections, max(allowed, ACCEPT_BATCH_SIZE))


def create_limited_protocol(max_connections: int) -> type[asyncio.Protocol]:
    """Return uvicorn's HTTP protocol, changed to answer 503 past `max_connections`.

    uvicorn's own limit would log each refusal, refuse `/healthz` and keep silent connections.
    """
    error = MienError(
        "too_many_connections", f"The API is at its limit of {max_connections:,} open connections."
    )

    class LimitedProtocol(HttpToolsProtocol):
        def connection_made(self, transport: Any) -> None:
            super().connection_made(transport)
            excess_count = len(self.connections) - max_connections
            if excess_count > _MAX_EXCESS_CONNECTIONS:
                transport.write(_format_refusal(error))
                transport.close()
            elif excess_count > 0:
                self.app = self._refuse_request
                self.loop.call_later(_EXCESS_TIMEOUT_SECONDS, transport.close)

        async def _refuse_request(self, scope: Scope, receive: Receive, send: Send) -> None:
            async def send_and_close(message: Any) -> None:
                if message["type"] == "http.response.start":
                    message["headers"] = [*message["headers"], (b"connection", b"close")]
                await send(message)

            is_exempt = scope["path"] == "/healthz"
            app = self.config.loaded_app if is_exempt else build_problem_response(error)
            await app(scope, receive, send_and_close)

    return LimitedProtocol


class DeepBacklogServer(uvicorn.Server):
    """A server whose listen backlog is not tied to `ACCEPT_BATCH_SIZE`, as it is in asyncio."""

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        for listener in sockets or []:
            listener.listen(_LISTEN_BACKLOG)


def _format_refusal(error: MienError) -> bytes:
    response = build_problem_response(error)
    headers = b"".join(b"%b: %b\r\n" % header for header in response.raw_headers)
    head = b"HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\n%b\r\n" % headers
    return head + response.body
