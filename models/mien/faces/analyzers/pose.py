"""Head pose, from a weighted rigid fit of the canonical face to the landmarks.

All coordinates have x to the image's right, y down and z away from the camera.
"""

import math
from typing import NamedTuple

import numpy as np

from mien.core.arrays import Array

# Landmark index, position in centimetres and weight of the points that expressions hardly move.
# From MediaPipe's canonical face model and Procrustes basis (Copyright Google LLC, Apache-2.0),
# with y and z negated.
_RIGID_POINTS = np.array(
    [
        (4, 0.000, 0.463, -7.587, 0.0709),
        (6, 0.000, -2.473, -5.789, 0.0321),
        (10, 0.000, -8.262, -4.482, 0.0084),
        (33, -4.446, -2.664, -3.173, 0.0587),
        (54, -6.279, -6.615, -1.426, 0.0077),
        (67, -3.524, -8.006, -3.729, 0.0091),
        (117, -5.259, -0.946, -2.974, 0.0098),
        (119, -3.301, -0.862, -3.873, 0.0146),
        (121, -1.821, -1.468, -4.224, 0.0186),
        (127, -7.743, -2.365, 2.005, 0.0052),
        (129, -1.786, 0.978, -4.850, 0.1206),
        (132, -7.271, 2.891, 2.252, 0.0056),
        (133, -1.856, -2.585, -3.758, 0.0533),
        (136, -5.085, 7.179, -0.715, 0.0669),
        (143, -6.408, -2.236, -1.561, 0.0148),
        (147, -6.235, 1.944, -1.664, 0.0143),
        (198, -1.247, -0.230, -5.681, 0.0255),
        (205, -3.833, 1.537, -4.138, 0.0473),
        (263, 4.446, -2.664, -3.173, 0.0587),
        (284, 6.279, -6.615, -1.426, 0.0077),
        (297, 3.524, -8.006, -3.729, 0.0091),
        (346, 5.259, -0.946, -2.974, 0.0098),
        (348, 3.301, -0.862, -3.873, 0.0146),
        (350, 1.821, -1.468, -4.224, 0.0186),
        (356, 7.743, -2.365, 2.005, 0.0052),
        (358, 1.786, 0.978, -4.850, 0.1206),
        (361, 7.271, 2.891, 2.252, 0.0056),
        (362, 1.856, -2.585, -3.758, 0.0533),
        (365, 5.085, 7.179, -0.715, 0.0669),
        (372, 6.408, -2.236, -1.561, 0.0148),
        (376, 6.235, 1.944, -1.664, 0.0143),
        (420, 1.247, -0.230, -5.681, 0.0255),
        (425, 3.833, 1.537, -4.138, 0.0473),
    ]
)
RIGID_INDICES = _RIGID_POINTS[:, 0].astype(np.intp)
_WEIGHTS = _RIGID_POINTS[:, 4] / _RIGID_POINTS[:, 4].sum()
CANONICAL_POINTS = _RIGID_POINTS[:, 1:4] - _WEIGHTS @ _RIGID_POINTS[:, 1:4]
"""(33, 3) centimetres from the weighted centroid, for the landmarks at `RIGID_INDICES`."""
_WEIGHTED_POINTS = CANONICAL_POINTS * _WEIGHTS[:, None]
_MOMENT_WEIGHTS = np.vstack((_WEIGHTED_POINTS.T, _WEIGHTS))
_CANONICAL_VARIANCE = float(np.sum(_WEIGHTED_POINTS * CANONICAL_POINTS))

_SMOOTHING_SECONDS = 0.4
_UNSMOOTHED_CHANGE_DEGREES = 2.0


class PoseAngles(NamedTuple):
    """Degrees. Positive is toward the image's right, up, and clockwise in the image."""

    yaw: float
    pitch: float
    roll: float


class RigidFit(NamedTuple):
    """The transform `scale * rotation @ point + centre` from the canonical face to the image.

    Leading axes index faces.
    """

    rotation: Array
    """(..., 3, 3)."""
    scale: Array
    """(...) pixels per centimetre of the canonical face."""
    centre: Array
    """(..., 3) pixels."""

    @property
    def angles(self) -> Array:
        """(..., 3) `PoseAngles`: the direction of the nose, and the rotation about it."""
        yaw, pitch = compute_direction_angles(-self.rotation[..., 2])
        roll = np.degrees(np.arctan2(self.rotation[..., 1, 0], self.rotation[..., 1, 1]))
        return np.stack((yaw, pitch, roll), axis=-1)

    def normalize_points(self, points: Array) -> Array:
        """Map (..., n, 3) `points` from pixels to centimetres on a frontal, canonical face."""
        matrix = self.rotation / self.scale[..., None, None]
        return np.asarray((points - self.centre[..., None, :]) @ matrix)


def fit_rigid_transform(landmarks: Array) -> RigidFit:
    """Fit the canonical face by weighted least squares (Umeyama, 1991).

    Parameters
    ----------
    landmarks : (..., 478, 3) array
        Pixels, in MediaPipe's order. The projection is taken as orthographic, so the rotation is
        relative to the line from the camera to the face.
    """
    moments = _MOMENT_WEIGHTS @ landmarks.take(RIGID_INDICES, axis=-2)
    left, singular_values, right = np.linalg.svd(moments[..., :3, :].mT)
    # The sign is -1 for a reflection, which fits best only on a degenerate mesh.
    sign = np.sign(np.linalg.det(left @ right))
    left[..., 2] *= sign[..., None]
    singular_values[..., 2] *= sign
    scale = singular_values.sum(axis=-1) / _CANONICAL_VARIANCE
    return RigidFit(left @ right, scale, moments[..., 3, :])


def estimate_head_pose(landmarks: Array) -> PoseAngles:
    """Return yaw, pitch and roll in degrees for (478, 3) `landmarks` in pixels."""
    return PoseAngles(*fit_rigid_transform(landmarks).angles.tolist())


def smooth_pose(previous: PoseAngles, current: PoseAngles, elapsed: float) -> PoseAngles:
    """Return the next output of a filter that averages jitter and follows real movements.

    `previous` is the output from `elapsed` seconds earlier. The result is always within 0.8
    degrees of `current`.
    """
    min_weight = 1 - math.exp(-elapsed / _SMOOTHING_SECONDS)
    angles = []
    for old, new in zip(previous, current, strict=True):
        weight = min(max(((new - old) / _UNSMOOTHED_CHANGE_DEGREES) ** 2, min_weight), 1)
        angles.append(old + weight * (new - old))
    return PoseAngles(*angles)


def compute_direction_angles(directions: Array) -> tuple[Array, Array]:
    """Return the yaw and pitch of (..., 3) `directions` in degrees. (0, 0, -1) faces the camera."""
    x, y, z = directions[..., 0], directions[..., 1], directions[..., 2]
    return np.degrees(np.arctan2(x, -z)), np.degrees(np.arctan2(-y, np.hypot(x, z)))
