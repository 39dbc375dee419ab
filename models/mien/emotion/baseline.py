"""A person's rest face: its estimation from rows, and values relative to it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mien.core.arrays import Array
from mien.core.spans import parse_spans
from mien.emotion.evidence import PooledFrame, compute_frame_weight
from mien.emotion.histogram import NeutralityHistogram
from mien.emotion.schema import AUTO_BASELINE, EMOTIONS
from mien.emotion.speech import SpeechStatistics

_MIN_QUALITY = 0.2
# Scores are floored before their logarithm, which also bounds the correction.
_SCORE_FLOOR = 0.01
# The scores to which a baseline maps its own frames.
_REST_SCORES = np.array([0.8, *[0.2 / 7] * 7])
# Averaging dilutes an expression, so a mean needs a smaller rise than a single frame does.
_MIN_ODDS_RATIO_OF_MEANS = 4
# `auto` uses this fraction of a track, and ramps in as its neutral score goes through this range.
_AUTO_FRACTION = 0.2
_AUTO_NEUTRAL_RANGE = 0.45, 0.65


class RestFace(NamedTuple):
    """A person's face at rest. The methods are pure functions of row values."""

    log_scores: Array
    """(8,): the mean of `compute_log_scores` over the baseline."""
    action_units: Array
    """(18,): the mean over the baseline."""
    strength: float = 1.0
    """The fraction of the correction that is applied, from 0 to 1."""

    def correct_scores(self, scores: Array) -> Array:
        """Rescale (..., 8) `scores` by label, so that the rest face itself reads as neutral."""
        offsets = compute_log_scores(_REST_SCORES) - self.log_scores
        scaled = scores * np.exp(self.strength * offsets)
        return np.asarray(scaled / scaled.sum(axis=-1, keepdims=True))

    def correct_action_units(self, action_units: Array) -> Array:
        """Map (..., 18) `action_units` linearly, so that rest is 0 and 1 stays 1. Clipped at 0."""
        rest = self.strength * self.action_units
        return np.asarray(((action_units - rest) / np.maximum(1 - rest, 0.1)).clip(0, 1))


def compute_log_scores(scores: Array) -> Array:
    """Return the floored logarithm of `scores`."""
    return np.asarray(np.log(scores + _SCORE_FLOOR))


def select_relative_label(mean_scores: Array, baseline_mean_scores: Array) -> str:
    """Return the label whose odds against neutral rose most, or neutral if none rose enough."""
    rises = compute_log_scores(mean_scores) - compute_log_scores(baseline_mean_scores)
    rises[0] += np.log(_MIN_ODDS_RATIO_OF_MEANS)
    return EMOTIONS[int(rises.argmax())]


class BaselineEstimator:
    """Estimates each track's `RestFace` from the frames so far, in constant memory per track.

    Parameters
    ----------
    baseline
        The option of that name: spans, `["auto"]` or nothing.
    """

    def __init__(self, baseline: Sequence[str]) -> None:
        self.rest_faces: dict[int, RestFace] = {}
        """By track number. A track without a usable baseline frame is absent."""
        self.speech: dict[int, SpeechStatistics] = {}
        """By track number, over the baseline spans."""
        self.time_origin = 0.0
        """The time in seconds from which the spans count."""
        self.is_requested = bool(baseline)
        self._is_auto = list(baseline) == [AUTO_BASELINE]
        self._spans = [] if self._is_auto else parse_spans(list(baseline))
        self._histograms: dict[int, NeutralityHistogram] = {}
        self._is_recording = self._is_fixed = False

    def start_recording(self) -> None:
        """Discard the current baseline, and take all frames until `stop_recording` as rest."""
        self.rest_faces, self.speech, self._histograms, self._spans = {}, {}, {}, []
        self._is_auto = self._is_fixed = False
        self._is_recording = self.is_requested = True

    def stop_recording(self) -> None:
        self._is_recording = False

    def copy_estimates(self, first_pass: BaselineEstimator) -> None:
        """Use the estimates of an earlier pass over the same frames, and stop updating them."""
        self.rest_faces, self.speech = first_pass.rest_faces, first_pass.speech
        self._is_fixed = True

    def is_rest_time(self, time: float) -> bool:
        """Return whether the person is declared to be at rest at `time`, in seconds."""
        elapsed = time - self.time_origin
        return self._is_recording or any(start <= elapsed < end for start, end in self._spans)

    def get_warnings(self, main_track: int | None) -> list[str]:
        """Return a warning if a baseline was requested, but `main_track` has none."""
        if not self.is_requested or main_track is None or main_track in self.rest_faces:
            return []
        reason = "is never clearly at rest" if self._is_auto else "has no usable baseline frame"
        return [f"The main face {reason}, so its scores are not relative to a baseline."]

    def add_frame(self, track: int, time: float, frame: PooledFrame, action_units: Array) -> None:
        """Add the uncorrected values of one face at `time`, in seconds."""
        is_candidate = self._is_auto or self.is_rest_time(time)
        if self._is_fixed or not is_candidate or frame.quality < _MIN_QUALITY:
            return
        scores, weight = frame.scores, compute_frame_weight(frame.quality)
        if frame.speech and not self._is_auto:
            self.speech.setdefault(track, SpeechStatistics()).add_sample(
                frame.speech, scores, weight
            )
        if track not in self._histograms:
            self._histograms[track] = NeutralityHistogram()
        histogram = self._histograms[track]
        histogram.add_values(
            scores[0], np.concatenate((compute_log_scores(scores), action_units)), weight
        )
        means = histogram.average_most_neutral(_AUTO_FRACTION if self._is_auto else 1)
        log_scores, rest_units = np.split(means, [len(EMOTIONS)])
        strength = 1.0
        if self._is_auto:
            # If even these frames show an expression, it is held throughout and must remain.
            neutral_score = np.exp(log_scores[0]) / np.exp(log_scores).sum()
            strength = float(np.interp(neutral_score, _AUTO_NEUTRAL_RANGE, (0, 1)))
        if strength:
            self.rest_faces[track] = RestFace(log_scores, rest_units, strength)
        else:
            self.rest_faces.pop(track, None)
