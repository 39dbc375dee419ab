"""API keys and the owners that they authenticate."""

import hashlib
import re
import secrets
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from mien.core.errors import MienError
from mien_service.hosts import is_loopback
from mien_worker.jobs.schema import OPERATOR
from mien_worker.settings import Settings

_ENTRY_PATTERN = re.compile(
    r"(?:(?P<owner>[a-z0-9][a-z0-9._@-]{0,63}):)?(?P<key>[^\s:]+)", re.IGNORECASE | re.ASCII
)
_MIN_KEY_LENGTH = 8


class ApiKeys:
    """A mapping from API keys to owners. It is falsy when empty, which disables authentication.

    Parameters
    ----------
    entries
        The value of MIEN_API_KEYS: comma-separated `OWNER:KEY` or `KEY` entries. A key without
        an owner belongs to the operator.

    Raises
    ------
    MienError
        `invalid_setting` if an entry is malformed. The message never contains a key.
    """

    def __init__(self, entries: str = "") -> None:
        self._owner_by_digest: dict[bytes, str] = {}
        for position, entry in enumerate(filter(None, map(str.strip, entries.split(","))), 1):
            match = _ENTRY_PATTERN.fullmatch(entry)
            if not match or len(match["key"]) < _MIN_KEY_LENGTH or not entry.isascii():
                raise _make_entry_error(
                    position,
                    f"must be OWNER:KEY or KEY, with a key of {_MIN_KEY_LENGTH} or more ASCII "
                    "characters",
                )
            owner = (match["owner"] or OPERATOR).lower()
            if self._owner_by_digest.setdefault(_hash_key(match["key"]), owner) != owner:
                raise _make_entry_error(position, "duplicates another owner's key")
        if entries and not self._owner_by_digest:
            raise _make_entry_error(1, "is empty")

    def __bool__(self) -> bool:
        return bool(self._owner_by_digest)

    def get_owner(self, key: str) -> str | None:
        """Return the owner of `key`, or None if the key is unknown."""
        # Looking up the digest instead of the key prevents timing attacks.
        return self._owner_by_digest.get(_hash_key(key))


def load_keys(settings: Settings, host: str) -> tuple[ApiKeys, str | None]:
    """Load the API keys of a service that is bound to `host`.

    Returns
    -------
    keys
        The configured keys. Without MIEN_API_KEYS: none on loopback, else one generated key.
    generated_key
        The generated key, for display, or None if there is none.
    """
    if settings.api_keys:
        return ApiKeys(settings.api_keys.get_secret_value()), None
    if is_loopback(host):
        return ApiKeys(), None
    generated_key = _read_or_create_key(settings.data_dir.expanduser() / "api-key")
    return ApiKeys(generated_key), generated_key


def _read_or_create_key(path: Path) -> str:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with NamedTemporaryFile("w", dir=path.parent) as temporary_file:
            print(f"mien_{secrets.token_hex(24)}", file=temporary_file, flush=True)
            # Linking is atomic: if two API processes race, both read the first one's key.
            with suppress(FileExistsError):
                path.hardlink_to(temporary_file.name)
    if key := path.read_text().strip():
        return key
    raise MienError("invalid_setting", f"{path} is empty. Delete it to generate a new API key.")


def _hash_key(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()


def _make_entry_error(position: int, reason: str) -> MienError:
    return MienError("invalid_setting", f"Entry {position} of MIEN_API_KEYS {reason}.")
