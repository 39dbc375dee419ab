"""Where a command's work runs: in its own process, or on the service that `--server` names."""

from mien.core.errors import MienError
from mien_service.cli.backends.base import Backend, OwnedModel
from mien_service.cli.backends.local import LocalBackend

__all__ = ["Backend", "OwnedModel", "create_backend"]


def create_backend(server: str | None, owner: str | None = None) -> Backend:
    """Return the backend for the flags `--server` and `--owner`, which are mutually exclusive."""
    if server is None:
        return LocalBackend(owner)
    if owner is not None:
        raise MienError(
            "invalid_option", "With --server the API key determines the owner: drop --owner."
        )
    from mien_service.cli.backends.remote import RemoteBackend  # Imports httpx.

    return RemoteBackend(server)
