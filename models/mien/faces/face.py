"""One face in one frame, and the geometry of its region of interest (ROI)."""

import math
from typing import NamedTuple, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from mien.core.arrays import Image
from mien.core.geometry import OrientedBox
from mien.networks.expression import FER_ROI_OFFSET, FER_ROI_SCALE

Floats = NDArray[np.float32]

_ROI_SCALE = 1.1
_RIGHT_EYE_OUTER, _LEFT_EYE_OUTER = 33, 263
_EMPTY = np.zeros(0, np.float32)


class Face(NamedTuple):
    """A tracked face. In a whole-frame region, which has no face, the arrays are empty."""

    track: int
    roi: OrientedBox
    """The square around the landmarks, with the eyes level. It ignores changes within the noise."""
    box_xywh: tuple[int, int, int, int]
    """`pose` without its rotation, clipped to the image."""
    crop: Image = _EMPTY
    """uint8 (96, 96): the network's input, which covers `roi` to within about 6% of its size."""
    landmarks: Floats = _EMPTY
    """(478, 3) in displayed pixels, in MediaPipe's order. z grows away from the camera."""
    blendshapes: Floats = _EMPTY
    """(52,) from 0 to 1, in MediaPipe's order."""
    expression_logits: Floats = _EMPTY
    """(22,): the heads that `mien.networks.face` names."""
    occlusion: Floats = _EMPTY
    """(2,) probabilities that the mouth is covered, and that the eyes are."""
    face_probability: float = 0.0
    embedding: Floats = _EMPTY
    """(320,)"""
    keyframe_crop: Image = _EMPTY
    """The `crop` that gave the network's outputs: this frame's, or an earlier one like it."""

    @property
    def pose(self) -> OrientedBox:
        """The square in FER2013's framing, from brow to chin."""
        return get_fer_box(self.roi)


def get_fer_box(roi: OrientedBox) -> OrientedBox:
    """Return the square in FER2013's framing for the face in `roi`."""
    return roi.transform(0, -FER_ROI_OFFSET / FER_ROI_SCALE, 1 / FER_ROI_SCALE)


def get_box_xywh(roi: OrientedBox, width: int, height: int) -> tuple[int, int, int, int]:
    """Return the non-empty box of the face in `roi`, in an image of `width` by `height` pixels."""
    x, y, size, _ = get_fer_box(roi)
    left, top, side = round(x - size / 2), round(y - size / 2), round(size)
    right, bottom = min(left + side, width), min(top + side, height)
    left, top = min(max(left, 0), width - 1), min(max(top, 0), height - 1)
    return left, top, max(right - left, 1), max(bottom - top, 1)


def map_landmarks(points: Floats, roi: OrientedBox) -> Floats:
    """Convert (n, 3) `points` from the units of `roi` (-0.5 to 0.5) to displayed pixels."""
    angle = math.radians(roi.roll)
    cos, sin = roi.size * math.cos(angle), roi.size * math.sin(angle)
    matrix = np.array([[cos, -sin, 0, roi.x], [sin, cos, 0, roi.y], [0, 0, roi.size, 0]])
    return cast(Floats, cv2.transform(points[None], matrix)[0])


def fit_roi(landmarks: Floats) -> OrientedBox:
    """Return the ROI of (478, 3) `landmarks`: 1.1 times their extent, with the eyes level."""
    dx, dy, _ = (landmarks[_LEFT_EYE_OUTER] - landmarks[_RIGHT_EYE_OUTER]).tolist()
    angle = math.atan2(dy, dx)
    cos, sin = math.cos(angle), math.sin(angle)
    upright = np.array([[cos, sin, 0], [-sin, cos, 0]], np.float32).dot(landmarks.T)
    (left, right, *_), (top, bottom, *_) = cv2.minMaxLoc(upright[0]), cv2.minMaxLoc(upright[1])
    x, y = (left + right) / 2, (top + bottom) / 2
    size = _ROI_SCALE * max(right - left, bottom - top)
    return OrientedBox(x * cos - y * sin, x * sin + y * cos, size, math.degrees(angle))


def apply_deadband(held: OrientedBox, target: OrientedBox, tolerance: float) -> OrientedBox:
    """Move `held` by the least amount that brings it within `tolerance` of `target`.

    `tolerance` is a fraction of the size for the centre. Size and roll get twice that, as a
    fraction and in radians, which displaces the edges of the box equally.
    """
    shift, angle = tolerance * target.size, math.degrees(2 * tolerance)
    return OrientedBox(
        min(max(held.x, target.x - shift), target.x + shift),
        min(max(held.y, target.y - shift), target.y + shift),
        min(max(held.size, target.size - 2 * shift), target.size + 2 * shift),
        min(max(held.roll, target.roll - angle), target.roll + angle),
    )
