"""Downloading a job's inputs from HTTPS and `s3://` URLs.

A URL may contain credentials, so no message quotes one, and no library's exception propagates.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

import httpx

from mien.core.errors import MienError
from mien.core.retry import call_with_retries
from mien.registry.filesystem import open_filesystem
from mien_worker.addresses import (
    CONNECT_ERRORS,
    Allowlist,
    build_pinned_requests,
    describe_forbidden_host,
    get_client_options,
    is_host_forbidden,
    parse_http_url,
)
from mien_worker.jobs.schema import OPERATOR
from mien_worker.settings import Settings
from mien_worker.storage.media import MediaStore, get_refusal_code

type _Body = tuple[int, Iterator[bytes]]
"""The declared size in bytes, or 0, and the content."""

MAX_URL_LENGTH = 8192
_S3_SCHEME = "s3://"
_MAX_REDIRECTS = 5
_TIMEOUT = httpx.Timeout(60, connect=5)
_RETRY_DELAYS = (1, 3, 9)
_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)
# After the grace period, a slower download fails, so that a server cannot hold a worker.
_MIN_BYTES_PER_SECOND, _GRACE_SECONDS = 10_000, 120
_CHUNK_BYTES = 2**20
_SPACE_CHECK_INTERVAL_BYTES = 32 * 2**20


class _TransientError(MienError):
    """A failure that a retry may not repeat."""


def validate_input_url(url: str, noun: str, owner: str, settings: Settings) -> None:
    """Check that `owner` may use `url`, without a DNS lookup or a connection.

    `noun` names the input in messages, such as "video".

    Raises
    ------
    MienError
        `invalid_url`, or `url_forbidden` for an address outside MIEN_WEBHOOK_NETWORKS or an object
        outside the owner's MIEN_S3_PREFIXES.
    """
    if len(url) > MAX_URL_LENGTH:
        raise _create_error("invalid_url", noun, f"its URL exceeds {MAX_URL_LENGTH:,} characters")
    if url.startswith(_S3_SCHEME):
        _validate_s3_url(url, noun, owner, settings)
    else:
        _parse_https_url(url, noun, settings.webhook_networks)


class Downloader:
    """Downloads the inputs of one job of `owner`, which together may have `max_upload_bytes`.

    `report_activity` is called regularly, and raises to cancel.
    """

    def __init__(
        self, owner: str, settings: Settings, media: MediaStore, report_activity: Callable[[], None]
    ) -> None:
        self._owner, self._settings, self._media = owner, settings, media
        self._report_activity = report_activity
        self._remaining_bytes = settings.max_upload_bytes

    def download_file(self, url: str, noun: str, target: Path) -> None:
        """Write the content of `url` to `target`. A transient failure is retried three times.

        Raises
        ------
        MienError
            `download_failed`, `upload_too_large`, `empty_file`, or as `validate_input_url`, which
            also applies to each redirect and to the address of each connection.
        OSError
            If the disk is full.
        """
        validate_input_url(url, noun, self._owner, self._settings)
        self._remaining_bytes -= call_with_retries(
            partial(self._copy_content, url, noun, target),
            is_transient=lambda error: isinstance(error, _TransientError),
            delays=_RETRY_DELAYS,
            on_retry=lambda *_: self._report_activity(),
        )

    def _copy_content(self, url: str, noun: str, target: Path) -> int:
        if url.startswith(_S3_SCHEME):
            source = _open_s3_object(url, noun)
        else:
            source = _open_https_body(url, noun, self._settings.webhook_networks)
        byte_count = checked_byte_count = 0
        deadline = time.monotonic() + _GRACE_SECONDS
        with source as (declared_byte_count, chunks), target.open("wb") as file:
            self._check_size(declared_byte_count, noun)
            self._media.require_free_space(declared_byte_count)
            for chunk in chunks:
                byte_count += len(chunk)
                self._check_size(byte_count, noun)
                if byte_count - checked_byte_count > _SPACE_CHECK_INTERVAL_BYTES:
                    self._media.require_free_space(_SPACE_CHECK_INTERVAL_BYTES)
                    checked_byte_count = byte_count
                if time.monotonic() > deadline + byte_count / _MIN_BYTES_PER_SECOND:
                    reason = f"its server sends under {_MIN_BYTES_PER_SECOND:,} bytes per second"
                    raise _create_error("download_failed", noun, reason)
                file.write(chunk)
                self._report_activity()
        if not byte_count:
            raise _create_error("empty_file", noun, "its URL returned no content")
        return byte_count

    def _check_size(self, byte_count: int, noun: str) -> None:
        if byte_count > self._remaining_bytes:
            limit = f"{self._settings.max_upload_bytes:,} bytes (MIEN_MAX_UPLOAD_BYTES)"
            raise _create_error("upload_too_large", noun, f"the job's downloads exceed {limit}")


def _create_error(code: str, noun: str, reason: str, is_transient: bool = False) -> MienError:
    error_type = _TransientError if is_transient else MienError
    return error_type(code, f"The {noun} cannot be downloaded: {reason}.")


def _parse_https_url(text: str, noun: str, allowlist: Allowlist) -> httpx.URL:
    url = parse_http_url(text)
    if url is None or url.scheme != "https":
        raise _create_error("invalid_url", noun, "expected a valid https:// or s3:// URL")
    if is_host_forbidden(url.host, allowlist):
        raise _create_error("url_forbidden", noun, describe_forbidden_host(url.host))
    return url


@contextmanager
def _open_https_body(text: str, noun: str, allowlist: Allowlist) -> Iterator[_Body]:
    url = _parse_https_url(text, noun, allowlist)
    try:
        for _ in range(_MAX_REDIRECTS + 1):
            with _send_request(url, noun, allowlist) as response:
                if not response.has_redirect_location:
                    _check_response(response, url.host, noun)
                    yield int(response.headers.get("content-length", 0)), response.iter_raw()
                    return
                # Only a relative location inherits the user name and password.
                location = url.join(response.headers["location"])
            if location.scheme != "https":
                reason = f"{url.host} redirects to a URL that is not https://"
                raise _create_error("url_forbidden", noun, reason)
            url = _parse_https_url(str(location), noun, allowlist)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        reason = f"the transfer from {url.host} failed with {type(error).__name__}"
        raise _create_error("download_failed", noun, reason, is_transient=True) from None
    raise _create_error("download_failed", noun, f"it redirects over {_MAX_REDIRECTS} times")


@contextmanager
def _send_request(url: httpx.URL, noun: str, allowlist: Allowlist) -> Iterator[httpx.Response]:
    """Each request has its own client, so that hosts share no connection and no cookie."""
    try:
        requests = build_pinned_requests(url, {"Accept-Encoding": "identity"}, allowlist)
    except OSError, ValueError:
        reason = f"the DNS lookup of {url.host} failed"
        raise _create_error("download_failed", noun, reason, is_transient=True) from None
    if not requests:
        raise _create_error("url_forbidden", noun, describe_forbidden_host(url.host))
    with ExitStack() as stack:
        client = stack.enter_context(httpx.Client(**get_client_options(_TIMEOUT)))
        for request in requests:
            try:
                response = stack.enter_context(client.stream("GET", **request))
            except CONNECT_ERRORS as error:
                if "CERTIFICATE_VERIFY_FAILED" in str(error):
                    reason = f"the certificate of {url.host} is not valid or not trusted"
                    raise _create_error("download_failed", noun, reason) from None
                if request is requests[-1]:
                    raise
            else:
                yield response
                return


def _check_response(response: httpx.Response, host: str, noun: str) -> None:
    status = response.status_code
    if status != httpx.codes.OK:
        hint = "; its credentials may be wrong or expired" if status in (401, 403) else ""
        reason = f"{host} returned HTTP {status}{hint}"
        raise _create_error("download_failed", noun, reason, status in _TRANSIENT_STATUSES)
    if response.headers.get("content-encoding", "").lower() in ("gzip", "deflate", "br", "zstd"):
        reason = f"{host} compressed it, although the request accepts only the encoding identity"
        raise _create_error("download_failed", noun, reason)
    if response.headers.get("content-type", "").lower().startswith("text/html"):
        reason = f"{host} returned a web page. Give the URL of the file itself"
        raise _create_error("download_failed", noun, reason)


def _validate_s3_url(url: str, noun: str, owner: str, settings: Settings) -> None:
    bucket, *key_parts = url.removeprefix(_S3_SCHEME).split("/")
    # Some servers normalise keys, and fsspec gives `?` and `::` a meaning of its own.
    if (
        not key_parts
        or "@" in bucket
        or any(part in ("", ".", "..") for part in [bucket, *key_parts])
        or any(text in url for text in ("?", "::", "\\"))
        or not url.isprintable()
    ):
        reason = "expected s3://BUCKET/KEY, without credentials, a query or relative components"
        raise _create_error("invalid_url", noun, reason)
    allowed_prefixes = [
        prefix
        for prefix_owner, prefix in settings.list_s3_prefixes()
        if (prefix_owner or OPERATOR) == owner
    ]
    is_allowed = any(_is_under_prefix(url, prefix) for prefix in allowed_prefixes)
    # The media store holds other owners' files.
    media_directories = [f"{settings.media_root.rstrip('/')}/{x}" for x in ("jobs", "models")]
    if not is_allowed or any(_is_under_prefix(url, x) for x in media_directories):
        reason = f"its URL is not under a prefix that MIEN_S3_PREFIXES allows for {owner!r}"
        raise _create_error("url_forbidden", noun, reason)


def _is_under_prefix(url: str, prefix: str) -> bool:
    return f"{url}/".startswith(f"{prefix.rstrip('/')}/")


@contextmanager
def _open_s3_object(url: str, noun: str) -> Iterator[_Body]:
    filesystem = open_filesystem(url)

    def read_chunk() -> bytes:
        with _convert_s3_errors(noun):
            return file.read(_CHUNK_BYTES)

    with _convert_s3_errors(noun):
        file = filesystem.open_for_reading(filesystem.root)
    try:
        yield getattr(file, "size", 0), iter(read_chunk, b"")
    finally:
        with suppress(OSError):
            file.close()


@contextmanager
def _convert_s3_errors(noun: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise _create_error("download_failed", noun, "there is no such S3 object") from None
    except Exception as error:  # botocore's errors share no base class with s3fs's.
        code = get_refusal_code(error)
        reason = f"the S3 request failed with {code or type(error).__name__}"
        raise _create_error("download_failed", noun, reason, is_transient=not code) from None
