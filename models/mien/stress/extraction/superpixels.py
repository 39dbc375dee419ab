"""LSC superpixels whose indices refer to the same facial region in every frame and person.

LSC's regions change in number and order between frames. It therefore runs once, on the reference
face, and the tracker aligns later frames to it. Feature k is the region that covers most of cell
k in a fixed grid centred on the nose.
"""

import cv2
import numpy as np

from mien.core.arrays import Array
from mien.faces.cascade import make_wrong_opencv_error
from mien.faces.thermal.anatomy import NOSE_AREA_MASK, measure_skin_contrast
from mien.faces.thermal.patch import FACE_PIXELS, PATCH_X, PATCH_Y

_CELL_PIXELS = 8
_CELL_SIZE = _CELL_PIXELS / FACE_PIXELS
# Forehead to chin: each grid row's offset from the nose, and its cell count on either side.
_ROW_HALF_WIDTHS = {-4: 1, -3: 2, -2: 2, -1: 2, 0: 2, 1: 2, 2: 1}
_CELL_CENTRES = [
    (column * _CELL_SIZE, row * _CELL_SIZE)
    for row, half_width in _ROW_HALF_WIDTHS.items()
    for column in range(-half_width, half_width + 1)
]
_CELL_MASKS = [
    np.maximum(abs(PATCH_X - x), abs(PATCH_Y - y)) < _CELL_SIZE / 2 for x, y in _CELL_CENTRES
]
NON_NOSE_FEATURES = np.array([NOSE_AREA_MASK[mask].mean() < 0.3 for mask in _CELL_MASKS])
"""A mask of the thermal features that nose cooling does not affect."""


def segment_superpixels(patch: Array) -> list[Array]:
    """Return one boolean mask of the aligned face `patch` per feature. Masks may repeat.

    Raises `MienError` if the installed OpenCV lacks the contrib modules.
    """
    if not hasattr(cv2, "ximgproc"):
        raise make_wrong_opencv_error("LSC super-pixels")
    skin, contrast = measure_skin_contrast(patch)
    grey = (210 + 170 * (cv2.GaussianBlur(patch, (3, 3), 0) - skin) / contrast).clip(0, 255)
    # LSC's seed grid starts at the corner. Padding by half a cell puts a seed on the nose.
    padding = _CELL_PIXELS // 2
    padded = np.pad(grey.astype(np.uint8), padding, mode="edge")
    lsc = cv2.ximgproc.createSuperpixelLSC(cv2.merge([padded] * 3), _CELL_PIXELS, 0.15)
    lsc.iterate(10)
    lsc.enforceLabelConnectivity(20)
    labels = lsc.getLabels()[padding:-padding, padding:-padding]
    return [labels == np.bincount(labels[mask]).argmax() for mask in _CELL_MASKS]
