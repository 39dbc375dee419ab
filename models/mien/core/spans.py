"""Parsing and formatting time spans, such as `0-60` or `1:30-2:45`, separated by commas."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator

Span = tuple[float, float]
"""(start, end) in seconds."""

_TIME_PATTERN = r"(?:\d{1,6}:){0,2}(?:\d{1,9}(?:\.\d*)?|\.\d+)"
_SPAN_PATTERN = re.compile(
    rf"({_TIME_PATTERN})\s*s?\s*(?:-|\u2013|\.\.|to)\s*({_TIME_PATTERN})\s*s?"
)


def parse_time(text: str) -> float:
    """Convert `90`, `1:30` or `0:01:30` to seconds. Raises `ValueError` for other text."""
    if not re.fullmatch(_TIME_PATTERN, text.strip()):
        raise ValueError(f"{text!r} is not a time; write seconds, such as 90, or 1:30")
    return sum(float(part) * 60.0**exponent for exponent, part in enumerate(text.split(":")[::-1]))


def parse_signed_time(value: Any) -> Any:
    """Convert text such as `-1:30` or `2.5` to seconds; return a value of another type as is."""
    if not isinstance(value, str):
        return value
    try:
        return float(value)
    except ValueError:
        text = value.strip()
        seconds = parse_time(text[1:] if text.startswith(("-", "+")) else text)
        return -seconds if text.startswith("-") else seconds


Seconds = Annotated[float, BeforeValidator(parse_signed_time)]
"""The type of a time option: a number of seconds, or text such as `1:30`."""
OptionalSeconds = Annotated[float | None, BeforeValidator(parse_signed_time)]


def parse_spans(value: Any) -> list[Span]:
    """Convert text, a pair of numbers or a list of either to sorted spans, merging overlaps.

    Raises `ValueError` for a span that is malformed, negative or empty.
    """
    merged: list[Span] = []
    for start, end in sorted(_flatten_spans(value)):
        if not 0 <= start < end < 1e9:
            raise ValueError(f"{start:g}-{end:g} must start at 0 or later, and end after it starts")
        if merged and start < merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged


def _flatten_spans(value: Any) -> list[Span]:
    if value is None:
        return []
    if isinstance(value, str):
        return [_parse_span_text(part.strip()) for part in re.split("[,;]", value) if part.strip()]
    if not isinstance(value, list | tuple):
        raise ValueError(f"{value!r} is not a span; write start-end in seconds, such as 0-60")
    if len(value) == 2 and all(hasattr(end, "__float__") for end in value):
        return [(float(value[0]), float(value[1]))]
    return [span for item in value for span in _flatten_spans(item)]


def _parse_span_text(text: str) -> Span:
    match = _SPAN_PATTERN.fullmatch(text)
    if not match:
        raise ValueError(f"{text!r} is not a span; write start-end in seconds, such as 0-60")
    return parse_time(match[1]), parse_time(match[2])


def format_span(span: Span) -> str:
    """Return `start-end` in seconds, with at most four decimals."""
    return "-".join(f"{end:.4f}".rstrip("0").rstrip(".") for end in span)
