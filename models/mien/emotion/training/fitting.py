"""Fitting SVM-2K and single SVMs to a feature table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mien.emotion.dynamic.model import LinearClassifier
from mien.emotion.dynamic.schema import Hyperparameters, ViewName
from mien.emotion.training.table import FeatureTable
from mien.svm2k.problem import CancellationCheck
from mien.svm2k.solver import Hyperplanes, solve_one_vs_rest

ABSENT_CLASS_DECISION = -1e4
"""The decision value of a class with no training clips, so that it is never predicted."""

_EPSILON = 0.001
# The bound on the objective's relative error.
_TOLERANCE = 1e-4


def fit_svm2k(
    table: FeatureTable, hyperparameters: Hyperparameters, check_cancelled: CancellationCheck
) -> LinearClassifier:
    """Fit SVM-2K, and mix its two views' decisions by `hyperparameters.weight_a`."""
    a, b = fit_view_pair(table, hyperparameters, check_cancelled)
    weight_a = hyperparameters.weight_a
    weights = weight_a * a.weights, (1 - weight_a) * b.weights
    return LinearClassifier(
        dict(zip(hyperparameters.views, weights, strict=True)),
        weight_a * a.bias + (1 - weight_a) * b.bias,
    )


def fit_single_svm(
    table: FeatureTable,
    costs: dict[ViewName, float],
    balanced: bool,
    check_cancelled: CancellationCheck,
    tolerance: float = _TOLERANCE,
) -> LinearClassifier:
    """Fit an ordinary SVM to the concatenation of the views in `costs`, each with its own C."""
    # Scaling a view by sqrt(C) is equivalent to setting its C.
    scales = [np.sqrt(C) * _compute_scale(table.views[name], balanced) for name, C in costs.items()]
    views = [table.views[name] * scale for name, scale in zip(costs, scales, strict=True)]
    features = np.hstack(views)
    planes, _ = _fit_one_vs_rest(
        table, (features, features[:, :0]), (1, 0, 0), balanced, tolerance, check_cancelled
    )
    weights = np.hsplit(planes.weights, np.cumsum([view.shape[1] for view in views])[:-1])
    return LinearClassifier(
        {name: part * scale for name, part, scale in zip(costs, weights, scales, strict=True)},
        planes.bias,
    )


def fit_view_pair(
    table: FeatureTable,
    hyperparameters: Hyperparameters,
    check_cancelled: CancellationCheck,
    tolerance: float = _TOLERANCE,
) -> tuple[Hyperplanes, Hyperplanes]:
    """Fit SVM-2K, and return each view's hyperplanes for its unscaled features."""
    a, b = (table.views[name] for name in hyperparameters.views)
    balanced = hyperparameters.balanced
    scale_a, scale_b = _compute_scale(a, balanced), _compute_scale(b, balanced)
    costs = hyperparameters.C_a, hyperparameters.C_b, hyperparameters.D
    planes_a, planes_b = _fit_one_vs_rest(
        table, (a * scale_a, b * scale_b), costs, balanced, tolerance, check_cancelled
    )
    return (
        Hyperplanes(planes_a.weights * scale_a, planes_a.bias),
        Hyperplanes(planes_b.weights * scale_b, planes_b.bias),
    )


def _compute_scale(view: NDArray[Any], balanced: bool) -> float:
    """Return the factor that gives `view` unit total variance if `balanced`, and otherwise 1."""
    variance = float(view.var(axis=0).sum()) if balanced else 0
    return float(variance**-0.5) if variance > 1e-9 else 1


def _fit_one_vs_rest(
    table: FeatureTable,
    views: tuple[NDArray[Any], NDArray[Any]],
    costs: Sequence[float],
    balanced: bool,
    tolerance: float,
    check_cancelled: CancellationCheck,
) -> list[Hyperplanes]:
    """Return, for each view, a hyperplane for every class, including those absent from `table`."""
    classes, inverse, counts = np.unique(
        table.label_indices, return_inverse=True, return_counts=True
    )
    bias = np.full(table.class_count, ABSENT_CLASS_DECISION)
    bias[classes] = 0
    view_planes = [
        Hyperplanes(np.zeros((table.class_count, view.shape[1])), bias.copy()) for view in views
    ]
    if len(classes) > 1:
        sample_weights = counts.mean() / counts[inverse] if balanced else np.ones(len(table))
        positive_masks = table.label_indices == classes[:, None]
        sample_costs = np.outer(costs, sample_weights)
        solutions = solve_one_vs_rest(
            views, positive_masks, sample_costs, _EPSILON, tolerance, check_cancelled
        )
        for planes, solution in zip(view_planes, solutions, strict=True):
            planes.weights[classes], planes.bias[classes] = solution
    return view_planes
