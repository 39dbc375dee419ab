"""The pulse rate from the colour of the skin (remote photoplethysmography), sample by sample."""

import copy
import math
from itertools import islice
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from mien.core.arrays import Array
from mien.signals.pulse_spectrum import PULSE_BAND, measure_pulse_window
from mien.signals.rates import WindowEvidence, trace_rates
from mien.signals.schema import STEP_SECONDS, WINDOW_SECONDS, RateWindow
from mien.signals.skin import SKIN_SAMPLE_SIZE
from mien.signals.spectra import clean_series, list_window_indices

_RECENT_WINDOW_COUNT = 15
"""How many windows the latest rate is traced through."""


class _Bin(NamedTuple):
    """The sum of the samples in one interval of 1 / `PULSE_BAND.sample_rate` seconds."""

    number: int
    sample_count: int
    time_sum: float
    sample_sum: Array

    @property
    def start(self) -> float:
        return self.number / PULSE_BAND.sample_rate


class PulseEstimator:
    """Estimates the pulse of one face from the samples of a `SkinSampler`.

    At any frame rate, it keeps only the first and the last window's samples (0.3 MB), and one
    spectrum for each window (1.8 MB an hour).
    """

    def __init__(self) -> None:
        self._first_bins: list[_Bin] = []
        """The first window's length of closed bins, and one more. `merge` needs them."""
        self._recent_bins: list[_Bin] = []
        """All bins of unmeasured windows. The last one is open: it can get further samples."""
        self._first_time = math.inf
        self._last_time = self._next_start = -math.inf
        """Windows that start before `_next_start` are in `_evidence`."""
        self._evidence: dict[int, WindowEvidence | None] = {}
        self._latest_rate: float | None = None

    def add_sample(self, time: float, sample: Array) -> None:
        """Add the result of `SkinSampler.sample_frame` for the frame at `time`, in seconds.

        A sample with a NaN is treated as missing. Raises `ValueError` if `time` is not finite or
        precedes the previous one, or if `sample` does not have the shape (SKIN_SAMPLE_SIZE,).
        """
        if not (math.isfinite(time) and time >= self._last_time):
            raise ValueError(f"time must be finite and at least {self._last_time}, not {time}.")
        if sample.shape != (SKIN_SAMPLE_SIZE,):
            raise ValueError(f"sample must have shape ({SKIN_SAMPLE_SIZE},), not {sample.shape}.")
        if math.isfinite(sample.sum()):
            self._first_time, self._last_time = min(self._first_time, time), time
            number = math.floor(time * PULSE_BAND.sample_rate)
            self._add_bin(_Bin(number, 1, time, sample.astype(np.float32)))

    def get_latest_rate(self) -> float | None:
        """Return the beats per minute in the last complete window, or None if it has no rate."""
        return self._latest_rate

    def get_windows(self) -> list[RateWindow]:
        """Return all windows so far. Each is judged with its later neighbours too."""
        return trace_rates(PULSE_BAND, self._evidence | self._measure_windows(math.inf))

    def merge(self, later: Self) -> Self:
        """Return the estimator of both time ranges, and change neither operand.

        The windows are those of one estimator that received all samples. If the ranges overlap,
        `later` only contributes what follows the last sample of this one.
        """
        merged = copy.copy(self)
        merged._first_bins, merged._recent_bins = self._first_bins[:], self._recent_bins[:]
        merged._evidence = dict(self._evidence)
        if later._last_time <= self._last_time:
            return merged
        merged._first_time = min(self._first_time, later._first_time)
        merged._last_time = later._last_time
        is_long = later._has_first_window()
        for item in later._first_bins + ([] if is_long else later._recent_bins[-1:]):
            if item.time_sum / item.sample_count > self._last_time:
                merged._add_bin(item)
        if is_long:
            merged._close_bin()
            merged._evidence |= {
                index: item
                for index, item in later._evidence.items()
                if index * STEP_SECONDS >= merged._next_start
            }
            merged._recent_bins, merged._next_start = later._recent_bins[:], later._next_start
            merged._update_latest_rate()
        return merged

    def _has_first_window(self) -> bool:
        bins = self._first_bins
        return bool(bins) and bins[-1].start >= bins[0].start + WINDOW_SECONDS + STEP_SECONDS

    def _close_bin(self) -> None:
        if self._recent_bins and not self._has_first_window():
            self._first_bins.append(self._recent_bins[-1])

    def _add_bin(self, item: _Bin) -> None:
        if self._recent_bins and (last := self._recent_bins[-1]).number == item.number:
            self._recent_bins[-1] = _Bin(
                item.number,
                last.sample_count + item.sample_count,
                last.time_sum + item.time_sum,
                last.sample_sum + item.sample_sum,
            )
            return
        self._close_bin()
        self._recent_bins.append(item)
        if item.start >= self._next_start + WINDOW_SECONDS:
            self._evidence |= self._measure_windows(item.start)
            self._next_start = ((item.start - WINDOW_SECONDS) // STEP_SECONDS + 1) * STEP_SECONDS
            self._recent_bins = [old for old in self._recent_bins if old.start >= self._next_start]
            self._update_latest_rate()

    def _measure_windows(self, end_time: float) -> dict[int, WindowEvidence | None]:
        """The evidence of the unmeasured windows that end by `end_time`."""
        if not self._recent_bins:
            return {}
        _, counts, time_sums, sample_sums = zip(*self._recent_bins, strict=True)
        time = np.divide(time_sums, counts)
        samples = np.divide(sample_sums, np.reshape(counts, (-1, 1)), dtype=np.float32)
        return {
            index: measure_pulse_window(time, samples, index)
            for index in list_window_indices(np.insert(time, 0, self._first_time))
            if self._next_start <= index * STEP_SECONDS <= end_time - WINDOW_SECONDS
        }

    def _update_latest_rate(self) -> None:
        recent = dict(islice(reversed(self._evidence.items()), _RECENT_WINDOW_COUNT))
        self._latest_rate = trace_rates(PULSE_BAND, recent)[-1].bpm if recent else None


def estimate_pulse(time: ArrayLike, samples: ArrayLike) -> list[RateWindow]:
    """Estimate beats per minute, from 40 to 200, in sliding windows.

    Parameters
    ----------
    time : (n,) array
        Ascending seconds. The intervals may vary.
    samples : (n, SKIN_SAMPLE_SIZE) array
        From `SkinSampler.sample_frame`.

    Raises
    ------
    ValueError
        For other shapes, or if `time` is not finite and ascending.
    """
    estimator = PulseEstimator()
    for sample_time, sample in zip(*clean_series(time, samples), strict=True):
        estimator.add_sample(float(sample_time), sample)
    return estimator.get_windows()
