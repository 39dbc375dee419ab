"""The feature file: named per-frame arrays for each stream, and a JSON header.

Format 2 is a zip of one `STREAM/ARRAY.npy` member for each array, and `features.json`, which has
`format_version`, the array names of each stream (`streams`) and the recording's metadata. The
first axis of every array is the frame. Streams and arrays can be added or omitted without a new
format version. Format 1 has one member of packed records for each of two fixed streams.
"""

import json
import shutil
import tempfile
import tokenize
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import batched
from pathlib import Path
from typing import IO, Any

import numpy as np
from pydantic import BaseModel, Field

from mien.core.arrays import Array
from mien.core.errors import MienError
from mien.io.archive import ZIP_ERRORS

FORMAT_VERSION = 2
FrameRecord = Mapping[str, Any]
"""One frame's value for each array, by array name."""

_HEADER_MEMBER = "features.json"
_CHUNK_FRAMES = 1024
_WRITE_BATCH_FRAMES = 128
# Stored data: these layouts must not follow changes to the arrays that are written today.
_FORMAT_1_COMMON_FIELDS = [
    ("time", "<f8"), ("drop_code", "u1"), ("pose", "<f4", 4), ("box", "<i4", 4),
    ("first_correlation", "<f4"), ("reference_id", "<i4"),
]  # fmt: skip
_FORMAT_1_DTYPES = {
    "rgb": np.dtype([
        *_FORMAT_1_COMMON_FIELDS, ("negative_expression", "<f4"), ("features", "u1", 531),
    ]),
    "thermal": np.dtype([
        *_FORMAT_1_COMMON_FIELDS, ("is_repeated", "?"), ("nose", "<f4", 5), ("forehead", "<f4"),
        ("contrast", "<f4"), ("features", "<f4", 31),
    ]),
}  # fmt: skip


class _VersionHeader(BaseModel):
    format_version: int = Field(ge=1, strict=True)


class _StreamsHeader(BaseModel):
    streams: dict[str, list[str]]


def create_empty_records(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """Return a structured array of missing values: NaN, or 0 in a field that is not a float."""
    records = np.zeros(shape, dtype)
    for name in dtype.names or ():
        if dtype[name].base.kind == "f":
            records[name] = np.nan
    return records


def write_stream(
    path: Path, stream: str, dtype: np.dtype[Any], records: Iterable[FrameRecord]
) -> None:
    """Append a stream to the feature file at `path`, in constant memory.

    Parameters
    ----------
    path
        The feature file, which is created if it does not exist.
    stream
        The stream's name.
    dtype
        A structured dtype with one field for each array: its name, type and per-frame shape.
    records
        One mapping for each frame. An omitted value is stored as NaN, or as 0 if not a float.
    """
    names = dtype.names or ()
    with ExitStack() as stack:
        # A zip is written one member at a time, so the arrays are spooled to disk first.
        spools = {
            name: stack.enter_context(tempfile.TemporaryFile(dir=path.parent)) for name in names
        }
        frame_count = 0
        for batch in batched(records, _WRITE_BATCH_FRAMES, strict=False):
            chunk = create_empty_records((len(batch),), dtype)
            arrays = {name: chunk[name] for name in names}
            for index, record in enumerate(batch):
                for name, value in record.items():
                    arrays[name][index] = value
            for name, spool in spools.items():
                spool.write(arrays[name].tobytes())
            frame_count += len(batch)
        archive = stack.enter_context(zipfile.ZipFile(path, "a"))
        for name, spool in spools.items():
            array_header = {
                "descr": dtype[name].base.str,
                "fortran_order": False,
                "shape": (frame_count, *dtype[name].shape),
            }
            with archive.open(f"{stream}/{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array_header_1_0(member, array_header)
                spool.seek(0)
                shutil.copyfileobj(spool, member)


def write_header(path: Path, metadata: BaseModel) -> None:
    """Complete the feature file at `path`. Call this once, after the last `write_stream`."""
    with zipfile.ZipFile(path, "a") as archive:
        streams: dict[str, list[str]] = {}
        for member in archive.namelist():
            stream, name = member.removesuffix(".npy").split("/")
            streams.setdefault(stream, []).append(name)
        header = {"format_version": FORMAT_VERSION, "streams": streams}
        archive.writestr(_HEADER_MEMBER, json.dumps(header | metadata.model_dump(mode="json")))


def read_written_arrays(path: Path, stream: str, names: Sequence[str]) -> Array:
    """Like `FeatureFile.read_arrays`, for a file whose header has not been written yet."""
    with zipfile.ZipFile(path) as archive:
        return np.concatenate(list(_iter_format_2_chunks(archive, stream, names)))


class FeatureFile:
    """A reader for a feature file of format 1 or 2.

    Attributes
    ----------
    format_version
        The version that the file was written in.
    streams
        The array names of each stream in the file.

    Raises
    ------
    MienError
        `newer_format` if a later release wrote the file. `invalid_features`, from the methods
        too, if the file is missing or damaged or lacks a requested array.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._open_archive() as archive:
            self._header = archive.read(_HEADER_MEMBER)
            # The version is checked alone, because a later header may have any other fields.
            self.format_version = _VersionHeader.model_validate_json(self._header).format_version
            if self.format_version > FORMAT_VERSION:
                raise MienError(
                    "newer_format",
                    f"The stored features have format version {self.format_version}, and this "
                    f"release reads up to version {FORMAT_VERSION}. Upgrade Mien.",
                )
            self.streams = (
                {stream: list(dtype.names or ()) for stream, dtype in _FORMAT_1_DTYPES.items()}
                if self.format_version == 1
                else _StreamsHeader.model_validate_json(self._header).streams
            )

    def read_metadata[Metadata: BaseModel](self, schema: type[Metadata]) -> Metadata:
        """Validate the header's metadata as `schema`."""
        with _translate_read_errors():
            return schema.model_validate_json(self._header)

    def has_array(self, stream: str, name: str) -> bool:
        """Return whether the file has `stream`, with the array `name`."""
        return name in self.streams.get(stream, ())

    def read_arrays(self, stream: str, names: Sequence[str]) -> Array:
        """Return the arrays `names` of `stream` as a structured array of shape (frames,)."""
        with _translate_read_errors():
            return np.concatenate(list(self.iter_chunks(stream, names)))

    def iter_chunks(self, stream: str, names: Sequence[str]) -> Iterator[Array]:
        """Yield what `read_arrays` returns in consecutive chunks, in constant memory."""
        for name in names:
            if not self.has_array(stream, name):
                raise MienError(
                    "invalid_features",
                    f"The stored features have no array {name!r} for the stream {stream!r}.",
                )
        with self._open_archive() as archive:
            if self.format_version == 1:
                yield from _iter_format_1_chunks(archive, stream, names)
            else:
                yield from _iter_format_2_chunks(archive, stream, names)

    @contextmanager
    def _open_archive(self) -> Iterator[zipfile.ZipFile]:
        with _translate_read_errors(), zipfile.ZipFile(self._path) as archive:
            yield archive


def _iter_format_2_chunks(
    archive: zipfile.ZipFile, stream: str, names: Sequence[str]
) -> Iterator[Array]:
    with ExitStack() as stack:
        members = {
            name: stack.enter_context(archive.open(f"{stream}/{name}.npy")) for name in names
        }
        headers = {name: _read_array_header(member) for name, member in members.items()}
        # Raises ValueError if the arrays differ in length.
        (frame_count,) = {shape[0] for shape, _ in headers.values()}
        dtype = np.dtype([(name, base, shape[1:]) for name, (shape, base) in headers.items()])
        for start in range(0, frame_count, _CHUNK_FRAMES):
            chunk = np.empty(min(_CHUNK_FRAMES, frame_count - start), dtype)
            for name, member in members.items():
                array = chunk[name]
                content = member.read(array.nbytes)
                array[...] = np.frombuffer(content, array.dtype).reshape(array.shape)
            yield chunk


def _read_array_header(member: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[Any]]:
    np.lib.format.read_magic(member)
    shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(member)
    if fortran_order or not shape:
        raise ValueError(f"the array of shape {shape} is not stored frame by frame")
    return shape, dtype


def _iter_format_1_chunks(
    archive: zipfile.ZipFile, stream: str, names: Sequence[str]
) -> Iterator[Array]:
    stored_dtype = _FORMAT_1_DTYPES[stream]
    dtype = np.dtype([(name, stored_dtype[name]) for name in names])
    with archive.open(stream) as member:
        while content := member.read(_CHUNK_FRAMES * stored_dtype.itemsize):
            yield np.frombuffer(content, stored_dtype)[list(names)].astype(dtype)


@contextmanager
def _translate_read_errors() -> Iterator[None]:
    try:
        yield
    except (*ZIP_ERRORS, KeyError, SyntaxError, TypeError, tokenize.TokenError):
        raise MienError("invalid_features", "The stored features are missing or damaged.") from None
