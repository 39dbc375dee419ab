"""The files of a zip or directory of numbered frames, in natural order."""

import re
import zipfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath
from typing import IO

from mien.core.errors import MienError
from mien.core.settings import LibrarySettings
from mien.io.archive import is_system_file, list_safe_members


@dataclass(frozen=True)
class FrameFile:
    """A zip member or a file in a directory."""

    path: PurePath
    """Relative to the zip or directory."""
    size: int
    """In bytes, uncompressed."""
    open: Callable[[], IO[bytes]]

    def read_bytes(self, settings: LibrarySettings) -> bytes:
        """Return the content. Raises `MienError` (`too_many_pixels`) if it exceeds one frame."""
        max_bytes = 8 * settings.max_pixels
        if self.size > max_bytes:
            raise MienError(
                "too_many_pixels",
                f"The frame {self.path.name!r} is too large: {self.size:,} bytes, over the limit "
                f"of {max_bytes:,} (8 times MIEN_MAX_PIXELS).",
            )
        with self.open() as stream:
            return stream.read(self.size)


@contextmanager
def open_frame_files(
    source: Path, suffixes: Collection[str], settings: LibrarySettings
) -> Iterator[list[FrameFile]]:
    """Yield the files in the zip or directory `source` that have one of the lower-case `suffixes`.

    Subdirectories are included and system files are not. Raises `MienError` as `list_safe_members`
    does. For a damaged zip, opening and reading raise one of `ZIP_ERRORS`.
    """

    def select_files(files: list[FrameFile]) -> list[FrameFile]:
        selected = (file for file in files if file.path.suffix.lower() in suffixes)
        return sorted(selected, key=lambda file: get_natural_sort_key(file.path))

    if source.is_dir():
        yield select_files(
            [
                FrameFile(path.relative_to(source), path.stat().st_size, partial(_open_file, path))
                for path in source.rglob("*")
                if path.is_file() and not is_system_file(path.relative_to(source))
            ]
        )
        return
    with zipfile.ZipFile(source) as archive:
        yield select_files(
            [
                FrameFile(path, member.file_size, partial(archive.open, member))
                for member, path in list_safe_members(archive, settings)
            ]
        )


def get_natural_sort_key(path: PurePath) -> list[tuple[str, int]]:
    """Return a key by which `frame2` sorts before `frame10`."""
    parts = re.findall(r"(\D*)(\d*)", path.as_posix().lower())
    return [(text, int(digits or -1)) for text, digits in parts]


def _open_file(path: Path) -> IO[bytes]:
    return path.open("rb")
