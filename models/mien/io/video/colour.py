"""Pixel conversions that libswscale refuses or gets wrong: rare matrices and padded bit depths."""

from functools import cache
from typing import Any

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from mien.core.arrays import Image

# Matrix coefficients of ITU-T H.273.
_SWSCALE_MATRICES = frozenset({0, 1, 2, 4, 5, 6, 7, 9})
YCGCO_MATRICES = frozenset({8, 16, 17})
_YCGCO_TO_BGR = np.array([[1, -1, -1, 256], [1, 1, 0, -128], [1, -1, 1, 0]], np.float32)
_SENSOR_BIT_DEPTHS = (8, 10, 12, 14, 16)


def reformat_frame(
    frame: av.VideoFrame, reformatter: VideoReformatter, **arguments: Any
) -> av.VideoFrame:
    """As `reformatter.reformat`. A matrix that it does not support is read as BT.2020."""
    if frame.colorspace not in _SWSCALE_MATRICES:
        arguments |= {"src_colorspace": Colorspace.BT2020, "dst_colorspace": Colorspace.BT2020}
    return reformatter.reformat(frame, threads=1, **arguments)


def convert_to_bgr(
    frame: av.VideoFrame, reformatter: VideoReformatter, width: int, height: int
) -> Image:
    """Return `frame` as BGR uint8 (height, width, 3)."""
    size = {"width": width, "height": height}
    if frame.colorspace not in YCGCO_MATRICES or not frame.format.name.startswith("yuv"):
        return reformat_frame(frame, reformatter, format="bgr24", **size).to_ndarray()
    planes = reformat_frame(
        frame,
        reformatter,
        format="yuv444p",
        src_color_range=ColorRange.JPEG,
        dst_color_range=ColorRange.JPEG,
        **size,
    ).to_ndarray()
    matrix = _YCGCO_TO_BGR
    if frame.color_range != ColorRange.JPEG:
        matrix = (matrix - np.array([0, 0, 0, 16], np.float32)) * (255 / 219)
    return cv2.transform(cv2.merge(list(planes)), matrix)


def measure_bit_depth(frame: av.VideoFrame) -> int:
    """Return the bits that a 16-bit grey or RGB frame uses: 8, 10, 12, 14 or 16. Otherwise 0."""
    samples = _read_16_bit_samples(frame)
    return 0 if samples is None else _get_bit_depth(samples)


def normalize_bit_depth(frame: av.VideoFrame, min_bit_depth: int) -> av.VideoFrame:
    """Scale a 16-bit grey or RGB frame to 8 bits by the depth that it uses; return others as is.

    Cameras store 10 or 12 bits in 16 without recording it. `min_bit_depth`, measured on the first
    frame, keeps the gain constant through dark frames without depending on which were decoded.
    """
    samples = _read_16_bit_samples(frame)
    if samples is None:
        return frame
    shift = max(_get_bit_depth(samples), min_bit_depth) - 8
    pixels = (samples >> shift).astype(np.uint8)
    return av.VideoFrame.from_ndarray(pixels, "gray" if pixels.ndim == 2 else "rgb24")


def _get_bit_depth(samples: Image) -> int:
    used_bits = int(samples.max()).bit_length()
    return next(depth for depth in _SENSOR_BIT_DEPTHS if depth >= used_bits)


def _read_16_bit_samples(frame: av.VideoFrame) -> Image | None:
    packed_format = _get_16_bit_format(frame.format.name)
    if packed_format is None:
        return None
    return reformat_frame(frame, VideoReformatter(), format=packed_format).to_ndarray()


@cache
def _get_16_bit_format(name: str) -> str | None:
    if name.startswith(("gray16", "ya16")):
        return "gray16le"
    is_rgb = name.startswith(("rgb48", "bgr48", "rgba64", "bgra64", "gbrp16", "gbrap16"))
    return "rgb48le" if is_rgb else None
