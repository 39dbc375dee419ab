"""Extraction of upright, fixed-size face patches from thermal frames.

A thermal pose is centred on the nose, and its size is the face width. Patch coordinates are in face
widths from the nose, with x to the right and y down.
"""

import math

import cv2
import numpy as np

from mien.core.arrays import Array
from mien.core.geometry import OrientedBox
from mien.faces.thermal.defects import repair_defective_pixels
from mien.io.thermal.frame import ThermalFrame

FACE_PIXELS = 48
PATCH_SHAPE = (80, 64)
_NOSE_PIXEL = (31.5, 47.5)
PATCH_X, PATCH_Y = np.meshgrid(
    (np.arange(PATCH_SHAPE[1], dtype=np.float32) - _NOSE_PIXEL[0]) / FACE_PIXELS,
    (np.arange(PATCH_SHAPE[0], dtype=np.float32) - _NOSE_PIXEL[1]) / FACE_PIXELS,
)
# In face widths: from the face's centre down to the nose, and from the hairline to the chin.
NOSE_OFFSET = 0.13
FACE_HEIGHT = 1.3


def create_ellipse_mask(x: float, y: float, width: float, height: float) -> Array:
    """Return a boolean mask of `PATCH_SHAPE` for an ellipse given in patch coordinates."""
    return np.asarray(np.hypot((PATCH_X - x) / width, (PATCH_Y - y) / height) <= 0.5)


def get_patch_to_frame_matrix(pose: OrientedBox) -> Array:
    """Return the (2, 3) affine map from patch pixels to frame coordinates (pixel centres at .5)."""
    scale, angle = pose.size / FACE_PIXELS, math.radians(pose.roll)
    cos, sin = scale * math.cos(angle), scale * math.sin(angle)
    x, y = _NOSE_PIXEL
    return np.array(
        [[cos, -sin, pose.x - cos * x + sin * y], [sin, cos, pose.y - sin * x - cos * y]]
    )


def get_face_box_xywh(pose: OrientedBox, frame: ThermalFrame) -> tuple[int, int, int, int]:
    """Return the face's bounding box as (x, y, width, height) in pixels, clipped to the frame."""
    centre = pose.transform(0, -NOSE_OFFSET)
    half_width, half_height = pose.size / 2, pose.size * FACE_HEIGHT / 2
    left, top = max(round(centre.x - half_width), 0), max(round(centre.y - half_height), 0)
    right = min(round(centre.x + half_width), frame.width)
    return left, top, right - left, min(round(centre.y + half_height), frame.height) - top


class FaceRegion:
    """Converted pixels within `radius` face widths of a pose, with defective ones interpolated.

    Large faces are subsampled. `unrecoverable` masks the defects that are too large to interpolate.
    """

    def __init__(self, frame: ThermalFrame, pose: OrientedBox, radius: float = 1.2) -> None:
        self.stride = max(int(pose.size / FACE_PIXELS), 1)
        radius_pixels = radius * pose.size
        self.left, right = self._get_index_range(pose.x, radius_pixels, frame.width)
        self.top, bottom = self._get_index_range(pose.y, radius_pixels, frame.height)
        self.converted = frame.convert_region(
            slice(self.top, bottom, self.stride), slice(self.left, right, self.stride)
        )
        self.values, self.unrecoverable = repair_defective_pixels(self.converted.values)

    def get_warp_matrix(self, pose: OrientedBox) -> Array:
        """Return the (2, 3) affine map from patch pixels to this region's pixels."""
        matrix = get_patch_to_frame_matrix(pose)
        matrix[0, 2] -= self.left + 0.5
        matrix[1, 2] -= self.top + 0.5
        return matrix / self.stride

    def extract_patch(
        self, pose: OrientedBox, mask: Array | None = None, flow: tuple[Array, Array] | None = None
    ) -> Array:
        """Resample `values`, or `mask` if given, to a patch of `PATCH_SHAPE` at `pose`.

        `flow` displaces each sample in x and y: float32 arrays of `PATCH_SHAPE`, in face widths.
        """
        source = self.values if mask is None else mask.astype(np.float32)
        matrix = self.get_warp_matrix(pose)
        if flow is None:
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            return cv2.warpAffine(
                source, matrix, PATCH_SHAPE[::-1], None, flags, cv2.BORDER_REPLICATE
            )
        matrix[:, 2] += matrix[:, :2] @ _NOSE_PIXEL
        matrix[:, :2] *= FACE_PIXELS
        coordinates = cv2.transform(cv2.merge([PATCH_X + flow[0], PATCH_Y + flow[1]]), matrix)
        return cv2.remap(
            source, coordinates, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
        )

    def _get_index_range(self, centre: float, radius_pixels: float, length: int) -> tuple[int, int]:
        # Aligned to the stride, so that a moving face is always sampled on the same pixel grid.
        start = min(max(int(centre - radius_pixels), 0), length - 1) // self.stride * self.stride
        return start, max(int(centre + radius_pixels), start) + 1
