"""Reading and writing video."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mien.io.video.container import open_container
    from mien.io.video.frame import Frame, RegionOfInterest
    from mien.io.video.reader import VideoReader
    from mien.io.video.writer import VideoWriter

__all__ = ["Frame", "RegionOfInterest", "VideoReader", "VideoWriter", "open_container"]

# Loaded on first use, so that the client can import `suffixes` without PyAV and OpenCV.
_LAZY_EXPORT_MODULES = {
    "Frame": "frame",
    "RegionOfInterest": "frame",
    "VideoReader": "reader",
    "VideoWriter": "writer",
    "open_container": "container",
}


def __getattr__(name: str) -> Any:
    if name in _LAZY_EXPORT_MODULES:
        return getattr(import_module(f"{__name__}.{_LAZY_EXPORT_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
