"""Sub-pixel registration of a face with an earlier image of it."""

import math
from functools import cached_property

import cv2
import numpy as np

from mien.core.arrays import Image
from mien.core.geometry import OrientedBox
from mien.io.video import RegionOfInterest

_PIXELS = 32
_SEARCH_PIXELS = 64
_STEPS = 8
# In sides of the box: under half a pixel of the MHH crop.
_CONVERGED_STEP = 0.002
# Below this correlation, small steps have not explained the motion, so search more widely.
CLOSE_MATCH = 0.9

_GRID_X, _GRID_Y = np.meshgrid(*[(np.arange(_PIXELS, dtype=np.float32) + 0.5) / _PIXELS - 0.5] * 2)
# The eyes and nose move with the head; the mouth and the background do not.
_WEIGHT = np.exp(-((_GRID_X / 0.4) ** 4) - ((_GRID_Y + 0.1) / 0.38) ** 4).ravel()
_MEAN = _WEIGHT**2 / (_WEIGHT**2).sum()


class Template:
    """A reference patch of a face. Alignment is inverse-compositional Lucas-Kanade."""

    def __init__(self, region: RegionOfInterest, box: OrientedBox) -> None:
        self._patch = region.extract_patch(box, _PIXELS)
        self._values, self._norm = _normalize_patch(self._patch)

    def search_box(self, region: RegionOfInterest, near: OrientedBox) -> tuple[OrientedBox, float]:
        """Return the best box around `near`, and its correlation with the template."""
        box, correlation = self.refine_box(region, near)
        if correlation < CLOSE_MATCH:
            area = region.extract_patch(
                near.transform(0, 0, _SEARCH_PIXELS / _PIXELS), _SEARCH_PIXELS
            )
            x, y = cv2.minMaxLoc(cv2.matchTemplate(area, self._patch, cv2.TM_CCOEFF_NORMED))[3]
            margin = (_SEARCH_PIXELS - _PIXELS) / 2
            jump = near.transform((x - margin) / _PIXELS, (y - margin) / _PIXELS)
            if jump.get_distance(box) > 0.05:
                return max(
                    (box, correlation), self.refine_box(region, jump), key=lambda fit: fit[1]
                )
        return box, correlation

    def refine_box(self, region: RegionOfInterest, box: OrientedBox) -> tuple[OrientedBox, float]:
        """As `search_box`, by gradient steps alone."""
        for _ in range(_STEPS):
            values, _ = _normalize_patch(region.extract_patch(box, _PIXELS))
            right, down, scale_change, angle = (self._solver @ (values - self._values)).tolist()
            step_size = max(abs(right), abs(down), abs(scale_change) / 2, abs(angle) / 2)
            if step_size > 0.15:
                break
            box = box.transform(-right, -down, 1 - scale_change, -math.degrees(angle))
            if step_size < _CONVERGED_STEP:
                break
        return box, float(values @ self._values)

    @cached_property
    def _solver(self) -> Image:
        """(4, pixels): maps a difference from the template to the motion that causes it."""
        scale = _PIXELS / 8 / self._norm
        dx = cv2.Sobel(self._patch, cv2.CV_32F, 1, 0, scale=scale)
        dy = cv2.Sobel(self._patch, cv2.CV_32F, 0, 1, scale=scale)
        motions = [dx, dy, dx * _GRID_X + dy * _GRID_Y, dy * _GRID_X - dx * _GRID_Y]
        gradients = np.reshape(motions, (4, -1)) * _WEIGHT
        # Smoothing makes the gradients too small; without this factor each step would overshoot.
        return np.linalg.solve(1.25 * gradients @ gradients.T + 0.05 * np.eye(4), gradients).astype(
            "f4"
        )


def _normalize_patch(patch: Image) -> tuple[Image, float]:
    values = patch.astype(np.float32).ravel()
    values -= values @ _MEAN
    values *= _WEIGHT
    # The constant represents sensor noise, so that a blank patch resembles nothing.
    norm = math.sqrt(values @ values + 200)
    values /= norm
    return values, norm
