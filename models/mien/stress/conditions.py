"""Matching of frames to rest frames that were recorded under similar conditions.

Skin looks warmer or cooler with the viewing angle and the distance, even where a region stays on
it. A difference from rest is therefore meaningful only between frames of a similar pose.
"""

from collections.abc import Iterator

import numpy as np

from mien.core.arrays import Array

# The differences at which two frames are no longer comparable.
POSE_TOLERANCE_DEGREES = 10.0
LOG_SIZE_TOLERANCE = 0.3
# Under the smallest tone correction, so that corrected and uncorrected frames never match.
TONE_TOLERANCE = 0.01
LOG_GAIN_TOLERANCE = 0.15

_MIN_SUPPORT_SECONDS = 1.0
_MAX_REST_FRAMES = 1000
# In tolerances: the grid on which frames are grouped, and how much further than the nearest
# rest frames another one may be and still contribute to the rest value.
_CELL_SIZE, _NEIGHBOURHOOD_MARGIN = 0.25, 0.5


class RestMatcher:
    """Finds the rest frames that each frame can be compared with.

    Parameters
    ----------
    conditions
        Shape (n, k): each frame's pose or other conditions, divided by their tolerances.
    is_rest
        Shape (n,): a mask of the rest frames.
    frame_interval
        The time between frames in seconds.
    """

    def __init__(self, conditions: Array, is_rest: Array, frame_interval: float) -> None:
        rest_indices = np.flatnonzero(is_rest)
        step = len(rest_indices) // _MAX_REST_FRAMES + 1
        self._rest_indices = rest_indices[::step]
        self._support_count = max(round(_MIN_SUPPORT_SECONDS / frame_interval / step), 1)
        self._conditions = conditions
        cells = np.unique((conditions / _CELL_SIZE).round(), axis=0, return_inverse=True)[1]
        order = cells.argsort(kind="stable")
        self._cells = np.split(order, np.flatnonzero(np.diff(cells[order])) + 1)

    def find_matched(self) -> Array:
        """Return a mask of the frames that have a second of rest frames within one tolerance."""
        is_matched = np.zeros(len(self._conditions), bool)
        for indices, _ in self._iter_matches():
            is_matched[indices] = True
        return is_matched

    def compute_offsets(self, values: Array) -> Array:
        """Return how far the median of each frame's rest frames is from that of all rest frames.

        `values` and the result have shape (n,). NaN values are ignored.
        """
        offsets, is_finite = np.zeros(len(values)), np.isfinite(values)
        rest_values = values[self._rest_indices[is_finite[self._rest_indices]]]
        for indices, rest_indices in self._iter_matches():
            if len(nearby_values := values[rest_indices[is_finite[rest_indices]]]):
                offsets[indices] = np.median(nearby_values) - np.median(rest_values)
        return offsets

    def _iter_matches(self) -> Iterator[tuple[Array, Array]]:
        if len(self._rest_indices) < self._support_count:
            return
        rest_conditions = self._conditions[self._rest_indices]
        for indices in self._cells:
            centre = self._conditions[indices].mean(axis=0)
            distances = np.linalg.norm(rest_conditions - centre, axis=1)
            nearest = np.partition(distances, self._support_count - 1)[self._support_count - 1]
            if nearest <= 1:
                radius = min(nearest + _NEIGHBOURHOOD_MARGIN, 1)
                yield indices, self._rest_indices[distances <= radius]
