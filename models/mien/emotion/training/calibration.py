"""Temperature scaling: from held-out decision values to calibrated probabilities."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from mien.emotion.dynamic.model import Floats
from mien.emotion.training.fitting import ABSENT_CLASS_DECISION
from mien.emotion.training.table import Indices
from mien.networks.expression import compute_softmax


class Calibration(NamedTuple):
    inverse_temperature: float
    cross_entropy: float


class HeldOutDecision(NamedTuple):
    """A classifier's output on a clip or a window that it was not trained on."""

    step_count: int
    values: Floats
    """(classes,)"""
    label_index: int


def fit_calibration(decisions: Floats, label_indices: Indices) -> Calibration:
    """Find the factor on (samples, classes) `decisions` whose softmax best fits the true labels.

    Classes are weighted equally. As in Platt scaling, the targets are smoothed by one extra
    error, so that a few correctly classified clips do not give probabilities of 1.
    """
    sample_count = len(label_indices)
    if not sample_count:
        return Calibration(1, 0)
    class_sizes = np.bincount(label_indices)
    weights = 1 / (class_sizes[label_indices] * np.count_nonzero(class_sizes))
    is_trained = decisions > ABSENT_CLASS_DECISION / 2
    smoothing = 1 / (sample_count + 2)
    mean_decisions = (decisions * is_trained).sum(axis=1) / is_trained.sum(axis=1)
    true_decisions = decisions[np.arange(sample_count), label_indices]
    targets = (1 - smoothing) * true_decisions + smoothing * mean_decisions
    low, high = 0.01, 1000.0
    while high > 1.01 * low:
        middle = (low * high) ** 0.5
        gradient = weights @ (
            (compute_softmax(middle * decisions) * decisions).sum(axis=1) - targets
        )
        low, high = (low, middle) if gradient > 0 else (middle, high)
    cross_entropy = weights @ (np.logaddexp.reduce(low * decisions, axis=1) - low * targets)
    return Calibration(low, float(cross_entropy))


def fit_clip_curve(clips: list[HeldOutDecision], min_step_count: int) -> Floats:
    """Return the (2, 2) calibration curve for whole tracks.

    Confidence falls linearly to zero below `min_step_count`, the shortest training clip's length.
    """
    return np.array([[0, min_step_count], [0, _fit_inverse_temperature(clips)]])


def fit_window_curve(windows: list[HeldOutDecision], full_step_count: int) -> Floats:
    """Return the (2, points) calibration curve through half-full and full windows."""
    groups: defaultdict[int, list[HeldOutDecision]] = defaultdict(list)
    for window in windows:
        fraction = 1 if window.step_count > 0.75 * full_step_count else 0.5
        groups[int(np.ceil(fraction * full_step_count))].append(window)
    points = [(count, _fit_inverse_temperature(groups[count])) for count in sorted(groups)]
    return np.transpose([(0, 0), *points])


def _fit_inverse_temperature(decisions: list[HeldOutDecision]) -> float:
    values = np.array([decision.values for decision in decisions])
    label_indices = np.array([decision.label_index for decision in decisions])
    return fit_calibration(values, label_indices).inverse_temperature
