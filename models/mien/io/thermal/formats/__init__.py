"""The table of thermal file formats. A new format is one reader class and one entry."""

from pathlib import Path

from mien.core.errors import MienError
from mien.core.settings import LibrarySettings
from mien.io.thermal.formats.base import HEADER_BYTES, FormatReader
from mien.io.thermal.formats.flir import FlirSequenceReader
from mien.io.thermal.formats.hdf5 import Hdf5Reader
from mien.io.thermal.formats.images import ImageReader
from mien.io.thermal.formats.infiray import RawDumpReader
from mien.io.thermal.formats.mat import MatReader
from mien.io.thermal.formats.npy import NpyReader
from mien.io.thermal.formats.sequence import FrameSequenceReader
from mien.io.thermal.formats.text import TextReader
from mien.io.thermal.formats.tiff import TiffReader
from mien.io.thermal.formats.video import ThermalVideoReader

READERS: tuple[type[FormatReader], ...] = (
    FlirSequenceReader,
    NpyReader,
    TiffReader,
    MatReader,
    Hdf5Reader,
    FrameSequenceReader,
    ImageReader,
    RawDumpReader,
    TextReader,
)
"""Tried in order. A file that matches none is opened as video, which FFmpeg identifies."""


def open_reader(path: Path, settings: LibrarySettings, greyscale: bool = False) -> FormatReader:
    """Return a reader for one pass over `path`, selected by content and not by extension.

    The parameters are those of `FormatReader`. Raises `MienError` (`unreadable_file`) if the file
    cannot be opened.
    """
    if path.is_dir():
        return FrameSequenceReader(path, settings, greyscale)
    try:
        with path.open("rb") as file:
            header = file.read(HEADER_BYTES)
    except OSError as error:
        message = f"The thermal recording cannot be read: {error.strerror}."
        raise MienError("unreadable_file", message) from None
    matches = (reader for reader in READERS if reader.matches_header(header))
    return next(matches, ThermalVideoReader)(path, settings, greyscale)
