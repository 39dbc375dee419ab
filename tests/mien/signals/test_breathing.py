import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.pulse import get_rates, simulate_nostril_values, simulate_wave
from mien.signals.breathing import estimate_breathing

TIMES = np.arange(9 * 60) / 9
SEEDS = st.integers(0, 1000)


@given(st.floats(8, 30), SEEDS)
def test_rate_is_found_within_one_breath_per_minute(bpm, seed):
    rates = get_rates(estimate_breathing(TIMES, simulate_nostril_values(TIMES, bpm, seed)))
    assert np.isfinite(rates).mean() > 0.9
    assert np.nanmax(np.abs(rates - bpm)) <= 1


@given(SEEDS)
def test_noise_and_drift_give_no_rate(seed):
    windows = estimate_breathing(TIMES, simulate_nostril_values(TIMES, 15, seed, amplitude=0))
    assert [window.bpm for window in windows] == [None] * 26


@pytest.mark.parametrize("noise_deviation", [0, 0.002, 0.02])
@pytest.mark.parametrize("cooling_seconds", [0.1, 3, 6, 20])
def test_cooling_without_breathing_gives_no_rate(cooling_seconds, noise_deviation):
    values = np.interp(TIMES, [25, 25 + cooling_seconds], [34, 33])
    values += np.random.default_rng(0).normal(0, noise_deviation, len(TIMES))
    assert np.isnan(get_rates(estimate_breathing(TIMES, values))).all()


def test_rate_survives_a_calibration_step_dropped_frames_and_any_unit():
    generator = np.random.default_rng(0)
    values = np.column_stack([simulate_nostril_values(TIMES, 14)] * 2) + 2 * (TIMES > 31)[:, None]
    values[generator.random(len(TIMES)) < 0.2, 0] = np.nan
    rates = get_rates(estimate_breathing(TIMES, 100 * values + 27315))
    np.testing.assert_allclose(rates, 14, atol=0.5)


def test_path_follows_a_change_of_rate():
    values = np.where(TIMES < 30, simulate_wave(TIMES, 12), simulate_wave(TIMES, 22))
    rates = get_rates(estimate_breathing(TIMES, values))
    np.testing.assert_allclose(rates[:8], 12, atol=0.5)
    np.testing.assert_allclose(rates[-8:], 22, atol=0.5)


def test_windows_in_a_gap_are_null():
    values = np.where((TIMES > 25) & (TIMES < 35), np.nan, simulate_wave(TIMES, 18))
    windows = {window.start: window for window in estimate_breathing(TIMES, values)}
    assert (windows[24].bpm, windows[24].confidence) == (None, 0)
    assert windows[4].bpm == windows[46].bpm == 18


@pytest.mark.parametrize("sample_count", [0, 1, 80])
def test_series_shorter_than_a_window_has_no_windows(sample_count):
    assert estimate_breathing(TIMES[:sample_count], np.ones(sample_count)) == []


@pytest.mark.parametrize(
    ("times", "message"), [([0, 1], "shape"), ([0, 2, 1], "ascending"), ([0, 1, np.nan], "finite")]
)
def test_invalid_times_are_rejected(times, message):
    with pytest.raises(ValueError, match=message):
        estimate_breathing(times, [1, 2, 3])
