import numpy as np
import pytest

from mien.emotion.training.calibration import fit_calibration
from mien.networks.expression import compute_softmax


def test_calibration_recovers_the_temperature_and_is_regularised_on_few_samples():
    rng = np.random.default_rng(0)
    decisions = rng.normal(size=(4000, 4))
    label_indices = (compute_softmax(2.5 * decisions).cumsum(axis=1) < rng.random((4000, 1))).sum(
        axis=1
    )
    assert fit_calibration(decisions, label_indices)[0] == pytest.approx(2.5, rel=0.1)
    perfect = 2 * np.eye(2)[[0, 1, 0, 1]] - 1
    assert (
        0.8
        < compute_softmax(fit_calibration(perfect, np.array([0, 1, 0, 1]))[0] * perfect).max()
        < 0.95
    )
