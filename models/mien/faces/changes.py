"""When and where to run the detector: a face cannot enter a region that has not changed."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from mien.core.arrays import Image
from mien.core.geometry import OrientedBox
from mien.io.video import Frame

_GRID_SIDE = 80
_MIN_CHECK_INTERVAL = 0.075
# A face that the detector missed in a static region is found by a scan of the whole frame. The
# interval doubles, because each further scan of one shot is less likely to find something.
_FIRST_FULL_SCAN_INTERVAL, _MAX_FULL_SCAN_INTERVAL = 4.0, 16.0
# Scan budgets, in whole frames per second. Without a face, the face network's time is available.
_QUICK_RATE, _QUICK_RATE_WITHOUT_FACES, _THOROUGH_RATE = 1.0, 6.0, 0.25
# Every scan is charged at least this fraction of a frame, for scaling the image.
_MIN_SCAN_COST = 0.25
_CUT_LEVELS = 24


class Area(NamedTuple):
    """A rectangle of the displayed image."""

    left: float
    top: float
    right: float
    bottom: float

    def crop_image(self, image: Image, scale: float) -> tuple[Image, float, float]:
        """Crop this area from the frame resized by `scale`. Also return the crop's left and top."""
        left, top, right, bottom = (int(edge * scale) for edge in self)
        left, top = min(left, image.shape[1] - 1), min(top, image.shape[0] - 1)
        return image[top : bottom + 1, left : right + 1], left, top


class ScanRequest(NamedTuple):
    area: Area
    thorough: bool


class CutDetector:
    """Compares each frame with the previous one."""

    def __init__(self) -> None:
        self._thumbnail: Image | None = None
        self._frame_size = (0, 0)

    def detect_cut(self, frame: Frame) -> bool:
        """Return whether `frame` starts a shot: it is the first, resized, or mostly different."""
        previous, self._thumbnail = self._thumbnail, frame.get_thumbnail()
        previous_size, self._frame_size = self._frame_size, (frame.width, frame.height)
        return (
            previous is None
            or previous_size != self._frame_size
            or cv2.norm(self._thumbnail, previous, cv2.NORM_L1) > _CUT_LEVELS * previous.size
        )


class _ScanBudget:
    """A token bucket for one kind of scan, and the grid as that kind last scanned it."""

    def __init__(self, grid: Image) -> None:
        self.reference, self.tokens = grid.copy(), 1.0

    def refill(self, tokens: float) -> None:
        self.tokens = min(self.tokens + tokens, 1)

    def request_area(self, grid: Image, mask: Image, threshold: float) -> Area | None:
        """Return the bounds in cells of the changes within `mask`, if the budget allows a scan."""
        if self.tokens <= 0:
            return None
        changed = cv2.threshold(cv2.absdiff(grid, self.reference), threshold, 1, cv2.THRESH_BINARY)
        x, y, width, height = cv2.boundingRect(changed[1] & mask)
        if not width:
            return None
        margin = 3 + min(width, height) // 6
        left, top = max(x - margin, 0), max(y - margin, 0)
        cells = np.s_[top : y + height + margin, left : x + width + margin]
        self.reference[cells] = scanned = grid[cells]
        self.tokens -= max(scanned.size / grid.size, _MIN_SCAN_COST)
        return Area(left, top, left + scanned.shape[1], top + scanned.shape[0])


class ScanScheduler:
    """Schedules the scans of one shot.

    A change in a static scene is scanned within 0.1 s. Continuous motion is rate-limited.
    """

    def __init__(self) -> None:
        self._next_full_scan_time = self._check_time = -math.inf
        self._full_scan_interval = _FIRST_FULL_SCAN_INTERVAL
        self._quick = self._thorough = _ScanBudget(np.zeros((0, 0), np.uint8))

    def request_scan(self, frame: Frame, tracked_rois: Iterable[OrientedBox]) -> ScanRequest | None:
        """Return the scan that is due in `frame`. Changes within `tracked_rois` are ignored."""
        elapsed = frame.time - self._check_time
        # Frames with equal timestamps have no rate to limit.
        if 0 < elapsed < _MIN_CHECK_INTERVAL:
            return None
        self._check_time = frame.time
        is_full_scan_due = frame.time >= self._next_full_scan_time or not elapsed
        rois = list(tracked_rois)
        if not is_full_scan_due:
            self._quick.refill((_QUICK_RATE if rois else _QUICK_RATE_WITHOUT_FACES) * elapsed)
            self._thorough.refill(_THOROUGH_RATE * elapsed)
            if max(self._quick.tokens, self._thorough.tokens) <= 0:
                return None
        scale = _GRID_SIDE / max(frame.width, frame.height)
        grid = frame.sample_grey(frame.get_scaled_size(scale))
        if is_full_scan_due:
            self._next_full_scan_time = frame.time + self._full_scan_interval
            self._full_scan_interval = min(2 * self._full_scan_interval, _MAX_FULL_SCAN_INTERVAL)
            self._quick, self._thorough = _ScanBudget(grid), _ScanBudget(grid)
            self._thorough.tokens = -0.25
            return ScanRequest(Area(0, 0, frame.width, frame.height), thorough=True)
        mask = np.ones_like(grid)
        for x, y, size, _ in rois:
            centre = round(x * scale), round(y * scale)
            cv2.circle(mask, centre, round(0.85 * size * scale), 0, cv2.FILLED)
        # Contrast is proportional to exposure, down to the level of the noise.
        threshold = min(max(0.2 * cv2.mean(grid)[0], 4), 16)
        for budget in (self._thorough, self._quick):
            if cells := budget.request_area(grid, mask, threshold):
                left, top, right, bottom = (edge / scale for edge in cells)
                area = Area(left, top, min(right, frame.width), min(bottom, frame.height))
                return ScanRequest(area, thorough=budget is self._thorough)
        return None
