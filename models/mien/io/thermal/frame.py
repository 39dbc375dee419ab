"""Thermal frames, whose stored pixels are converted to temperatures on demand."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from mien.core.arrays import Array


class ThermalValues(NamedTuple):
    """Values that increase with temperature, and masks of invalid pixels (None if inapplicable)."""

    values: NDArray[np.float32]
    saturated: NDArray[np.bool_] | None = None
    off_palette: NDArray[np.bool_] | None = None


class PixelConverter(Protocol):
    """A mapping from stored pixels to thermal values."""

    def convert(self, pixels: Array) -> ThermalValues: ...


@dataclass(frozen=True)
class LinearConverter:
    """Computes `pixels * gain + offset`. Pixels at or beyond `saturation_level` are saturated."""

    gain: float = 1.0
    offset: float = 0.0
    saturation_level: float | None = None

    def convert(self, pixels: Array) -> ThermalValues:
        values = pixels.astype(np.float32) * np.float32(self.gain) + np.float32(self.offset)
        level = self.saturation_level
        if level is None:
            return ThermalValues(values)
        return ThermalValues(values, pixels >= level if self.gain > 0 else pixels <= level)


class RawFrame(NamedTuple):
    """A decoded frame before rotation and conversion."""

    pixels: Array
    """(height, width) numbers, or (height, width, 3) BGR."""
    timestamp: float | None = None
    """Seconds from an arbitrary origin, if the file stores it."""
    calibration: PixelConverter | None = None
    """The conversion to degrees C, if the file is radiometric."""
    bit_depth: int | None = None
    """The bits per sample, if the file states them. By default, those of the array's type."""


class ThermalFrame:
    """One upright frame of a thermal recording."""

    def __init__(self, index: int, time: float, pixels: Array, converter: PixelConverter) -> None:
        self.index = index
        self.time = time
        """Seconds from the first thermal frame."""
        self.height, self.width = pixels.shape[:2]
        self._pixels, self._converter = pixels, converter

    @property
    def values(self) -> NDArray[np.float32]:
        """(height, width), in the recording's `unit`."""
        return self._converted.values

    @property
    def saturated(self) -> NDArray[np.bool_]:
        """Mask of pixels at the hot end of the scale, whose true value may be higher."""
        return self._get_mask_or_zeros(self._converted.saturated)

    @property
    def off_palette(self) -> NDArray[np.bool_]:
        """Mask of pixels whose colour is not in the palette, such as a logo; they are invalid."""
        return self._get_mask_or_zeros(self._converted.off_palette)

    def convert_region(self, rows: slice, columns: slice) -> ThermalValues:
        """Convert only the pixels in `rows` and `columns`, which is cheaper than `values`."""
        return self._converter.convert(self._pixels[rows, columns])

    def get_fingerprint(self) -> bytes:
        """Return a grid of at most 24x24 stored pixels, for detecting duplicated frames."""
        return self._pixels[:: self.height // 24 + 1, :: self.width // 24 + 1].tobytes()

    @cached_property
    def _converted(self) -> ThermalValues:
        return self._converter.convert(self._pixels)

    def _get_mask_or_zeros(self, mask: NDArray[np.bool_] | None) -> NDArray[np.bool_]:
        return np.zeros((self.height, self.width), bool) if mask is None else mask
