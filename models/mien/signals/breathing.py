"""The breathing rate, from the temperature at the nostrils."""

import numpy as np
from numpy.typing import ArrayLike

from mien.core.arrays import Array
from mien.signals.rates import WindowEvidence, create_evidence, trace_rates
from mien.signals.schema import RateWindow
from mien.signals.spectra import RateBand, clean_series, clip_outliers, list_window_indices

# A window holds only 1.3 cycles at 8 a minute, so its Hann taper extends beyond it, and has half
# its height at the window's ends. Bins above `_MAX_BPM` only measure the noise.
BREATHING_BAND = RateBand(
    min_bpm=5,
    max_bpm=60,
    bin_bpm=0.25,
    sample_rate=4,
    max_gap_seconds=0.75,
    taper_seconds=20,
    taper_exponent=2,
    high_pass_bpm=20,
    peak_radius_bpm=4,
    change_bpm=3,
)
_MAX_BPM = 45
# The concentration that gives no support, and full support. Drift imitates slow breathing.
_NOISE_CONCENTRATION = np.interp(BREATHING_BAND.rates, (5, 12), (0.8, 0.35))
_SIGNAL_CONCENTRATION = 0.9


def estimate_breathing(time: ArrayLike, values: ArrayLike) -> list[RateWindow]:
    """Estimate breaths per minute, from 5 to 45, in sliding windows.

    Parameters
    ----------
    time : (n,) array
        Ascending seconds. The intervals may vary.
    values : (n,) or (n, k) array
        The mean thermal value of k regions at the nostrils, in any unit. A frame with a NaN is
        treated as missing.

    Raises
    ------
    ValueError
        If the lengths differ, or `time` is not finite and ascending.
    """
    time, values = clean_series(time, values)
    indices = list_window_indices(time)
    is_finite = np.isfinite(values).all(1)
    time, values = time[is_finite], values[is_finite]
    return trace_rates(
        BREATHING_BAND, {index: _measure_window(time, values, index) for index in indices}
    )


def _measure_window(time: Array, values: Array, index: int) -> WindowEvidence | None:
    band = BREATHING_BAND
    differences = band.resample_differences(time, values, index)
    if differences is None:
        return None
    # Exhaled air warms all regions together, whereas a sideways shift has opposite signs.
    signal = clip_outliers(differences.mean(1, keepdims=True))
    power = np.abs(band.compute_spectra(signal)[0]) ** 2
    concentration = band.compute_concentration(power)
    support = (concentration - _NOISE_CONCENTRATION) / (
        _SIGNAL_CONCENTRATION - _NOISE_CONCENTRATION
    )
    return create_evidence(band, power, np.where(band.rates <= _MAX_BPM, support, 0))
