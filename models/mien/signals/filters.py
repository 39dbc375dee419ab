"""A median filter and a moving average for unevenly sampled time series."""

import numpy as np

from mien.core.arrays import Array

WINDOW_SECONDS = 4.0
MAX_GAP_SECONDS = 2.0
_CELLS_PER_BATCH = 2**17


class WindowFilter:
    """Centred windows of `WINDOW_SECONDS` that never span a gap of over `MAX_GAP_SECONDS`.

    Parameters
    ----------
    time
        Ascending sample times in seconds, shape (n,). Each method maps values of shape (n,) to
        a float array of the same shape.
    """

    def __init__(self, time: Array) -> None:
        segment = np.concatenate([[0], np.diff(time) > MAX_GAP_SECONDS]).cumsum()[: len(time)]
        # Widening every gap by one window keeps windows inside their segment.
        shifted_time, radius = time + WINDOW_SECONDS * segment, WINDOW_SECONDS / 2 + 1e-6
        self._starts = np.searchsorted(shifted_time, shifted_time - radius)
        self._stops = np.searchsorted(shifted_time, shifted_time + radius, "right")

    def compute_median(self, values: Array) -> Array:
        """Return the median of each sample's window."""
        sizes, medians = self._stops - self._starts, np.empty(len(values))
        offsets = np.arange(sizes.max(initial=1))
        batch_length = _CELLS_PER_BATCH // len(offsets) + 1
        for start in range(0, len(values), batch_length):
            batch = slice(start, start + batch_length)
            # One row per window, padded with infinity, so that one call sorts them all.
            windows = values.take(self._starts[batch, None] + offsets, mode="clip")
            windows = np.sort(np.where(offsets < sizes[batch, None], windows, np.inf))
            middle_indices = (sizes[batch, None] - [1, 0]) // 2
            medians[batch] = np.take_along_axis(windows, middle_indices, 1).mean(1, float)
        return medians

    def compute_mean(self, values: Array) -> Array:
        """Return the mean of each sample's window."""
        sums = np.concatenate([[0], values.cumsum(dtype=float)])
        return np.asarray((sums[self._stops] - sums[self._starts]) / (self._stops - self._starts))

    def smooth_values(self, values: Array) -> Array:
        """Apply the median filter and then the moving average."""
        return self.compute_mean(self.compute_median(values))
