"""Authenticates a request before its body is read, and adds security headers to the response."""

import re
from base64 import urlsafe_b64decode
from collections.abc import Collection

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mien.core.errors import MienError
from mien_service.api.problems import build_problem_response
from mien_service.hosts import is_loopback
from mien_service.live_protocol import KEY_SUBPROTOCOL_PREFIX
from mien_service.server.keys import ApiKeys
from mien_worker.jobs.schema import OPERATOR

PROTECTED_PATH_PATTERN = re.compile(r"/(v1|metrics)\b")
_HOST_PATTERN = re.compile(r"\[(?P<ipv6>[0-9a-f:]+)\](:\d+)?|(?P<name>[^:]+)(:\d+)?", re.IGNORECASE)
_PAGE_CSP = (
    "default-src 'self'; img-src 'self' blob: data:; media-src 'self' blob:; "
    "connect-src 'self' blob:; object-src 'none'; base-uri 'none'; frame-ancestors 'none'"
)
# Swagger UI is loaded from a CDN and initialised by an inline script.
_DOCS_CSP = (
    "default-src 'self' 'unsafe-inline' https://cdn.jsdelivr.net; img-src 'self' blob: data:; "
    "connect-src 'self'; frame-ancestors 'none'"
)
# SVG plots use inline styles.
_API_CSP = "default-src 'none'; style-src 'unsafe-inline'; media-src 'self'; img-src data:"


class AuthMiddleware:
    """Sets `scope["owner"]` on protected paths, and converts exceptions to problem documents.

    A WebSocket handshake is checked like a request, and is rejected with the same response.

    Parameters
    ----------
    app
        The wrapped application.
    keys
        The valid API keys. If empty, only direct local requests are accepted, as the operator.
    allowed_origins
        Other origins that may call a service without keys.
    """

    def __init__(self, app: ASGIApp, keys: ApiKeys, allowed_origins: Collection[str]) -> None:
        self._app = app
        self._keys = keys
        self._allowed_origins = allowed_origins

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        is_protected = bool(PROTECTED_PATH_PATTERN.match(scope["path"]))
        response_started = False

        async def send_with_headers(message: Message) -> None:
            nonlocal response_started
            response_started = True
            if message["type"].endswith("http.response.start"):
                _add_security_headers(MutableHeaders(scope=message), scope["path"], is_protected)
            await send(message)

        try:
            headers = Headers(scope=scope)
            if not self._keys:
                self._require_local_request(headers, is_protected)
            if is_protected:
                scope["owner"] = self._authenticate_owner(scope) if self._keys else OPERATOR
            elif scope["type"] == "websocket":  # The static files accept only HTTP scopes.
                raise HTTPException(404)
            await self._app(scope, receive, send_with_headers)
        except Exception as error:
            if response_started:  # The status is already sent, so abort the connection.
                raise
            await build_problem_response(error)(scope, receive, send_with_headers)

    def _authenticate_owner(self, scope: Scope) -> str:
        headers = Headers(scope=scope)
        scheme, _, token = headers.get("authorization", "").partition(" ")
        key = token.strip() if scheme.lower() == "bearer" else headers.get("x-api-key")
        key = key or _read_subprotocol_key(scope.get("subprotocols", []))
        if not key:
            raise MienError("unauthorized", "Send an API key as `Authorization: Bearer KEY`.")
        if owner := self._keys.get_owner(key):
            return owner
        raise MienError("unauthorized", "The API key is not valid.")

    def _require_local_request(self, headers: Headers, is_protected: bool) -> None:
        """Reject proxied requests, DNS rebinding and cross-site requests from a local browser."""
        host = _HOST_PATTERN.fullmatch(headers.get("host", ""))
        is_proxied = "forwarded" in headers or "x-forwarded-for" in headers
        if is_proxied or not host or not is_loopback(host["ipv6"] or host["name"]):
            raise MienError(
                "forbidden_host",
                "Without API keys, Mien accepts only direct requests to localhost. To use another "
                "host name or a proxy, set MIEN_API_KEYS.",
            )
        origin = headers.get("origin")
        if origin is None:
            is_cross_origin = headers.get("sec-fetch-site") in ("cross-site", "same-site")
        else:
            is_cross_origin = origin != f"http://{host[0]}" and origin not in self._allowed_origins
        if is_protected and is_cross_origin:
            raise MienError(
                "forbidden_origin",
                "Cross-origin requests are allowed only from the origins in MIEN_CORS_ORIGINS.",
            )


def _read_subprotocol_key(subprotocols: list[str]) -> str | None:
    for subprotocol in subprotocols:
        if subprotocol.startswith(KEY_SUBPROTOCOL_PREFIX):
            try:
                return urlsafe_b64decode(f"{subprotocol.partition('.')[2]}==").decode()
            except ValueError:
                raise MienError(
                    "unauthorized",
                    f"The key after `{KEY_SUBPROTOCOL_PREFIX}` must be in base64url.",
                ) from None
    return None


def _add_security_headers(headers: MutableHeaders, path: str, is_protected: bool) -> None:
    policy = _API_CSP if is_protected else _DOCS_CSP if path == "/docs" else _PAGE_CSP
    headers["Content-Security-Policy"] = policy
    headers["X-Content-Type-Options"] = "nosniff"
    headers["Referrer-Policy"] = "same-origin"
    headers["Cache-Control"] = "no-store" if is_protected else "no-cache"
