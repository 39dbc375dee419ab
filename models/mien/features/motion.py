"""Motion history histograms (MHH), and their edge orientation histograms (MHH_EOH)."""

import math
from collections.abc import Iterable
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from mien.features.defaults import MHH_THRESHOLD
from mien.features.frames import GreyImage, validate_grey_frames

MAX_RUN_LENGTH = 5
EOH_PIXELS = 40
_CELL_PIXELS = 8
_BIN_COUNT = 6
_CELLS_PER_SIDE = EOH_PIXELS // _CELL_PIXELS
_TAN_15, _TAN_30 = math.tan(math.pi / 12), math.tan(math.pi / 6)
# The rows or columns of an image whose border is mirrored, as in OpenCV.
_PADDED_INDICES = np.pad(np.arange(EOH_PIXELS), 1, "reflect")
_CELLS = np.arange(_CELLS_PER_SIDE**2).reshape(_CELLS_PER_SIDE, -1)
_PIXEL_CELLS = _CELLS.repeat(_CELL_PIXELS, 0).repeat(_CELL_PIXELS, 1)
_BLOCK_CELLS = np.lib.stride_tricks.sliding_window_view(_CELLS, (2, 2)).reshape(-1, 4)


class MotionRunCounter:
    """Counts each pixel's consecutive moving frames, starting from zero."""

    def __init__(self, first_frame: GreyImage, threshold: float) -> None:
        if not threshold >= 0:
            raise ValueError(f"threshold must be non-negative; got {threshold}.")
        self._previous, self._threshold = first_frame.copy(), np.uint8(min(threshold, 255))
        self._lengths = np.zeros_like(first_frame)

    def add_frame(self, frame: GreyImage) -> GreyImage:
        """Return each pixel's run length where `frame` ends a run of 1 to 5, and 0 elsewhere."""
        is_moving = (cv2.absdiff(frame, self._previous) > self._threshold).view(np.uint8)
        # A longer run stays at one more than the maximum.
        is_short = (self._lengths <= MAX_RUN_LENGTH).view(np.uint8)
        completed_runs = self._lengths * (is_short > is_moving).view(np.uint8)
        self._previous, self._lengths = frame.copy(), (self._lengths + is_short) * is_moving
        return np.asarray(completed_runs)


def mhh(frames: Iterable[ArrayLike], threshold: float = MHH_THRESHOLD) -> NDArray[np.int32]:
    """Compute the motion history histogram of each pixel (Meng et al., 2011).

    Parameters
    ----------
    frames : (t, h, w) array, or iterable of (h, w) arrays, of integers from 0 to 255
    threshold : float
        A pixel is moving if it differs from the previous frame by more grey levels than this.

    Returns
    -------
    counts : (5, h, w) int32 array
        Image i counts each pixel's runs of exactly i + 1 moving frames. Longer runs, and runs
        that have not ended by the last frame, are not counted.

    Raises
    ------
    ValueError
        If `threshold` is negative, or `frames` is not one or more grey images of one shape.
    """
    stream = validate_grey_frames(frames)
    first_frame = next(stream)
    run_counter, counts = (
        MotionRunCounter(first_frame, threshold),
        np.zeros((MAX_RUN_LENGTH, *first_frame.shape), np.int32),
    )
    for frame in stream:
        accumulate_runs(run_counter.add_frame(frame), counts)
    return counts


def mhh_eoh(frames: Iterable[ArrayLike], threshold: float = MHH_THRESHOLD) -> NDArray[np.float64]:
    """Return the (1920,) `eoh` of the five `mhh` images. Parameters and errors are as in `mhh`."""
    return eoh(mhh(frames, threshold))


def eoh(images: ArrayLike) -> NDArray[np.float64]:
    """Compute edge orientation histograms.

    Each image is scaled to 40x40 by area. The angle of its absolute Sobel gradients falls in one
    of 6 bins over 0 to 90 degrees, weighted by magnitude. Cells are 8x8 pixels; blocks are 2x2
    cells, one cell apart, and have unit length unless they are all zero.

    Parameters
    ----------
    images : (n, h, w) array

    Returns
    -------
    features : (n * 384,) float64 array
        Ordered by image, block, cell and bin.

    Raises
    ------
    ValueError
        If `images` is empty or not three-dimensional.
    """
    stack = np.asarray(images, np.float64)
    if stack.ndim != 3 or not stack.size:
        raise ValueError(f"images must have shape (n, height, width); got {stack.shape}.")
    if stack.shape[1:] != (EOH_PIXELS, EOH_PIXELS):
        stack = (
            _compute_area_weights(stack.shape[1]) @ stack @ _compute_area_weights(stack.shape[2]).T
        )
    return _normalize_blocks(_compute_cell_histograms(stack)).ravel()


def _compute_area_weights(length: int) -> NDArray[np.float64]:
    """Return area-resampling weights: integers, so that a 45-degree edge stays in its bin."""
    new, old = np.arange(EOH_PIXELS)[:, None] * length, np.arange(length) * EOH_PIXELS
    overlap = np.minimum(new + length, old + EOH_PIXELS) - np.maximum(new, old)
    return np.asarray(overlap.clip(0), np.float64)


def accumulate_runs(completed_runs: GreyImage, counts: NDArray[Any]) -> None:
    """Add completed runs to contiguous (5, h, w) `counts`, which may be smaller by a factor."""
    _, height, width = counts.shape
    factor, positions = len(completed_runs) // height, np.flatnonzero(completed_runs > 0)
    rows, columns = np.divmod(positions, completed_runs.shape[1])
    images = completed_runs.take(positions).astype(np.intp) - 1
    indices = (images * height + rows // factor) * width + columns // factor
    np.add.at(counts.reshape(-1), indices, counts.dtype.type(1))


def _compute_cell_histograms(images: NDArray[np.float64]) -> NDArray[np.float64]:
    """Map (n, 40, 40) `images` to (n, 25, 6)."""
    padded = images.take(_PADDED_INDICES, axis=1).take(_PADDED_INDICES, axis=2)
    diagonal = padded[:, 2:, 2:] - padded[:, :-2, :-2]
    antidiagonal = padded[:, :-2, 2:] - padded[:, 2:, :-2]
    x = np.abs(diagonal + antidiagonal + 2 * (padded[:, 1:-1, 2:] - padded[:, 1:-1, :-2]))
    y = np.abs(diagonal - antidiagonal + 2 * (padded[:, 2:, 1:-1] - padded[:, :-2, 1:-1]))
    # Comparisons, unlike arctan, put an edge of exactly 45 degrees in the same bin everywhere.
    bounds = y >= _TAN_15 * x, y >= _TAN_30 * x, y >= x, _TAN_30 * y >= x, _TAN_15 * y >= x
    bins = np.array(bounds).view(np.uint8).sum(axis=0, dtype=np.uint8)
    cells = _CELLS.size * np.arange(len(images))[:, None, None] + _PIXEL_CELLS
    sums = np.bincount(
        (_BIN_COUNT * cells + bins).ravel(),
        np.sqrt(x * x + y * y).ravel(),
        len(images) * _CELLS.size * _BIN_COUNT,
    )
    return np.asarray(sums, np.float64).reshape(len(images), -1, _BIN_COUNT)


def _normalize_blocks(cells: NDArray[np.float64]) -> NDArray[np.float64]:
    blocks = cells.take(_BLOCK_CELLS, axis=1).reshape(-1, 4 * _BIN_COUNT)
    norms = np.sqrt(np.vecdot(blocks, blocks))
    return np.asarray(blocks / np.where(norms > 0, norms, 1)[:, None])
