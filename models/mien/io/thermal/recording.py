"""A thermal recording of any format, as a stream of timed, upright frames in one unit."""

import csv
import struct
import tokenize
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from mien.core.arrays import Array
from mien.core.context import Context
from mien.core.errors import MienError
from mien.io.archive import ZIP_ERRORS
from mien.io.sources import name_inputs_in_errors
from mien.io.thermal import conversion
from mien.io.thermal.colour_bar import find_colour_bar
from mien.io.thermal.formats import infiray, open_reader
from mien.io.thermal.frame import LinearConverter, PixelConverter, RawFrame, ThermalFrame
from mien.io.thermal.schema import ThermalOptions, Unit, parse_scale_coefficients

NOUN = "thermal recording"
# What the decoders raise for a damaged file.
_DECODER_ERRORS = (
    *ZIP_ERRORS, struct.error, LookupError, ArithmeticError, TypeError, AssertionError,
    SyntaxError, AttributeError, MemoryError, csv.Error,
    tokenize.TokenError, cv2.error, Image.DecompressionBombError,
)  # fmt: skip
# The relative difference from the stored timestamps at which thermal_fps contradicts them.
_FPS_TOLERANCE = 0.03
# Cameras are started by hand, so two streams differ in length only if both of these are exceeded.
_DURATION_TOLERANCE_FRACTION, _DURATION_TOLERANCE_SECONDS = 0.2, 3


class ThermalRecording:
    """An iterable of `ThermalFrame`. Each iteration reads the file again.

    Parameters
    ----------
    path : Path
        A thermal file, or a directory of frames.
    options : ThermalOptions
        Frame rate, rotation, scale and palette.
    context : Context
        The limits. Only in a trusted context can `options.palette` name a file.
    colour_bar : Path, optional
        An image of the palette, which overrides `options.palette`.

    Raises
    ------
    MienError
        On opening or during iteration; docs/thermal-input.md lists the codes.
    """

    def __init__(
        self, path: Path, options: ThermalOptions, context: Context, colour_bar: Path | None = None
    ) -> None:
        self._path, self._options, self._settings = path, options, context.settings
        self._reader = open_reader(path, self._settings)
        self._is_greyscale = False
        self._option_warnings: list[str] = []
        self._is_infiray = False
        self.name: str | None = None
        """The file name to quote in the errors of an iteration."""
        self.fps = options.thermal_fps
        """The mean frame rate in use. Without `thermal_fps`, a complete iteration sets it."""
        self.duration = 0.0
        """In seconds. A complete iteration sets it."""
        self.palette: str | None = None
        """The name of the palette that is inverted, if any."""
        first_frames = list(islice(self._read_raw_frames(), 2))
        self.format = self._reader.format_name
        if infiray.has_infiray_shape(first_frames[0].pixels):
            image = infiray.find_first_image(frame.pixels for frame in self._read_raw_frames())
            self._is_infiray = image is not None and infiray.is_infiray_frame(image)
            first_frames = list(islice(self._read_raw_frames(), 2))
        self._check_timestamps(first_frames)
        first = first_frames[0]
        if colour_bar is None and context.is_trusted:
            colour_bar = find_colour_bar(options.palette)
        self._converter = self._select_converter(first, colour_bar)
        self.unit: Unit = "celsius" if first.calibration or options.thermal_scale else "relative"
        self.is_8bit_greyscale = (
            self.format in ("video", "image")
            and self._is_greyscale
            and first.pixels.dtype == np.uint8
        )
        """Whether the format alone cannot distinguish it from ordinary greyscale video."""
        self.height, self.width = self._rotate_pixels(first.pixels).shape[:2]

    @property
    def progress_fraction(self) -> float:
        """How much of the file the latest iteration has read, from 0 to 1."""
        return self._reader.progress_fraction

    @property
    def warnings(self) -> list[str]:
        """Unused options, and any damage that the latest iteration found."""
        return self._option_warnings + self._reader.warnings

    def compare_duration(self, rgb_duration: float) -> list[str]:
        """Return a warning if the duration differs much from `rgb_duration`, in seconds.

        Call it after a complete iteration.
        """
        tolerance = _DURATION_TOLERANCE_FRACTION * max(self.duration, rgb_duration)
        difference = abs(self.duration - rgb_duration)
        if not self.fps or difference <= max(tolerance, _DURATION_TOLERANCE_SECONDS):
            return []
        source = "thermal_fps" if self._options.thermal_fps else "its timestamps"
        return [
            f"The thermal recording lasts {self.duration:.1f} s and the RGB video "
            f"{rgb_duration:.1f} s. The thermal rate used is {self.fps:.3g} fps, from {source}. "
            "Check thermal_fps, and that the two files belong together."
        ]

    def __iter__(self) -> Iterator[ThermalFrame]:
        with name_inputs_in_errors({NOUN: self.name}):
            yield from self._iter_frames()

    def _iter_frames(self) -> Iterator[ThermalFrame]:
        fps, first_timestamp, time, layout = self._options.thermal_fps, None, 0.0, None
        for index, (pixels, timestamp, calibration, _) in enumerate(self._read_raw_frames()):
            if self._is_greyscale and pixels.ndim == 3:
                pixels = pixels[..., 1]
            layout = layout or (pixels.shape, pixels.dtype, calibration is None)
            if layout != (pixels.shape, pixels.dtype, calibration is None):
                raise MienError(
                    "mixed_frames",
                    f"Frame {index + 1} of the thermal recording is {pixels.dtype} of shape "
                    f"{pixels.shape}, and differs from the first in size, type or unit. Keep "
                    "only the frames of one recording.",
                )
            first_timestamp = timestamp if first_timestamp is None else first_timestamp
            elapsed = index / fps if fps else (timestamp or 0) - (first_timestamp or 0)
            if elapsed < time - 1:
                raise _create_missing_fps_error(f"timestamps that decrease at frame {index + 1}")
            time = max(time, round(elapsed, 6))
            if time > self._settings.max_duration:
                raise MienError(
                    "too_long",
                    "The thermal recording is longer than the limit of "
                    f"{self._settings.max_duration:g} s (MIEN_MAX_DURATION). If its timestamps are "
                    "wrong, set thermal_fps.",
                )
            converter = calibration or self._converter
            yield ThermalFrame(index, time, self._rotate_pixels(pixels), converter)
        self.fps = fps or (index / time if time else None)
        self.duration = time + (1 / self.fps if self.fps else 0)
        if fps and timestamp and first_timestamp is not None and timestamp > first_timestamp:
            self._check_fps(fps, index / (timestamp - first_timestamp))

    def _check_fps(self, fps: float, stored_fps: float) -> None:
        if abs(fps / stored_fps - 1) > _FPS_TOLERANCE:
            self._reader.warnings.append(
                f"thermal_fps={fps:g} contradicts the timestamps of the thermal recording, which "
                f"give {stored_fps:.3g} fps. The rate used is {fps:g} fps. Omit thermal_fps unless "
                "the timestamps are wrong."
            )

    def _rotate_pixels(self, pixels: Array) -> Array:
        quarter_turns = self._options.thermal_rotation // 90
        return np.rot90(pixels, -quarter_turns) if quarter_turns else pixels

    def _read_raw_frames(self) -> Iterator[RawFrame]:
        reader = self._reader = open_reader(self._path, self._settings, self._is_greyscale)
        frame_count = 0
        try:
            for frame in reader.read_frames():
                frame_count += 1
                yield infiray.extract_temperatures(frame) if self._is_infiray else frame
        except _DECODER_ERRORS:
            reader.warnings.append(
                f"The thermal recording is damaged or truncated after frame {frame_count}."
            )
        if not frame_count:
            raise MienError(
                "undecodable",
                "The thermal recording is damaged: no frame could be read. Export it again.",
            )

    def _check_timestamps(self, first_frames: list[RawFrame]) -> None:
        if len(first_frames) > 1 and not self._options.thermal_fps:
            first, second = (frame.timestamp for frame in first_frames)
            if first is None or second is None or (second <= first and self.format != "video"):
                raise _create_missing_fps_error("no timestamps")

    def _select_converter(self, first: RawFrame, colour_bar: Path | None) -> PixelConverter:
        scale, palette_name = self._options.thermal_scale, self._options.palette
        if first.calibration:
            coefficients = parse_scale_coefficients(scale or "")
            is_redundant = coefficients and LinearConverter(*coefficients) == first.calibration
            if (scale and not is_redundant) or palette_name or colour_bar:
                self._option_warnings.append(
                    "The thermal recording is radiometric, so thermal_scale and palette are unused."
                )
            return first.calibration
        requested = conversion.load_requested_palettes(palette_name, colour_bar)
        if first.pixels.ndim == 3:
            colours = conversion.sample_colours(self._read_raw_frames())
            if colour_bar or conversion.is_false_colour(colours):
                palette = conversion.select_palette(requested, colours, colour_bar is not None)
                palette.index_converter = conversion.create_linear_converter(
                    scale, np.dtype(np.uint8)
                )
                self.palette = palette.name
                return palette
        if requested:
            self._option_warnings.append(
                "The thermal recording is not in colour, so the palette is unused."
            )
        self._is_greyscale = True
        inverted = conversion.is_black_hot(palette_name)
        self.palette = "black-hot" if inverted else None
        # Decoding as greyscale can change the bit depth, so the first frame is read again.
        pixels, _, _, bit_depth = next(self._read_raw_frames())
        if pixels.dtype == np.uint16 and bit_depth in (None, 16) and not inverted:
            conversion.check_range_is_used(scale, self._read_raw_frames())
        return conversion.create_linear_converter(scale, pixels.dtype, inverted, bit_depth)


def _create_missing_fps_error(problem: str) -> MienError:
    return MienError(
        "missing_fps", f"The thermal recording has {problem}. Set thermal_fps to its frame rate."
    )
