"""The interface that every thermal file format implements."""

import io
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, ClassVar

import numpy as np

from mien.core.arrays import Array
from mien.core.errors import MienError
from mien.core.settings import LibrarySettings
from mien.io.thermal.frame import RawFrame

HEADER_BYTES = 4096
"""How much of a file `matches_header` receives."""
MIN_FRAME_SIDE = 8
"""The smallest height and width, in pixels, of a table of numbers that is taken for a frame."""

SizeCheck = Callable[[int, int], None]
"""Takes a frame's width and height before it is decoded, and raises if they exceed the limit."""


class FormatReader(ABC):
    """One streaming pass over a thermal file.

    Parameters
    ----------
    path : Path
        The file or directory.
    settings : LibrarySettings
        The size limits.
    greyscale : bool
        Whether the caller needs no colour, so that a reader may skip colour conversion.
    data : bytes, optional
        The content, for a member of a sequence of frames. `path` is then not opened.
    """

    format_name: str
    """The value of `ThermalRecording.format`."""
    signatures: ClassVar[tuple[bytes, ...]] = ()
    """The magic numbers that a file of this format can start with."""

    def __init__(
        self,
        path: Path,
        settings: LibrarySettings,
        greyscale: bool = False,
        data: bytes | None = None,
    ) -> None:
        self._data, self.is_sequence_member = data, data is not None
        self.path, self.settings, self.greyscale = path, settings, greyscale
        self.progress_fraction = 0.0
        self.warnings: list[str] = []

    @classmethod
    def matches_header(cls, header: bytes) -> bool:
        """Return whether a file that starts with `header` has this format."""
        return header.startswith(cls.signatures)

    @abstractmethod
    def read_frames(self) -> Iterator[RawFrame]:
        """Yield the frames in order, and update `progress_fraction`.

        Decoder exceptions propagate: `ThermalRecording` reports them as a damaged file.
        """

    def open_file(self) -> IO[bytes]:
        """Open the content for reading, from its start."""
        return self.path.open("rb") if self._data is None else io.BytesIO(self._data)

    def check_frame_size(self, width: int, height: int) -> None:
        """Raise `MienError` (`too_many_pixels`) for an empty frame or one over the limit."""
        if not 0 < width * height <= self.settings.max_pixels:
            raise MienError(
                "too_many_pixels",
                f"The thermal recording is {width}x{height}, outside the limit of "
                f"{self.settings.max_pixels:,} pixels per frame (MIEN_MAX_PIXELS).",
            )


def drop_extra_channels(pixels: Array) -> Array:
    """Return (height, width, 3) for 8-bit colour, without alpha, and otherwise (height, width).

    An image with more than 8 bits per channel is replicated greyscale, not false colour.
    """
    if pixels.ndim == 2:
        return pixels
    is_colour = pixels.dtype == np.uint8 and pixels.shape[2] >= 3
    return pixels[..., :3] if is_colour else pixels[..., 0]
