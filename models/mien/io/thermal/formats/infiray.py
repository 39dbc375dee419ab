"""16-bit frames that USB cameras label as YUY2, and the InfiRay layout that Topdon also uses.

An InfiRay frame is a YUY2 picture above an image of equal size in kelvin times 64.
"""

import io
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from mien.core.arrays import Array
from mien.core.errors import MienError
from mien.io.thermal.formats.base import FormatReader
from mien.io.thermal.frame import LinearConverter, RawFrame
from mien.io.thermal.schema import SCALE_UNITS

_CALIBRATION = LinearConverter(*SCALE_UNITS["kelvin/64"])
_SCENE_CELSIUS_RANGE = (-20, 100)
_NEUTRAL_CHROMA, _CHROMA_NOISE = 128, 4
_FRAME_SHAPES = ((384, 256), (576, 384), (1024, 640), (240, 160))
# These cameras send uniform frames for several seconds after they start.
_MAX_STARTUP_FRAMES = 250


def find_first_image(frames: Iterable[Array]) -> Array | None:
    """Return the first frame whose lower half is not uniform, or None if none comes soon."""
    images = (
        frame for frame in islice(frames, _MAX_STARTUP_FRAMES) if np.ptp(frame[len(frame) // 2 :])
    )
    return next(images, None)


def is_16bit_image(words: Array) -> bool:
    """Return whether (height, width) uint16 `words` are 16-bit samples and not YUY2 pixels.

    In YUY2 the high bytes alternate between U and V, which differ unless the picture is grey.
    """
    high_bytes = (words >> 8).astype(np.int16)
    if words.shape[1] < 4 or (abs(high_bytes - _NEUTRAL_CHROMA) <= _CHROMA_NOISE).mean() > 0.5:
        return False
    adjacent, alternate = (abs(high_bytes[:, step:] - high_bytes[:, :-step]) for step in (1, 2))
    return bool(adjacent.mean() <= 1.2 * alternate.mean() + 0.05)


def has_infiray_shape(pixels: Array) -> bool:
    """Return whether `pixels` has the type and the proportions of two stacked 4:3 or 5:4 images."""
    return pixels.dtype == np.uint16 and 1.5 <= pixels.shape[0] / pixels.shape[1] <= 1.6


def is_infiray_frame(words: Array) -> bool:
    """Return whether `words` is a YUY2 picture above plausible temperatures."""
    picture, samples = np.array_split(words, 2)
    low, high = _SCENE_CELSIUS_RANGE
    return bool(
        low < np.median(_CALIBRATION.convert(samples).values) < high
        and is_16bit_image(samples)
        and not is_16bit_image(picture)
    )


def extract_temperatures(frame: RawFrame) -> RawFrame:
    """Return the lower half of an InfiRay frame, with its calibration."""
    return RawFrame(frame.pixels[len(frame.pixels) // 2 :], frame.timestamp, _CALIBRATION)


class RawDumpReader(FormatReader):
    """Reads InfiRay frames without a container, as `ffmpeg -f rawvideo` or `v4l2-ctl` save them."""

    format_name = "raw"

    @classmethod
    def matches_header(cls, header: bytes) -> bool:
        """Match the start of a YUY2 picture, in which U and V each change slowly."""
        words = np.frombuffer(header[:256].ljust(256, b"\0"), "<u2")
        chroma = (words >> 8).astype(np.int16)
        return bool(
            chroma.min() > 0 and abs(chroma[2:] - chroma[:-2]).max() < 24 and chroma.max() > 126
        )

    def read_frames(self) -> Iterator[RawFrame]:
        for shape in _FRAME_SHAPES:
            image = find_first_image(self._iter_words(shape, is_probe=True))
            if image is not None and is_infiray_frame(image):
                yield from map(RawFrame, self._iter_words(shape))
                return
        raise MienError(
            "not_thermal",
            "The thermal recording has no header and is not a Topdon or InfiRay dump. Save its "
            "frames as NPY or TIFF.",
        )

    def _iter_words(self, shape: tuple[int, int], is_probe: bool = False) -> Iterator[Array]:
        frame_bytes = 2 * shape[0] * shape[1]
        with self.open_file() as file:
            file_size = file.seek(0, io.SEEK_END)
            file.seek(0)
            for _ in range(file_size // frame_bytes):
                self.progress_fraction = file.tell() / file_size
                words = np.frombuffer(file.read(frame_bytes), "<u2").reshape(shape)
                if not is_probe:
                    self.check_frame_size(*shape[::-1])
                yield words
        if file_size % frame_bytes and not is_probe:
            raise EOFError("the last frame is truncated")
