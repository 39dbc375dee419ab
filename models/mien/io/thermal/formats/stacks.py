"""Selection and streaming of the frames among the named arrays of NPY, NPZ, MAT and HDF5 files."""

import math
import re
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import IO

import numpy as np

from mien.core.arrays import Array
from mien.core.errors import MienError
from mien.io.frame_files import get_natural_sort_key
from mien.io.thermal.formats.base import MIN_FRAME_SIDE, FormatReader
from mien.io.thermal.frame import RawFrame

MAX_BLOCK_BYTES = 2**27
"""The memory for frames that must be read together."""
_MAX_FRAME_COUNT = 10_000_000
_MAX_ASPECT_RATIO = 3
_SENSOR_SIZES = {
    (24, 32), (60, 80), (62, 80), (90, 120), (120, 160), (156, 206), (192, 256), (240, 320),
    (256, 320), (256, 336), (288, 382), (288, 384), (348, 464), (480, 640), (512, 640), (768, 1024),
}  # fmt: skip
_THERMAL_NAME_PATTERN = re.compile(r"therm|temp|celsius|kelvin|(^|[/_])ir($|[/_])", re.IGNORECASE)
FPS_NAMES = ("fps", "frame_rate", "framerate", "thermal_fps")
_TIMESTAMP_NAMES = ("t", "time", "times", "timestamp", "timestamps")


@dataclass(frozen=True)
class StoredArray:
    """A numeric array that has not been read yet."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[np.generic]
    iter_slices: Callable[[bool], Iterator[Array]]
    """Yields the subarrays along the last axis if its argument is true, else along the first."""
    read_all: Callable[[], Array]


def create_streamed_array(
    name: str,
    shape: tuple[int, ...],
    dtype: np.dtype[np.generic],
    is_fortran_order: bool,
    open_data: Callable[[], AbstractContextManager[IO[bytes]]],
) -> StoredArray:
    """Describe a contiguous array. `open_data` opens a stream at its first element."""

    def read_values(stream: IO[bytes], value_shape: tuple[int, ...]) -> Array:
        byte_count = math.prod(value_shape) * dtype.itemsize
        if len(data := stream.read(byte_count)) < byte_count:
            raise EOFError(f"the array {name!r} is truncated")
        return reshape_values(np.frombuffer(data, dtype), value_shape)

    def reshape_values(values: Array, value_shape: tuple[int, ...]) -> Array:
        return values.reshape(value_shape, order="F" if is_fortran_order else "C")

    def read_all() -> Array:
        with open_data() as stream:
            return read_values(stream, shape)

    def iter_slices(along_last_axis: bool) -> Iterator[Array]:
        count, slice_shape = (shape[-1], shape[:-1]) if along_last_axis else (shape[0], shape[1:])
        if along_last_axis == is_fortran_order:
            with open_data() as stream:
                for _ in range(count):
                    yield read_values(stream, slice_shape)
            return
        # The slices are interleaved, so each block of them takes one pass over the data.
        pixel_count = math.prod(slice_shape)
        block_length = max(MAX_BLOCK_BYTES // (pixel_count * dtype.itemsize), 1)
        pixels_per_read = max(2**20 // count, 1)
        for start in range(0, count, block_length):
            block = np.empty((min(block_length, count - start), pixel_count), dtype)
            with open_data() as stream:
                for offset in range(0, pixel_count, pixels_per_read):
                    target = block[:, offset : offset + pixels_per_read]
                    series = read_values(stream, (target.shape[1] * count,)).reshape(-1, count)
                    target[:] = series[:, start : start + block_length].T
            yield from (reshape_values(values, slice_shape).copy() for values in block)

    return StoredArray(name, shape, dtype, iter_slices, read_all)


class StackReader(FormatReader):
    """A format that stores named arrays, one of which holds the frames."""

    is_time_last = False
    """The format's convention, for shapes that allow either axis."""

    @abstractmethod
    def open_arrays(self) -> AbstractContextManager[list[StoredArray]]:
        """Provide the file's arrays."""

    def read_frames(self) -> Iterator[RawFrame]:
        with self.open_arrays() as arrays:
            stacks = self._select_stacks(arrays)
            frame_count = sum(map(self._count_frames, stacks))
            timestamps = _read_timestamps(arrays, frame_count)
            frames = (pixels for stack in stacks for pixels in self._iter_pixels(stack))
            for index, pixels in enumerate(frames):
                self.progress_fraction = index / frame_count
                yield RawFrame(pixels, None if timestamps is None else float(timestamps[index]))

    def _select_stacks(self, arrays: Sequence[StoredArray]) -> list[StoredArray]:
        """Return the one array of frames, or a numbered series of arrays in natural order."""
        candidates = [array for array in arrays if self._count_frames(array)]
        if not candidates:
            raise MienError(
                "not_thermal",
                f"The thermal recording contains {_describe_arrays(arrays) or 'no numeric array'}. "
                "Save the frames in it as numbers of shape (frames, height, width).",
            )
        series: dict[object, list[StoredArray]] = {}
        for array in sorted(candidates, key=lambda a: get_natural_sort_key(PurePosixPath(a.name))):
            key = (re.sub(r"\d+", "", array.name), array.shape, array.dtype)
            # Stacks with numbered names may be separate cameras or sessions.
            series.setdefault(key if self._count_frames(array) == 1 else array.name, []).append(
                array
            )
        groups = list(series.values())
        groups = [group for group in groups if sum(map(self._count_frames, group)) > 1] or groups
        groups = [
            group for group in groups if _THERMAL_NAME_PATTERN.search(group[0].name)
        ] or groups
        if len(groups) > 1:
            raise MienError(
                "not_thermal",
                "The thermal recording contains several arrays of frames: "
                f"{_describe_arrays([group[0] for group in groups])}. Name the one to read "
                "'thermal', or save it alone.",
            )
        return groups[0]

    def _find_time_axis(self, array: StoredArray) -> int | None:
        """Return 0 or -1, or None for an array that is a single image or none."""
        if len(array.shape) not in (3, 4) or _get_image_size(array.shape, array.dtype):
            return None

        def rank_axis(axis: int) -> tuple[bool, ...]:
            size = _get_image_size(array.shape[:-1] if axis else array.shape[1:], array.dtype)
            short_side, long_side = sorted(size or (0, 1))
            return (
                size is not None,
                long_side <= _MAX_ASPECT_RATIO * short_side,
                (short_side, long_side) in _SENSOR_SIZES,
                bool(axis) == self.is_time_last,
            )

        axis = max((0, -1), key=rank_axis)
        return axis if rank_axis(axis)[0] else None

    def _count_frames(self, array: StoredArray) -> int:
        if array.dtype.kind not in "uif" or min(array.shape, default=0) <= 0:
            return 0
        axis = self._find_time_axis(array)
        if axis is None:
            return int(_get_image_size(array.shape, array.dtype) is not None)
        return array.shape[axis]

    def _iter_pixels(self, array: StoredArray) -> Iterator[Array]:
        axis = self._find_time_axis(array)
        shape = array.shape if axis is None else array.shape[:-1] if axis else array.shape[1:]
        height, width = _get_image_size(shape, array.dtype) or (0, 0)
        self.check_frame_size(width, height)
        byte_count = math.prod(array.shape) * array.dtype.itemsize
        if byte_count > self.settings.max_unzipped_bytes or (
            self._count_frames(array) > _MAX_FRAME_COUNT
        ):
            raise MienError(
                "too_long",
                f"The thermal recording contains {_describe_arrays([array])}, over the limit of "
                f"{_MAX_FRAME_COUNT:,} frames or {self.settings.max_unzipped_bytes:,} bytes "
                "(MIEN_MAX_UNZIPPED_BYTES). Split it.",
            )
        for values in [array.read_all()] if axis is None else array.iter_slices(bool(axis)):
            pixels = np.ascontiguousarray(values.squeeze(), values.dtype.newbyteorder("="))
            if pixels.ndim == 3:
                # Two bytes per pixel are a 16-bit frame that was captured as YUY2.
                is_packed = pixels.shape[2] == 2
                pixels = pixels.view("<u2")[..., 0] if is_packed else pixels[..., 2::-1]
            yield pixels


def _get_image_size(shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> tuple[int, int] | None:
    """Return the height and width if `shape` is one image, in grey or with 8-bit channels."""
    sides = [side for side in shape if side != 1]
    if len(sides) == 3 and sides[2] <= 4 and dtype == np.uint8:
        sides.pop()
    return (sides[0], sides[1]) if len(sides) == 2 and min(sides) >= MIN_FRAME_SIDE else None


def _read_timestamps(arrays: Sequence[StoredArray], frame_count: int) -> Array | None:
    """Return each frame's time in seconds, from an array of timestamps or a frame rate."""
    timestamps = None
    for array in arrays:
        name, size = array.name.rpartition("/")[2].lower(), math.prod(array.shape)
        if array.dtype.kind not in "uif" or frame_count > _MAX_FRAME_COUNT:
            continue
        if name in _TIMESTAMP_NAMES and size == frame_count > 1:
            values = array.read_all().astype(float).ravel()
            # The unit is not stored. Frame numbers, milliseconds and days fall outside this range.
            if np.isfinite(values).all() and 0.002 < np.median(np.diff(values)) < 1:
                return values
        elif name in FPS_NAMES and size == 1 and (fps := array.read_all().item()) > 0:
            timestamps = np.arange(frame_count) / fps
    return timestamps


def _describe_arrays(arrays: Sequence[StoredArray]) -> str:
    return ", ".join(
        f"{array.name[:80]!r} ({array.dtype.name} of shape {array.shape})" for array in arrays[:5]
    )
