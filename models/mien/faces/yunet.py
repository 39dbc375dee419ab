"""YuNet (Wu, Peng and Yu, 2023), run by onnxruntime, which is twice as fast here as cv2.dnn."""

import math
from pathlib import Path

import cv2
import numpy as np

from mien.core.arrays import Image
from mien.core.errors import MienError
from mien.core.geometry import OrientedBox
from mien.core.settings import LibrarySettings
from mien.faces.changes import Area
from mien.faces.suppression import merge_detections
from mien.io.video import Frame
from mien.networks.runtime import create_session

_STRIDES = (8, 16, 32)
_OUTPUTS = [f"{kind}_{stride}" for kind in ("cls", "obj", "bbox", "kps") for stride in _STRIDES]
_CANDIDATE_SCORE = 0.6
_CONFIRMED_SCORE = 0.7
_CONFIRM_PIXELS = 128
_CONFIRM_SPAN = 1.4
# From YuNet's box to the ROI: a factor on its side, and a downward offset in sides.
_ROI_SCALE, _ROI_OFFSET = 1.16, 0.06


def get_installed_path(settings: LibrarySettings) -> Path:
    return settings.cache_dir.expanduser() / "yunet.onnx"


def make_input_size_dynamic(weights: bytes) -> bytes:
    """The published file declares a 640x640 input, although its layers take any size."""
    import onnx  # slow to load, and not needed once `mien fetch` has stored the result

    model = onnx.load_from_string(weights)
    dimensions = model.graph.input[0].type.tensor_type.shape.dim
    dimensions[2].dim_param, dimensions[3].dim_param = "height", "width"
    for output in model.graph.output:
        output.type.tensor_type.shape.dim[1].dim_param = f"{output.name}_cells"
    del model.graph.value_info[:]
    return bytes(model.SerializeToString())


class YuNet:
    name = "yunet"

    def __init__(self, path: Path) -> None:
        weights = path.read_bytes()
        try:
            self._session = create_session(weights)
            if isinstance(self._session.get_inputs()[0].shape[-1], int):
                self._session = create_session(make_input_size_dynamic(weights))
            self._detect(np.zeros((32, 32, 3), np.uint8), _CANDIDATE_SCORE)
        except Exception as error:  # onnxruntime's errors share no base class
            raise MienError("detector_invalid", f"{path.name} is not a YuNet model.") from error

    def scan(self, frame: Frame, area: Area, thorough: bool) -> list[OrientedBox]:
        long_side = max(frame.width, frame.height)
        scale = min(min(max(long_side / 4, 288), 640) / long_side, 1)
        if thorough:
            scale = max(min(2 * scale, 1), scale)
        image, left, top = area.crop_image(frame.to_bgr(frame.get_scaled_size(scale)), scale)
        found = self._detect(image, _CANDIDATE_SCORE)
        if thorough and min(image.shape[:2]) > 200:
            # A face that fills a large image is larger than the network's range.
            small = cv2.resize(image, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
            found += [
                roi.to_source_coordinates(0, 0, 0.25)
                for roi in self._detect(small, _CANDIDATE_SCORE)
            ]
        return [roi.to_source_coordinates(left, top, scale) for roi in found]

    def confirm(self, frame: Frame, near: OrientedBox, strict: bool) -> OrientedBox | None:
        view = near.transform(0, 0, _CONFIRM_SPAN)
        image = cv2.cvtColor(frame.extract_patch(view, _CONFIRM_PIXELS), cv2.COLOR_GRAY2BGR)
        for found in self._detect(image, _CONFIRMED_SCORE if strict else _CANDIDATE_SCORE):
            roi = found.map_from_patch(view, _CONFIRM_PIXELS)
            if roi.get_distance(near) < 0.4:
                return roi
        return None

    def _detect(self, bgr: Image, min_score: float) -> list[OrientedBox]:
        """Return the ROIs in the pixels of `bgr`, the highest score first."""
        height, width = bgr.shape[:2]
        blob = np.zeros((1, 3, height + -height % 32, width + -width % 32), np.float32)
        blob[0, :, :height, :width] = bgr.transpose(2, 0, 1)
        outputs = self._session.run(_OUTPUTS, {"input": blob})
        detections = []
        for level, stride in enumerate(_STRIDES):
            face, objectness, box, points = (output[0] for output in outputs[level::3])
            squared_score = (face * objectness)[:, 0]
            for cell in np.flatnonzero(squared_score > min_score**2).tolist():
                row, column = divmod(cell, blob.shape[3] // stride)
                dx, dy, log_width, log_height = box[cell].tolist()
                left_x, left_y, right_x, right_y = points[cell, :4].tolist()
                roi = OrientedBox(
                    (column + dx) * stride,
                    (row + dy) * stride,
                    math.exp((log_width + log_height) / 2) * stride,
                    math.degrees(math.atan2(right_y - left_y, right_x - left_x)),
                )
                detections.append((squared_score[cell], roi))
        return [box.transform(0, _ROI_OFFSET, _ROI_SCALE) for box in merge_detections(detections)]
