"""NumPy's NPY format, and its NPZ archives. Object arrays are never unpickled."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO

from numpy.lib import format as npy_format

from mien.io.frame_files import open_frame_files
from mien.io.thermal.formats.stacks import StackReader, StoredArray, create_streamed_array

_MAX_HEADER_BYTES = 2**14


class NpyReader(StackReader):
    format_name = "npy"
    signatures = (b"\x93NUMPY",)

    @contextmanager
    def open_arrays(self) -> Iterator[list[StoredArray]]:
        array = _describe_array("array", self.open_file)
        if array.dtype.hasobject:
            raise ValueError("the array contains pickled objects")
        yield [array]


class NpzReader(StackReader):
    """Reads a zip or directory of named NPY files."""

    format_name = "npz"

    @contextmanager
    def open_arrays(self) -> Iterator[list[StoredArray]]:
        with open_frame_files(self.path, {".npy"}, self.settings) as files:
            yield [
                _describe_array(file.path.with_suffix("").as_posix(), file.open) for file in files
            ]


def _describe_array(name: str, open_file: Callable[[], IO[bytes]]) -> StoredArray:
    with open_file() as file:
        header = io.BytesIO(file.read(_MAX_HEADER_BYTES))
    if npy_format.read_magic(header) == (1, 0):
        shape, is_fortran_order, dtype = npy_format.read_array_header_1_0(header)
    else:
        shape, is_fortran_order, dtype = npy_format.read_array_header_2_0(header)

    @contextmanager
    def open_data() -> Iterator[IO[bytes]]:
        with open_file() as file:
            file.read(header.tell())
            yield file

    return create_streamed_array(name, shape, dtype, is_fortran_order, open_data)
