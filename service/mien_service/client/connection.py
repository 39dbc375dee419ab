"""HTTP requests that retry transient failures and raise every failure as a `MienError`."""

import random
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from typing import TYPE_CHECKING, Any

import httpx
from pydantic import ValidationError
from pydantic_core import from_json

from mien.core.errors import MienError
from mien.core.retry import call_with_retries
from mien.tasks.jobs import Problem
from mien_service.hosts import is_loopback

if TYPE_CHECKING:
    from websockets.sync.client import ClientConnection

_TRANSIENT_STATUSES = (408, 429, 502, 503, 504)
# A long poll lasts up to 30 s, and rendering the plot of a long recording can take longer.
_TIMEOUT = httpx.Timeout(120, connect=10)
_MAX_BACKOFF_SECONDS = 10


class _TransientError(MienError):
    """A failure after which the same request may succeed."""


class Connection:
    """A connection pool for the service at `url`. Retries stop after `retry_seconds`."""

    def __init__(self, url: str, api_key: str | None, retry_seconds: float) -> None:
        base_url = _parse_url(url)
        key = (api_key or "").strip()
        if not (key.isascii() and key.isprintable()):
            raise MienError("unauthorized", "The API key must be printable ASCII.")
        self._http = httpx.Client(
            base_url=base_url,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=_TIMEOUT,
            # Recordings addressed to this machine must not be sent to HTTP_PROXY.
            trust_env=base_url.scheme == "https" or not is_loopback(base_url.host),
        )
        self._display_url = str(base_url.copy_with(userinfo=b""))
        self._has_key = bool(key)
        self._retry_seconds = retry_seconds
        self._has_responded = False

    def close(self) -> None:
        self._http.close()

    def request_json(self, method: str, route: str, **arguments: Any) -> Any:
        """Return the parsed response body, or None if there is no content."""
        return self.send_request(method, route, self._read_json, **arguments)

    def send_request[T](
        self, method: str, route: str, read_body: Callable[[httpx.Response], T], **arguments: Any
    ) -> T:
        """Repeat an idempotent request until `read_body` has consumed a complete response.

        `arguments` are passed to httpx. Returns the value of `read_body`.
        """
        attempts = count()
        retry_after = 0

        def send_once() -> T:
            nonlocal retry_after
            is_retry, retry_after = next(attempts) > 0, 0
            try:
                with self._http.stream(method, route, **arguments) as response:
                    self._has_responded = True
                    # A 404 for a repeated DELETE means that an earlier attempt succeeded.
                    is_deleted = is_retry and method == "DELETE" and response.status_code == 404
                    if response.is_success or is_deleted:
                        return read_body(response)
                    error = self._parse_error(response)
            except httpx.RequestError as request_error:
                raise self._make_unreachable_error(request_error) from None
            if response.status_code not in _TRANSIENT_STATUSES and error.code != "rows_gone":
                raise error
            if (header := response.headers.get("retry-after", "")).isdecimal():
                retry_after = int(header)
            raise _TransientError(error.code, error.message)

        return call_with_retries(
            send_once,
            is_transient=lambda error: isinstance(error, _TransientError),
            delays=(_compute_backoff(index) + retry_after for index in count()),
            timeout=self._retry_seconds,
        )

    @contextmanager
    def open_websocket(self, route: str) -> Iterator[ClientConnection]:
        """Yield a WebSocket with the same key, proxy rule and errors as a request. No retries."""
        from websockets.exceptions import InvalidStatus, WebSocketException
        from websockets.sync.client import connect

        request = self._http.build_request("GET", route)
        scheme = "wss" if request.url.scheme == "https" else "ws"
        with ExitStack() as stack:
            try:
                opening = connect(
                    str(request.url.copy_with(scheme=scheme)),
                    ssl=httpx.create_ssl_context() if scheme == "wss" else None,
                    additional_headers={"Authorization": request.headers["authorization"]}
                    if self._has_key
                    else None,
                    proxy=self._http.trust_env or None,
                    compression=None,
                    max_size=None,
                )
                websocket = stack.enter_context(opening)
            except InvalidStatus as error:
                refusal = error.response
                response = httpx.Response(refusal.status_code, content=bytes(refusal.body))
                raise self._parse_error(response) from None
            except (OSError, WebSocketException) as error:
                raise MienError(
                    "unreachable", f"{self._display_url} is unreachable: {error}."
                ) from None
            yield websocket

    def _read_json(self, response: httpx.Response) -> Any:
        if response.status_code in (204, 404):
            return None
        try:
            return from_json(response.read())
        except ValueError:
            raise self._make_unexpected_response_error(response) from None

    def _parse_error(self, response: httpx.Response) -> MienError:
        try:
            problem = Problem.model_validate_json(response.read())
        except ValidationError:
            return self._make_unexpected_response_error(response)
        if problem.code == "unauthorized" and not self._has_key:
            return MienError(problem.code, "This server needs an API key: set MIEN_API_KEY.")
        return MienError(problem.code, problem.detail)

    def _make_unreachable_error(self, error: httpx.RequestError) -> MienError:
        cause = str(error).rstrip(".") or type(error).__name__
        message = f"{self._display_url} is unreachable: {cause}."
        # A URL that has never responded is more likely mistyped than restarting.
        if not self._has_responded and isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
            return MienError("unreachable", message)
        return _TransientError("unreachable", message)

    def _make_unexpected_response_error(self, response: httpx.Response) -> MienError:
        status = f"{response.status_code} {response.reason_phrase}"
        location = response.headers.get("location")
        redirect = f" It redirects to {location}." if location else ""
        return MienError(
            "unexpected_answer",
            f"{self._display_url} returned {status}, which is not a Mien API response.{redirect}",
        )


def _compute_backoff(retry_index: int) -> float:
    """Return an exponential delay in seconds, with jitter."""
    seconds: float = min(0.2 * 2 ** min(retry_index, 10), _MAX_BACKOFF_SECONDS)
    return seconds * random.uniform(0.5, 1)


def _parse_url(url: str) -> httpx.URL:
    try:
        parsed = httpx.URL(url.strip())
        if parsed.scheme in ("http", "https") and parsed.host:
            return parsed
    except httpx.InvalidURL:
        pass
    # The URL is not quoted, because it may contain a password.
    raise MienError("invalid_url", "The server URL must have the form http://HOST:PORT.")
