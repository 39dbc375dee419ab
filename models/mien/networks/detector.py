"""The detector network. docs/model-card.md describes its training and its limits."""

import numpy as np
from numpy.typing import NDArray

from mien.core.arrays import Image
from mien.networks.runtime import get_cached_session, get_network_name, read_weights

DETECTOR_WEIGHTS = read_weights("detector.onnx")
DETECTOR_NETWORK_NAME = get_network_name("detector", DETECTOR_WEIGHTS)

_INPUT_MULTIPLE = 32
_STRIDE = 8
_BASE_SIZE = 48


def run_detector_network(image: Image, min_logit: float) -> NDArray[np.float64]:
    """Run the detector on one image, and decode the cells whose logit exceeds `min_logit`.

    Parameters
    ----------
    image : (height, width) uint8 array
        A grey image of any size, in which ROIs measure about 15 to 200 pixels. The network does
        not normalise contrast.
    min_logit
        The threshold on a cell's face logit.

    Returns
    -------
    (n, 5) array
        Each cell's logit and its ROI: centre x, centre y and size in pixels, and roll in degrees.
        The highest logit is first. Several cells describe each face.
    """
    height, width = image.shape
    padded_shape = 1, height + -height % _INPUT_MULTIPLE, width + -width % _INPUT_MULTIPLE
    padded = np.zeros(padded_shape, np.uint8)
    padded[0, :height, :width] = image
    maps = get_cached_session(DETECTOR_WEIGHTS).run(["maps"], {"images": padded})[0][0]
    rows, columns = np.nonzero(maps[0] > min_logit)
    if not len(rows):
        return np.zeros((0, 5))
    logits, offsets_x, offsets_y, log_sizes, sines, cosines = maps[:, rows, columns]
    sizes = _BASE_SIZE * np.exp(log_sizes)
    x, y = (columns + 0.5) * _STRIDE + sizes * offsets_x, (rows + 0.5) * _STRIDE + sizes * offsets_y
    cells = np.array([logits, x, y, sizes, np.degrees(np.arctan2(sines, cosines))]).T
    return np.asarray(cells[np.argsort(-logits)])
