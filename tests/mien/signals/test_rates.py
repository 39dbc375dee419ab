import numpy as np

from mien.signals.pulse_spectrum import PULSE_BAND
from mien.signals.rates import create_evidence, interpolate_rates, trace_rates
from mien.signals.schema import RateWindow, compute_median_rate

WINDOWS = [
    RateWindow(start=start, end=start + 10, bpm=bpm, confidence=1 if bpm else 0)
    for start, bpm in [(0, 60), (2, None), (4, 70), (30, 90)]
]


def create_peak_evidence(heights_by_bpm):
    power = sum(
        height * np.exp(-(((PULSE_BAND.rates - bpm) / 4) ** 2))
        for bpm, height in heights_by_bpm.items()
    )
    return create_evidence(PULSE_BAND, power, np.ones_like(power))


def test_path_ignores_a_stronger_peak_in_one_window():
    evidence = {index: create_peak_evidence({70: 1, 115: 5 * (index == 2)}) for index in range(5)}
    assert [window.bpm for window in trace_rates(PULSE_BAND, evidence)] == [70] * 5


def test_fundamental_wins_against_a_stronger_second_harmonic():
    assert trace_rates(PULSE_BAND, {0: create_peak_evidence({55: 1, 110: 1.5})})[0].bpm == 55


def test_each_time_takes_the_nearest_window_that_contains_it():
    rates = interpolate_rates(WINDOWS, np.array([0, 7, 13, 18, 31, 41]))
    np.testing.assert_array_equal(rates, [60, np.nan, 70, np.nan, 90, np.nan])


def test_median_rate_uses_the_windows_centred_in_the_spans():
    assert compute_median_rate(WINDOWS, [(0, 12)]) == 65
    assert compute_median_rate(WINDOWS, [(6, 8)]) is None
