"""From the spectra of consecutive windows to rates: a Viterbi path and its confidence."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mien.core.arrays import Array
from mien.signals.schema import STEP_SECONDS, WINDOW_SECONDS, RateWindow
from mien.signals.spectra import RateBand

MIN_CONFIDENCE = 0.5
_NEIGHBOUR_COUNT = 3
"""The windows on each side whose support is pooled into a confidence."""
_MAX_OWN_SUPPORT_FACTOR = 2
"""Neighbours can raise a window's confidence to at most this multiple of its own support."""
_POWER_FLOOR = 0.1
"""Relative to the mean power. It bounds what one window's spectral zero can cost a path."""


class WindowEvidence(NamedTuple):
    """What one window says about each rate of a band. Both arrays are (bins,) float16."""

    log_power: Array
    support: Array
    """From 0 to 1: how well the window would support a rate at that bin."""


def create_evidence(band: RateBand, power: Array, support: Array) -> WindowEvidence:
    """Combine a power spectrum with each bin's support, both of shape (bins,)."""
    # Without its harmonic, a sharp waveform could be counted twice per cycle.
    log_power = np.log(band.add_harmonic(power) / (power.mean() + 1e-30) + _POWER_FLOOR)
    support = np.clip(support, 0, 1)
    # A maximum at the band's edge is the flank of a peak outside it.
    support[[0, -1]] = 0
    return WindowEvidence(log_power.astype(np.float16), support.astype(np.float16))


def trace_rates(band: RateBand, evidence: Mapping[int, WindowEvidence | None]) -> list[RateWindow]:
    """Return one `RateWindow` per item of `evidence`, in time order.

    `evidence` maps each window's index to its evidence, or to None if it was not measurable.
    """
    measured = {index: item for index, item in sorted(evidence.items()) if item is not None}
    path = _find_path(band, list(measured), [item.log_power for item in measured.values()])
    bins = dict(zip(measured, path, strict=True))
    support = {index: float(item.support[bins[index]]) for index, item in measured.items()}
    windows = []
    for index in sorted(evidence):
        confidence = round(_pool_support(support, index), 3)
        start = index * STEP_SECONDS
        bpm = float(band.rates[bins[index]]) if confidence >= MIN_CONFIDENCE else None
        windows.append(
            RateWindow(start=start, end=start + WINDOW_SECONDS, bpm=bpm, confidence=confidence)
        )
    return windows


def interpolate_rates(windows: Sequence[RateWindow], time: Array) -> Array:
    """Return the rate at each `time` (n,), in seconds, as a float array of shape (n,).

    It is that of the window whose centre is nearest, and NaN if that window has no rate or does
    not contain the time.
    """
    if not windows:
        return np.full(len(time), np.nan)
    centres = np.array([(window.start + window.end) / 2 for window in windows])
    nearest = np.searchsorted((centres[:-1] + centres[1:]) / 2, time)
    rates = np.array([window.bpm for window in windows], float)
    return np.where(np.abs(time - centres[nearest]) <= WINDOW_SECONDS / 2, rates[nearest], np.nan)


def _find_path(band: RateBand, indices: list[int], log_powers: list[Array]) -> list[int]:
    """The bins that maximise the summed log power, less a cost proportional to each change."""
    if not indices:
        return []
    positions = (band.rates / band.change_bpm).astype(np.float32)
    elapsed_steps = np.diff(indices).tolist()
    scores = [log_powers[0].astype(np.float32)]
    for step_count, log_power in zip(elapsed_steps, log_powers[1:], strict=True):
        # With a linear cost, the best predecessors are two running maxima.
        ramp, previous = positions / step_count, scores[-1] - scores[-1].max()
        from_below = np.maximum.accumulate(previous + ramp) - ramp
        from_above = np.maximum.accumulate((previous - ramp)[::-1])[::-1] + ramp
        scores.append(np.maximum(from_below, from_above) + log_power)
    path = [int(scores.pop().argmax())]
    for step_count in reversed(elapsed_steps):
        costs = np.abs(positions - positions[path[-1]]) / step_count
        path.append(int((scores.pop() - costs).argmax()))
    return path[::-1]


def _pool_support(support: dict[int, float], index: int) -> float:
    if index not in support:
        return 0.0
    neighbours = range(index - _NEIGHBOUR_COUNT, index + _NEIGHBOUR_COUNT + 1)
    values = [support[neighbour] for neighbour in neighbours if neighbour in support]
    # The extra half window without support makes fewer windows need stronger support.
    return min(sum(values) / (len(values) + 0.5), _MAX_OWN_SUPPORT_FACTOR * support[index])
