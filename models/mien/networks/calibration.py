"""The shipped expression scores: the network's heads combined, and corrected for head pose."""

import io
from functools import cache
from typing import NamedTuple

import numpy as np

from mien.core.arrays import Array
from mien.networks.runtime import read_weights

CALIBRATION_FILE = "calibration.npz"

_CHEEK_AND_FOREHEAD, _CHEEK_AND_CHIN = np.array([234, 10]), np.array([454, 152])
# The sines of yaw and of downward pitch at which each pose term is 0 and 1, and the terms' limit.
_POSE_ZERO_AT, _POSE_ONE_AT = np.array([0.17, 0.2]), np.array([0.6, 0.5])
_MAX_POSE_TERM = 1.4


class Calibration(NamedTuple):
    """A linear map from the network's outputs to 8 logits. `training.calibrate` fits it."""

    weights: Array
    """(76, 8), for the features of `stack_features`."""
    bias: Array
    """(8,)"""

    def compute_logits(self, features: Array) -> Array:
        """Map (..., 76) `features` to (..., 8) logits in the order of `EMOTIONS`."""
        return np.asarray(features @ self.weights + self.bias)


def stack_features(expression_logits: Array, blendshapes: Array, landmarks: Array) -> Array:
    """Return (..., 76): the 22 logits, the 52 blendshapes' square roots, and two pose terms.

    The pose terms are 0 for a frontal face, and 1 at about 37 degrees of yaw to either side and
    at 30 degrees down. `landmarks` (..., 478, 3) may have any scale and roll.
    """
    axes = landmarks[..., _CHEEK_AND_CHIN, :] - landmarks[..., _CHEEK_AND_FOREHEAD, :]
    sines = axes[..., 2] / (np.sqrt((axes * axes).sum(axis=-1)) + 1e-9)
    sines[..., 0] = abs(sines[..., 0])
    pose_terms = ((sines - _POSE_ZERO_AT) / (_POSE_ONE_AT - _POSE_ZERO_AT)).clip(0, _MAX_POSE_TERM)
    return np.concatenate((expression_logits, np.sqrt(blendshapes), pose_terms), axis=-1)


def read_arrays(file_name: str) -> dict[str, Array]:
    """Return the arrays of a shipped `.npz` file."""
    with np.load(io.BytesIO(read_weights(file_name))) as arrays:
        return dict(arrays)


@cache
def load_calibration() -> Calibration:
    return Calibration(**read_arrays(CALIBRATION_FILE))
