"""Valence and arousal, as fixed linear functions of the scores and the action units."""

import numpy as np

from mien.core.arrays import Array
from mien.core.mesh import ACTION_UNITS
from mien.emotion.schema import EMOTIONS

AFFECT_WEIGHTS = {
    "neutral": (0.0, 0.0),
    "happiness": (0.7, 0.2),
    "surprise": (0.15, 0.6),
    "sadness": (-0.65, -0.35),
    "anger": (-0.55, 0.55),
    "disgust": (-0.7, 0.35),
    "fear": (-0.4, 0.7),
    "contempt": (-0.45, 0.3),
    "AU04": (-0.15, 0.0),
    "AU05": (0.0, 0.2),
    "AU06": (0.1, 0.1),
    "AU12": (0.2, 0.0),
    "AU26": (0.0, 0.1),
}
"""(valence, arousal) per unit of each input. The emotions follow Russell's circumplex (1980).

The action units add intensity, which a saturated score does not carry. No weight is fitted.
"""

_WEIGHTS = np.array([AFFECT_WEIGHTS.get(name, (0, 0)) for name in (*EMOTIONS, *ACTION_UNITS)])


def compute_affect(scores: Array, action_units: Array) -> Array:
    """Return (..., 2) valence and arousal, each from -1 to 1.

    Parameters
    ----------
    scores : (..., 8) array
        Probabilities in the order of `EMOTIONS`.
    action_units : (..., 18) array
        From 0 to 1, in the order of `ACTION_UNITS`.
    """
    affect: Array = np.concatenate((scores, action_units), axis=-1) @ _WEIGHTS
    return affect.clip(-1, 1)
