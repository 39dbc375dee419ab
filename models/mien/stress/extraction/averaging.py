"""Plain and trimmed means of the regions of an image."""

from collections.abc import Sequence

import numpy as np

from mien.core.arrays import Array

_TRIM_FRACTION = 0.25
_MAX_REGION_PIXELS = 128
_POSITIONS = np.arange(_MAX_REGION_PIXELS)
# Sorts last, and unlike infinity vanishes under a weight of 0.
_PADDING = np.finfo(np.float32).max


class RegionAverager:
    """Averages an image over each of several non-empty `masks`. Large regions are subsampled."""

    def __init__(self, masks: Sequence[Array]) -> None:
        indices = [np.flatnonzero(mask) for mask in masks]
        indices = [region[:: (len(region) - 1) // _MAX_REGION_PIXELS + 1] for region in indices]
        self._pixel_indices = np.concatenate(indices)
        self._sizes = np.array([len(region) for region in indices])
        self._starts = self._sizes.cumsum() - self._sizes
        # One padded row per region lets NumPy's vectorised sort handle all of them in one call.
        self._table_indices = np.array([np.resize(x, _MAX_REGION_PIXELS) for x in indices])
        self._is_padding = self._sizes[:, None] <= _POSITIONS
        self._weights = _compute_trimming_weights(self._is_padding)

    def compute_means(self, image: Array, is_valid: Array | None = None) -> Array:
        """Return each region's mean (the paper's equation 4), shape (masks,).

        Pixels outside the mask `is_valid` are excluded, unless a region has no other.
        """
        values = image.take(self._pixel_indices)
        means = np.add.reduceat(values, self._starts, dtype=float) / self._sizes
        if is_valid is not None:
            weights = is_valid.take(self._pixel_indices)
            sums, counts = np.add.reduceat([values * weights, weights], self._starts, 1, float)
            np.divide(sums, counts, out=means, where=counts > 0)
        return np.asarray(means)

    def compute_trimmed_means(self, image: Array, is_valid: Array | None = None) -> Array:
        """Like `compute_means`, without the lowest and the highest quarter of each region."""
        is_excluded, weights = self._is_padding, self._weights
        if is_valid is not None:
            is_invalid = self._is_padding | ~is_valid.take(self._table_indices)
            is_excluded = np.where(is_invalid.all(1, keepdims=True), is_excluded, is_invalid)
            weights = _compute_trimming_weights(is_excluded)
        table = image.take(self._table_indices).astype(np.float32, copy=False)
        np.putmask(table, is_excluded, _PADDING)
        table.sort(axis=1)
        return np.asarray(np.vecdot(table, weights))


def _compute_trimming_weights(is_excluded: Array) -> Array:
    """Return the weight in the trimmed mean of each position in the sorted rows of a table."""
    counts = (~is_excluded).sum(axis=1, keepdims=True)
    trim_counts = (counts * _TRIM_FRACTION).astype(int)
    is_kept = (trim_counts <= _POSITIONS) & (counts - trim_counts > _POSITIONS)
    return np.asarray(is_kept / (counts - 2 * trim_counts))
