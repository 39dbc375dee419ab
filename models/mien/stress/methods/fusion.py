"""Fusion of per-stream scores, and the output that all scoring methods share."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mien.core.arrays import Array
from mien.core.spans import Span
from mien.signals.filters import WindowFilter
from mien.stress.schema import Marker, Validation

# L2 penalties. The paper found RGB far less accurate, so its weight needs more evidence, as
# do those of the rates, which are often missing.
_STREAM_PENALTIES = {"rgb": 0.04, "pulse": 0.04, "breathing": 0.04}
_DEFAULT_PENALTY = 0.01
_THRESHOLD_PENALTY = 0.001
_MIN_AVAILABLE_WEIGHT_FRACTION = 0.2


class Fusion(NamedTuple):
    """The paper's equation 6 for any number of streams, with stress as the positive class."""

    weights: Mapping[str, float]
    """By stream name."""
    threshold: float
    gamma: float

    def fuse_scores(self, scores: Mapping[str, Array]) -> Array:
        """Return `tanh(gamma * (sum(weight * score) + threshold))`, from -1 to 1.

        A NaN score omits its stream, with its share of `threshold`. The result is NaN where the
        remaining streams have under a fifth of the total weight.

        `scores` maps stream names to arrays of one shape. Raises `ValueError` unless it has the
        same streams as `weights`, because `threshold` holds only for those.
        """
        if scores.keys() != self.weights.keys():
            raise ValueError(f"scores has the streams {list(scores)}, not {list(self.weights)}")
        table, weights = np.array([scores[name] for name in self.weights]), [*self.weights.values()]
        missing_weight = np.tensordot(weights, np.isnan(table), 1)
        available = 1 - missing_weight / (sum(weights) or 1)
        total = np.tensordot(weights, np.nan_to_num(table), 1) + available * self.threshold
        fused = np.tanh(self.gamma * total)
        return np.where(available < _MIN_AVAILABLE_WEIGHT_FRACTION, np.nan, fused)


class MethodOutput(NamedTuple):
    """What a scoring method returns."""

    stream_scores: Mapping[str, Array]
    """Each stream's filtered score, shape (valid rows,); NaN where the stream is unusable."""
    fused_scores: Array
    rest_spans: tuple[Span, ...] = ()
    marker: Marker | None = None
    validation: Validation | None = None
    warnings: tuple[str, ...] = ()
    calm_objection: str | None = None
    """Why the absence of an episode would not mean calm."""


def smooth_finite_values(time: Array, values: Array) -> Array:
    """Apply the paper's filters to the finite `values` (n,) at `time` seconds. NaN stays NaN."""
    is_finite, smoothed = np.isfinite(values), np.full(len(values), np.nan)
    smoothed[is_finite] = WindowFilter(time[is_finite]).smooth_values(values[is_finite])
    return smoothed


def fit_fusion(scores: Mapping[str, Array], is_stressed: Array) -> Fusion:
    """Fit a class-balanced logistic regression with non-negative stream weights.

    Parameters
    ----------
    scores
        Each stream's held-out scores, shape (n,). NaN counts as 0.
    is_stressed
        Boolean labels, shape (n,). Both classes must occur.
    """
    from scipy.optimize import minimize

    design = np.nan_to_num(np.column_stack([*scores.values(), np.ones(len(is_stressed))]))
    signed_design = design * np.where(is_stressed, 1, -1)[:, None]
    sample_weights = 0.5 / np.where(is_stressed, is_stressed.sum(), (~is_stressed).sum())
    stream_penalties = [_STREAM_PENALTIES.get(stream, _DEFAULT_PENALTY) for stream in scores]
    penalties = np.array([*stream_penalties, _THRESHOLD_PENALTY])

    def compute_loss(parameters: Array) -> float:
        log_loss = sample_weights @ np.logaddexp(0, -signed_design @ parameters)
        return float(log_loss + penalties @ parameters**2)

    bounds = [*[(0, None)] * len(scores), (None, None)]
    *weights, threshold = minimize(compute_loss, np.zeros(len(bounds)), bounds=bounds).x.tolist()
    # With gamma = 0.5, the fused score equals 2 * probability - 1.
    return Fusion(dict(zip(scores, weights, strict=True)), threshold, gamma=0.5)
