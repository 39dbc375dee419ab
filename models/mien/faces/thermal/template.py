"""Alignment of a thermal face to one reference patch by normalised correlation.

The reference is never updated, so regions do not drift over a long recording. The nose is masked
out, because its cooling would bias the alignment.
"""

import math

import cv2
import numpy as np

from mien.core.arrays import Array
from mien.core.geometry import OrientedBox
from mien.faces.thermal.anatomy import NOSE_AREA_MASK
from mien.faces.thermal.patch import (
    FACE_PIXELS,
    NOSE_OFFSET,
    PATCH_SHAPE,
    PATCH_X,
    PATCH_Y,
    FaceRegion,
    create_ellipse_mask,
)
from mien.io.thermal.frame import ThermalFrame

_SAMPLE_MASK = create_ellipse_mask(0, -0.2, 1.25, 1.45) & ~NOSE_AREA_MASK & (PATCH_Y < 0.45)
_SAMPLE_MASK[1::2] = _SAMPLE_MASK[:, 1::2] = False
# A generic head: each point's distance in front of the outline, in face widths.
_DEPTH = 0.45 * (1 - (PATCH_X / 0.5) ** 2 - ((PATCH_Y + NOSE_OFFSET) / 0.75) ** 2).clip(0)
_DEPTH += 0.08 * np.exp(-((np.hypot(PATCH_X, PATCH_Y) / 0.18) ** 2))
_MAX_TURN_SINE = 0.75
_MAX_ITERATIONS = 12
_INNER_FACE_MASK = create_ellipse_mask(0, -0.15, 0.75, 1.0) & ~create_ellipse_mask(0, 0, 0.3, 0.35)
# The coarse search's downscale factor, and its range in downscaled pixels in each direction.
_DOWNSCALE_FACTOR, _SEARCH_MARGIN = 4, 9
_SEARCH_RADIUS = 2.2

type Turn = tuple[float, float]
"""The sines of a head's rotation from the reference, toward the image's right and bottom."""


class FaceTemplate:
    """A face patch of `PATCH_SHAPE`, with the gradients that alignment needs."""

    def __init__(self, patch: Array) -> None:
        self.patch = patch
        normalized: Array = (patch - patch[_SAMPLE_MASK].mean()) / (
            patch[_SAMPLE_MASK].std() + 1e-9
        )
        gradient_y, gradient_x = (slope * FACE_PIXELS for slope in np.gradient(normalized))
        # Centring the depth on the strongest edges decouples a turn from a translation.
        edge_energy = (gradient_x**2 + gradient_y**2)[_SAMPLE_MASK] + 1e-9
        self._depth = _DEPTH - np.float32(np.average(_DEPTH[_SAMPLE_MASK], weights=edge_energy))
        coordinates = [PATCH_X, PATCH_Y, self._depth, np.ones_like(PATCH_X)]
        self._coordinates = np.stack([layer[_SAMPLE_MASK] for layer in coordinates])
        self._deviation = float(patch[_SAMPLE_MASK].std()) + 1e-9
        self._detail = _extract_detail(patch)
        jacobians = [
            gradient_x,
            gradient_y,
            gradient_x * PATCH_X + gradient_y * PATCH_Y,
            gradient_y * PATCH_X - gradient_x * PATCH_Y,
            gradient_x * self._depth,
            gradient_y * self._depth,
        ]
        layers = [normalized, np.ones_like(normalized), *jacobians]
        self._basis = np.stack([layer[_SAMPLE_MASK] for layer in layers], dtype=np.float32)
        self._coarse_patch = cv2.resize(
            normalized.astype(np.float32),
            None,
            fx=1 / _DOWNSCALE_FACTOR,
            fy=1 / _DOWNSCALE_FACTOR,
            interpolation=cv2.INTER_AREA,
        )

    def align(self, region: FaceRegion, initial_pose: OrientedBox) -> tuple[OrientedBox, float]:
        """Return the best sub-pixel pose near `initial_pose`, and its correlation."""
        pose, _, correlation, _ = self._fit_parameters(region, initial_pose, None)
        return pose, correlation

    def align_with_turn(
        self, region: FaceRegion, initial_pose: OrientedBox, initial_turn: Turn
    ) -> tuple[OrientedBox, Turn, float]:
        """Like `align`, with yaw and pitch. Return the pose, the turn and the relative gain."""
        pose, turn, _, deviation = self._fit_parameters(region, initial_pose, initial_turn)
        return pose, turn, max(deviation / self._deviation, 1e-6)

    def compute_flow(self, turn: Turn) -> tuple[Array, Array]:
        """Return the `flow` of `FaceRegion.extract_patch` that undoes `turn`."""
        return self._depth * np.float32(turn[0]), self._depth * np.float32(turn[1])

    def search(self, frame: ThermalFrame, initial_pose: OrientedBox) -> tuple[OrientedBox, float]:
        """Like `align`, after a coarse search over 0.75 face widths and about 20% in scale."""
        region = FaceRegion(frame, initial_pose, _SEARCH_RADIUS)
        candidates = [
            self._find_best_shift(region, initial_pose.transform(0, 0, scale))
            for scale in (0.84, 1, 1.19)
        ]
        return self.align(region, max(candidates)[1])

    def compute_similarity(self, patch: Array) -> float:
        """Return the correlation of inner-face detail; the outline would match any person."""
        return compute_correlation(_extract_detail(patch), self._detail)

    def _fit_parameters(
        self, region: FaceRegion, pose: OrientedBox, turn: Turn | None
    ) -> tuple[OrientedBox, Turn, float, float]:
        stride, left, top = region.stride, region.left + 0.5, region.top + 0.5
        position = (pose.x - left) / stride, (pose.y - top) / stride
        parameters = [*position, pose.size / stride, math.radians(pose.roll), *(turn or (0, 0))]
        correlation, deviation = _align_to_template(
            region.values, self._basis[: 8 if turn else 6], self._coordinates, parameters
        )
        x, y, size, roll, turn_x, turn_y = parameters
        pose = OrientedBox(x * stride + left, y * stride + top, size * stride, math.degrees(roll))
        return pose, (turn_x, turn_y), correlation, deviation

    def _find_best_shift(self, region: FaceRegion, pose: OrientedBox) -> tuple[float, OrientedBox]:
        matrix = region.get_warp_matrix(pose)
        matrix[:, 2] += matrix[:, :2].sum(axis=1) * (0.5 - _SEARCH_MARGIN * _DOWNSCALE_FACTOR)
        matrix[:, :2] *= 2
        size = [2 * (side // _DOWNSCALE_FACTOR + 2 * _SEARCH_MARGIN) for side in PATCH_SHAPE[::-1]]
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        area = cv2.warpAffine(region.values, matrix, size, None, flags, cv2.BORDER_REPLICATE)
        area = cv2.resize(area - area.mean(), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        correlation = cv2.matchTemplate(area, self._coarse_patch, cv2.TM_CCOEFF_NORMED)
        _, max_correlation, _, (x, y) = cv2.minMaxLoc(correlation)
        cell_size = _DOWNSCALE_FACTOR / FACE_PIXELS
        return max_correlation, pose.transform(
            (x - _SEARCH_MARGIN) * cell_size, (y - _SEARCH_MARGIN) * cell_size
        )


def _extract_detail(patch: Array) -> Array:
    fine, broad = (cv2.GaussianBlur(patch, (0, 0), sigma) for sigma in (1.5, 5))
    return np.asarray((fine - broad)[_INNER_FACE_MASK])


def compute_correlation(first: Array, second: Array) -> float:
    """Return the Pearson correlation of two vectors of equal length, or 0 if one is constant."""
    first, second = first - first.mean(), second - second.mean()
    return float(first @ second) / math.sqrt(float(first @ first) * float(second @ second) + 1e-20)


def _align_to_template(
    image: Array, basis: Array, coordinates: Array, parameters: list[float]
) -> tuple[float, float]:
    """Run robust Gauss-Newton (Cauchy weights) on `parameters`, which is updated in place.

    `parameters` are x, y, size, roll and the turn. The rows of `basis` are the template, a constant
    and the derivative by each parameter; those without a row stay fixed. `coordinates` are the
    samples' x, y and depth in the patch, and 1. Returns the correlation, and the samples' standard
    deviation.
    """
    correlation = deviation = 0.0
    for _ in range(_MAX_ITERATIONS):
        x, y, size, roll, turn_x, turn_y = parameters
        cos, sin = size * math.cos(roll), size * math.sin(roll)
        matrix = [
            [cos, -sin, cos * turn_x - sin * turn_y, x],
            [sin, cos, sin * turn_x + cos * turn_y, y],
        ]
        map_x, map_y = (np.array(matrix, np.float32) @ coordinates)[:, None]
        samples = cv2.remap(image, map_x, map_y, cv2.INTER_LINEAR, borderValue=math.nan)[0]
        rows, template, total = basis, basis[0], samples.sum()
        if math.isnan(total):  # Some samples lie outside the image.
            is_inside = ~np.isnan(samples)
            samples, rows = samples[is_inside], basis[:, is_inside]
            if 2 * len(samples) < len(is_inside):
                return 0.0, deviation
            template, total = rows[0] - rows[0].mean(), samples.sum()
        samples -= total / len(samples)
        template_energy = float(template @ template) + 1e-20
        deviation = math.sqrt(float(samples @ samples) / template_energy)
        correlation = float(samples @ template) / (deviation * template_energy + 1e-20)
        if correlation < 0.1:
            break
        residuals = samples / deviation - template
        squared_scale = (2.5 * cv2.norm(residuals, cv2.NORM_L1) / len(samples) + 1e-3) ** 2
        weighted = rows * (squared_scale / (squared_scale + residuals * residuals))
        normal_matrix = weighted @ rows.T
        normal_matrix.flat[:: len(rows) + 1] += 1e-3
        update = cv2.solve(normal_matrix, weighted @ residuals[:, None])[1][2:, 0].tolist()
        max_update = max(map(abs, update))
        right, down, growth, rotation, *turn = (
            value * min(1.0, 0.1 / (max_update + 1e-9)) for value in update
        )
        parameters[0] -= cos * right - sin * down
        parameters[1] -= sin * right + cos * down
        parameters[2] *= 1 - growth
        parameters[3] -= rotation
        for index, step in enumerate(turn, 4):
            parameters[index] = min(max(parameters[index] - step, -_MAX_TURN_SINE), _MAX_TURN_SINE)
        if max_update < 0.002:
            break
    return correlation, deviation
