"""Input URLs, and the form in which they may be displayed. Nothing here opens a connection."""

import hashlib
import re
from urllib.parse import unquote, urlsplit

URL_INPUT_SUFFIX = ".url"
"""A job's input `NAME.url` holds the URL from which a worker downloads its input `NAME`."""

_SCHEME = r"[A-Za-z][A-Za-z0-9+.-]{1,30}://"
_DIGEST_LENGTH = 12
_MAX_FILENAME_LENGTH = 255


def is_url(text: object) -> bool:
    """Return whether `text` is a string that starts with a scheme, such as `https://`."""
    return isinstance(text, str) and re.match(_SCHEME, text) is not None


def redact_url(url: str) -> str:
    """Return `url` without its user name, password, query and fragment. It is idempotent.

    A query is replaced by a digest, so that URLs that differ only in their query stay distinct.
    """
    scheme = url.partition("://")[0]
    try:
        # An unescaped delimiter in a password makes the port invalid.
        _ = urlsplit(url).port
    except ValueError:
        return f"{scheme}://invalid#{_compute_digest(url)}"
    location, *_ = re.split(r"[?#]", url.partition("://")[2], maxsplit=1)
    authority, slash, path = location.partition("/")
    location = authority.rpartition("@")[2] + slash + path.partition(";")[0]
    suffix = url[len(scheme) + len("://") + len(authority) + len(slash) :]
    suffix = suffix.removeprefix(path.partition(";")[0])
    if suffix and not re.fullmatch(f"#[0-9a-f]{{{_DIGEST_LENGTH}}}", suffix):
        suffix = f"#{_compute_digest(suffix)}"
    return f"{scheme}://{location}{suffix}"


def redact_urls_in_text(text: str) -> str:
    """Apply `redact_url` to every URL in `text`."""
    return re.sub(rf"{_SCHEME}[^\s'\"]+", lambda match: redact_url(match[0]), text)


def get_url_filename(url: str) -> str:
    """Return the last component of the path of `url`, or its host if the path is empty."""
    name = redact_url(url).partition("#")[0].rstrip("/").rpartition("/")[2]
    return unquote(name)[:_MAX_FILENAME_LENGTH]


def _compute_digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:_DIGEST_LENGTH]
