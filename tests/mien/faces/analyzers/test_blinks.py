"""Blink detection on simulated eyelid gaps."""

from functools import reduce
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mien.faces.analyzers import BlinkDetector
from mien.faces.analyzers.blinks import find_blinks


def simulate_gaps(times, blink_times, open_gap=1.0, width=0.07, seed=0):
    closure = sum(np.exp(-(((times - time) / width) ** 4)) for time in blink_times)
    noise = np.random.default_rng(seed).normal(0, 0.015, len(times))
    return open_gap * (1 - 0.8 * np.minimum(closure, 1)) + noise


def fill_detector(times, gaps):
    detector = BlinkDetector()
    for time, gap in zip(times.tolist(), gaps.tolist(), strict=True):
        detector.add_sample(time, gap)
    return detector


@pytest.mark.parametrize("open_gap", [0.4, 1.3])
@pytest.mark.parametrize("fps", [10, 30, 120])
def test_each_blink_is_found_once_for_any_eye_and_frame_rate(open_gap, fps):
    times, expected = np.arange(0, 20, 1 / fps), [0.3, 5, 5.5, 12, 19.6]
    detector = fill_detector(times, simulate_gaps(times, expected, open_gap))
    assert detector.get_blinks() == pytest.approx(expected, abs=0.06)


@pytest.mark.parametrize("width", [1, 5])
def test_eyes_that_stay_closed_do_not_blink(width):
    times = np.arange(0, 20, 1 / 30)
    assert fill_detector(times, simulate_gaps(times, [10], width=width)).get_blinks() == []


def test_sparse_samples_give_none_rather_than_no_blinks():
    times = np.arange(0, 20, 0.5)
    assert fill_detector(times, simulate_gaps(times, [5.2])).get_blinks() is None
    assert BlinkDetector().get_blinks() == []


@settings(max_examples=20)
@given(st.lists(st.integers(0, 4000), max_size=4), st.integers(0, 99))
def test_merged_segments_find_the_blinks_of_the_whole(cuts, seed):
    rng = np.random.default_rng(seed)
    times = np.cumsum(rng.uniform(0.01, 0.05, 4000))
    blink_times = [*rng.uniform(0, times[-1], 60), *times[np.minimum(cuts, 3999).astype(int)]]
    gaps = simulate_gaps(times, blink_times, seed=seed)
    bounds = pairwise([0, *sorted(cuts), 4000])
    parts = [fill_detector(times[start:stop], gaps[start:stop]) for start, stop in bounds]
    expected = find_blinks(times, gaps)
    assert len(expected) > 30
    assert reduce(BlinkDetector.merge, parts).get_blinks() == expected


def test_sample_count_is_bounded():
    times = np.arange(0, 600, 1 / 30)
    assert len(fill_detector(times, simulate_gaps(times, []))._samples) < 1300
