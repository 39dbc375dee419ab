"""Blinks: brief minima of the eyelid gap, relative to the same person's open eye."""

from dataclasses import dataclass, field

import numpy as np

from mien.core.arrays import Array

# Whether a sample is a blink depends only on the samples within this many seconds.
_CONTEXT_SECONDS = 1.5
# The eye must be open within this many seconds before and after the minimum.
_MAX_TRANSITION_SECONDS = 0.5
_OPEN_QUANTILE = 0.75
_CLOSED_FRACTION = 0.75
# In centimetres. Noise on eyes that stay closed is smaller.
_MIN_CLOSURE = 0.2
# The part of the closure that must be undone on both sides.
_REOPENED_FRACTION = 0.6
_MAX_SAMPLE_INTERVAL_SECONDS = 0.15
_COMPACTION_SAMPLE_COUNT = 1024


def find_blinks(times: Array, gaps: Array) -> list[float]:
    """Return the time of the smallest gap in each blink.

    Parameters
    ----------
    times : (n,) array
        Ascending seconds, at any spacing.
    gaps : (n,) array
        The eyelid gap in centimetres on the canonical face.
    """
    is_minimum = (gaps[1:-1] < gaps[:-2]) & (gaps[1:-1] <= gaps[2:])
    is_low = gaps[1:-1] < _CLOSED_FRACTION * gaps.max(initial=0)
    candidates = (np.flatnonzero(is_minimum & is_low) + 1).tolist()
    return [float(times[index]) for index in candidates if _is_blink(times, gaps, index)]


def _is_blink(times: Array, gaps: Array, index: int) -> bool:
    offsets = np.array([_CONTEXT_SECONDS, _MAX_TRANSITION_SECONDS])
    context_start, start = np.searchsorted(times, times[index] - offsets)
    context_stop, stop = np.searchsorted(times, times[index] + offsets, "right")
    context = np.sort(gaps[context_start:context_stop])
    open_gap = context[int(_OPEN_QUANTILE * len(context))]
    closure = open_gap - gaps[index]
    if gaps[index] >= _CLOSED_FRACTION * open_gap or closure < _MIN_CLOSURE:
        return False
    reopened_gap = gaps[index] + _REOPENED_FRACTION * closure
    open_indices = start + np.flatnonzero(gaps[start:stop] >= reopened_gap)
    before, after = open_indices[open_indices < index], open_indices[open_indices > index]
    if not (len(before) and len(after)):
        return False
    return bool(before[-1] + gaps[before[-1] : after[0]].argmin() == index)


@dataclass
class BlinkDetector:
    """Finds one track's blinks in constant memory, apart from the blinks themselves.

    Only the samples at both ends of the track are kept, so that merging the detectors of
    consecutive time ranges finds the same blinks as one detector does.
    """

    _samples: list[tuple[float, float]] = field(default_factory=list)
    _evaluated_spans: list[tuple[float, float]] = field(default_factory=list)
    """Half-open spans whose blinks are in `_blinks`, and whose inner samples were dropped."""
    _blinks: list[float] = field(default_factory=list)
    _new_sample_count: int = 0

    def add_sample(self, time: float, gap: float) -> None:
        """Add the eyelid `gap` at `time`, in seconds. Samples must be added in order."""
        self._samples.append((time, gap))
        self._new_sample_count += 1
        if self._new_sample_count == _COMPACTION_SAMPLE_COUNT:
            self._compact_samples()

    def merge(self, other: BlinkDetector) -> BlinkDetector:
        """Return the detector of both time ranges, which must be disjoint."""
        return BlinkDetector(
            sorted(self._samples + other._samples),
            self._evaluated_spans + other._evaluated_spans,
            self._blinks + other._blinks,
        )

    def get_blinks(self) -> list[float] | None:
        """Return the blink times, or None if the samples are too far apart to show a blink."""
        intervals = np.diff([time for time, _ in self._samples])
        if len(intervals) and np.median(intervals) > _MAX_SAMPLE_INTERVAL_SECONDS:
            return None
        return sorted(self._blinks + self._find_new_blinks())

    def _find_new_blinks(self) -> list[float]:
        return [
            time
            for time in find_blinks(*np.reshape(self._samples, (-1, 2)).T)
            if not any(start <= time < end for start, end in self._evaluated_spans)
        ]

    def _compact_samples(self) -> None:
        start, end = self._samples[0][0] + _CONTEXT_SECONDS, self._samples[-1][0] - _CONTEXT_SECONDS
        self._blinks += [time for time in self._find_new_blinks() if start <= time < end]
        self._evaluated_spans = [(start, end)]
        inner_start, inner_end = start + _CONTEXT_SECONDS, end - _CONTEXT_SECONDS
        self._samples = [pair for pair in self._samples if not inner_start < pair[0] < inner_end]
        self._new_sample_count = 0
