"""RGB landmarks and head pose as a guide for the thermal regions.

The cameras are not calibrated to each other, and may not even show the same moment. So the guide
offers only what holds in any view: how far the head has turned, and how far that has moved the nose
and the forehead against the eyes. It does so only while the thermal head turns with the RGB one.
"""

import math
from typing import NamedTuple

import numpy as np

from mien.core.arrays import Array

# MediaPipe's indices.
_INNER_EYE_CORNERS, _FACE_SIDES, _GUIDED_POINTS = [133, 362], [234, 454], [4, 151]
LANDMARK_OFFSETS_SHAPE = (len(_GUIDED_POINTS), 2)

# A head within the first angle has the reference pose, and one beyond the second has turned.
_MAX_REFERENCE_DEGREES, _MIN_TURN_DEGREES = 3.0, 5.0
_MIN_TURNED_FRAME_COUNT = 4
_MIN_CORRELATION = 0.9
# The weight that earlier turned frames keep at each new one.
_FORGETTING_FACTOR = 0.98
# Thermal degrees per RGB degree. The thermal fit exaggerates the turn of a deep head.
_MIN_SLOPE, _MAX_SLOPE = 0.5, 3.5
# How far one frame's thermal angle may be from the expected one: as a fraction, and in degrees.
_FRACTION_TOLERANCE, _DEGREES_TOLERANCE = 0.4, 3.0


def measure_landmark_offsets(landmarks: Array) -> Array:
    """Return the nose tip and the forehead from between the eyes, for (478, 3) `landmarks`.

    The result has `LANDMARK_OFFSETS_SHAPE`: x and y in face widths, with the eyes level.
    """
    (left, right), sides = landmarks[_INNER_EYE_CORNERS, :2], landmarks[_FACE_SIDES]
    cos, sin = (right - left) / math.dist(left, right)
    offsets = (landmarks[_GUIDED_POINTS, :2] - (left + right) / 2) @ [[cos, -sin], [sin, cos]]
    return np.asarray(offsets / math.dist(*sides))


class Guidance(NamedTuple):
    """The RGB head's change from the reference pose on one axis, in the thermal image's sense."""

    degrees: float
    shifts: list[float]
    """How far the nose and the forehead have moved against the eyes, in face widths."""


class RgbGuide:
    """Compares the turns of a thermal head, frame by frame, with those in an RGB video.

    Parameters
    ----------
    time
        Shape (n,): the RGB frames' ascending times in seconds, on the thermal clock.
    head_pose
        Shape (n, 3): yaw, pitch and roll in degrees, or NaN.
    landmark_offsets
        Each frame's `measure_landmark_offsets`, or NaN.
    """

    def __init__(self, time: Array, head_pose: Array, landmark_offsets: Array) -> None:
        self._time = np.ascontiguousarray(time)
        self._values = np.concatenate([head_pose[:, None, :2], landmark_offsets], axis=1)
        self._axes = [_AxisComparison(can_be_mirrored=True), _AxisComparison(can_be_mirrored=False)]

    def compare_turn(self, time: float, yaw: float, pitch: float) -> list[Guidance | None]:
        """Return the guidance for x and for y, given the thermal turn in degrees at `time`.

        An axis has None unless both cameras see the same turn on it. Pass the frames in order.
        """
        index = self._time.searchsorted(time + 1e-6) - 1
        if index < 0 or time > self._time[-1] or np.isnan(self._values[index]).any():
            return [None, None]
        return [
            axis.compare_angle(angle, values)
            for axis, angle, values in zip(
                self._axes, (yaw, pitch), self._values[index].T.astype(float), strict=True
            )
        ]


class _AxisComparison:
    def __init__(self, can_be_mirrored: bool) -> None:
        self._can_be_mirrored = can_be_mirrored
        self._reference_sum, self._reference_count = np.zeros(1 + len(_GUIDED_POINTS)), 0
        self._moments, self._turned_count = np.zeros(3), 0

    def compare_angle(self, thermal: float, rgb_values: Array) -> Guidance | None:
        """`rgb_values` are the RGB angle and the landmark offsets along this axis."""
        if not self._reference_count and abs(thermal) >= _MAX_REFERENCE_DEGREES:
            return None
        rgb, *shifts = (rgb_values - self._reference_sum / max(self._reference_count, 1)).tolist()
        if abs(thermal) < _MAX_REFERENCE_DEGREES:
            self._reference_sum += rgb_values
            self._reference_count += 1
        if self._reference_count == 1 or max(abs(thermal), abs(rgb)) < _MIN_TURN_DEGREES:
            return None
        self._moments = _FORGETTING_FACTOR * self._moments + (rgb * thermal, rgb**2, thermal**2)
        self._turned_count += 1
        product, rgb_energy, thermal_energy = self._moments.tolist()
        sign = -1 if product < 0 and self._can_be_mirrored else 1
        slope = product / (rgb_energy + 1e-9)
        is_same_turn = (
            self._turned_count >= _MIN_TURNED_FRAME_COUNT
            and sign * product >= _MIN_CORRELATION * math.sqrt(rgb_energy * thermal_energy)
            and _MIN_SLOPE <= sign * slope <= _MAX_SLOPE
            and math.isclose(
                thermal, slope * rgb, rel_tol=_FRACTION_TOLERANCE, abs_tol=_DEGREES_TOLERANCE
            )
        )
        return Guidance(sign * rgb, [sign * shift for shift in shifts]) if is_same_turn else None
