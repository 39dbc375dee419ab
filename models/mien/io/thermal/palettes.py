"""False-colour palettes and their inversion.

Colours are matched to the nearest palette entry, since brightness is not monotonic: jet is dark at
both ends.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from mien.core.arrays import Array
from mien.core.errors import MienError
from mien.io.thermal.frame import LinearConverter, ThermalValues

ENTRY_COUNT = 256
# Video compression preserves luma better than chroma, so chroma has less weight in the distance.
_BGR_TO_YUV = np.array(
    [[0.114, 0.587, 0.299], [0.5, -0.331, -0.169], [-0.081, -0.419, 0.5]], np.float32
) * np.array([[1], [0.7], [0.7]], np.float32)
_OFF_PALETTE_DISTANCE = 26
_COLOURS_PER_BATCH = 256

# FLIR defines its palettes in Y, Cr, Cb. These are evenly spaced stops, cold to hot.
_FLIR_STOPS = {
    "iron": (
        "10658c 1e7fa9 2c94b7 39a6ba 47b3b3 55bda4 63c390 70c678 7ec660 8cc348 9abe35 a7b727 "
        "b5ad21 c3a225 d19536 de8756 eb7880"
    ),
    "rainbow": (
        "197a9f 276fa6 3e5fb2 4f52be 5f47c1 6a43a4 7d5a5f 997535 b38e23 b79b24 abae30 95bf43 "
        "67de6b 65dd77 8fc16f baa36b db8d70"
    ),
}
# Other programs' variants of the same palettes, in R, G, B.
_RGB_STOPS = {
    "iron": [
        "000000 20008c cc0077 ffd700 ffffff",
        "000014 2a0090 7c009d b5069a d5315a ea5a0a f68700 fdb800 ffe440 fffff6",
    ],
    "rainbow": ["0000ff 00ffff 00ff00 ffff00 ff0000"],
}
_OPENCV_COLORMAPS = {
    "jet": cv2.COLORMAP_JET,
    "hot": cv2.COLORMAP_HOT,
    "parula": cv2.COLORMAP_PARULA,
    "rainbow": cv2.COLORMAP_RAINBOW,
}
_ALIASES = {"ironbow": "iron", "ironred": "iron"}
COMMONEST_PALETTE = "iron"
"""It loads without Matplotlib, whose import takes longer than opening a recording."""
# Palettes that thermal cameras and software use. With more, ordinary video could match one.
DETECTABLE_PALETTES = (
    "iron", "rainbow", "jet", "turbo", "inferno", "magma", "plasma", "viridis", "cividis",
    "parula", "hot", "afmhot", "gist_heat", "gnuplot", "gnuplot2", "nipy_spectral", "CMRmap",
    "coolwarm",
)  # fmt: skip


class PaletteMatch(NamedTuple):
    """How closely a set of colours matches a palette."""

    mean_distance: float
    """Mean distance to the nearest entry in weighted YUV, capped at the off-palette distance."""
    off_palette_fraction: float
    """Fraction of colours not in the palette. Grey, as in text and borders, is not counted."""


class Palette:
    """A colour map that converts BGR pixels to thermal values.

    `bgr` has shape (n, 3), ordered from cold to hot, and is resampled to 256 entries.
    """

    def __init__(self, name: str, bgr: Array) -> None:
        self.name = name
        self.bgr = _resample_stops(bgr)
        self._yuv = np.ascontiguousarray(_BGR_TO_YUV @ self.bgr.T, np.float32)
        # Filled lazily, keyed by 7 bits per channel; untouched pages take no memory. The low byte
        # is the nearest entry's index, and the high byte its distance plus 1.
        self._lookup_table = np.zeros(2**21, np.uint16)
        self.index_converter = LinearConverter(saturation_level=ENTRY_COUNT - 2)
        """Converts a palette index, 0 to 255, to a thermal value."""

    def convert(self, pixels: Array) -> ThermalValues:
        """Convert (height, width, 3) BGR pixels, and mask those that are not in the palette."""
        halved = (pixels >> 1).astype(np.uint32)
        keys = halved[..., 0] << 14 | halved[..., 1] << 7 | halved[..., 2]
        entries = self._lookup_table.take(keys)
        if not entries.all():
            new_keys = np.unique(keys[entries == 0])
            colours = 2 * (new_keys[:, None] >> [14, 7, 0] & 127) + 0.5
            indices, distance = self._find_nearest_entries(colours)
            self._lookup_table[new_keys] = (distance + 1) << 8 | indices
            entries = self._lookup_table.take(keys)
        return self.index_converter.convert(entries.astype(np.uint8))._replace(
            off_palette=entries >> 8 > _OFF_PALETTE_DISTANCE + 1
        )

    def match_colours(self, colours: Array) -> PaletteMatch:
        """Measure how closely (n, 3) BGR `colours` match this palette."""
        _, distance = self._find_nearest_entries(colours)
        off_palette = (distance > _OFF_PALETTE_DISTANCE) & ~is_grey(colours)
        return PaletteMatch(
            float(np.minimum(distance, _OFF_PALETTE_DISTANCE).mean()), float(off_palette.mean())
        )

    def _find_nearest_entries(self, colours: Array) -> tuple[Array, Array]:
        """Return the nearest entry's index and distance, capped at 254, for (n, 3) BGR colours."""
        points = colours.astype(np.float32) @ _BGR_TO_YUV.T
        # The nearest entry maximises this, which is a matrix product for all colours.
        half_norms = (self._yuv**2).sum(axis=0) / 2
        batches = np.array_split(points, len(points) // _COLOURS_PER_BATCH + 1)
        indices = np.concatenate([(x @ self._yuv - half_norms).argmax(axis=1) for x in batches])
        distance = np.linalg.norm(points - self._yuv.T[indices], axis=1)
        return indices, np.minimum(distance, 254).astype(int)


def is_grey(colours: Array) -> Array:
    """Return a mask of the (..., 3) `colours` whose channels differ by at most 16."""
    return np.asarray(np.ptp(colours, axis=-1) <= 16)


def load_palette_variants(name: str) -> list[Palette]:
    """Return each known rendering of the palette `name`, if any. The suffix `_r` reverses it."""
    key = name.strip().lower().removesuffix("_r")
    key = _ALIASES.get(key, key)
    variants = [_parse_hex_stops(stops)[:, ::-1] for stops in _RGB_STOPS.get(key, [])]
    if key in _FLIR_STOPS:
        variants += _render_flir_stops(_parse_hex_stops(_FLIR_STOPS[key]))
    if key in _OPENCV_COLORMAPS:
        variants.append(
            cv2.applyColorMap(np.arange(ENTRY_COUNT, dtype=np.uint8), _OPENCV_COLORMAPS[key])[:, 0]
        )
    if key != COMMONEST_PALETTE:
        from matplotlib import colormaps

        levels = np.linspace(0, 1, ENTRY_COUNT)
        variants += [colormaps[x](levels)[:, 2::-1] * 255 for x in colormaps if x.lower() == key]
    reverse = name.strip().lower().endswith("_r")
    return [Palette(key + "_r" * reverse, bgr[::-1] if reverse else bgr) for bgr in variants]


def read_colour_bar(path: Path) -> Palette:
    """Read a palette from an image of a bar that is cold at the left or, if vertical, the bottom.

    Raises `MienError` (`invalid_colour_bar`) if the image is unreadable, over 4096x4096 pixels or
    has fewer than 16 colours.
    """
    from PIL import Image

    try:
        with Image.open(path, formats=["PNG", "JPEG", "BMP", "TIFF", "GIF", "WEBP"]) as image:
            if image.width * image.height > 4096 * 4096:
                raise ValueError("too large")
            bar = np.asarray(image.convert("RGB"))[..., ::-1]
    except OSError, ValueError, Image.DecompressionBombError:
        raise MienError(
            "invalid_colour_bar", "The colour bar is not a PNG or JPEG image of a usable size."
        ) from None
    if bar.shape[0] > bar.shape[1]:
        bar = bar[::-1].swapaxes(0, 1)
    margin = len(bar) // 3
    colours = _strip_border(np.median(bar[margin : len(bar) - margin], axis=0))
    if len(np.unique(colours, axis=0)) < 16:
        raise MienError(
            "invalid_colour_bar", "The colour bar has too few colours. Crop the image to the bar."
        )
    return Palette("colour bar", colours)


def _strip_border(colours: Array) -> Array:
    """Remove a margin or an outline, which ends in a larger colour step than any within the bar."""
    steps = np.abs(np.diff(colours, axis=0)).max(axis=1, initial=0)
    if not steps.size:
        return colours
    boundaries = np.flatnonzero(steps > max(40, 4 * np.percentile(steps, 90))) + 1
    longest = max(np.split(colours, boundaries), key=len)
    return longest if 2 * len(longest) > len(colours) else colours


def _render_flir_stops(ycrcb: Array) -> list[Array]:
    """Return BGR for full-range levels, as cameras show, and limited-range, as some programs do."""
    stretched = (ycrcb - (16, 128, 128)) * (255 / 219, 255 / 224, 255 / 224) + (0, 128, 128)
    return [
        cv2.cvtColor(_resample_stops(stops).round().astype(np.uint8)[None], cv2.COLOR_YCrCb2BGR)[0]
        for stops in (ycrcb, stretched)
    ]


@cache
def _parse_hex_stops(stops: str) -> Array:
    return np.frombuffer(bytes.fromhex(stops), np.uint8).reshape(-1, 3).astype(float)


def _resample_stops(stops: Array) -> Array:
    positions = np.linspace(0, len(stops) - 1, ENTRY_COUNT)
    return np.stack(
        [np.interp(positions, np.arange(len(stops)), channel) for channel in stops.T], axis=1
    )
