"""Action units as fixed functions of blendshapes and of distances on the pose-normalised mesh.

They approximate the appearance that FACS describes, and are not trained on FACS codes.
"""

from typing import NamedTuple

import numpy as np

from mien.core.arrays import Array
from mien.core.mesh import ACTION_UNITS, BLENDSHAPES
from mien.faces.analyzers.pose import RigidFit

DISTANCES = {
    "eyelid gap": ((160, 144), (159, 145), (158, 153), (385, 380), (386, 374), (387, 373)),
    "nose length": ((133, 129), (362, 358)),
    "lip gap": ((82, 87), (13, 14), (312, 317)),
    "lip thickness": ((0, 13), (14, 17)),
}
"""Pairs of an upper and a lower landmark. A distance is their mean vertical separation."""


class Term(NamedTuple):
    """A linear ramp on one measure: clipped for blendshapes, and logistic for distances.

    Distances at rest differ between people, and clipping would hide some people's movements.
    """

    measure: str
    """A key of `DISTANCES`, or the mean of the blendshapes whose names start with this text."""
    zero_at: float
    one_at: float


_EYES_OPEN = Term("eyeBlink", 0.7, 0.45)
_LIPS_CLOSED = Term("lip gap", 0.55, 0.25)

DEFINITIONS = {
    "AU01": (Term("browInnerUp", 0, 1),),
    "AU02": (Term("browOuterUp", 0, 1),),
    "AU04": (Term("browDown", 0, 0.8),),
    "AU05": (Term("eyeWide", 0, 0.3),),
    "AU06": (Term("eyeSquint", 0.2, 0.7), Term("mouthSmile", 0, 0.6)),
    "AU07": (Term("eyelid gap", 0.8, 0.3), _EYES_OPEN),
    "AU09": (Term("nose length", 3.5, 2.6),),
    "AU10": (Term("mouthUpperUp", 0, 0.8),),
    "AU12": (Term("mouthSmile", 0, 1),),
    "AU14": (Term("mouthDimple", 0, 0.3),),
    "AU15": (Term("mouthFrown", 0, 0.3),),
    "AU17": (Term("mouthShrugLower", 0, 0.8),),
    "AU20": (Term("mouthStretch", 0, 0.5),),
    "AU23": (Term("lip thickness", 0.8, 0.4), _LIPS_CLOSED),
    "AU24": (Term("mouthPress", 0, 0.5), _LIPS_CLOSED),
    "AU25": (Term("lip gap", 0.2, 0.8),),
    "AU26": (Term("jawOpen", 0, 0.6),),
    "AU45": (Term("eyeBlink", 0.25, 0.7),),
}
"""Each action unit is the product of its terms."""

_LANDMARK_INDICES = np.sort(np.concatenate(list(DISTANCES.values())), axis=None)


def _get_weights(measure: str) -> Array:
    """The measure as a linear form of the blendshapes and the heights of `_LANDMARK_INDICES`."""
    blendshape_weights = np.array([name.startswith(measure) for name in BLENDSHAPES], float)
    height_weights = np.zeros(len(_LANDMARK_INDICES))
    pairs = DISTANCES.get(measure, ())
    for pair in pairs:
        height_weights[np.searchsorted(_LANDMARK_INDICES, pair)] += (-1, 1)
    weights = np.concatenate((blendshape_weights, height_weights))
    return weights / (len(pairs) or float(blendshape_weights.sum()))


_TERMS = [term for name in ACTION_UNITS for term in DEFINITIONS[name]]
_SLOPES = np.array([_get_weights(term.measure) / (term.one_at - term.zero_at) for term in _TERMS])
_OFFSETS = np.array([term.zero_at / (term.one_at - term.zero_at) for term in _TERMS])
_IS_DISTANCE = np.array([term.measure in DISTANCES for term in _TERMS])
_FIRST_TERM_INDICES = np.cumsum([0, *(len(DEFINITIONS[name]) for name in ACTION_UNITS[:-1])])


def compute_action_units(landmarks: Array, blendshapes: Array, fit: RigidFit) -> Array:
    """Evaluate `DEFINITIONS` for one face or, with leading axes, for several.

    Parameters
    ----------
    landmarks : (..., 478, 3) array
        Pixels, in MediaPipe's order.
    blendshapes : (..., 52) array
        From 0 to 1, in the order of `BLENDSHAPES`.
    fit
        The rigid fit of `landmarks`.

    Returns
    -------
    (..., 18) float64 array
        From 0 to 1, in the order of `ACTION_UNITS`.
    """
    heights = fit.normalize_points(landmarks.take(_LANDMARK_INDICES, axis=-2))[..., 1]
    ramps = np.matvec(_SLOPES, np.concatenate((blendshapes, heights), axis=-1)) - _OFFSETS
    terms = np.where(_IS_DISTANCE, 0.5 + 0.5 * np.tanh(3 * ramps - 1.5), ramps.clip(0, 1))
    return np.multiply.reduceat(terms, _FIRST_TERM_INDICES, axis=-1)
