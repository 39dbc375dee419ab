"""Quality gates: a frame is kept only if it correlates with a reference face.

The paper uses the first face as the only reference, so a poor first frame or a new posture fails
every later frame. In Mien's gate, a frame that matches no reference becomes a new one, and a
reference is accepted once frames have matched it for one second.
"""

import math

import numpy as np

from mien.core.arrays import Array
from mien.stress.schema import Stream

# The paper's equation 5 keeps a frame when 100 exp(alpha (r - 1)) >= 94. It does not state alpha.
_ALPHA = 1.0
MIN_CORRELATION = {"rgb": 0.8, "thermal": 1 + math.log(0.94) / _ALPHA}
_MAX_REFERENCES = 16
_MIN_SUPPORT_SECONDS = 1.0


class FirstFaceCorrelator:
    """Correlates each face with the first one, for the paper's gate."""

    def __init__(self) -> None:
        self._first: Array | None = None

    def compute_correlation(self, values: Array) -> float:
        """Return the Pearson correlation of `values` with those of the first call."""
        vector = _to_centred_unit_vector(values)
        if self._first is None:
            self._first = vector
        return float(vector @ self._first)


class ReferenceMatcher:
    """A least-recently-used set of reference faces, for Mien's gate."""

    def __init__(self, stream: Stream) -> None:
        self._min_correlation = MIN_CORRELATION[stream]
        self._references = np.zeros((_MAX_REFERENCES, 0), np.float32)
        self._ids = [0] * _MAX_REFERENCES
        self._match_counts, self._last_used = np.zeros((2, _MAX_REFERENCES), int)
        self._call_count = 0

    def match_reference(self, values: Array, allow_new: bool = True) -> int | None:
        """Return the positive id of the most often matched reference that matches `values`.

        Without a match, `values` become a new reference, or the result is None if not `allow_new`.
        """
        vector = _to_centred_unit_vector(values)
        if not self._call_count:
            self._references = np.zeros((_MAX_REFERENCES, len(vector)), np.float32)
        self._call_count += 1
        support = self._match_counts * (self._references @ vector >= self._min_correlation)
        index = support.argmax()
        if not support[index]:
            if not allow_new:
                return None
            index = self._last_used.argmin()
            self._references[index] = vector
            self._match_counts[index], self._ids[index] = 0, self._call_count
        self._match_counts[index] += 1
        self._last_used[index] = self._call_count
        return self._ids[index]


def apply_quality_gate(records: Array, stream: Stream, frame_interval: float, paper: bool) -> Array:
    """Return a mask of the frames that pass the gate: the paper's if `paper`, otherwise Mien's.

    `records` has the fields `first_correlation` and `reference_id`; `frame_interval` is in seconds.
    """
    if paper:
        return np.asarray(records["first_correlation"] >= MIN_CORRELATION[stream])
    support = np.bincount(records["reference_id"])[records["reference_id"]]
    required_seconds = min(_MIN_SUPPORT_SECONDS, len(records) * frame_interval / 2)
    return np.asarray(support * frame_interval >= required_seconds)


def _to_centred_unit_vector(values: Array) -> Array:
    centred = values.astype(np.float32).ravel()
    centred -= centred.sum() / len(centred)
    return centred / np.float32(math.sqrt(centred @ centred) + 1e-12)
