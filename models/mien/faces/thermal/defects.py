"""Masking and interpolation of dead and stuck pixels.

Each frame is treated alone, so a defect may flicker or appear during a recording.
"""

import cv2
import numpy as np

from mien.core.arrays import Array

# An outlier differs from its 5x5 median by this fraction of the image's range, and by this many
# median absolute deviations of its window. Optical blur keeps real detail under the second limit.
_MIN_OUTLIER_FRACTION, _MIN_OUTLIER_DEVIATIONS = 0.05, 5.0
# The minimum or maximum is a defect code if this many ranges of the other values separate it.
_MIN_CODE_DISTANCE = 1.5
_MAX_FILL_DISTANCE = 3
_WINDOW_ROWS, _WINDOW_COLUMNS = np.indices((5, 5)).reshape(2, 25, 1)


def repair_defective_pixels(values: Array) -> tuple[Array, Array | None]:
    """Replace dead and stuck pixels with values from their neighbours.

    Non-finite values and defect codes, such as 0 or 65535, are found in any arrangement. Other
    stuck values are found in clusters of up to 3x3 pixels and in lines up to 2 pixels wide.

    Parameters
    ----------
    values
        A thermal image of shape (height, width), in any unit. It is not modified.

    Returns
    -------
    repaired : Array
        Finite float32 values of the same shape.
    unrecoverable : Array or None
        A mask of the defects over 3 pixels from any valid pixel, or None if there is none.
    """
    repaired = np.array(values, np.float32, order="C")
    unrecoverable = None
    if _mask_defect_codes(repaired):
        unrecoverable = _fill_masked_pixels(repaired)
    _replace_outliers(repaired, cv2.medianBlur(repaired, 5))
    return repaired, unrecoverable if unrecoverable is not None and unrecoverable.any() else None


def _mask_defect_codes(image: Array) -> bool:
    """Set defect codes to NaN, and return whether `image` then has a non-finite value."""
    is_finite = np.isfinite(image)
    has_defects = not is_finite.all()
    low, high, _, _ = cv2.minMaxLoc(image, is_finite.view(np.uint8) if has_defects else None)
    is_inner = (low < image) & (image < high)
    inner_low, inner_high, _, _ = cv2.minMaxLoc(image, is_inner.view(np.uint8))
    min_distance = _MIN_CODE_DISTANCE * (inner_high - inner_low)
    if min_distance > 0:
        for code, distance in ((low, inner_low - low), (high, high - inner_high)):
            if distance > min_distance:
                image[image == code], has_defects = np.nan, True
    return has_defects


def _fill_masked_pixels(image: Array) -> Array:
    """Fill non-finite pixels from the outside inwards, and return a mask of the remainder."""
    is_masked = ~np.isfinite(image)
    minimum = 0 if is_masked.all() else image[~is_masked].min()
    for _ in range(_MAX_FILL_DISTANCE):
        image[is_masked] = 0
        sums = cv2.blur(image, (3, 3))
        weights = cv2.blur((~is_masked).astype(np.float32), (3, 3))
        is_fillable = is_masked & (weights > 0.1)
        np.divide(sums, weights, out=image, where=is_fillable)
        is_masked &= ~is_fillable
        if not is_masked.any():
            break
    image[is_masked] = minimum
    return is_masked


def _replace_outliers(image: Array, medians: Array) -> None:
    sample = np.sort(medians[::8, ::8], axis=None)
    margin = len(sample) // 20
    min_residual = _MIN_OUTLIER_FRACTION * (sample[-1 - margin] - sample[margin])
    residuals = cv2.absdiff(image, medians)
    indices = np.flatnonzero(residuals > min_residual)
    if not len(indices):
        return
    padded = cv2.copyMakeBorder(image, 2, 2, 2, 2, cv2.BORDER_CONSTANT, value=np.nan)
    # The index in `padded` of each candidate's window's corner, and of its pixels from there.
    corners = indices + 4 * (indices // image.shape[1])
    windows = padded.take((_WINDOW_ROWS * padded.shape[1] + _WINDOW_COLUMNS) + corners)
    deviations = abs(windows - medians.take(indices))
    limits = residuals.take(indices) / _MIN_OUTLIER_DEVIATIONS
    # The padding is on neither side of the limit.
    outliers = indices[(deviations < limits).sum(0) > (deviations >= limits).sum(0)]
    image.put(outliers, medians.take(outliers))
