"""Windows and spectra of unevenly sampled time series, for the pulse and for breathing."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from mien.core.arrays import Array
from mien.signals.schema import STEP_SECONDS, WINDOW_SECONDS

EDGE_TOLERANCE_SECONDS = 0.5
"""How far a window may extend beyond the first or last sample."""
_MIN_WINDOW_COVERAGE, _MIN_TAPER_COVERAGE = 0.8, 0.7
"""The fractions of a window and of its taper that must lie outside gaps."""


def clean_series(time: ArrayLike, values: ArrayLike) -> tuple[Array, Array]:
    """Return `time` (n,) and `values` (n, k), with only the first sample of each timestamp.

    Raises `ValueError` if the lengths differ, or `time` is not finite and ascending.
    """
    time, values = np.asarray(time, float), np.asarray(values)
    if time.ndim != 1 or values.ndim not in (1, 2) or len(values) != len(time):
        raise ValueError(
            f"time must have shape (n,) and values (n,) or (n, k), not {time.shape} and "
            f"{values.shape}."
        )
    intervals = np.diff(time, prepend=-np.inf)
    if not (np.isfinite(time).all() and (intervals >= 0).all()):
        raise ValueError("time must be finite and ascending.")
    values = values.astype(np.promote_types(values.dtype, np.float32), copy=False)
    return time[intervals > 0], (values[:, None] if values.ndim == 1 else values)[intervals > 0]


def list_window_indices(time: Array) -> list[int]:
    """Return the windows that lie within the ascending `time`, in seconds, and hold a sample.

    Window `i` starts at `i * STEP_SECONDS`.
    """
    if not len(time):
        return []
    first_index = math.ceil((time[0] - EDGE_TOLERANCE_SECONDS) / STEP_SECONDS)
    last_index = (time[-1] + EDGE_TOLERANCE_SECONDS - WINDOW_SECONDS) // STEP_SECONDS
    steps = np.unique(time // STEP_SECONDS).astype(int)
    indices = np.unique(steps[:, None] - np.arange(WINDOW_SECONDS // STEP_SECONDS))
    return [int(index) for index in indices if first_index <= index <= last_index]


@dataclass(frozen=True)
class RateBand:
    """The rates that are searched, and how their spectrum is computed."""

    min_bpm: float
    max_bpm: float
    bin_bpm: float
    """The spacing of the spectrum."""
    sample_rate: int
    """Samples per second after resampling."""
    max_gap_seconds: float
    """A longer interval between two samples is a gap, and is not interpolated."""
    taper_seconds: float
    taper_exponent: float
    """The taper is a sine's half period, centred on the window, raised to this power."""
    high_pass_bpm: float
    """The corner of the first-order high-pass filter that attenuates drift."""
    peak_radius_bpm: float
    """Half the width of the peak that a steady rate produces."""
    change_bpm: float
    """The change between consecutive windows that costs the path one unit of log power."""

    @cached_property
    def rates(self) -> Array:
        """The rate of each bin, per minute."""
        return np.arange(self.min_bpm, self.max_bpm + self.bin_bpm / 2, self.bin_bpm)

    def resample_differences(self, time: Array, values: Array, index: int) -> Array | None:
        """Resample the span of one window's taper, and return its first differences.

        Parameters
        ----------
        time : (n,) array
            Strictly ascending seconds.
        values : (n, k) array
            Finite values of k signals.
        index
            The window.

        Returns
        -------
        (step_count, k) float32 array or None
            With zero mean, and zero in gaps. None if the window's coverage is insufficient.
        """
        margin = (self.taper_seconds - WINDOW_SECONDS) / 2
        start = index * STEP_SECONDS - margin
        first, stop = np.searchsorted(time, [start, start + self.taper_seconds])
        time, values = time[first:stop] - start, values[first:stop]
        if len(time) < 2:
            return None
        intervals = np.diff(time)
        is_continuous = intervals <= self.max_gap_seconds
        window_intervals = np.diff(np.clip(time, margin, margin + WINDOW_SECONDS))
        if (
            window_intervals[is_continuous].sum() < _MIN_WINDOW_COVERAGE * WINDOW_SECONDS
            or intervals[is_continuous].sum() < _MIN_TAPER_COVERAGE * self.taper_seconds
        ):
            return None
        # Each change is assigned to the middle of its interval, and divided linearly between the
        # two nearest steps. That filters before it decimates, at any frame rate.
        step_count = len(self._basis)
        midpoints = (time[:-1] + intervals / 2) * self.sample_rate - 0.5
        distances = np.abs(np.subtract.outer(np.arange(step_count), midpoints), dtype=np.float32)
        radii = np.maximum(intervals * self.sample_rate, 1).astype(np.float32)
        weights = np.maximum(1 - distances / radii, 0)
        weights *= is_continuous / np.maximum(weights.sum(0), 1e-6)
        changes = np.diff(values, axis=0).astype(np.float32, copy=False)
        durations = intervals.astype(np.float32)
        slopes = (is_continuous @ changes) / durations[is_continuous].sum()
        return _multiply_serially(weights, changes - durations[:, None] * slopes)

    def compute_spectra(self, differences: Array) -> Array:
        """Map differences (step_count, k) to the filtered signals' complex spectra (k, bins)."""
        return _multiply_serially(differences.T, self._basis).view(np.complex64)

    def compute_amplitudes(self, differences: Array) -> Array:
        """As `compute_spectra`, but return each bin's amplitude in the unit of the signals."""
        return np.asarray(np.abs(self.compute_spectra(differences)) / self._gains)

    def compute_concentration(self, power: Array) -> Array:
        """Return the fraction of `power` (bins,) in each bin's peak and its second harmonic."""
        kernel = np.ones(2 * round(self.peak_radius_bpm / self.bin_bpm) + 1)
        fractions = np.convolve(power, kernel, "same") / (power.sum() + 1e-30)
        return self.add_harmonic(fractions)

    def add_harmonic(self, power: Array) -> Array:
        """Credit each bin of `power` (bins,) with its second harmonic, up to its own value."""
        harmonic = np.interp(2 * self.rates, self.rates, power, right=0)
        return np.asarray(power + np.minimum(power, harmonic))

    @cached_property
    def _gains(self) -> Array:
        """Each bin's magnitude for a sinusoid of its rate and of amplitude 1."""
        minutes = np.arange(len(self._basis) + 1) / self.sample_rate / 60
        phasors = np.diff(np.exp(2j * np.pi * np.outer(minutes, self.rates)), axis=0)
        return np.asarray(np.abs((phasors * self._basis.view(np.complex64)).sum(0)) / 2)

    @cached_property
    def _basis(self) -> Array:
        """Leaky integration, the taper and the Fourier transform, as one real matrix."""
        step_count = round(self.taper_seconds * self.sample_rate)
        minutes = (np.arange(step_count) + 0.5) / self.sample_rate / 60
        lags = np.subtract.outer(minutes, minutes)
        integration = np.triu(np.exp(-2 * np.pi * self.high_pass_bpm * np.abs(lags)))
        taper = np.sin(np.pi * (np.arange(step_count) + 0.5) / step_count) ** self.taper_exponent
        fourier = taper[:, None] * np.exp(-2j * np.pi * np.outer(minutes, self.rates))
        return np.asarray(integration @ fourier, np.complex64).view(np.float32)


def clip_outliers(differences: Array) -> Array:
    """Limit each column of zero-mean `differences` to three standard deviations.

    A key frame or a camera's recalibration is a step, whose power would cover all rates. The
    deviation is estimated from the mean absolute value, which such a step hardly changes.
    """
    limit = 3 * math.sqrt(math.pi / 2) * np.abs(differences).mean(0)
    return np.asarray(np.clip(differences, -limit, limit))


def _multiply_serially(left: Array, right: Array) -> Array:
    """Return `left @ right`, computed row by row so that BLAS uses one thread.

    On a busy machine, its threads spin for far longer than a product of this size takes.
    """
    return np.asarray(np.vecmat(np.ascontiguousarray(left), right))
