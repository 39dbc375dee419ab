"""Mien's user interfaces: the HTTP API, the web page, the client and the `mien` command."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mien_service.client import Client, Job

__all__ = ["Client", "Job"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that the command and the API start without httpx.
    if name in __all__:
        return getattr(import_module("mien_service.client"), name)
    raise AttributeError(f"module 'mien_service' has no attribute {name!r}")
