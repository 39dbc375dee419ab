"""Whether a crop shows the same face as an earlier one, apart from a shift, a scale and a roll."""

import math

import cv2
import numpy as np

from mien.core.arrays import Image
from mien.core.geometry import OrientedBox
from mien.faces.face import Floats
from mien.networks.face import FACE_NETWORK

_SIDE = 24
# The Gaussian blur after halving, in crop sides. With less, the samples alias and a shift looks
# like a change.
_SIGMA = 0.0203
# The largest unexplained change of one sample, in standard deviations of the face's grey
# levels. The benchmark `accuracy.reuse` compares the effect with the network's jitter.
MAX_RESIDUAL = 0.15
# In crop sides. The brightness is not linear in a larger displacement.
_MAX_DISPLACEMENT = 0.04

_CENTRES = (np.arange(_SIDE, dtype=np.float32) + 0.5) / _SIDE - 0.5
_X, _Y = np.meshgrid(_CENTRES, _CENTRES)
# The corners show the background, which does not move with the face.
_IS_FACE = np.hypot(_X / 0.42, _Y / 0.5) < 1
_IS_EYES, _IS_MOUTH = (abs(_X) < 0.33) & (abs(_Y + 0.18) < 0.15), np.hypot(_X, _Y - 0.2) < 0.23
# The outline has strong edges that say little about the expression.
_WEIGHTS = np.select([_IS_EYES, _IS_MOUTH, _IS_FACE], [1, 0.8, 0.4]).astype(np.float32)
# The weighted flow of a shift in x, a shift in y, a scale and a rotation. It is halved, because it
# multiplies the sum of two templates' gradients.
_FLOW_X = _WEIGHTS / 2 * np.array([_X**0, 0 * _X, _X, -_Y])
_FLOW_Y = _WEIGHTS / 2 * np.array([0 * _X, _X**0, _Y, _X])
_VALUES, _GRADIENTS_X, _GRADIENTS_Y = (0, 0), (0, 1), (1, 0)
_FACE_CENTRE = np.s_[0, 0, 6:20, 6:18]
_HALVED_SIZE = FACE_NETWORK.input_size // 2


def _build_filters(pixel_count: int) -> Floats:
    """Return (2, 24, pixel_count): a Gaussian at each sample, then the derivative of each."""
    offsets = (np.arange(pixel_count) + 0.5) / pixel_count - 0.5 - _CENTRES[:, None]
    # Truncated, because subnormal numbers are slow.
    gaussians = np.exp(-0.5 * (offsets / _SIGMA) ** 2) * (abs(offsets) < 4 * _SIGMA)
    gaussians /= gaussians.sum(axis=1, keepdims=True)
    offsets -= (gaussians * offsets).sum(axis=1, keepdims=True)
    return np.array((gaussians, gaussians * offsets / _SIGMA**2), np.float32)


_FILTERS = _build_filters(_HALVED_SIZE)
_ROW_FILTERS, _COLUMN_FILTERS = _FILTERS[:, None], np.ascontiguousarray(_FILTERS.mT)


def create_template(crop: Image) -> Floats:
    """Return (2, 2, 24, 24) for a (96, 96) `crop`: blurred samples, by order of derivative."""
    halved = cv2.resize(crop, (_HALVED_SIZE, _HALVED_SIZE)).astype(np.float32)
    return _ROW_FILTERS @ halved @ _COLUMN_FILTERS


def align_templates(reference: Floats, template: Floats) -> OrientedBox | None:
    """Locate `reference` in `template` by one step of Lucas and Kanade's method.

    Returns
    -------
    OrientedBox or None
        The outline of `reference`, in crop sides from the centre of `template`. None if the
        motion leaves any part of the face unexplained, as a blink, speech or a turn does.
    """
    total = reference + template
    jacobian = (total[_GRADIENTS_X] * _FLOW_X + total[_GRADIENTS_Y] * _FLOW_Y).reshape(4, -1)
    difference = ((reference[_VALUES] - template[_VALUES]) * _WEIGHTS).reshape(-1, 1)
    is_solved, motion = cv2.solve(
        jacobian.dot(jacobian.T), jacobian.dot(difference), flags=cv2.DECOMP_CHOLESKY
    )
    x, y, growth, angle = motion.ravel().tolist()
    if not is_solved or max(abs(x), abs(y), abs(growth), abs(angle)) > _MAX_DISPLACEMENT:
        return None
    residual = cv2.norm(difference, jacobian.T.dot(motion), cv2.NORM_INF)
    contrast = cv2.meanStdDev(reference[_FACE_CENTRE])[1].item()
    if contrast < 1 or residual >= MAX_RESIDUAL * contrast:
        return None
    return OrientedBox(x, y, 1 + growth, math.degrees(angle))
