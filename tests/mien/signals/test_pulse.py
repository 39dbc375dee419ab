import pickle
from functools import reduce
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.pulse import BLOOD_RGB, get_rates, simulate_wave
from mien.signals.pulse import PulseEstimator, estimate_pulse
from mien.signals.skin import CELL_COUNT, SKIN_CELL_COUNT, SKIN_SAMPLE_SIZE

TIMES = np.arange(600) / 30
IS_SKIN = np.arange(CELL_COUNT) < SKIN_CELL_COUNT
BLOOD = BLOOD_RGB[:, None] * IS_SKIN


def simulate_samples(times, bpm=72, change=0.004 * BLOOD, sway=0):
    """`change` is the relative amplitude per colour and cell, and `sway` is in pixels."""
    wave = simulate_wave(times, bpm)
    noise = np.random.default_rng(0).normal(0, 0.3, (len(times), 3, CELL_COUNT))
    colours = np.array([[180], [130], [110]]) * (1 + wave[:, None, None] * change) + noise
    positions = np.column_stack([300 + sway * wave, np.full((len(times), 2), 150)])
    return np.hstack([colours.reshape(len(times), -1), positions]).astype(np.float32)


def create_estimator(times, samples):
    estimator = PulseEstimator()
    for time, sample in zip(times, samples, strict=True):
        estimator.add_sample(time, sample)
    return estimator


@settings(max_examples=25)
@given(st.floats(42, 195), st.sampled_from([10, 24, 30, 60]), st.integers(0, 100))
def test_rate_is_independent_of_a_variable_frame_rate(bpm, frame_rate, seed):
    intervals = np.random.default_rng(seed).uniform(0.3, 1.3, 30 * frame_rate) / frame_rate
    intervals[: len(intervals) // 2] /= 2
    times = intervals.cumsum()
    rates = get_rates(estimate_pulse(times, simulate_samples(times, bpm)))
    assert len(rates) >= 3
    np.testing.assert_allclose(rates, bpm, atol=1)


@pytest.mark.parametrize(
    "effects",
    [
        pytest.param({"change": 0}, id="noise"),
        pytest.param({"change": 0.02 * IS_SKIN}, id="white flicker on the face"),
        pytest.param({"change": 0.02 * BLOOD_RGB[:, None]}, id="green flicker everywhere"),
        pytest.param({"change": 0.02 * BLOOD * (np.arange(CELL_COUNT) == 9)}, id="one cell"),
        pytest.param({"sway": 5}, id="head motion at the same rate"),
    ],
)
def test_other_periodic_signals_give_no_rate(effects):
    windows = estimate_pulse(TIMES, simulate_samples(TIMES, **effects))
    assert [window.bpm for window in windows] == [None] * 6


@pytest.mark.parametrize("level", [0, 128])
def test_constant_samples_give_no_rate(level):
    windows = estimate_pulse(TIMES, np.full((len(TIMES), SKIN_SAMPLE_SIZE), level))
    assert [(window.bpm, window.confidence) for window in windows] == [(None, 0)] * 6


def test_aliased_rate_is_not_reported():
    times = np.arange(100) / 5
    assert np.isnan(get_rates(estimate_pulse(times, simulate_samples(times, 170)))).all()


def test_latest_rate_appears_after_one_window_and_expires_in_a_gap():
    estimator, rates = PulseEstimator(), []
    times = 1.8e9 + np.append(TIMES, 1e6)
    for time, sample in zip(times, simulate_samples(times), strict=True):
        estimator.add_sample(time, sample)
        rates.append(estimator.get_latest_rate())
    assert rates == [None] * 300 + [72] * 300 + [None]
    assert len(estimator.get_windows()) == 10


@settings(max_examples=15)
@given(st.lists(st.integers(0, 800), min_size=1, max_size=3), st.sampled_from([0, 50, 200]))
def test_merged_segments_equal_one_pass(cuts, overlap_count):
    times = np.delete(np.arange(900) / 20, slice(300, 400))
    samples = simulate_samples(times)
    bounds = [0, *sorted(cuts), len(times)]
    segments = [slice(max(start - overlap_count, 0), stop) for start, stop in pairwise(bounds)]
    parts = [create_estimator(times[segment], samples[segment]) for segment in segments]
    states = [pickle.dumps(part) for part in parts]
    merged, expected = reduce(PulseEstimator.merge, parts), create_estimator(times, samples)
    for actual_window, window in zip(merged.get_windows(), expected.get_windows(), strict=True):
        assert (actual_window.start, actual_window.bpm) == (window.start, window.bpm)
        assert actual_window.confidence == pytest.approx(window.confidence, abs=0.01)
    assert merged.get_latest_rate() == expected.get_latest_rate() == 72
    assert [pickle.dumps(part) for part in parts] == states


def test_state_grows_by_spectra_and_not_by_samples():
    times = np.arange(3000) / 30
    samples = simulate_samples(times)
    short, long = (
        len(pickle.dumps(create_estimator(times[:count], samples[:count]))) for count in (900, 3000)
    )
    assert long - short < 0.03 * samples[900:].nbytes


def test_invalid_samples_are_rejected():
    estimator = create_estimator([5], simulate_samples(TIMES[:1]))
    with pytest.raises(ValueError, match="at least 5"):
        estimator.add_sample(4, np.zeros(SKIN_SAMPLE_SIZE))
    with pytest.raises(ValueError, match=r"not \(3,\)"):
        estimator.add_sample(6, np.zeros(3))
