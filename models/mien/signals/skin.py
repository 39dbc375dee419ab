"""The mean colour of a grid of skin cells that follows a face's landmarks."""

import math
from functools import cache

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange

from mien.core.arrays import Array
from mien.io.video import Frame
from mien.io.video.colour import YCGCO_MATRICES

# The grid reaches from the hairline to the chin. Its outermost columns lie beside the head.
_COLUMN_COUNT, _ROW_COUNT, _CELL_PIXELS = 10, 8, 8
_GRID_WIDTH, _GRID_HEIGHT = _COLUMN_COUNT * _CELL_PIXELS, _ROW_COUNT * _CELL_PIXELS
_CELL_INDICES = np.arange(_COLUMN_COUNT * _ROW_COUNT).reshape(_ROW_COUNT, _COLUMN_COUNT)
_SAMPLED_CELLS = np.concatenate([_CELL_INDICES[:, 2:-2].ravel(), _CELL_INDICES[:, [0, -1]].ravel()])

CELL_COUNT = len(_SAMPLED_CELLS)
SKIN_CELL_COUNT = (_COLUMN_COUNT - 4) * _ROW_COUNT
"""The cells on the face. They precede the background cells."""
SKIN_SAMPLE_SIZE = 3 * CELL_COUNT + 3
"""Red, green and blue of each cell, plane by plane; then the face's x, y and width in pixels."""

# Groups of MediaPipe's landmarks that expressions hardly move. Their means give the grid's axes.
_RIGHT_SIDE = [33, 133, 70, 105, 116, 123, 50, 205, 117, 118]
_LEFT_SIDE = [263, 362, 300, 334, 345, 352, 280, 425, 346, 347]
_FOREHEAD = [10, 109, 338, 151, 108, 337, 67, 297]
_NOSE_BASE = [2, 98, 327, 205, 425, 164, 206, 426]
_FACE_WIDTH = 1.6
"""In units of the distance between the two sides' means."""
_GRID_TO_FACE = np.array(
    [
        [_FACE_WIDTH * _COLUMN_COUNT / (_COLUMN_COUNT - 4) / _GRID_WIDTH, 0, 0],
        [0, 2 / _GRID_HEIGHT, 0.1],
        [0, 0, 1],
    ]
) @ [[1, 0, (1 - _GRID_WIDTH) / 2], [0, 1, (1 - _GRID_HEIGHT) / 2], [0, 0, 1]]
# Landmark jitter moves the cells across the skin's texture, which is noise in the pulse band.
_SMOOTHING_SECONDS = 0.3
_YUV_TO_RGB = np.array([[1, 0, 1.402], [1, -0.344, -0.714], [1, 1.772, 0]])
_WARP_FLAGS = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP


class SkinSampler:
    """Samples one face's skin in consecutive frames, without converting the frames."""

    def __init__(self) -> None:
        self._axes = np.zeros((2, 3))
        self._time = -math.inf

    def sample_frame(self, frame: Frame, landmarks: Array) -> Array:
        """Return the input of `PulseEstimator.add_sample` for one frame.

        Parameters
        ----------
        frame
            The next frame that shows the face.
        landmarks : (478, 2 or 3) array
            In displayed pixels and in MediaPipe's order.

        Returns
        -------
        (SKIN_SAMPLE_SIZE,) float32 array
            Colours are from 0 to 255.
        """
        axes = landmarks[:, :2].T @ _get_axis_weights()
        self._axes += (axes - self._axes) * -math.expm1(
            (self._time - frame.time) / _SMOOTHING_SECONDS
        )
        self._time = frame.time
        sample = np.empty(SKIN_SAMPLE_SIZE, np.float32)
        sample[:-3] = _sample_cells(frame, self._axes @ _GRID_TO_FACE)[:, _SAMPLED_CELLS].ravel()
        sample[-3:] = axes[0, 2], axes[1, 2], _FACE_WIDTH * math.hypot(axes[0, 0], axes[1, 0])
        return sample


@cache
def _get_axis_weights() -> Array:
    """The (478, 3) matrix from landmarks to the horizontal axis, vertical axis and origin."""
    weights = np.zeros((478, 3))
    weights[_RIGHT_SIDE] += np.divide((-1, 0, 0.25), len(_RIGHT_SIDE))
    weights[_LEFT_SIDE] += np.divide((1, 0, 0.25), len(_LEFT_SIDE))
    weights[_FOREHEAD] += np.divide((0, -1, 0.25), len(_FOREHEAD))
    weights[_NOSE_BASE] += np.divide((0, 1, 0.25), len(_NOSE_BASE))
    return weights


def _sample_cells(frame: Frame, warp: Array) -> Array:
    """The mean RGB of all cells, (3, cells). `warp` maps grid pixels to displayed coordinates."""
    source = frame.source
    bit_depth = _get_yuv_bit_depth(source.format.name)
    if not bit_depth or source.colorspace in YCGCO_MATRICES:
        grid = _warp_plane(frame.to_bgr(), warp, frame.width, frame.height)
        return _average_cells(grid).reshape(-1, 3).T[::-1]
    to_stored = np.reshape(frame.to_stored, (2, 3))
    warp = to_stored[:, :2] @ warp + to_stored * (0, 0, 1)
    dtype = np.uint16 if bit_depth > 8 else np.uint8
    grids = []
    for plane in source.planes[:3]:
        values = np.frombuffer(memoryview(plane), dtype).reshape(plane.height, -1)
        grids.append(_warp_plane(values[:, : plane.width], warp, source.width, source.height))
    is_full_range = "j" in source.format.name or source.color_range == ColorRange.JPEG
    matrix, offset = _get_rgb_conversion(bit_depth, is_full_range)
    return np.asarray(matrix @ _average_cells(np.concatenate(grids)).reshape(3, -1) + offset)


def _warp_plane(plane: Array, warp: Array, width: int, height: int) -> Array:
    """Resample the grid from `plane`, which covers an image of `width` by `height` pixels."""
    scaled = warp * ((plane.shape[1] / width,), (plane.shape[0] / height,))
    scaled[:, 2] -= 0.5
    # The border is constant, because replicating it could copy skin into the background cells.
    return cv2.warpAffine(plane, scaled, (_GRID_WIDTH, _GRID_HEIGHT), flags=_WARP_FLAGS)


def _average_cells(grid: Array) -> Array:
    size = _COLUMN_COUNT, len(grid) // _CELL_PIXELS
    return cv2.resize(grid.astype(np.float32), size, interpolation=cv2.INTER_AREA)


@cache
def _get_yuv_bit_depth(format_name: str) -> int:
    """The bit depth of a format with separate Y, U and V planes, or 0 for any other format."""
    video_format = av.VideoFormat(format_name)
    is_planar = format_name.startswith("yuv") and video_format.is_planar
    return video_format.components[0].bits if is_planar and not video_format.is_big_endian else 0


@cache
def _get_rgb_conversion(bit_depth: int, is_full_range: bool) -> tuple[Array, Array]:
    """BT.601 for every video: another matrix changes the pulse's colour too little to matter."""
    gains = np.ones(3) if is_full_range else np.array([255 / 219, 255 / 224, 255 / 224])
    offset = -(_YUV_TO_RGB * gains) @ [[0 if is_full_range else 16], [128], [128]]
    return _YUV_TO_RGB * gains / 2 ** (bit_depth - 8), offset
