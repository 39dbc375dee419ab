"""Quantiles of frames by their neutral score, in constant memory."""

import math
from dataclasses import dataclass, field

import numpy as np

from mien.core.arrays import Array

_BIN_WIDTH = 0.4
# It bounds the log-odds to about 7 either way, and so the number of bins to 35.
_ODDS_FLOOR = 1e-3


@dataclass
class NeutralityHistogram:
    """Weighted sums of vectors, binned by the log-odds of their frames' neutral scores."""

    weights: dict[int, float] = field(default_factory=dict)
    sums: dict[int, Array] = field(default_factory=dict)

    def add_values(self, neutral_score: float, values: Array, weight: float) -> None:
        """Add one frame's `values` with a positive `weight`."""
        odds = (neutral_score + _ODDS_FLOOR) / (1 - neutral_score + _ODDS_FLOOR)
        self._add_to_bin(
            math.floor(math.log(odds) / _BIN_WIDTH), weight, values * np.float64(weight)
        )

    def merge(self, other: NeutralityHistogram) -> NeutralityHistogram:
        """Return the histogram of the frames of both."""
        merged = NeutralityHistogram(dict(self.weights), dict(self.sums))
        for index, weight in other.weights.items():
            merged._add_to_bin(index, weight, other.sums[index])
        return merged

    def average_most_neutral(self, fraction: float) -> Array:
        """Return the mean vector over the most neutral `fraction` of the weight."""
        return self._average_leading_bins(sorted(self.weights, reverse=True), fraction)

    def average_least_neutral(self, fraction: float) -> Array:
        """Return the mean vector over the least neutral `fraction` of the weight."""
        return self._average_leading_bins(sorted(self.weights), fraction)

    def _add_to_bin(self, index: int, weight: float, weighted_values: Array) -> None:
        self.weights[index] = self.weights.get(index, 0) + weight
        self.sums[index] = self.sums.get(index, 0) + weighted_values

    def _average_leading_bins(self, indices: list[int], fraction: float) -> Array:
        weights = np.array([self.weights[index] for index in indices])
        used = (fraction * weights.sum() - (weights.cumsum() - weights)).clip(0, weights)
        return np.asarray(used / weights @ [self.sums[index] for index in indices] / used.sum())
