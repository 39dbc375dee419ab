"""Pooling the default network's per-frame scores into a track's scores, in constant memory."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mien.core.arrays import Array
from mien.emotion.histogram import NeutralityHistogram
from mien.emotion.speech import SpeechSample, SpeechStatistics, load_speech_model
from mien.networks.expression import compute_softmax

_SCORE_FLOOR = 1e-4
# The least and the most neutral frames are each this fraction of the track's weight.
_QUANTILE = 0.2
# The peak is extrapolated away from rest by this fraction of their difference. The fraction ramps
# in over this range of the fall in the log-odds of neutral, below which the difference is noise.
_EXTRAPOLATION = 0.8
_CONTRAST_RANGE = 1.2, 2.7


class PooledFrame(NamedTuple):
    """The values of one face in one frame that its track's label depends on."""

    scores: Array
    """(n_labels,), as in the row."""
    quality: float = 1.0
    is_rest: bool = False
    """Whether the frame lies in a baseline span."""
    speech: SpeechSample | None = None
    absolute_scores: Array | None = None
    """The scores before a baseline's correction. By default `scores`."""


def compute_frame_weight(quality: float) -> float:
    """Return a frame's weight. It is positive, so that a track of poor frames still has a label."""
    return quality**4 + 1e-6


@dataclass
class ExpressionPool:
    """The evidence of one track's frames, in any order."""

    log_scores: NeutralityHistogram = field(default_factory=NeutralityHistogram)
    speech: SpeechStatistics = field(default_factory=SpeechStatistics)

    def add_frame(self, frame: PooledFrame, duration: float) -> None:
        """Add a frame that lasts `duration` seconds, which must be positive."""
        weight = compute_frame_weight(frame.quality)
        log_scores = np.log(frame.scores + _SCORE_FLOOR)
        self.log_scores.add_values(frame.scores[0], log_scores, weight * duration)
        if frame.speech:
            scores = frame.scores if frame.absolute_scores is None else frame.absolute_scores
            self.speech.add_sample(frame.speech, scores, weight)

    def merge(self, other: ExpressionPool) -> ExpressionPool:
        """Return the evidence of the frames of both."""
        return ExpressionPool(
            self.log_scores.merge(other.log_scores), self.speech.merge(other.speech)
        )

    def compute_scores(self, rest_speech: SpeechStatistics | None = None) -> Array:
        """Return (8,) probabilities. `rest_speech` describes the person's baseline spans."""
        scores = self._score_peak()
        if weight := self.speech.talking_weight:
            scores += weight * (load_speech_model().score_track(self.speech, rest_speech) - scores)
        return scores

    def _score_peak(self) -> Array:
        """A face that does not change keeps its scores, so a held expression is not subtracted."""
        peak = self.log_scores.average_least_neutral(_QUANTILE)
        rest = self.log_scores.average_most_neutral(_QUANTILE)
        contrast = _get_neutral_log_odds(rest) - _get_neutral_log_odds(peak)
        gain = np.interp(contrast, _CONTRAST_RANGE, (0, _EXTRAPOLATION))
        return compute_softmax(peak + gain * (peak - rest))


def _get_neutral_log_odds(log_scores: Array) -> float:
    return float(log_scores[0] - np.logaddexp.reduce(log_scores[1:]))
