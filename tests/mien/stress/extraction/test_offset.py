import numpy as np
import pytest

from mien.stress.extraction.offset import estimate_offset
from mien.stress.feature_arrays import create_thermal_dtype


def simulate_head_motion(seed, fps, start, seconds, size):
    records = np.zeros(round(fps * seconds), create_thermal_dtype())
    records["time"] = np.arange(len(records)) / fps
    frequency = np.random.default_rng(seed).uniform(0.2, 3, (2, 8, 1))
    position = np.sin(frequency * (records["time"] + start) + 9 * frequency).mean(axis=1).T
    noise = np.random.default_rng(fps).normal(0, 0.003, position.shape)
    records["pose"][:, :2] = size * (2 + 0.2 * position + noise)
    records["pose"][:, 2] = size
    return records


@pytest.mark.parametrize("expected", [-12.3, 0, 0.45, 20])
def test_the_offset_is_estimated_from_mirrored_motion_with_a_gap(expected):
    thermal = simulate_head_motion(1, 9, expected, 50, 40)
    thermal["pose"][:, 0] *= -1
    thermal["pose"][200:240] = np.nan
    offset = estimate_offset(simulate_head_motion(1, 30, 0, 60, 150), thermal)
    assert offset.seconds == pytest.approx(expected, abs=0.06) and offset.confidence > 0.8


@pytest.mark.parametrize("seed", range(2, 8))
def test_unrelated_motion_gives_no_offset(seed):
    rgb, thermal = simulate_head_motion(1, 30, 0, 60, 150), simulate_head_motion(seed, 9, 0, 60, 40)
    offset = estimate_offset(rgb, thermal)
    assert (offset.seconds, offset.estimated) == (0, True) and offset.confidence < 0.5
