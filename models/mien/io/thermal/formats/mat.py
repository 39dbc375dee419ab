"""MATLAB's level 5 MAT files, which `save` writes by default. Version 7.3 is HDF5.

`scipy.io.loadmat` is not used: it loads a whole recording into memory, and it does not validate
type codes, so that a damaged file can crash the process.
"""

import io
import struct
import zlib
from collections.abc import Buffer, Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO

import numpy as np

from mien.io.thermal.formats.stacks import StackReader, StoredArray, create_streamed_array

_HEADER_BYTES = 128
_MATRIX_TYPE, _COMPRESSED_TYPE = 14, 15
_CELL_CLASS, _STRUCT_CLASS = 1, 2
_COMPLEX_OR_LOGICAL_FLAGS = 0xA00
_STORAGE_DTYPES = {
    1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8", 13: "u8",
}  # fmt: skip
_CLASS_DTYPES = {
    6: "f8", 7: "f4", 8: "i1", 9: "u1", 10: "i2", 11: "u2", 12: "i4", 13: "u4", 14: "i8", 15: "u8",
}  # fmt: skip
_MAX_METADATA_BYTES = 2**16
_MAX_ARRAY_COUNT = 200_000
_CHUNK_BYTES = 2**16


class _InflatingStream(io.RawIOBase):
    """A zlib stream that starts at the current position of `file`. It only seeks forward."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._decompressor, self._position = file, zlib.decompressobj(), 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        while self._position < offset and self.read(min(offset - self._position, _CHUNK_BYTES)):
            pass
        return self._position

    def readinto(self, buffer: Buffer) -> int:
        view, data = memoryview(buffer), b""
        while not data and not self._decompressor.eof:
            compressed = self._decompressor.unconsumed_tail or self._file.read(_CHUNK_BYTES)
            data = self._decompressor.decompress(compressed, len(view))
            if not compressed:
                break
        view[: len(data)] = data
        self._position += len(data)
        return len(data)


class MatReader(StackReader):
    format_name = "mat"
    signatures = (b"MATLAB 5.0 MAT-file",)
    is_time_last = True

    @contextmanager
    def open_arrays(self) -> Iterator[list[StoredArray]]:
        self._arrays: list[StoredArray] = []
        with self.open_file() as file:
            self._byte_order = "<" if file.read(_HEADER_BYTES).endswith(b"IM") else ">"
            offset, file_size = _HEADER_BYTES, file.seek(0, io.SEEK_END)
            try:
                while offset < file_size:
                    with self._open_variable(offset, 0) as stream:
                        self._list_arrays(stream, offset, "")
                    file.seek(offset)
                    offset += 8 + self._read_tag(file)[1]
            except struct.error, zlib.error:
                self.warnings.append("The thermal recording is damaged or truncated.")
                if not self._arrays:
                    raise
        yield self._arrays

    @contextmanager
    def _open_variable(self, offset: int, position: int) -> Iterator[IO[bytes]]:
        """Open the variable at `offset`, and seek to a `position` that its stream reported."""
        with self.open_file() as file:
            file.seek(offset)
            if self._read_tag(file)[0] == _COMPRESSED_TYPE:
                stream = io.BufferedReader(_InflatingStream(file), 512)
                stream.seek(position)
                yield stream
            else:
                file.seek(position or offset)
                yield file

    def _read_tag(self, stream: IO[bytes]) -> tuple[int, int, int]:
        """Return an element's type, its byte count and the position of the next element."""
        (word,) = struct.unpack(f"{self._byte_order}I", stream.read(4))
        if word >> 16:
            return word & 0xFFFF, word >> 16, stream.tell() + 4
        (size,) = struct.unpack(f"{self._byte_order}I", stream.read(4))
        return word, size, stream.tell() + size + -size % 8

    def _read_metadata(self, stream: IO[bytes]) -> bytes:
        _, size, end = self._read_tag(stream)
        if size > _MAX_METADATA_BYTES:
            raise ValueError(f"a metadata element has {size} bytes")
        return stream.read(end - stream.tell())[:size]

    def _read_integers(self, stream: IO[bytes]) -> list[int]:
        data = self._read_metadata(stream)
        return list(struct.unpack(f"{self._byte_order}{len(data) // 4}i", data))

    def _list_arrays(self, stream: IO[bytes], offset: int, name: str) -> int:
        """Collect the numeric arrays in the next element, and return the element's end."""
        element_type, size, end = self._read_tag(stream)
        if element_type != _MATRIX_TYPE or len(self._arrays) > _MAX_ARRAY_COUNT:
            raise ValueError(f"unexpected element of type {element_type}")
        flags = self._read_integers(stream)[0] if size else 0
        class_code = flags & 0xFF
        if class_code not in (_CELL_CLASS, _STRUCT_CLASS, *_CLASS_DTYPES):
            return end
        shape = tuple(self._read_integers(stream))
        name += self._read_metadata(stream).decode("latin-1")
        if class_code in (_CELL_CLASS, _STRUCT_CLASS):
            fields = self._read_field_names(stream) if class_code == _STRUCT_CLASS else [""]
            for index in range(_MAX_ARRAY_COUNT):
                if stream.tell() >= end:
                    break
                element_index, field_index = divmod(index, len(fields))
                child_name = f"{name}/{element_index}/{fields[field_index]}"
                stream.seek(self._list_arrays(stream, offset, child_name))
        elif not flags & _COMPLEX_OR_LOGICAL_FLAGS:
            # MATLAB stores whole numbers in the smallest type that holds them.
            dtype = np.dtype(self._byte_order + _STORAGE_DTYPES[self._read_tag(stream)[0]])
            open_data = partial(self._open_variable, offset, stream.tell())
            array = create_streamed_array(name, shape, dtype, True, open_data)
            self._arrays.append(_cast_array(array, np.dtype(_CLASS_DTYPES[class_code])))
        return end

    def _read_field_names(self, stream: IO[bytes]) -> list[str]:
        length, names = (
            self._read_integers(stream)[0],
            self._read_metadata(stream).decode("latin-1"),
        )
        return [names[start : start + length].strip("\0") for start in range(0, len(names), length)]


def _cast_array(array: StoredArray, dtype: np.dtype[np.generic]) -> StoredArray:
    return StoredArray(
        array.name,
        array.shape,
        dtype,
        lambda along_last_axis: (
            values.astype(dtype, copy=False) for values in array.iter_slices(along_last_axis)
        ),
        lambda: array.read_all().astype(dtype, copy=False),
    )
