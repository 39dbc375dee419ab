"""Named skin regions, and the parser of the `regions` option. It loads no numerical library."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

MAX_CUSTOM_REGIONS = 16
# The extent of the face patch, and the smallest ellipse that always contains one of its pixels.
_MAX_X, _MIN_Y, _MAX_Y, _MIN_SIZE = 0.66, -1.0, 0.66, 0.04


class Ellipse(NamedTuple):
    """In face widths. The centre is relative to the nose tip, with x right and y down."""

    x: float
    y: float
    width: float
    height: float


STANDARD_REGIONS = {
    "periorbital": (Ellipse(-0.1, -0.23, 0.12, 0.12), Ellipse(0.1, -0.23, 0.12, 0.12)),
    "perinasal": (Ellipse(0, 0.15, 0.36, 0.09),),
    "cheek": (Ellipse(-0.28, 0.04, 0.18, 0.2), Ellipse(0.28, 0.04, 0.18, 0.2)),
}
"""The regions in every row besides the nose and the forehead, each a union of ellipses."""
NOSTRIL_REGIONS = (
    Ellipse(-0.06, 0.07, 0.12, 0.12),
    Ellipse(0.06, 0.07, 0.12, 0.12),
    Ellipse(0, 0.13, 0.16, 0.1),
)


def normalize_regions(value: Any) -> list[str]:
    """Return the `regions` option as a list of `name:x,y,width,height`.

    `value` is such a list, one string with semicolons, or a mapping from names to four numbers.
    Raises `ValueError` if it is invalid.
    """
    if isinstance(value, dict):
        value = [f"{name}:{str(numbers).strip('()[]')}" for name, numbers in value.items()]
    items = value if isinstance(value, list | tuple) else [] if value is None else [value]
    texts = [text for item in items for text in str(item).split(";") if text.strip()]
    return [
        f"{name}:{','.join(f'{number:g}' for number in ellipse)}"
        for name, ellipse in parse_regions(texts).items()
    ]


def parse_regions(texts: Iterable[str]) -> dict[str, Ellipse]:
    """Parse each `name:x,y,width,height`. Raises `ValueError`, quoting the invalid text."""
    regions: dict[str, Ellipse] = {}
    for text in texts:
        name, _, numbers = (part.strip() for part in text.partition(":"))
        try:
            x, y, width, height = map(float, numbers.split(","))
        except ValueError:
            raise ValueError(
                f"{text!r} must be name:x,y,width,height, such as chin:0,0.42,0.2,0.12"
            ) from None
        if not re.fullmatch(r"[^\W\d_]\w{0,31}", name):
            raise ValueError(
                f"the name {name!r} must be a letter and up to 31 letters, digits or underscores"
            )
        if name in regions:
            raise ValueError(f"the name {name!r} occurs twice")
        if not (
            min(width, height) >= _MIN_SIZE
            and abs(x) + width / 2 <= _MAX_X
            and _MIN_Y + height / 2 <= y <= _MAX_Y - height / 2
        ):
            raise ValueError(
                f"{text!r} is in face widths from the nose tip: it must lie within x from "
                f"{-_MAX_X:g} to {_MAX_X:g} and y from {_MIN_Y:g} to {_MAX_Y:g}, and be at least "
                f"{_MIN_SIZE:g} wide and high"
            )
        regions[name] = Ellipse(x, y, width, height)
    if len(regions) > MAX_CUSTOM_REGIONS:
        raise ValueError(f"{len(regions)} regions exceed the limit of {MAX_CUSTOM_REGIONS}")
    return regions
