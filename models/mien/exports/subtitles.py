"""WebVTT formatting, for players and annotation tools."""

from collections.abc import Iterable
from html import escape
from typing import NamedTuple

_MIN_CUE_SECONDS = 0.001  # WebVTT requires a cue to end after it starts.


class Cue(NamedTuple):
    """Plain text shown from `start` to `end`, both in seconds."""

    start: float
    end: float
    text: str


def format_cues(cues: Iterable[Cue]) -> str:
    """Return a WebVTT document with `cues` in order of start time."""
    return "\n\n".join(["WEBVTT", *map(_format_cue, sorted(cues))]) + "\n"


def _format_cue(cue: Cue) -> str:
    end = max(cue.end, cue.start + _MIN_CUE_SECONDS)
    single_line = " ".join(cue.text.split())  # A blank line would terminate the cue.
    timing = f"{_format_timestamp(cue.start)} --> {_format_timestamp(end)}"
    return f"{timing}\n{escape(single_line, quote=False)}"


def _format_timestamp(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
