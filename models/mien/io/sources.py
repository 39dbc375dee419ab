"""The inputs that the library accepts, and their names in error messages."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import IO, TYPE_CHECKING, Any

from mien.core.errors import MienError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

type Source = str | PathLike[str] | bytes | IO[bytes] | ArrayLike
"""A path, a file's content, a binary file object, or an array of pixels."""


@contextmanager
def materialize_source(source: Source, noun: str) -> Iterator[Path]:
    """Yield a path with the content of `source`. `noun` names it in errors, such as "video".

    A path is yielded unchanged. Anything else is copied to a temporary file, an array as NPY. A
    seekable file object is read from its beginning, and is left open.

    Raises `MienError`: `invalid_input` for any other type, `unreadable_file` if reading fails.
    """
    if isinstance(source, str | PathLike):
        yield Path(os.fsdecode(source))
        return
    with TemporaryDirectory(prefix="mien-") as directory:
        path = Path(directory, get_source_name(source) or noun.replace(" ", "-"))
        with path.open("wb") as file:
            if isinstance(source, bytes | bytearray | memoryview):
                file.write(source)
            elif hasattr(source, "read"):
                _copy_file_object(source, file, noun)
            else:
                _save_array(source, file, noun)
        yield path


def get_source_name(source: object) -> str | None:
    """Return the file name of a path or file object, without its directory. Otherwise None."""
    name = getattr(source, "name", None) if hasattr(source, "read") else source
    if not isinstance(name, str | PathLike):
        return None
    return PurePath(os.path.abspath(os.fsdecode(name))).name or None  # noqa: PTH100 - resolves ".."


@contextmanager
def name_inputs_in_errors(names: Mapping[str, str | None]) -> Iterator[None]:
    """Add file names to the message of a `MienError`: "the video" becomes "the video 'a.mp4'".

    `names` maps each input's noun to the name that the user knows it by. Readers use only the noun,
    because their path may be a server's or a temporary one.
    """
    try:
        yield
    except MienError as error:
        message = error.message
        for noun, name in names.items():
            if name:
                match = re.search(rf"\b[Tt]he {re.escape(noun)}\b(?!'s)", message)
                if match and not message.startswith((" '", ' "'), match.end()):
                    message = f"{message[: match.end()]} {name!r}{message[match.end() :]}"
        error.message, error.args = message, (error.code, message)
        raise


def _copy_file_object(source: Any, target: IO[bytes], noun: str) -> None:
    try:
        if not isinstance(source.read(0), bytes):
            raise MienError(
                "invalid_input", f"The {noun} is open in text mode. Open it with mode 'rb'."
            )
        if hasattr(source, "seekable") and source.seekable():
            source.seek(0)
        shutil.copyfileobj(source, target)
    except (OSError, ValueError) as error:
        raise MienError(
            "unreadable_file",
            f"The {noun} cannot be read ({error}). Give a file object that is open for reading.",
        ) from None


def _save_array(source: Any, target: IO[bytes], noun: str) -> None:
    import numpy as np
    from PIL import Image, ImageOps

    if isinstance(source, Image.Image) and len(source.mode) < 5 and source.mode[0] not in "IF":
        source = ImageOps.exif_transpose(source).convert("RGB")
    try:
        array = np.asarray(list(source) if isinstance(source, Iterator) else source)
    except ValueError:
        raise MienError(
            "invalid_input", f"The frames of the {noun} differ in shape. Give them one size."
        ) from None
    if array.dtype.kind not in "uif" or array.ndim < 2:
        raise MienError(
            "invalid_input",
            f"The {noun} is of type {type(source).__name__}. Give a path, bytes, a binary file "
            "object or an array of pixels.",
        )
    np.save(target, array, allow_pickle=False)
