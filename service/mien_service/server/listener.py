"""The API's listening socket and its uvicorn server."""

import gc
import socket

from mien.core.errors import MienError
from mien_service.server.keys import ApiKeys
from mien_worker.logs import configure_logging, log_event
from mien_worker.settings import Settings


def bind_listener(host: str, port: int) -> socket.socket:
    """Return a TCP socket bound to `host` and `port`, or raise MienError `cannot_listen`."""
    listener = socket.socket(
        socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP
    )
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise MienError(
            "cannot_listen",
            f"Cannot listen on {host} port {port}: {error.strerror}. Try another --port or --host.",
        ) from None
    return listener


def get_local_url(listener: socket.socket) -> str:
    """Return the URL of `listener`, with a wildcard address replaced by loopback."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def run_api(settings: Settings, keys: ApiKeys, listener: socket.socket) -> None:
    """Serve the API on the bound socket `listener` until the process is signalled to stop."""
    import uvicorn

    from mien_service.api.app import create_app
    from mien_service.server import connections

    configure_logging()
    max_connections = connections.reserve_descriptors(settings.max_connections)
    log_event("API started", max_connections=max_connections)
    config = uvicorn.Config(
        create_app(settings, keys),
        http=connections.create_limited_protocol(max_connections),
        backlog=connections.ACCEPT_BATCH_SIZE,
        log_config=None,
        access_log=False,
        server_header=False,
        ws="websockets-sansio",
        # Up to this size, an image that is too large gets an error and its session continues.
        ws_max_size=2 * settings.live_max_image_bytes,
        ws_per_message_deflate=False,  # Images are already compressed.
        timeout_keep_alive=75,
        timeout_graceful_shutdown=2,
    )
    gc.freeze()  # Each full collection would otherwise stall requests to scan every module.
    connections.DeepBacklogServer(config).run([listener])
