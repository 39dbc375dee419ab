"""The limits on one API process's concurrent live sessions."""

from collections.abc import Iterator
from contextlib import contextmanager

from mien.core.errors import MienError
from mien_worker.settings import Settings


class SessionLimiter:
    """Counts the open sessions. Use it from the event loop only."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._owners: list[str] = []

    @contextmanager
    def reserve_session(self, owner: str) -> Iterator[None]:
        """Count a session of `owner` during the block. Raises `too_many_sessions`."""
        if self._owners.count(owner) >= (limit := self._settings.live_max_owner_sessions):
            raise MienError(
                "too_many_sessions",
                f"You are at the limit of {limit} live sessions (MIEN_LIVE_MAX_OWNER_SESSIONS). "
                "End one first.",
            )
        if len(self._owners) >= (limit := self._settings.live_max_sessions):
            raise MienError(
                "too_many_sessions",
                f"The service is at its limit of {limit} live sessions (MIEN_LIVE_MAX_SESSIONS). "
                "Retry later.",
            )
        self._owners.append(owner)
        try:
            yield
        finally:
            self._owners.remove(owner)
