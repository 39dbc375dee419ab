"""Detection and correction of a changing tone curve, such as histogram-based automatic gain.

A fixed curve leaves the static surroundings unchanged except for an offset. When they change
otherwise, the face is mapped back to the reference frame's curve by matching the quantiles of its
skin. The nose is excluded from those, so its cooling remains.
"""

from typing import NamedTuple

import cv2
import numpy as np

from mien.core.arrays import Array
from mien.faces.thermal.anatomy import NOSE_AREA_MASK, SKIN_MASK
from mien.faces.thermal.defects import repair_defective_pixels
from mien.faces.thermal.patch import create_ellipse_mask
from mien.faces.thermal.tracker import FaceReference
from mien.io.thermal.frame import ThermalFrame
from mien.stress.extraction.averaging import RegionAverager

_SKIN_INDICES = np.flatnonzero(SKIN_MASK & ~NOSE_AREA_MASK)[::2]
_QUANTILES = np.array([0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.7, 0.9])
_QUANTILE_RANKS = (_QUANTILES * len(_SKIN_INDICES)).astype(int)
_GRID_SIDE_PIXELS = 48
_BAND_EDGES = np.array([-np.inf, -0.1, 0.1, 0.3, 0.5, 0.7, 0.9])
_MIN_BAND_PIXELS = 24
# Fractions of the contrast between skin and background.
_MIN_CHANGE, _MIN_SURROUNDINGS_NONLINEARITY, _MAX_EXTRAPOLATION = 0.015, 0.03, 0.03
_MAX_EDGE = 0.2
_MIN_SKIN_SLOPE = 1 / 3


class ToneCorrection(NamedTuple):
    patch: Array
    nonlinearity: float = 0.0
    """The corrected departure from a gain and an offset, as a fraction of the contrast."""
    is_reliable: bool = True


class ToneCorrector:
    """Maps face patches to the tone curve of the `reference` frame.

    `background` is the level of the reference patch's background. `is_relative` is whether the
    values lack a unit; only then is a change in the skin's contrast attributed to the camera.
    """

    def __init__(self, reference: FaceReference, background: float, is_relative: bool) -> None:
        self._knots = _measure_knots(reference.patch, background)
        self._contrast = self._knots[-1] - background
        self._levels = (self._knots - background) / self._contrast
        self._is_relative = is_relative
        nose = np.median(reference.patch[create_ellipse_mask(0, 0, 0.16, 0.16)])
        self._is_nose_in_range = nose > self._knots[1] - _MAX_EXTRAPOLATION * self._contrast

        frame, pose = reference.frame, reference.pose
        self._stride = max(max(frame.width, frame.height) // _GRID_SIDE_PIXELS, 1)
        self._grid = self._sample_grid(frame)
        y, x = np.indices(self._grid.shape) * self._stride
        is_surroundings = np.hypot(x - pose.x, y - pose.y) > pose.size
        # Smoothing first keeps the reference frame's noise from deciding a pixel's band.
        levels = (cv2.medianBlur(self._grid, 5) - background) / self._contrast
        # Near an edge, a small movement of the body would resemble a change of tone.
        is_surroundings &= cv2.morphologyEx(levels, cv2.MORPH_GRADIENT, np.ones((5, 5))) < _MAX_EDGE
        bands = np.digitize(levels, _BAND_EDGES)
        masks = [is_surroundings & (bands == band) for band in range(1, len(_BAND_EDGES))]
        masks = [mask for mask in masks if mask.sum() >= _MIN_BAND_PIXELS]
        self._bands = RegionAverager(masks) if masks else None
        self._band_indices = np.argmax(masks, axis=0) if masks else np.zeros(0, int)
        band_levels = self._bands.compute_trimmed_means(levels) if self._bands else np.zeros(0)
        # The residuals of a line through the bands and the skin are this matrix times the points.
        design = np.vander(np.append(band_levels, 1), 2)
        self._residual_matrix = np.eye(len(design)) - design @ np.linalg.pinv(design)

    def correct_patch(self, frame: ThermalFrame, patch: Array, background: float) -> ToneCorrection:
        """Return `patch`, whose background is at `background`, corrected if the curve changed."""
        knots = _measure_knots(patch, background)
        levels = (knots - background) / (knots[-1] - background)
        has_changed, curvature = self._inspect_surroundings(frame, knots)
        # The lowest quantiles lie on the outline, and vary with the pose.
        nonlinearity = max(float(abs(levels - self._levels)[3:].max()), curvature)
        if not has_changed or nonlinearity < _MIN_CHANGE:
            return ToneCorrection(patch)
        margin = 10 * self._contrast
        source, target = (
            np.concatenate([[values[0] - margin], values, [values[-1] + margin]])
            for values in (knots, self._knots)
        )
        is_compressed = 1 - levels[3] < _MIN_SKIN_SLOPE * (1 - self._levels[3])
        return ToneCorrection(
            np.interp(patch, source, target).astype(np.float32),
            nonlinearity,
            is_reliable=not is_compressed and (self._is_nose_in_range or not curvature),
        )

    def _inspect_surroundings(self, frame: ThermalFrame, knots: Array) -> tuple[bool, float]:
        """Return whether they changed by more than an offset, and their significant curvature."""
        if self._bands is None:
            background_change, skin_change = (knots - self._knots)[[0, -1]] / self._contrast
            return self._is_relative and abs(skin_change - background_change) > _MIN_CHANGE, 0.0
        change = (self._sample_grid(frame) - self._grid) / np.float32(self._contrast)
        band_changes = self._bands.compute_trimmed_means(change)
        # A band in which something moved has a large spread, and is no evidence.
        spreads = self._bands.compute_trimmed_means(abs(change - band_changes[self._band_indices]))
        changes = np.append(band_changes, (knots[-1] - self._knots[-1]) / self._contrast)
        residual = float((abs(self._residual_matrix @ changes)[:-1] - spreads).max())
        curvature = residual if residual > _MIN_SURROUNDINGS_NONLINEARITY else 0.0
        change_range = np.ptp(changes if self._is_relative else band_changes)
        return bool(change_range > _MIN_CHANGE or curvature), curvature

    def _sample_grid(self, frame: ThermalFrame) -> Array:
        axis = slice(None, None, self._stride)
        return repair_defective_pixels(frame.convert_region(axis, axis).values)[0]


def _measure_knots(patch: Array, background: float) -> Array:
    """Return `background` and the skin's quantiles, strictly increasing."""
    quantiles = np.sort(patch.take(_SKIN_INDICES))[_QUANTILE_RANKS]
    knots = np.maximum(np.concatenate([[background], quantiles], dtype=float), background)
    return np.asarray(knots + 1e-6 * np.arange(len(knots)))
