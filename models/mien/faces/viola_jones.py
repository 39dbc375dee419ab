"""Viola-Jones, the papers' detector, with OpenCV's frontal cascade."""

from mien.core.arrays import Image
from mien.core.geometry import OrientedBox
from mien.faces.cascade import Cascade
from mien.faces.changes import Area
from mien.io.video import Frame

_WINDOW_PIXELS = 20
_COARSE_SIDE = 180
_FINE_SIDE = 640
_TILT_DEGREES = 28
_CONFIRM_PIXELS = 60
_CONFIRM_SPAN = 1.7
_MIN_VOTES = 3
# From the cascade's box to the ROI, in sides.
_ROI_OFFSET = 0.05


class ViolaJones:
    name = "viola-jones"

    def __init__(self) -> None:
        self._cascade = Cascade("frontalface_alt2")

    def scan(self, frame: Frame, area: Area, thorough: bool) -> list[OrientedBox]:
        long_side = max(frame.width, frame.height)
        coarse = min(_COARSE_SIDE / long_side, 1)
        rois = self._scan_upright(frame, area, coarse, max_size=_COARSE_SIDE)
        if thorough:
            fine = min(_FINE_SIDE / long_side, 1.25)
            rois += self._scan_upright(
                frame, area, fine, round(1.1 * _WINDOW_PIXELS * fine / coarse)
            )
            for roll in (-_TILT_DEGREES, _TILT_DEGREES):
                rois += self._scan_tilted(frame, area, coarse, roll)
        return rois

    def confirm(self, frame: Frame, near: OrientedBox, strict: bool) -> OrientedBox | None:
        expected = _CONFIRM_PIXELS / _CONFIRM_SPAN
        # The cascade detects upright faces only, so the patch is tried at three rotations.
        for roll in (near.roll, near.roll - 18, near.roll + 18):
            view = OrientedBox(near.x, near.y, near.size * _CONFIRM_SPAN, roll)
            image = frame.extract_patch(view, _CONFIRM_PIXELS)
            for votes, found in self._detect(image, 1.1, int(0.7 * expected), int(1.4 * expected)):
                roi = found.map_from_patch(view, _CONFIRM_PIXELS)
                if (votes >= _MIN_VOTES or not strict) and roi.get_distance(near) < 0.4:
                    return roi
        return None

    def _scan_upright(
        self, frame: Frame, area: Area, scale: float, max_size: int
    ) -> list[OrientedBox]:
        image, left, top = area.crop_image(frame.to_grey(frame.get_scaled_size(scale)), scale)
        found = self._detect(image, 1.2, _WINDOW_PIXELS, max_size)
        return [roi.to_source_coordinates(left, top, scale) for _, roi in found]

    def _scan_tilted(
        self, frame: Frame, area: Area, scale: float, roll: float
    ) -> list[OrientedBox]:
        side = max(area.right - area.left, area.bottom - area.top)
        view = OrientedBox((area.left + area.right) / 2, (area.top + area.bottom) / 2, side, roll)
        pixels = max(round(0.8 * side * scale), 1)
        found = self._detect(frame.extract_patch(view, pixels), 1.2, _WINDOW_PIXELS, pixels)
        return [roi.map_from_patch(view, pixels) for _, roi in found]

    def _detect(
        self, image: Image, scale_factor: float, min_size: int, max_size: int
    ) -> list[tuple[int, OrientedBox]]:
        found = self._cascade.detect_objects(image, scale_factor, min_size, max_size)
        return [(votes, roi.transform(0, _ROI_OFFSET)) for votes, roi in found]
