"""Local binary patterns, and how their histogram changes from frame to frame (LBP_MCF)."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from mien.features.defaults import LBP_DELTA
from mien.features.frames import GreyImage, validate_grey_frames, validate_grey_image

PATTERN_COUNT = 256
# Each neighbour's row and column in a 3x3 window, from the highest bit to the lowest.
_NEIGHBOURS = ((2, 2), (2, 1), (2, 0), (1, 0), (0, 0), (0, 1), (0, 2), (1, 2))
# A band of this size stays in the CPU's cache, and OpenCV's float32 counts of it are exact.
_BAND_PIXELS = 100_000


def lbp_codes(image: ArrayLike) -> GreyImage:
    """Compute the 8-neighbour local binary pattern of each interior pixel.

    A bit is set where a neighbour is at least as bright as the centre. The bit weights run from
    1 to 128, counter-clockwise from the right neighbour.

    Parameters
    ----------
    image : (h, w) array of integers from 0 to 255

    Returns
    -------
    codes : (h - 2, w - 2) uint8 array

    Raises
    ------
    ValueError
        If `image` is not a grey image of at least 3x3 pixels.
    """
    grey = validate_grey_image(image)
    if min(grey.shape) < 3:
        raise ValueError(f"image must have at least 3x3 pixels; got shape {grey.shape}.")
    # Whole rows are contiguous, and so faster. Their last two codes wrap around and are dropped.
    height, width = grey.shape
    pixels, codes = grey.ravel(), np.zeros((height - 2, width), np.uint8)
    flat_codes = codes.ravel()[:-2]
    centres = pixels[width + 1 : -width - 1]
    for row, column in _NEIGHBOURS:
        flat_codes += flat_codes
        flat_codes += (pixels[row * width + column :][: len(centres)] >= centres).view(np.uint8)
    return np.ascontiguousarray(codes[:, :-2])


def lbp_histogram(image: ArrayLike) -> NDArray[np.int64]:
    """Return the (256,) pixel count of each pattern in `lbp_codes(image)`."""
    grey, counts = validate_grey_image(image), np.zeros(PATTERN_COUNT, np.int64)
    row_count = max(_BAND_PIXELS // grey.shape[1], 1)
    for top in range(0, max(len(grey) - 2, 1), row_count):
        codes = lbp_codes(grey[top : top + row_count + 2])
        counts += cv2.calcHist([codes], [0], None, [PATTERN_COUNT], [0, 256]).ravel().astype(int)
    return counts


def lbp_mcf(frames: Iterable[ArrayLike], delta: float = LBP_DELTA) -> NDArray[np.float64]:
    """Compute the LBP motion change frequency (Meng et al., 2011, equations 1 to 4).

    Parameters
    ----------
    frames : (t, h, w) array, or iterable of (h, w) arrays, of integers from 0 to 255
    delta : float
        The change threshold, as a fraction of a pattern's count in the previous frame.

    Returns
    -------
    features : (768,) float64 array
        For each pattern in turn, the fractions of frame transitions in which its count
        increased by more than the threshold, decreased by more than it, or did neither.

    Raises
    ------
    ValueError
        If `delta` is negative, or `frames` is not two or more grey images of one shape.
    """
    if not delta >= 0:
        raise ValueError(f"delta must be non-negative; got {delta}.")
    changes = np.zeros((PATTERN_COUNT, 3))
    for previous, current in pairwise(map(lbp_histogram, validate_grey_frames(frames))):
        changes += classify_changes(previous, current, delta)
    if not changes.any():
        raise ValueError("LBP_MCF needs at least two frames; got 1.")
    return np.asarray(changes.ravel() / changes[0].sum())


def classify_changes(
    previous: NDArray[Any], current: NDArray[Any], delta: float
) -> NDArray[np.bool]:
    """Compare two (256,) histograms. Return (256, 3): increased, decreased and unchanged."""
    change, margin = current - previous, delta * previous
    has_increased, has_decreased = change > margin, change < -margin
    return np.array((has_increased, has_decreased, has_increased == has_decreased)).T
