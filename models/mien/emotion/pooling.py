"""Track summaries: a face's per-frame scores reduced to segments, and pooled into one label."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mien.emotion.evidence import ExpressionPool, PooledFrame
from mien.emotion.salience import Salience
from mien.emotion.schema import EMOTIONS, Segment, Track
from mien.emotion.speech import SpeechStatistics

Scores = NDArray[np.floating[Any]]
"""(n_labels,) probabilities."""

# A brief expression is a segment whose score exceeds the margin, by at least a threshold when
# integrated over seconds: 0.2 s at a score of 0.9, or four times that in a track that talks.
_BRIEF_SCORE_MARGIN = 0.7
_BRIEF_MIN_EVIDENCE, _BRIEF_MIN_EVIDENCE_WHEN_TALKING = 0.04, 0.16
_BRIEF_MIN_FRACTION = 0.02
# A label is certain only with this many seconds of usable frames, or half of a shorter track.
_MIN_USABLE_SECONDS = 1.0
_MIN_USABLE_QUALITY = 0.5
_UNCERTAINTY_THRESHOLD = 0.5
# The weight of a frame without a duration, such as a still image.
_MIN_FRAME_DURATION = 1e-6


@dataclass
class _LabelRun:
    """Consecutive frames with one label."""

    label_index: int
    start: float
    end: float
    score_integral: Scores
    """The sum of each frame's scores times its duration in seconds."""
    evidence: float = 0.0
    """The label's score above `_BRIEF_SCORE_MARGIN`, integrated over the usable frames."""

    @property
    def duration(self) -> float:
        return self.end - self.start

    @property
    def mean_score(self) -> float:
        """The time average of the run's own label."""
        return float(self.score_integral[self.label_index] / self.score_integral.sum())


class TrackSummary:
    """The statistics of one track. Memory grows with its segments, not with its frames.

    Summaries of disjoint time ranges can be merged, so the parts of a recording can be
    summarised independently.

    Parameters
    ----------
    track
        The track's number.
    labels
        The model's labels, in the order of the scores.
    """

    def __init__(self, track: int, labels: Sequence[str]) -> None:
        self.track, self.labels = track, tuple(labels)
        self.frame_count = 0
        self.salience = Salience()
        self._runs: list[_LabelRun] = []
        self.pool = ExpressionPool()
        """It omits baseline spans, and is empty for a trained model's labels."""
        self._usable_seconds = 0.0
        self._open_frame: PooledFrame | None = None

    def add_frame(self, time: float, label: str, frame: PooledFrame) -> None:
        """Add the face in the frame at `time`, in seconds. Frames must be added in order.

        The frame lasts until the next call of `add_frame` or `close_frame`.
        """
        label_index = self.labels.index(label)
        continues_run = self._open_frame is not None and self._runs[-1].label_index == label_index
        self.close_frame(time)
        if not continues_run:
            self._runs.append(_LabelRun(label_index, time, time, np.zeros(len(self.labels))))
        self._open_frame = frame
        self.frame_count += 1

    def close_frame(self, time: float) -> None:
        """End the last frame at `time`, when the face disappears or the input ends. Idempotent."""
        if (frame := self._open_frame) is None:
            return
        run = self._runs[-1]
        duration = max(time - run.end, _MIN_FRAME_DURATION)
        run.score_integral += frame.scores * duration
        run.end, self._open_frame = time, None
        is_usable = frame.quality >= _MIN_USABLE_QUALITY
        self._usable_seconds += is_usable * duration
        if self.labels == EMOTIONS and not frame.is_rest:
            self.pool.add_frame(frame, duration)
            excess = float(frame.scores[run.label_index]) - _BRIEF_SCORE_MARGIN
            run.evidence += is_usable * max(excess, 0) * duration

    def merge(self, other: TrackSummary) -> TrackSummary:
        """Return the summary of both time ranges, with this summary's track number.

        Segments that touch and have the same label are joined. The operation is associative and
        commutative, and changes neither operand.

        Raises
        ------
        ValueError
            If the labels differ, the time ranges overlap, or a last frame was not closed.
        """
        if other.labels != self.labels:
            raise ValueError(f"other.labels is {other.labels}, but must be {self.labels}.")
        if self._open_frame is not None or other._open_frame is not None:
            raise ValueError("Call close_frame on both summaries before merge.")
        merged = TrackSummary(self.track, self.labels)
        merged.frame_count = self.frame_count + other.frame_count
        merged.salience = self.salience.merge(other.salience)
        merged.pool = self.pool.merge(other.pool)
        merged._usable_seconds = self._usable_seconds + other._usable_seconds
        for run in sorted(self._runs + other._runs, key=lambda run: (run.start, run.end)):
            last = merged._runs[-1] if merged._runs else None
            if last and run.start < last.end:
                raise ValueError(f"The summaries overlap at {run.start:g} s.")
            if last and run.start == last.end and run.label_index == last.label_index:
                last.end = run.end
                last.score_integral += run.score_integral
                last.evidence += run.evidence
            else:
                merged._runs.append(replace(run, score_integral=run.score_integral.copy()))
        return merged

    def to_track(
        self, scores: Scores | None = None, rest_speech: SpeechStatistics | None = None
    ) -> Track:
        """Pool the closed frames.

        A model that classifies whole clips supplies the `scores`. `rest_speech` describes the
        person's baseline spans.
        """
        mean_scores, is_expression = _average_scores(self._runs), False
        if scores is None:
            scores = self._pool_scores(rest_speech) if self.pool.log_scores.weights else mean_scores
            is_expression = bool(scores.argmax()) and not mean_scores.argmax()
        min_usable_seconds = min(_MIN_USABLE_SECONDS, _sum_durations(self._runs) / 2)
        has_usable_frames = self._usable_seconds > 0 and self._usable_seconds >= min_usable_seconds
        return Track(
            track=self.track,
            label=self.labels[int(scores.argmax())],
            scores=round_scores_by_label(self.labels, scores),
            mean_scores=round_scores_by_label(self.labels, mean_scores),
            uncertain=bool(scores.max() < _UNCERTAINTY_THRESHOLD or not has_usable_frames),
            pooling="expression" if is_expression else "whole",
            frames=self.frame_count,
            segments=[
                Segment(
                    start=round(run.start, 4),
                    end=round(run.end, 4),
                    label=self.labels[run.label_index],
                    score=round(run.mean_score, 4),
                )
                for run in self._runs
            ],
        )

    def _pool_scores(self, rest_speech: SpeechStatistics | None) -> Scores:
        """The pool's scores or, if they say neutral, those of the longest brief expression."""
        scores = self.pool.compute_scores(rest_speech)
        if scores.argmax():
            return scores
        is_talking = self.pool.speech.talking_weight > 0
        threshold = _BRIEF_MIN_EVIDENCE_WHEN_TALKING if is_talking else _BRIEF_MIN_EVIDENCE
        runs_by_label: dict[int, list[_LabelRun]] = {}
        for run in self._runs:
            is_clear = run.evidence >= threshold and run.mean_score >= _UNCERTAINTY_THRESHOLD
            if run.label_index and is_clear:
                runs_by_label.setdefault(run.label_index, []).append(run)
        runs = max(runs_by_label.values(), key=_sum_durations, default=[])
        if runs and _sum_durations(runs) >= _BRIEF_MIN_FRACTION * _sum_durations(self._runs):
            return _average_scores(runs)
        return scores


def round_scores_by_label(labels: Sequence[str], scores: Scores) -> dict[str, float]:
    """Return a mapping from each label to its score, rounded to four decimals."""
    return dict(zip(labels, scores.astype(float).round(4).tolist(), strict=True))


def _average_scores(runs: list[_LabelRun]) -> Scores:
    integral: Scores = np.sum([run.score_integral for run in runs], axis=0)
    return np.asarray(integral / integral.sum())


def _sum_durations(runs: list[_LabelRun]) -> float:
    return sum(run.duration for run in runs)
