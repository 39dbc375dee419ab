"""A frame in display orientation. Pixels are converted only for the regions that are read."""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple, Self

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, VideoReformatter
from numpy.typing import ArrayLike

from mien.core.arrays import Image, check_rgb_image
from mien.core.geometry import OrientedBox
from mien.io.video.colour import convert_to_bgr, normalize_bit_depth, reformat_frame


@dataclass(frozen=True)
class DisplayTransform:
    """Maps stored pixels to the displayed image: transpose, flip, then scale to the size."""

    width: int
    height: int
    transpose: bool = False
    flip_x: bool = False
    flip_y: bool = False

    @classmethod
    def from_video_frame(cls, frame: av.VideoFrame, pixel_aspect: float) -> Self:
        """Read the frame's display matrix. `pixel_aspect` is a pixel's width over its height."""
        width, height = max(round(frame.width * pixel_aspect), 1), frame.height
        display_matrix = frame.side_data.get("DISPLAYMATRIX")
        if display_matrix is None:
            return cls(width, height)
        a, b, _, c, d = memoryview(display_matrix).cast("i").tolist()[:5]
        if abs(b) > abs(a):
            return cls(height, width, True, c < 0, b < 0)
        return cls(width, height, False, a < 0, d < 0)

    def rotate(self, degrees: int) -> DisplayTransform:
        """Return this transform followed by a clockwise rotation of 0, 90, 180 or 270 degrees."""
        result = self
        for _ in range(degrees // 90):
            result = DisplayTransform(
                result.height, result.width, not result.transpose, not result.flip_y, result.flip_x
            )
        return result


class RegionOfInterest(NamedTuple):
    """A grey, possibly downsampled part of a frame."""

    image: Image
    """(height, width) uint8."""
    from_displayed: tuple[float, float, float, float, float, float]
    """The 2x3 affine matrix from displayed coordinates to those of `image`, row by row."""

    def extract_patch(self, box: OrientedBox, patch_size: int) -> Image:
        """As `Frame.extract_patch`. Outside the region, its border is replicated."""
        a, b, x, c, d, y = self.from_displayed
        # Bilinear sampling aliases when it shrinks, so sample at twice the size and average.
        supersample = box.size * max(abs(a), abs(b), abs(c), abs(d)) > 1.2 * patch_size
        side = 2 * patch_size if supersample else patch_size
        step, centre, angle = box.size / side, (side - 1) / 2, math.radians(box.roll)
        cos, sin = step * math.cos(angle), step * math.sin(angle)
        left, top = box.x - centre * (cos - sin), box.y - centre * (sin + cos)
        warp = np.array(
            [
                [a * cos + b * sin, b * cos - a * sin, a * left + b * top + x - 0.5],
                [c * cos + d * sin, d * cos - c * sin, c * left + d * top + y - 0.5],
            ]
        )
        patch = cv2.warpAffine(
            self.image,
            warp,
            (side, side),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        return _downsample(patch, 1) if supersample else patch


class Frame:
    """One image of a sequence. All sizes and coordinates refer to the displayed image.

    Attributes
    ----------
    source : av.VideoFrame
        The pixels as stored, before rotation and scaling.
    index : int
        The position in the sequence, from 0.
    time : float
        The timestamp in seconds.
    width, height : int
        The displayed size in pixels.
    """

    def __init__(
        self,
        source: av.VideoFrame,
        index: int,
        time: float,
        display: DisplayTransform,
        reformatter: VideoReformatter,
        min_bit_depth: int = 0,
    ) -> None:
        self.source = source
        self.index = index
        self.time = time
        self.width, self.height = display.width, display.height
        self._display = display
        self._reformatter = reformatter
        self._min_bit_depth = min_bit_depth

    @classmethod
    def from_array(
        cls,
        image: ArrayLike,
        index: int = 0,
        time: float = 0.0,
        reformatter: VideoReformatter | None = None,
    ) -> Self:
        """Create a frame from a copy of an RGB image.

        Parameters
        ----------
        image : (height, width, 3) uint8 array
            The pixels, in RGB order.
        index, time
            The frame's position in its sequence, and its timestamp in seconds.
        reformatter
            Shared between the frames of a sequence, it avoids setting up each conversion anew.

        Raises
        ------
        MienError
            `invalid_image`, for any other shape or data type.
        """
        pixels = check_rgb_image(image)
        source = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
        display = DisplayTransform(source.width, source.height)
        return cls(source, index, time, display, reformatter or VideoReformatter())

    def rotate(self, degrees: int) -> Frame:
        """Return a view that is rotated clockwise by 0, 90, 180 or 270 degrees."""
        if not degrees:
            return self
        display = self._display.rotate(degrees)
        return Frame(
            self.source, self.index, self.time, display, self._reformatter, self._min_bit_depth
        )

    @cached_property
    def to_stored(self) -> tuple[float, float, float, float, float, float]:
        """The 2x3 affine matrix from displayed coordinates to those of `source`, row by row."""
        display, width, height = self._display, self.source.width, self.source.height
        if display.transpose:
            width, height = height, width
        kx, x0 = (-width / self.width, width) if display.flip_x else (width / self.width, 0)
        ky, y0 = (-height / self.height, height) if display.flip_y else (height / self.height, 0)
        return (0, ky, y0, kx, 0, x0) if display.transpose else (kx, 0, x0, 0, ky, y0)

    def get_scaled_size(self, scale: float) -> tuple[int, int]:
        """Return (width, height) times `scale`, rounded, and at least 1."""
        return max(round(self.width * scale), 1), max(round(self.height * scale), 1)

    def to_grey(self, size: tuple[int, int] | None = None) -> Image:
        """Return the image as full-range uint8 (h, w), scaled to `size` = (w, h) if given."""
        return self._resize_luma(self._luma, size or (self.width, self.height), math.inf)

    def sample_grey(self, size: tuple[int, int]) -> Image:
        """As `to_grey`, but from at most 64 pixels for each output pixel: faster, and aliased."""
        row_step = len(self._luma) // (8 * self._get_stored_size(size)[1])
        return self._resize_luma(self._luma[:: max(row_step, 1)], size, 4)

    def to_bgr(self, size: tuple[int, int] | None = None) -> Image:
        """Return the image as BGR uint8 (h, w, 3), scaled to `size` = (w, h) if given."""
        width, height = self._get_stored_size(size)
        image = convert_to_bgr(self._normalized_source, self._reformatter, width, height)
        return self.apply_orientation(image)

    def get_thumbnail(self) -> Image:
        """Return a (24, 24) grey subsample of the stored image, for detecting cuts."""
        return self._to_full_range(
            cv2.resize(self._luma, (24, 24), interpolation=cv2.INTER_NEAREST)
        )

    def apply_orientation(self, stored: Image) -> Image:
        """Rotate and mirror an array from the stored orientation to the displayed one."""
        display = self._display
        if display.transpose:
            stored = cv2.transpose(stored)
        if display.flip_x or display.flip_y:
            flips_both_axes = display.flip_x and display.flip_y
            stored = cv2.flip(stored, -1 if flips_both_axes else int(display.flip_x))
        return np.ascontiguousarray(stored)

    def extract_patch(self, box: OrientedBox, patch_size: int) -> Image:
        """Resample a square of the image, with its rotation removed.

        Parameters
        ----------
        box
            The square. Outside the image, the border is replicated.
        patch_size
            The side of the output.

        Returns
        -------
        (patch_size, patch_size) uint8 array
            Full-range grey levels.
        """
        return self.extract_roi(box, patch_size, box.half_extent).extract_patch(box, patch_size)

    def extract_roi(self, box: OrientedBox, patch_size: int, reach: float) -> RegionOfInterest:
        """Extract the neighbourhood of a square, from which patches can be resampled cheaply.

        Parameters
        ----------
        box
            The square at the centre of the region.
        patch_size
            The region is halved until the square's side is under twice this many pixels.
        reach
            The distance from the centre to the region's edge, in units of `box.size`.
        """
        luma = self._luma
        a, b, x, c, d, y = self.to_stored
        kx, ky = a + c, b + d
        halving_count = int(math.log2(max(min(box.size * abs(kx) / patch_size, *luma.shape), 1)))
        cell_size = 2**halving_count
        radius = reach * box.size * max(abs(kx), abs(ky)) + cell_size
        left, right = _get_aligned_range(
            a * box.x + b * box.y + x, radius, cell_size, luma.shape[1]
        )
        top, bottom = _get_aligned_range(
            c * box.x + d * box.y + y, radius, cell_size, luma.shape[0]
        )
        image = _downsample(luma[top:bottom, left:right], halving_count)
        return RegionOfInterest(
            self._to_full_range(image),
            (
                a / cell_size,
                b / cell_size,
                (x - left) / cell_size,
                c / cell_size,
                d / cell_size,
                (y - top) / cell_size,
            ),
        )

    def _resize_luma(self, luma: Image, size: tuple[int, int], max_factor: float) -> Image:
        """Halve `luma` by a factor of up to `max_factor`, and interpolate it to `size`."""
        width, height = self._get_stored_size(size)
        factor = max(min(luma.shape[1] // width, luma.shape[0] // height, max_factor), 1)
        image = self.apply_orientation(_downsample(luma, int(math.log2(factor))))
        # After the rotation, because interpolation rounds differently along each axis.
        return self._to_full_range(image if image.shape[::-1] == size else cv2.resize(image, size))

    def _get_stored_size(self, size: tuple[int, int] | None) -> tuple[int, int]:
        width, height = size or (self.width, self.height)
        return (height, width) if self._display.transpose else (width, height)

    @cached_property
    def _normalized_source(self) -> av.VideoFrame:
        return normalize_bit_depth(self.source, self._min_bit_depth)

    @cached_property
    def _luma(self) -> Image:
        """The luma plane: a view of the decoder's Y plane if there is one, else a conversion."""
        frame = self._normalized_source
        bit_depth, _ = self._luma_format
        if not bit_depth:
            frame = reformat_frame(
                frame, self._reformatter, format="gray", dst_color_range=ColorRange.JPEG
            )
        plane = frame.planes[0]
        values: Image = np.frombuffer(memoryview(plane), np.uint16 if bit_depth > 8 else np.uint8)
        return values.reshape(plane.height, -1)[:, : plane.width]

    @cached_property
    def _luma_format(self) -> tuple[int, bool]:
        bit_depth, is_limited_range = _get_luma_format(self._normalized_source.format.name)
        return bit_depth, is_limited_range and self.source.color_range != ColorRange.JPEG

    def _to_full_range(self, luma: Image) -> Image:
        bit_depth, is_limited_range = self._luma_format
        if bit_depth <= 8 and not is_limited_range:
            return luma
        gain, offset = (255 / 219, -16 * 255 / 219) if is_limited_range else (1, 0)
        return cv2.addWeighted(luma, gain / 2 ** (bit_depth - 8), luma, 0, offset, dtype=cv2.CV_8U)


@cache
def _get_luma_format(name: str) -> tuple[int, bool]:
    """The bit depth of a format's Y plane (0 if none), and whether its range is limited."""
    video_format = av.VideoFormat(name)
    is_planar = (
        name.startswith(("yuv", "gray")) and not video_format.is_big_endian and "f" not in name
    )
    bit_depth = video_format.components[0].bits if is_planar else 0
    return (
        (bit_depth, name.startswith("yuv") and "j" not in name) if bit_depth <= 16 else (0, False)
    )


def _get_aligned_range(
    centre: float, radius: float, cell_size: int, length: int
) -> tuple[int, int]:
    """A non-empty pixel range on a grid of `cell_size`, so that halving does not jitter."""
    cell_count = length // cell_size
    first_cell = min(max(int((centre - radius) // cell_size), 0), cell_count - 1)
    return first_cell * cell_size, min(
        max(int((centre + radius) // cell_size), first_cell) + 1, cell_count
    ) * cell_size


def _downsample(image: Image, halving_count: int) -> Image:
    """Halve the size repeatedly by 2x2 averaging. Large factors start with strided steps."""
    while halving_count:
        step = 2 if halving_count > 2 else 1
        height, width = image.shape[0] >> step, image.shape[1] >> step
        image = cv2.resize(image[: height << step, : width << step], (width, height))
        halving_count -= step
    return image
