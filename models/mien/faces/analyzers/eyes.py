"""Eyelid gap and gaze direction."""

import numpy as np

from mien.core.arrays import Array
from mien.faces.analyzers.pose import RigidFit, compute_direction_angles

# Three points on each upper lid, then the opposite points on the lower lids.
_EYELIDS = np.array([160, 159, 158, 385, 386, 387, 144, 145, 153, 380, 374, 373])
_EYELID_WEIGHTS = np.repeat([-1 / 6, 1 / 6], 6)
_IRISES_AND_CORNERS = np.array([468, 473, 33, 133, 362, 263])
_IRIS_WEIGHTS = np.array([0.5, 0.5, -0.25, -0.25, -0.25, -0.25])
# Centimetres on the canonical face: the iris's offset from the middle of the eye corners when the
# eye looks straight ahead, and the distance from the iris to the eyeball's centre of rotation.
_RESTING_IRIS_OFFSET = (0.0, -0.17)
_EYEBALL_RADIUS = 0.9
_MAX_SINE = 0.7


def measure_eyelid_gap(landmarks: Array, fit: RigidFit) -> Array:
    """Return the (...) mean vertical gap between the lids, in centimetres on the canonical face.

    `landmarks` is (..., 478, 3) in pixels, and `fit` is their rigid fit.
    """
    heights = fit.normalize_points(landmarks.take(_EYELIDS, axis=-2))[..., 1]
    return np.asarray(np.vecdot(heights, _EYELID_WEIGHTS))


def estimate_gaze(landmarks: Array, fit: RigidFit) -> Array:
    """Return (..., 2): the yaw and pitch of the line of sight of both eyes, in degrees.

    It includes the head's rotation: (0, 0) is a look into the camera, and the signs are those of
    the head pose. `landmarks` is (..., 478, 3) in pixels, and `fit` is their rigid fit.
    """
    direction = _IRIS_WEIGHTS @ fit.normalize_points(landmarks.take(_IRISES_AND_CORNERS, axis=-2))
    sines = (direction[..., :2] - _RESTING_IRIS_OFFSET) / _EYEBALL_RADIUS
    direction[..., :2] = sines = sines.clip(-_MAX_SINE, _MAX_SINE)
    direction[..., 2] = -np.sqrt(1 - np.vecdot(sines, sines))
    return np.stack(compute_direction_angles(np.matvec(fit.rotation, direction)), axis=-1)
