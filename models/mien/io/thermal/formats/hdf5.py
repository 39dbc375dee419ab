"""HDF5, including MATLAB 7.3 and NetCDF 4 files. References to other files are never followed."""

import io
import math
from collections.abc import Buffer, Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np

from mien.core.arrays import Array
from mien.core.errors import MienError
from mien.io.thermal.formats.stacks import FPS_NAMES, MAX_BLOCK_BYTES, StackReader, StoredArray

_SIGNATURE = b"\x89HDF\r\n\x1a\n"
# The signature follows an optional user block.
_SIGNATURE_OFFSETS = (0, 512, 1024, 2048)
_MAX_CHUNK_BYTES = 4 * MAX_BLOCK_BYTES


class _TruncatedFile(io.RawIOBase):
    """Hides the end of `file`, because HDF5 refuses a file shorter than its header states."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._position = file, 0

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = 2**48 if whence == io.SEEK_END else offset
        return self._position

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Buffer) -> int:
        view = memoryview(buffer).cast("B")
        self._file.seek(self._position)
        if len(data := self._file.read(len(view))) < len(view):
            raise EOFError("the file is truncated")
        view[:] = data
        self._position += len(data)
        return len(data)


class Hdf5Reader(StackReader):
    format_name = "hdf5"

    @classmethod
    def matches_header(cls, header: bytes) -> bool:
        return any(header.startswith(_SIGNATURE, offset) for offset in _SIGNATURE_OFFSETS)

    @contextmanager
    def open_arrays(self) -> Iterator[list[StoredArray]]:
        try:
            import h5py
        except ImportError:
            raise MienError(
                "missing_package",
                "The thermal recording is an HDF5 or MATLAB 7.3 file, which needs h5py. Install "
                "the extra with: pip install 'mien[hdf5]'",
            ) from None
        arrays: list[StoredArray] = []

        def collect_arrays(name: str, node: Any) -> None:
            arrays.extend(_read_frame_rates(node))
            if isinstance(node, h5py.Dataset) and node.shape is not None:
                arrays.append(_describe_dataset(name, node, is_transposed=self.is_time_last))

        with self.open_file() as file:
            self.is_time_last = file.read(6) == b"MATLAB"
            try:
                root = h5py.File(file, "r")
            except OSError:
                root = h5py.File(_TruncatedFile(file), "r")
            with root:
                collect_arrays("", root)
                # This visits hard links only, and so never an external link.
                root.visititems(collect_arrays)
                yield arrays


def _read_frame_rates(node: Any) -> Iterator[StoredArray]:
    for name in FPS_NAMES:
        if name in node.attrs:
            attribute = node.attrs.get_id(name)
            if attribute.dtype.kind in "uif" and attribute.shape in ((), (1,)):
                fps = np.ravel(node.attrs[name])
                yield StoredArray(name, (1,), fps.dtype, lambda _: iter(()), fps.copy)


def _describe_dataset(name: str, dataset: Any, is_transposed: bool) -> StoredArray:
    """MATLAB stores its arrays with the axes reversed, which `is_transposed` undoes."""

    def read_values(selection: tuple[slice, ...]) -> Array:
        _check_storage(name, dataset, [part.start or 0 for part in selection])
        return np.asarray(dataset[selection])

    def read_all() -> Array:
        values = read_values((slice(None),) * dataset.ndim)
        return values.T if is_transposed else values

    def iter_slices(along_last_axis: bool) -> Iterator[Array]:
        axis = dataset.ndim - 1 if along_last_axis != is_transposed else 0
        count = dataset.shape[axis]
        max_length = max(MAX_BLOCK_BYTES * count // dataset.nbytes, 1)
        length = min(dataset.chunks[axis] if dataset.chunks else count if axis else 1, max_length)
        selection = [slice(None)] * dataset.ndim
        for start in range(0, count, length):
            selection[axis] = slice(start, start + length)
            for values in np.moveaxis(read_values(tuple(selection)), axis, 0):
                yield values.T if is_transposed else values

    shape = dataset.shape[::-1] if is_transposed else dataset.shape
    return StoredArray(name, shape, dataset.dtype, iter_slices, read_all)


def _check_storage(name: str, dataset: Any, start: list[int]) -> None:
    """Raise unless the file itself stores the elements at `start`, in chunks of bounded size."""
    if dataset.is_virtual or dataset.external:
        raise MienError(
            "not_thermal",
            f"The thermal recording keeps {name[:80]!r} in other files, which are not opened. "
            "Copy the frames into one file, for example with h5repack.",
        )
    if dataset.chunks:
        if math.prod(dataset.chunks) * dataset.dtype.itemsize > _MAX_CHUNK_BYTES:
            raise MienError(
                "too_many_pixels",
                f"The thermal recording has chunks of shape {dataset.chunks}, over the limit of "
                f"{_MAX_CHUNK_BYTES >> 20} MiB. Save it with one frame per chunk.",
            )
        origin = tuple(i - i % side for i, side in zip(start, dataset.chunks, strict=True))
        # HDF5 would return zeros for frames that were allocated but never written.
        dataset.id.read_direct_chunk(origin)
    elif dataset.id.get_storage_size() < dataset.nbytes:
        raise EOFError(f"the dataset {name!r} was not written")
