import numpy as np

from mien.stress.verdict import find_episodes


def test_episodes_last_a_window_and_span_only_short_interruptions():
    time = np.arange(0, 40, 0.5)
    is_positive = (time >= 2) & (time < 4) | (time >= 10) & (time < 20) & (time != 14)
    episodes = find_episodes(time, np.where(is_positive | (time >= 30), time / 100, -1), 0.5)
    actual = [(episode.start, episode.end, episode.peak) for episode in episodes]
    assert actual == [(10, 20, 0.195), (30, 40, 0.395)]
