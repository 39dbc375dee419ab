"""Greyscale, false-colour and 16-bit video, in any container that FFmpeg reads."""

from collections.abc import Iterator
from itertools import chain

import av
import numpy as np

from mien.core.arrays import Array
from mien.core.errors import MienError
from mien.io.thermal.formats.base import FormatReader
from mien.io.thermal.formats.infiray import find_first_image, is_16bit_image
from mien.io.thermal.frame import RawFrame
from mien.io.video import Frame, VideoReader, open_container

_ROLE = "thermal recording"
_PACKED_FORMATS = ("yuyv422", "yvyu422")
# These store YUY2 without loss, but as planes.
_LOSSLESS_CODECS = ("ffv1", "ffvhuff", "huffyuv", "utvideo", "magicyuv", "rawvideo")


class ThermalVideoReader(FormatReader):
    format_name = "video"

    def read_frames(self) -> Iterator[RawFrame]:
        with self._open_video() as video:
            self.warnings = video.warnings
            frames = video.iter_frames()
            first = next(frames)
            is_mislabelled = self._has_16bit_samples(first.source.format.name)
            for frame in chain([first], frames):
                self.progress_fraction = video.progress_fraction
                if is_mislabelled:
                    yield RawFrame(frame.apply_orientation(_get_words(frame.source)), frame.time)
                else:
                    yield self._convert_frame(frame)

    def _open_video(self) -> VideoReader:
        try:
            return VideoReader(self.path, self.settings, _ROLE)
        except MienError as error:
            if error.code != "not_video":
                raise
            raise MienError(
                "not_thermal",
                "The thermal recording is not in a supported format. Supported formats: FLIR SEQ, "
                "CSQ or radiometric JPEG, NPY, NPZ, MAT, HDF5, TIFF, UTF-8 CSV, a Topdon or "
                "InfiRay dump, a zip or directory of frames, or a video.",
            ) from None

    def _has_16bit_samples(self, pixel_format: str) -> bool:
        """Return whether the stream is 16-bit data that is labelled as 4:2:2 colour."""
        if pixel_format == "yuv422p":
            with open_container(self.path, _ROLE) as container:
                codecs = [stream.cctx.name for stream in container.streams.video if stream.cctx]
            if not set(codecs) & set(_LOSSLESS_CODECS):
                return False
        elif pixel_format not in _PACKED_FORMATS:
            return False
        with self._open_video() as video:
            words = find_first_image(_get_words(frame.source) for frame in video.iter_frames())
        return words is not None and is_16bit_image(words[len(words) // 2 :])

    def _convert_frame(self, frame: Frame) -> RawFrame:
        pixel_format = frame.source.format
        bit_depth = pixel_format.components[0].bits
        if pixel_format.name.startswith("gray") and 8 < bit_depth <= 16:
            dtype = ">u2" if pixel_format.is_big_endian else "<u2"
            pixels = _get_plane(frame.source, 0, dtype).astype(np.uint16)
            return RawFrame(frame.apply_orientation(pixels), frame.time, bit_depth=bit_depth)
        if pixel_format.name.startswith("grayf"):
            pixels = frame.apply_orientation(frame.source.to_ndarray())
        elif not self.greyscale:
            pixels = frame.to_bgr()
        elif bit_depth > 8:
            pixels = frame.apply_orientation(frame.source.to_ndarray(format="gray16le"))
        else:
            pixels = frame.to_grey()
        return RawFrame(pixels, frame.time)


def _get_plane(source: av.VideoFrame, index: int, dtype: str) -> Array:
    plane = source.planes[index]
    rows = np.frombuffer(
        plane, dtype, plane.height * abs(plane.line_size) // np.dtype(dtype).itemsize
    )
    return rows.reshape(plane.height, -1)[:, : plane.width]


def _get_words(source: av.VideoFrame) -> Array:
    """Return a 4:2:2 frame's bytes, in packed order, as (height, width) uint16."""
    if source.format.name in _PACKED_FORMATS:
        return _get_plane(source, 0, "<u2")
    luma, *chroma = (_get_plane(source, index, "u1") for index in range(3))
    high_bytes = np.stack(chroma, axis=-1).reshape(len(luma), -1)[:, : source.width]
    return np.asarray(high_bytes.astype(np.uint16) << 8 | luma)
