"""Running statistics of one event in one recording."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from mien.core.arrays import Array

_DECIMALS = 6
# Keeps a frame that lies exactly on a bin's edge in that bin, although 2.3 - 1.3 < 1 in floats.
_BIN_TOLERANCE = 1e-9


class EventStatistics:
    """Sums, counts and maxima of the measures of `track` over `start <= time < end`, in seconds."""

    def __init__(
        self,
        start: float,
        end: float | None,
        bin_seconds: float,
        measure_count: int,
        track: int | None,
    ) -> None:
        self.track = track
        self.frame_count = self.valid_count = 0
        self.sums = np.zeros(measure_count)
        self.counts = np.zeros(measure_count, int)
        self.peaks = np.full(measure_count, np.nan)
        self._start, self._end = start, math.inf if end is None else end
        self._bin_seconds = bin_seconds
        # Per bin: the frame count, the valid count, then each measure's sum and count.
        self._bins: dict[int, Array] = {}

    def add_frames(self, times: Array, is_valid: Array, values: Array) -> None:
        """Add n frames. `values` has shape (n, measure_count), and is NaN where invalid."""
        in_span = (self._start <= times) & (times < self._end)
        if not in_span.any():
            return
        is_valid = is_valid[in_span]
        values = values[in_span]
        is_present, filled = ~np.isnan(values), np.nan_to_num(values)
        self.frame_count += len(values)
        self.valid_count += int(is_valid.sum())
        self.sums += filled.sum(axis=0)
        self.counts += is_present.sum(axis=0)
        self.peaks = np.fmax(self.peaks, np.fmax.reduce(values))
        offsets = (times[in_span] - self._start) / self._bin_seconds + _BIN_TOLERANCE
        bins, positions = np.unique(offsets.astype(int), return_inverse=True)
        terms = np.column_stack([np.ones(len(values)), is_valid, filled, is_present])
        totals = np.zeros((len(bins), terms.shape[1]))
        np.add.at(totals, positions, terms)
        for index, total in zip(bins.tolist(), totals, strict=True):
            self._bins[index] = self._bins.get(index, 0) + total

    def pop_bins(self) -> Iterator[list[Any]]:
        """Yield and forget each bin's start from the onset, valid fraction and measure means."""
        for index in sorted(self._bins):
            total = self._bins.pop(index)
            sums, counts = total[2:].reshape(2, -1)
            head = [index * self._bin_seconds, total[1] / total[0]]
            yield to_nullable_list(np.concatenate([head, divide_or_nan(sums, counts)]))


def divide_or_nan(sums: Array, counts: Array) -> Array:
    means: Array = sums / np.where(counts, counts, np.nan)
    return means


def to_nullable_list(values: Array) -> list[Any]:
    """Return `values` rounded to six decimals as nested lists, with None for NaN."""
    cells = (np.round(values, _DECIMALS) + 0.0).astype(object)  # Adding 0.0 turns -0.0 into 0.0.
    cells[np.isnan(values)] = None
    result: list[Any] = cells.tolist()
    return result
