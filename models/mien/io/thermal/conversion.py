"""Selection of the pixel converter for a recording that has no calibration of its own."""

import re
from collections.abc import Iterable
from heapq import nsmallest
from itertools import chain, islice
from pathlib import Path

import numpy as np

from mien.core.arrays import Array
from mien.core.errors import MienError
from mien.io.thermal import palettes
from mien.io.thermal.frame import LinearConverter, RawFrame
from mien.io.thermal.palettes import Palette
from mien.io.thermal.schema import SCALE_UNITS, parse_scale_coefficients, parse_scale_range

_WHITE_HOT_NAMES = ("whitehot", "grey", "gray", "greyscale", "grayscale")
_BLACK_HOT_NAMES = ("blackhot", "greyr", "grayr")
# Maximum fraction of pixels that an overlay in other colours may cover.
_MAX_OVERLAY_FRACTION = 0.03
_MAX_OVERLAY_FRACTION_WITH_COLOUR_BAR = 0.25
# Maximum mean colour distance for automatic detection: compression error plus a margin.
_MAX_DETECTION_DISTANCE = 9
# Inferno, the built-in palette most like iron, is over 4 from it.
_MAX_CERTAIN_DISTANCE = 3
# Only the palettes that are nearest to a sample of the colours are matched to all of them.
_SHORTLIST_LENGTH, _SHORTLIST_COLOUR_COUNT = 4, 400
_MAX_RANGE_CHECK_FRAMES = 1000
# The warmest pixel of a face is above this.
_MIN_FACE_CELSIUS = 30


def is_black_hot(palette_name: str | None) -> bool:
    """Return whether the `palette` option names inverted greyscale."""
    return _normalize_palette_name(palette_name) in _BLACK_HOT_NAMES


def load_requested_palettes(palette_name: str | None, colour_bar: Path | None) -> list[Palette]:
    """Return the palettes that the caller asked for; none for greyscale or automatic detection.

    Raises `MienError` for an unknown `palette_name` or an unusable `colour_bar`.
    """
    if colour_bar:
        return [palettes.read_colour_bar(colour_bar)]
    if _normalize_palette_name(palette_name) in ("", "auto", *_WHITE_HOT_NAMES, *_BLACK_HOT_NAMES):
        return []
    variants = palettes.load_palette_variants(palette_name or "")
    if not variants:
        raise MienError(
            "invalid_option",
            f"palette: there is no palette called {palette_name!r}. Use iron, "
            "rainbow, jet, white-hot, black-hot, a matplotlib map or a colour-bar image.",
        )
    return variants


def sample_colours(frames: Iterable[RawFrame]) -> Array:
    """Return (n, 3) BGR pixels from up to three non-uniform frames among the first 300."""
    samples = []
    for pixels, *_ in islice(frames, 0, 300, 5):
        stride = max(round((pixels.shape[0] * pixels.shape[1] / 1200) ** 0.5), 1)
        if pixels.ndim == 3 and pixels[::stride, ::stride].std(axis=(0, 1)).max() > 4:
            samples.append(pixels[stride // 2 :: stride, stride // 2 :: stride].reshape(-1, 3))
        if len(samples) == 3:
            break
    return np.concatenate(samples) if samples else np.zeros((1, 3), np.uint8)


def is_false_colour(colours: Array) -> bool:
    """Return whether (n, 3) BGR samples have more colour than an overlay on greyscale would."""
    return bool(palettes.is_grey(colours).mean() < 1 - _MAX_OVERLAY_FRACTION)


def select_palette(requested: list[Palette], colours: Array, has_colour_bar: bool) -> Palette:
    """Return the palette nearest to (n, 3) BGR `colours`, among `requested` or else the built-in.

    Raises `MienError`: `palette_mismatch` if no requested palette matches, `not_thermal` if no
    built-in one does.
    """
    match, palette = _find_nearest_palette(requested or _load_candidates(colours), colours)
    limit = _MAX_OVERLAY_FRACTION_WITH_COLOUR_BAR if has_colour_bar else _MAX_OVERLAY_FRACTION
    if match.off_palette_fraction <= limit and (
        requested
        or palette.match_colours(colours[~palettes.is_grey(colours)]).mean_distance
        <= _MAX_DETECTION_DISTANCE
    ):
        return palette
    if requested:
        raise MienError(
            "palette_mismatch",
            f"{match.off_palette_fraction:.0%} of the thermal recording is in colours that are not "
            f"in the palette ({palette.name}). Set palette to the correct name or to a colour-bar "
            "image. An ordinary video contains no temperatures.",
        )
    raise MienError(
        "not_thermal",
        "The colours of the thermal recording match no known palette, so it looks like an ordinary "
        "video. If it is false-colour thermal video, set palette to a name or a colour-bar image.",
    )


def _load_candidates(colours: Array) -> list[Palette]:
    """Return the built-in palettes, or only the commonest if `colours` leave no doubt."""
    commonest = palettes.load_palette_variants(palettes.COMMONEST_PALETTE)
    # Without repetitions, a uniform background does not decide.
    match, _ = _find_nearest_palette(commonest, np.unique(colours, axis=0))
    if match.mean_distance <= _MAX_CERTAIN_DISTANCE:
        return commonest
    return list(chain(*map(palettes.load_palette_variants, palettes.DETECTABLE_PALETTES)))


def _find_nearest_palette(
    candidates: list[Palette], colours: Array
) -> tuple[palettes.PaletteMatch, Palette]:
    sample = colours[:: len(colours) // _SHORTLIST_COLOUR_COUNT + 1]
    shortlist = nsmallest(
        _SHORTLIST_LENGTH, candidates, key=lambda x: x.match_colours(sample).mean_distance
    )
    matches = ((candidate.match_colours(colours), candidate) for candidate in shortlist)
    return min(matches, key=lambda pair: pair[0].mean_distance)


def create_linear_converter(
    thermal_scale: str | None,
    dtype: np.dtype[np.generic],
    inverted: bool = False,
    bit_depth: int | None = None,
) -> LinearConverter:
    """Return the conversion of stored numbers: to degrees C with `thermal_scale`, else relative.

    `inverted` is for black-hot images. `bit_depth` is by default that of `dtype`. Raises
    `MienError` (`invalid_option`) if `thermal_scale` does not apply to `dtype`.
    """
    has_fixed_range = dtype.kind == "u" and dtype.itemsize <= 2
    max_value = 2 ** (bit_depth or 8 * dtype.itemsize) - 1 if has_fixed_range else 0
    limits = parse_scale_range(thermal_scale or "")
    coefficients = parse_scale_coefficients(thermal_scale or "")
    if coefficients and not (thermal_scale in SCALE_UNITS and max_value == 255):
        gain, offset = coefficients
    elif limits and has_fixed_range:
        gain, offset = (limits[1] - limits[0]) / max_value, limits[0]
    elif thermal_scale:
        expected = (
            "a range in degrees C, such as 20-40" if has_fixed_range else "a unit, such as celsius"
        )
        raise MienError(
            "invalid_option",
            f"thermal_scale: {thermal_scale} does not apply to a thermal recording of {dtype.name} "
            f"pixels. Give {expected}, or a gain and offset, such as 0.1*x+15.",
        )
    else:
        gain, offset = 1, 0
    if inverted:
        gain, offset = -gain, offset + gain * max_value
    saturation_level = max_value - 1 if gain > 0 else 1
    return LinearConverter(gain, offset, saturation_level if has_fixed_range else None)


def check_range_is_used(thermal_scale: str | None, frames: Iterable[RawFrame]) -> None:
    """Raise `MienError` (`invalid_option`) if a range is given for fewer bits stored in 16.

    The file does not state its depth, and a range over all 16 bits would shrink every change.
    """
    limits = parse_scale_range(thermal_scale or "")
    if limits is None:
        return
    (low, high), max_value = limits, 0
    for frame in islice(frames, _MAX_RANGE_CHECK_FRAMES):
        max_value = max(max_value, int(frame.pixels.max()))
        if max_value >= 2**14 or low + (high - low) * max_value / 65535 > _MIN_FACE_CELSIUS:
            return
    bit_depth = next(depth for depth in (8, 10, 12, 14) if max_value < 2**depth)
    raise MienError(
        "invalid_option",
        f"thermal_scale: {thermal_scale} spans 16 bits, but the values of the thermal recording "
        f"reach only {max_value}. If they have {bit_depth} bits, set "
        f"thermal_scale={(high - low) / (2**bit_depth - 1):.6g}*x{low:+g}.",
    )


def _normalize_palette_name(name: str | None) -> str:
    return re.sub("[-_ ]", "", name or "").lower()
