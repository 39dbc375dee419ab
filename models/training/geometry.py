"""Region-of-interest (ROI) geometry. An ROI is (center_x, center_y, size, roll in radians)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

LANDMARK_COUNT = 478
ROI_SCALE = 1.1
RIGHT_EYE_OUTER, LEFT_EYE_OUTER = 33, 263


def get_rotation(roll: float) -> Array:
    return np.array([[np.cos(roll), -np.sin(roll)], [np.sin(roll), np.cos(roll)]])


def get_roi(landmarks: Array, scale: float = ROI_SCALE) -> Array:
    """The square around `landmarks` (478, 2+), rotated so that the outer eye corners are level."""
    dx, dy = landmarks[LEFT_EYE_OUTER, :2] - landmarks[RIGHT_EYE_OUTER, :2]
    roll = np.arctan2(dy, dx)
    upright = landmarks[:, :2] @ get_rotation(roll)
    low, high = upright.min(0), upright.max(0)
    return np.array([*(get_rotation(roll) @ (low + high) / 2), scale * (high - low).max(), roll])


def to_image_coordinates(points: Array, roi: Array) -> Array:
    """Convert `points` (n, 3) from ROI units (-0.5 to 0.5) to pixels."""
    pixels: Array = points * roi[2]
    pixels[:, :2] = pixels[:, :2] @ get_rotation(roi[3]).T + roi[:2]
    return pixels
