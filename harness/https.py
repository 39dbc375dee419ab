"""An HTTPS file server on loopback, with a certificate authority of its own."""

import ssl
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import trustme


class Reply(NamedTuple):
    body: bytes = b""
    status: int = 200
    headers: dict | None = None
    """A value of None omits the header. By default `Content-Length` is that of `body`."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, dict(self.headers)))
        replies = self.server.replies.get(self.path.partition("?")[0], [Reply(status=404)])
        reply = replies.pop(0) if len(replies) > 1 else replies[0]
        self.send_response(reply.status)
        for name, value in ({"Content-Length": len(reply.body)} | (reply.headers or {})).items():
            if value is not None:
                self.send_header(name, str(value))
        with suppress(OSError):
            self.end_headers()
            self.wfile.write(reply.body)

    def log_message(self, *_):
        pass


def create_authority(path):
    """Return a certificate authority, and write its certificate to `path` for SSL_CERT_FILE."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(path)
    return authority


@contextmanager
def run_https_server(authority, address="127.0.0.1", names=()):
    """Yield a server whose certificate is for `names`, by default for `address`.

    `replies` maps a path to a list of `Reply`, of which the last repeats. `requests` records each
    request's path and headers, and `url` is the base URL.
    """
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(*names or [address]).configure_cert(context)
    with ThreadingHTTPServer((address, 0), _Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.replies, server.requests = {}, []
        server.url = f"https://{address}:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
