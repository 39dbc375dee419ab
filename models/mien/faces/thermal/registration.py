"""Registration of a turned head to the reference face, so that regions stay on the same skin.

A turn moves each point in proportion to its depth, so the nose moves further than the outline
that the tracker follows. Yaw and pitch are fitted without the nose, whose cooling therefore cannot
resemble a turn. The nose and the forehead are then located by their texture. Without a match, the
RGB landmarks place them from the eyes if both cameras see the same turn, and otherwise the generic
head does.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from mien.core.arrays import Array
from mien.core.geometry import OrientedBox
from mien.faces.thermal.anatomy import NOSE_AREA_MASK, measure_skin_contrast
from mien.faces.thermal.guidance import Guidance, RgbGuide
from mien.faces.thermal.patch import (
    FACE_PIXELS,
    PATCH_X,
    PATCH_Y,
    FaceRegion,
    create_ellipse_mask,
)
from mien.faces.thermal.template import FaceTemplate, Turn

_MAX_TURN_DEGREES = 35
# For a poor fit in which the nose is not found, as that of a head that has turned much further.
_MAX_UNCONFIRMED_TURN_DEGREES = 10
# Correlations of inner-face detail under which the fit is restarted, and rejected.
_RESTART_SIMILARITY, _MIN_SIMILARITY = 0.8, 0.5
_RESTART_INTERVAL_SECONDS = 1.0
_RESTART_TURNS = ((0.0, 0.0), (-0.25, 0), (0.25, 0), (-0.5, 0), (0.5, 0), (0, -0.3), (0, 0.3))

_NOSE_INDEX = (int(PATCH_Y[:, 0].searchsorted(0)), int(PATCH_X[0].searchsorted(0)))
_EYES_OFFSET = -0.25
_SKIN_MASK = create_ellipse_mask(0, -0.15, 0.7, 0.95) & ~NOSE_AREA_MASK
_SKIN_INDICES = np.flatnonzero(_SKIN_MASK)
_NOSE_AREA_INDICES = np.flatnonzero(NOSE_AREA_MASK)
_SURROUND_INDICES = np.flatnonzero(
    create_ellipse_mask(0, 0, 0.66, 0.66) & ~create_ellipse_mask(0, 0, 0.46, 0.5) & (PATCH_Y > -0.1)
)
# The nose is covered if this fraction of its surround changes by this fraction of the contrast.
_OCCLUDED_FRACTION, _OCCLUSION_CHANGE = 0.35, 0.2

# In patch pixels.
_SEARCH_RADIUS = 6
_NOSE_WINDOW_SHAPE, _FOREHEAD_WINDOW_SHAPE, _EYES_WINDOW_SHAPE = (16, 18), (12, 22), (12, 20)
_SHIFT_PENALTY = 0.002 * ((np.indices((2 * _SEARCH_RADIUS + 1,) * 2) - _SEARCH_RADIUS) ** 2).sum(0)
_MIN_WINDOW_CORRELATION = 0.7
# The standard deviation, as a fraction of the contrast, under which a window cannot be located.
_MIN_WINDOW_TEXTURE = 0.01


class RegisteredFace(NamedTuple):
    """One frame's face in the coordinates of the reference patch."""

    patch: Array
    pose: OrientedBox
    flow: tuple[Array, Array]
    """With `pose`, the arguments of `FaceRegion.extract_patch` that gave `patch`."""
    nose: OrientedBox
    """`pose`, centred on the nose."""
    yaw: float
    pitch: float
    """Approximate degrees from the reference face; positive is toward the image's right, and up."""
    is_nose_located: bool


class FaceRegistrar:
    """Registers the tracked face of consecutive frames to `reference_patch`.

    `forehead_offset` is the forehead's y offset from the nose, in face widths. `guide` has the RGB
    video's head, if there is one.
    """

    def __init__(
        self, reference_patch: Array, forehead_offset: float, guide: RgbGuide | None = None
    ) -> None:
        self._guide = guide
        self._template = FaceTemplate(reference_patch)
        self._reference = reference_patch - reference_patch.take(_SKIN_INDICES).mean()
        self._contrast = measure_skin_contrast(reference_patch)[1]
        self._windows = [
            _LocalWindow(self._reference, self._contrast, 0, _NOSE_WINDOW_SHAPE),
            _LocalWindow(self._reference, self._contrast, forehead_offset, _FOREHEAD_WINDOW_SHAPE),
        ]
        self._eyes = _LocalWindow(self._reference, self._contrast, _EYES_OFFSET, _EYES_WINDOW_SHAPE)
        self._turn: Turn = (0.0, 0.0)
        self._similarity, self._next_restart_time = 1.0, 0.0

    def register_face(
        self, region: FaceRegion, tracked_pose: OrientedBox, time: float
    ) -> RegisteredFace:
        """Return the face at the tracker's `tracked_pose`, in the frame at `time` seconds."""
        fit = self._fit_turn(region, tracked_pose, self._turn)
        is_restart_due = time >= self._next_restart_time or fit.similarity < self._similarity - 0.1
        if fit.similarity < _RESTART_SIMILARITY and is_restart_due:
            self._next_restart_time = time + _RESTART_INTERVAL_SECONDS
            fits = [self._fit_turn(region, tracked_pose, turn) for turn in _RESTART_TURNS]
            fit = max(fit, *fits, key=lambda candidate: candidate.similarity)
        self._turn, self._similarity = fit.turn, fit.similarity
        yaw, pitch = math.degrees(math.asin(fit.turn[0])), -math.degrees(math.asin(fit.turn[1]))
        guidance: list[Guidance | None] = [None, None]
        if self._guide and fit.similarity >= _MIN_SIMILARITY:
            guidance = self._guide.compare_turn(time, yaw, pitch)
        flow, angles = self._template.compute_flow(fit.turn), [abs(yaw), abs(pitch)]
        max_degrees = _MAX_TURN_DEGREES
        if self._correct_flow(flow, fit.normalized, guidance):
            # The generic head exaggerates the turn of a deeper one.
            for index, axis in enumerate(guidance):
                angles[index] = min(angles[index], abs(axis.degrees) if axis else math.inf)
        elif fit.similarity < _RESTART_SIMILARITY:
            max_degrees = _MAX_UNCONFIRMED_TURN_DEGREES
        change = abs(fit.normalized - self._reference).take(_SURROUND_INDICES)
        occluded_count = np.count_nonzero(change > _OCCLUSION_CHANGE * self._contrast)
        return RegisteredFace(
            region.extract_patch(fit.pose, flow=flow),
            fit.pose,
            flow,
            fit.pose.transform(float(flow[0][_NOSE_INDEX]), float(flow[1][_NOSE_INDEX])),
            yaw,
            pitch,
            is_nose_located=bool(
                fit.similarity >= _MIN_SIMILARITY
                and math.hypot(*angles) <= max_degrees
                and occluded_count < _OCCLUDED_FRACTION * len(change)
            ),
        )

    def _correct_flow(
        self, flow: tuple[Array, Array], patch: Array, guidance: Sequence[Guidance | None]
    ) -> bool:
        """Move the nose and the forehead in `flow` to where they are in the normalised `patch`.

        Returns whether there was evidence for the nose's position.
        """
        shifts = [window.measure_shift(patch) for window in self._windows]
        if any(guidance) and None in shifts and (eye_shift := self._eyes.measure_shift(patch)):
            for index, window in enumerate(self._windows):
                shifts[index] = shifts[index] or [
                    shift + axis.shifts[index] + self._eyes.get_value(x) - window.get_value(x)
                    if axis
                    else shift
                    for x, shift, axis in zip(flow, eye_shift, guidance, strict=True)
                ]
        for window, window_shift in zip(self._windows, shifts, strict=True):
            for component, shift in zip(flow, window_shift or (), strict=False):
                component += shift * window.weights
        return shifts[0] is not None

    def _fit_turn(self, region: FaceRegion, initial_pose: OrientedBox, turn: Turn) -> _Fit:
        pose, turn, gain = self._template.align_with_turn(region, initial_pose, turn)
        patch = region.extract_patch(pose, flow=self._template.compute_flow(turn))
        normalized = (patch - patch.take(_SKIN_INDICES).mean()) / np.float32(gain)
        without_nose = normalized.copy()
        without_nose.put(_NOSE_AREA_INDICES, self._reference.take(_NOSE_AREA_INDICES))
        return _Fit(pose, turn, normalized, self._template.compute_similarity(without_nose))


class _LocalWindow:
    """A window of the reference patch on the face's midline, `y_offset` from the nose."""

    def __init__(
        self, reference: Array, contrast: float, y_offset: float, shape: tuple[int, int]
    ) -> None:
        self._centre_index = _NOSE_INDEX[0] + round(y_offset * FACE_PIXELS), _NOSE_INDEX[1]
        top = self._centre_index[0] - shape[0] // 2
        top, left = max(top, _SEARCH_RADIUS), _NOSE_INDEX[1] - shape[1] // 2
        self._template = reference[top : top + shape[0], left : left + shape[1]].copy()
        self._has_texture = self._template.std() > _MIN_WINDOW_TEXTURE * contrast
        self._search_area = (
            slice(top - _SEARCH_RADIUS, top + shape[0] + _SEARCH_RADIUS),
            slice(left - _SEARCH_RADIUS, left + shape[1] + _SEARCH_RADIUS),
        )
        height, width = (0.8 * side / FACE_PIXELS for side in shape)
        self.weights = np.exp(-(np.hypot(PATCH_X / width, (PATCH_Y - y_offset) / height) ** 6))
        """The fraction of the window's shift that applies to each pixel of a patch."""

    def get_value(self, patch: Array) -> float:
        """Return the value of `patch` at the window's centre."""
        return float(patch[self._centre_index])

    def measure_shift(self, patch: Array) -> list[float] | None:
        """Return the window's x and y offset in `patch` in face widths, or None if it has no match.

        Normalised correlation is invariant to the amplitude of the pattern, as cooling changes it.
        """
        if not self._has_texture:
            return None
        scores = cv2.matchTemplate(patch[self._search_area], self._template, cv2.TM_CCOEFF_NORMED)
        scores = scores - _SHIFT_PENALTY
        _, peak, _, (column, row) = cv2.minMaxLoc(scores[1:-1, 1:-1])
        if peak < _MIN_WINDOW_CORRELATION:
            return None
        x = column + _interpolate_peak(*scores[row + 1, column : column + 3].tolist())
        y = row + _interpolate_peak(*scores[row : row + 3, column + 1].tolist())
        centre = _SEARCH_RADIUS - 1
        return [(x - centre) / FACE_PIXELS, (y - centre) / FACE_PIXELS]


class _Fit(NamedTuple):
    pose: OrientedBox
    turn: Turn
    normalized: Array
    """The patch with the reference's gain, and skin at 0."""
    similarity: float


def _interpolate_peak(before: float, peak: float, after: float) -> float:
    offset = (after - before) / (2 * max(2 * peak - before - after, 1e-9))
    return min(max(offset, -1), 1)
