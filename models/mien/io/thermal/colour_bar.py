"""Tells a colour-bar image from a palette name. Importable without numerical libraries."""

from os import PathLike
from pathlib import Path

_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".gif", ".webp")


def find_colour_bar(palette: str | PathLike[str] | None) -> Path | None:
    """Return the `palette` option as a path if it names an existing file, otherwise None.

    A value without a file extension is always a palette name, even if such a file exists.
    This reads the local file system: call it only for trusted input (`Context.is_trusted`).
    """
    path = Path(palette or "")
    return path if path.suffix and path.is_file() else None


def has_colour_bar_suffix(palette: str) -> bool:
    """Return whether `palette` ends in an image extension, without reading the file system.

    For manifest cells, whose paths `ManifestRow.resolve_path` must confine before any access.
    """
    return palette.lower().endswith(_IMAGE_SUFFIXES)
