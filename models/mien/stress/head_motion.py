"""Head pose and head motion for the rows of a pair."""

import numpy as np

from mien.core.arrays import Array
from mien.stress.conditions import LOG_SIZE_TOLERANCE, POSE_TOLERANCE_DEGREES

_MOTION_WINDOW_SECONDS = 0.25
# Two cameras see the same turn if both angles vary by this many degrees, and correlate.
_MIN_TURN_DEVIATION, _MIN_TURN_CORRELATION = 2.0, 0.8


def compute_head_motion(thermal: Array) -> Array:
    """Return the speed of the nose in face widths per second, shape (frames,); NaN without a face.

    `thermal` has the fields `time` and `pose`.
    """
    time, pose = thermal["time"], thermal["pose"].astype(float)
    indices, radius = np.arange(len(time)), _MOTION_WINDOW_SECONDS / 2
    before = np.minimum(np.searchsorted(time, time - radius), indices - 1).clip(0)
    after = np.maximum(np.searchsorted(time, time + radius) - 1, indices + 1).clip(0, len(time) - 1)
    before, after = (np.where(np.isnan(pose[ends, 0]), indices, ends) for ends in (before, after))
    distance = np.hypot(*(pose[after, :2] - pose[before, :2]).T) / pose[:, 2]
    elapsed = time[after] - time[before]
    return np.asarray(distance / np.where(elapsed > 0, elapsed, np.nan))


def compute_pose_conditions(rgb: Array, thermal: Array) -> Array:
    """Return yaw, pitch and log face size in units of their tolerances, shape (rows, 3).

    The thermal image gives all three. Where the RGB head pose follows the same turns, its angle
    replaces the thermal one, whose scale rests on a generic head. Either camera may be mirrored.
    Both arguments are aligned structured arrays. Features without `head_turn` give zeros.
    """
    angles = thermal["head_turn"].astype(float)
    for thermal_angle, rgb_angle in zip(angles.T, rgb["head_pose"].T[:2], strict=True):
        is_known = np.isfinite(thermal_angle + rgb_angle)
        first, second = thermal_angle[is_known], rgb_angle[is_known]
        if len(first) and min(first.std(), second.std()) > _MIN_TURN_DEVIATION:
            correlation = np.corrcoef(first, second)[0, 1]
            if abs(correlation) >= _MIN_TURN_CORRELATION:
                thermal_angle[is_known] = first.mean() + np.sign(correlation) * (
                    second - second.mean()
                )
    log_size = np.where(np.isnan(angles[:, 0]), np.nan, np.log(thermal["pose"][:, 2]))
    conditions = np.column_stack([angles / POSE_TOLERANCE_DEGREES, log_size / LOG_SIZE_TOLERANCE])
    return np.asarray(np.nan_to_num(conditions))
