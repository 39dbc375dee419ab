"""OpenCV's Haar cascades, and the fix for an environment with the wrong OpenCV wheel."""

from importlib.resources import files
from threading import local

import cv2
import numpy as np

from mien.core.arrays import Image
from mien.core.errors import MienError
from mien.core.geometry import OrientedBox


class Cascade(local):
    """The classifier is not thread-safe, so each thread loads its own."""

    def __init__(self, name: str) -> None:
        path = files("cv2") / "data" / f"haarcascade_{name}.xml"
        if not (hasattr(cv2, "CascadeClassifier") and path.is_file()):
            raise make_wrong_opencv_error("Haar cascades")
        self._classifier = cv2.CascadeClassifier(str(path))

    def detect_objects(
        self, grey: Image, scale_factor: float, min_size: int, max_size: int
    ) -> list[tuple[int, OrientedBox]]:
        """Return (window count, square) pairs, the highest count first. Sizes are in pixels."""
        boxes, votes = self._classifier.detectMultiScale2(
            grey, scale_factor, 1, minSize=(min_size, min_size), maxSize=(max_size, max_size)
        )
        rois = [
            OrientedBox(x + w / 2, y + h / 2, w)
            for x, y, w, h in np.reshape(boxes, (-1, 4)).tolist()
        ]
        return sorted(zip(map(int, votes), rois, strict=True), reverse=True)


def make_wrong_opencv_error(missing: str) -> MienError:
    return MienError(
        "wrong_opencv",
        f"The installed OpenCV has no {missing}: another package has overwritten cv2. Run "
        "`pip uninstall -y opencv-python opencv-python-headless opencv-contrib-python`, then "
        "`pip install --force-reinstall --no-deps opencv-contrib-python-headless`.",
    )
