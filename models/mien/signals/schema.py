"""Rates measured in sliding windows. This module loads no numerical library."""

from collections.abc import Iterable
from statistics import median

from mien.core.schema import Record
from mien.core.spans import Span

WINDOW_SECONDS = 10
STEP_SECONDS = 2
"""Windows start at the multiples of this interval."""


class RateWindow(Record):
    """The pulse or breathing rate in one time span. Consecutive windows overlap."""

    start: float
    """Seconds, on the clock of the rows."""
    end: float
    bpm: float | None
    """Beats or breaths per minute. Null where the signal does not support a rate."""
    confidence: float
    """From 0 to 1; `bpm` is null under 0.5. It ranks windows, and is not a probability."""


def compute_median_rate(windows: Iterable[RateWindow], spans: Iterable[Span]) -> float | None:
    """Return the median `bpm` of the windows centred in `spans`, or None if none has a rate."""
    spans = list(spans)
    rates = [
        window.bpm
        for window in windows
        if window.bpm is not None
        and any(start <= (window.start + window.end) / 2 <= end for start, end in spans)
    ]
    return round(median(rates), 1) if rates else None
