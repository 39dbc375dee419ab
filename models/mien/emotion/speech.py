"""Speech: its detection from the lips, and the classifier for tracks that talk.

In speech a single frame is unreliable, because the mouth takes the shapes of surprise and of a
smile. The classifier also reads how much the face varies, which depends less on whose face it is.
"""

import math
from collections import deque
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from mien.core.arrays import Array
from mien.emotion.schema import EMOTIONS
from mien.faces.analyzers import FaceMeasurements
from mien.networks.calibration import read_arrays
from mien.networks.expression import compute_scores, compute_softmax
from mien.networks.face import POOLED_EMBEDDING_SIZE

SPEECH_MODEL_FILE = "speech.npz"
IS_RARE_IN_SPEECH = np.isin(EMOTIONS, ("anger", "disgust", "contempt"))
"""The labels that a speaking mouth seldom imitates, so that a few frames of them count."""

_UPPER_LIP, _LOWER_LIP = 13, 14
# The lips reverse when their gap retreats from an extreme by this fraction of the face's size.
_MIN_REVERSAL_GAP = 0.012
_REVERSAL_WINDOW_SECONDS = 1.0
# The mean reversals per second at which a track starts to count as talking, and does so fully.
_TALKING_RATE_RANGE = 0.9, 1.3
# Variation is measured about a running mean, so that it does not grow with a track's duration.
_MEAN_TIME_CONSTANT_SECONDS = 1.0
_SCORE_FLOOR = 1e-3
# A short baseline is a noisy estimate, so only this fraction of its offset is removed.
_BASELINE_STRENGTH = 0.7


class SpeechSample(NamedTuple):
    """The measurements of one face in one frame."""

    reversal_count: int
    """How often the lips changed between opening and closing in the last second."""
    variances: Array
    """(232,): the squared deviations of the log scores and the embedding from their means."""


class SpeechMeter:
    """Measures one track in consecutive frames. It remembers about one second."""

    def __init__(self) -> None:
        self._mean: Array | float = 0.0
        self._frame_count = 0
        self._previous_time = -math.inf
        self._reversal_times: deque[float] = deque()
        self._direction = 0
        self._extreme_gap: float | None = None

    def measure_face(self, time: float, measurements: FaceMeasurements) -> SpeechSample:
        """Add the face at `time`, in seconds."""
        face = measurements.face
        lips = face.landmarks[_UPPER_LIP] - face.landmarks[_LOWER_LIP]
        self._count_reversals(time, float(lips @ lips) ** 0.5 / face.roi.size)
        scores = compute_scores(face.expression_logits, face.blendshapes, face.landmarks)
        state = np.log(scores + _SCORE_FLOOR), face.embedding[:POOLED_EMBEDDING_SIZE]
        deviations = np.concatenate(state) - self._mean
        self._frame_count += 1
        decay = math.exp((self._previous_time - time) / _MEAN_TIME_CONSTANT_SECONDS)
        rate = max(1 / self._frame_count, 1 - decay)
        self._mean, self._previous_time = self._mean + rate * deviations, time
        return SpeechSample(len(self._reversal_times), (1 - rate) * deviations * deviations)

    def _count_reversals(self, time: float, gap: float) -> None:
        change = 0 if self._extreme_gap is None else gap - self._extreme_gap
        if self._extreme_gap is None or change * self._direction > 0:
            self._extreme_gap = gap
        elif abs(change) > _MIN_REVERSAL_GAP:
            if self._direction:
                self._reversal_times.append(time)
            self._direction, self._extreme_gap = (1 if change > 0 else -1), gap
        while self._reversal_times and self._reversal_times[0] <= time - _REVERSAL_WINDOW_SECONDS:
            self._reversal_times.popleft()


@dataclass
class SpeechStatistics:
    """The weighted sums of one track's samples, in constant memory."""

    sums: Array | float = 0.0
    """Of 1, the reversal count, the scores, their logarithms and `SpeechSample.variances`."""

    def add_sample(self, sample: SpeechSample, scores: Array, weight: float) -> None:
        """Add a frame whose (8,) `scores` are not relative to a baseline."""
        terms = (1, sample.reversal_count), scores, np.log(scores + _SCORE_FLOOR), sample.variances
        self.sums = self.sums + weight * np.concatenate(terms)

    def merge(self, other: SpeechStatistics) -> SpeechStatistics:
        """Return the statistics of the frames of both."""
        return SpeechStatistics(self.sums + other.sums)

    @property
    def talking_weight(self) -> float:
        """1 for a track that talks, 0 for one that does not or is empty, or a value between."""
        if not isinstance(self.sums, np.ndarray):
            return 0.0
        return float(np.interp(self.sums[1] / self.sums[0], _TALKING_RATE_RANGE, (0, 1)))

    def compute_features(self) -> tuple[Array, Array]:
        """Return the log scores (8,), and the variation (232,) of the scores and the embedding.

        The mean of the logarithms needs a sustained score; the logarithm of the mean follows peaks.
        """
        assert isinstance(self.sums, np.ndarray)
        means = np.split(self.sums[2:] / self.sums[0], len(EMOTIONS) * np.arange(1, 4))
        scores, log_scores, score_variances, embedding_variances = means
        log_scores = np.where(IS_RARE_IN_SPEECH, np.log(scores + _SCORE_FLOOR), log_scores)
        return log_scores, np.concatenate((score_variances**0.5, embedding_variances**0.25))


class SpeechModel(NamedTuple):
    """The frames' mean scores plus a ridge regression on variation, from `training.calibrate`."""

    weights: Array
    """(232, 8). They are 0 for happiness, and for a label that the training clips lack."""
    bias: Array
    """(8,)"""
    score_weights: Array
    """(8,): the weight of each label's centred score."""
    score_centre: Array
    """(8,): the log scores on which a track's are centred."""
    neutral_log_scores: Array
    neutral_features: Array
    """(8,) and (232,): the means of the neutral training clips, to compare a baseline with."""

    def score_track(self, track: SpeechStatistics, rest: SpeechStatistics | None = None) -> Array:
        """Return (8,) probabilities, relative to the person's `rest` frames if there are any."""
        log_scores, features = track.compute_features()
        if rest is not None:
            rest_log_scores, rest_features = rest.compute_features()
            log_scores -= _BASELINE_STRENGTH * (rest_log_scores - self.neutral_log_scores)
            # Only a baseline with speech shows how this person moves when talking without emotion.
            strength = _BASELINE_STRENGTH * rest.talking_weight
            features -= strength * (rest_features - self.neutral_features)
        scores = compute_softmax(log_scores - self.score_centre)
        return compute_softmax(self.score_weights * scores + features @ self.weights + self.bias)


@cache
def load_speech_model() -> SpeechModel:
    return SpeechModel(**read_arrays(SPEECH_MODEL_FILE))
