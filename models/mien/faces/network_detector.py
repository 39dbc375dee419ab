"""The default detector: the shipped network, on an image pyramid with normalised exposure."""

from weakref import WeakKeyDictionary

import cv2
import numpy as np

from mien.core.arrays import Image
from mien.core.geometry import OrientedBox
from mien.faces.changes import Area, ScanRequest
from mien.faces.suppression import merge_detections
from mien.io.video import Frame
from mien.networks.detector import DETECTOR_NETWORK_NAME, run_detector_network

_CANDIDATE_LOGIT, _STRICT_LOGIT, _LENIENT_LOGIT = -1.0, 0.0, -1.5
# The long side of the frame at each level of the pyramid, in pixels.
_COARSE_SIDE, _BASE_SIDE, _MAX_FINE_SIDE = 112, 384, 1920
# At this scale a face of 24 pixels, the least that is worth scoring, is within the network's range.
_FINE_SCALE = 0.75
_MAX_UPSCALING = 1.5
# The network's range ends near 200 pixels, so an image with a shorter side needs no coarse level.
_MAX_ROI_PIXELS = 150
_COARSE_MARGIN = 24
# The side of a confirmation patch, in pixels and in ROI sizes. Large faces get a second attempt.
_SMALL_PATCH, _LARGE_PATCH = (96, 2.0), (160, 1.6)
_MIN_LARGE_ROI_PIXELS = 40
_MAX_GAIN = 12
_SHADOW_LEVEL, _MIN_SHADOW_FRACTION = 48, 0.03
_SHADOW_CURVE = (255 * np.linspace(0, 1, 256) ** 0.45).round().astype(np.uint8)


class NetworkDetector:
    name = DETECTOR_NETWORK_NAME

    def __init__(self) -> None:
        # The rotation probe and the tracker request the same scan of a recording's first frame.
        self._scans: WeakKeyDictionary[Frame, dict[ScanRequest, list[OrientedBox]]]
        self._scans = WeakKeyDictionary()

    def scan(self, frame: Frame, area: Area, thorough: bool) -> list[OrientedBox]:
        scans, request = self._scans.setdefault(frame, {}), ScanRequest(area, thorough)
        if request not in scans:
            scans[request] = self._scan_pyramid(frame, area, thorough)
        return scans[request].copy()

    def _scan_pyramid(self, frame: Frame, area: Area, thorough: bool) -> list[OrientedBox]:
        long_side = max(frame.width, frame.height)
        scale = min(_BASE_SIDE / long_side, _MAX_UPSCALING)
        image, left, top = area.crop_image(frame.to_grey(frame.get_scaled_size(scale)), scale)
        image = _raise_exposure(image)
        found = _detect(image, left, top, scale)
        is_whole_frame = area == (0, 0, frame.width, frame.height)
        if min(image.shape) > _MAX_ROI_PIXELS or (thorough and is_whole_frame):
            found += _detect_large_faces(image, left, top, scale, _COARSE_SIDE / long_side)
        if thorough:
            if (image < _SHADOW_LEVEL).mean() > _MIN_SHADOW_FRACTION:
                # A backlit face is in the shadows of an image that is otherwise well exposed.
                found += _detect(cv2.LUT(image, _SHADOW_CURVE), left, top, scale)
            fine_scale = min(max(_FINE_SCALE, 2 * scale), 1, _MAX_FINE_SIDE / long_side)
            if fine_scale > 1.2 * scale:
                grey = frame.to_grey(frame.get_scaled_size(fine_scale))
                image, left, top = area.crop_image(grey, fine_scale)
                found += _detect(_raise_exposure(image), left, top, fine_scale)
        return merge_detections(found)

    def confirm(self, frame: Frame, near: OrientedBox, strict: bool) -> OrientedBox | None:
        min_logit = _STRICT_LOGIT if strict else _LENIENT_LOGIT
        roi = _detect_in_patch(frame, near, *_SMALL_PATCH, min_logit)
        if roi is None and near.size >= _MIN_LARGE_ROI_PIXELS:
            return _detect_in_patch(frame, near, *_LARGE_PATCH, min_logit)
        return roi


def _detect_in_patch(
    frame: Frame, near: OrientedBox, patch_size: int, span: float, min_logit: float
) -> OrientedBox | None:
    """Return the best ROI that agrees with `near`, in a patch of `span` times its size."""
    view = near.transform(0, 0, span)
    patch = frame.extract_patch(view, patch_size)
    centre = slice(patch_size // 3, 2 * patch_size // 3)
    gain = min(max(100 / (cv2.mean(patch[centre, centre])[0] + 1), 1), _MAX_GAIN)
    for _, *box in run_detector_network(cv2.convertScaleAbs(patch, alpha=gain), min_logit).tolist():
        roi = OrientedBox(*box).map_from_patch(view, patch_size)
        if roi.get_distance(near) < 0.3 and 0.6 < roi.size / near.size < 1.6:
            return roi
    return None


def _detect(image: Image, left: float, top: float, scale: float) -> list[tuple[float, OrientedBox]]:
    """Return scored ROIs for a crop at (`left`, `top`) of the frame resized by `scale`."""
    return [
        (logit, OrientedBox(*box).to_source_coordinates(left, top, scale))
        for logit, *box in run_detector_network(image, _CANDIDATE_LOGIT).tolist()
    ]


def _detect_large_faces(
    image: Image, left: float, top: float, scale: float, coarse_scale: float
) -> list[tuple[float, OrientedBox]]:
    """As `_detect`, at `coarse_scale` and with a margin, for a face that fills the image."""
    factor, margin = coarse_scale / scale, _COARSE_MARGIN
    size = [max(round(side * factor), 1) for side in image.shape[::-1]]
    small = np.pad(
        cv2.resize(image, size, interpolation=cv2.INTER_AREA), margin, constant_values=128
    )
    return _detect(small, left * factor - margin, top * factor - margin, coarse_scale)


def _raise_exposure(image: Image) -> Image:
    """Amplify a dim image as far as that saturates nothing, since a face may be a few pixels."""
    gain = min(220 / (cv2.minMaxLoc(image)[1] + 1), _MAX_GAIN)
    return cv2.convertScaleAbs(image, alpha=gain) if gain > 1.2 else image
