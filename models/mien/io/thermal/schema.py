"""Options for reading a thermal recording."""

import re
from typing import Any, Literal

from pydantic import Field, field_validator

from mien.core.schema import Options

Unit = Literal["celsius", "relative"]

NUMBER = r"-?(?:\d+\.?\d*|\.\d+)"
# Degrees C = stored value * gain + offset.
SCALE_UNITS = {
    "centikelvin": (0.01, -273.15),
    "decikelvin": (0.1, -273.15),
    "kelvin": (1.0, -273.15),
    "kelvin/25": (0.04, -273.15),
    "kelvin/64": (1 / 64, -273.15),
    "centicelsius": (0.01, 0.0),
    "decicelsius": (0.1, 0.0),
    "celsius": (1.0, 0.0),
    "fahrenheit": (5 / 9, -160 / 9),
    "millikelvin": (0.001, -273.15),
    "optris": (0.1, -100.0),
}
_UNSIGNED = r"(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_FORMULA_PATTERN = re.compile(
    rf"(?:(?P<gain>-?{_UNSIGNED})\*?)?x(?:\*(?P<factor>{_UNSIGNED})|/(?P<divisor>{_UNSIGNED}))?"
    rf"(?P<offset>[-+]{_UNSIGNED})?"
)
_NAMED_TERMS_PATTERN = re.compile(
    rf"gain=(?P<gain>-?{_UNSIGNED})(?:[,;]?offset=(?P<offset>[-+]?{_UNSIGNED}))?"
)


def parse_scale_coefficients(scale: str) -> tuple[float, float] | None:
    """Return the gain and offset of a unit's name, `0.1*x-100` or `gain=0.1,offset=-100`.

    Returns None for other text, such as a range.
    """
    if scale in SCALE_UNITS:
        return SCALE_UNITS[scale]
    text = scale.replace(" ", "")
    match = _FORMULA_PATTERN.fullmatch(text) or _NAMED_TERMS_PATTERN.fullmatch(text)
    if match is None:
        return None
    terms = {name: float(value) for name, value in match.groupdict().items() if value}
    if not all(
        1e-12 < abs(value) < 1e12 for name, value in terms.items() if value or name != "offset"
    ):
        return None
    gain = terms.get("gain", 1) * terms.get("factor", 1) / terms.get("divisor", 1)
    return gain, terms.get("offset", 0)


def parse_scale_range(scale: str) -> tuple[float, float] | None:
    """Return the limits of a range such as `20-40`, or None if `scale` is not a range."""
    limits = re.fullmatch(rf"({NUMBER})\s*(?:\.\.|[-:,\u2013]|to)\s*({NUMBER})", scale)
    return (float(limits[1]), float(limits[2])) if limits else None


class ThermalOptions(Options):
    thermal_fps: float | None = Field(None, gt=0, le=10_000)
    """Thermal frames a second. Needed when the file has no clock; overrides the one it has."""
    thermal_rotation: int = 0
    """Degrees clockwise to turn the thermal picture so that the face is upright: 90, 180 or 270."""
    thermal_scale: str | None = None
    """What the stored numbers mean: `centikelvin`, `decikelvin`, `kelvin`, `kelvin/25`,
    `kelvin/64`, `centicelsius`, `decicelsius`, `celsius`, `fahrenheit`, `millikelvin` or `optris`;
    any gain and offset to degrees C, such as `0.04*x-273.15`; or, for 8-bit or false-colour
    pictures, the degrees C at the palette's two ends, such as `20-40`."""
    palette: str | None = None
    """The false colours: `iron`, `rainbow`, `jet`, `white-hot`, `black-hot` or any of
    matplotlib's maps. By default it is recognised from the picture."""

    @field_validator("thermal_rotation")
    @classmethod
    def _validate_rotation(cls, degrees: int) -> int:
        if degrees % 90:
            raise ValueError("must be 0, 90, 180 or 270")
        return degrees % 360

    @field_validator("thermal_scale")
    @classmethod
    def _validate_scale(cls, scale: str | None) -> str | None:
        if scale is None:
            return None
        scale = scale.strip().lower()
        limits = parse_scale_range(scale)
        if parse_scale_coefficients(scale) or (limits and limits[0] < limits[1]):
            return scale
        raise ValueError(
            f"must be one of {', '.join(SCALE_UNITS)}; a gain and offset to degrees C, such as "
            "0.04*x-273.15; or the degrees C at the palette's cold and hot ends, such as 20-40; "
            f"not {scale!r}"
        )

    @field_validator("palette", mode="before")
    @classmethod
    def _convert_path_to_string(cls, palette: Any) -> Any:
        return palette.__fspath__() if hasattr(palette, "__fspath__") else palette
