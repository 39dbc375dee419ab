"""Selection of views and hyperparameters by cross-validation inside the training data."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, combinations
from typing import NamedTuple

import numpy as np

from mien.emotion.dynamic.model import Floats
from mien.emotion.dynamic.schema import Hyperparameters, ViewName
from mien.emotion.training.calibration import fit_calibration
from mien.emotion.training.fitting import fit_single_svm, fit_view_pair
from mien.emotion.training.table import FeatureTable, rank_within_groups
from mien.svm2k.problem import CancellationCheck
from mien.svm2k.solver import SubspaceProjection

PAPER_HYPERPARAMETERS = Hyperparameters(
    views=("lbp_mcf", "mhh_eoh"), C_a=1, C_b=1, D=0.005, weight_a=0.5, balanced=False
)
# Search grids for views of unit variance. Each is in order of preference.
_C_GRID = (3.0, 0.3, 30.0)
_D_TO_C_RATIO_GRID = (0.005, 0.05, 0.5)
_WEIGHT_A_GRID = (0.5, 0.25, 0.75, 0.1, 0.9, 0.0, 1.0)
# With a few people, smaller relative differences in loss are noise, and choosing by them overfits.
_LOSS_MARGIN = 0.05
_MAX_TUNING_CLIPS = 800
_MAX_PAIRED_VIEWS = 3
# Ranking candidates needs a less exact solution than the final model does.
_SEARCH_TOLERANCE = 1e-2


class TuningResult(NamedTuple):
    hyperparameters: Hyperparameters
    costs: dict[ViewName, float]
    """The best C of every view, including one outside the selected pair."""


def select_hyperparameters(
    table: FeatureTable, paper: bool, check_cancelled: CancellationCheck
) -> TuningResult:
    """Return the hyperparameters with a low inner-fold cross-entropy, or else the `paper`'s.

    Each view's C is selected alone; then a pair of the best three views, D and `weight_a` jointly.
    Cross-entropy ranks candidates that recall would tie on a few dozen clips. Test clips are
    scored at two frame sizes, so that a view gains no weight from encoding artefacts.
    """
    if paper:
        return TuningResult(PAPER_HYPERPARAMETERS, dict.fromkeys(PAPER_HYPERPARAMETERS.views, 1))
    table = _reduce_table(table)
    folds = table.make_inner_folds()
    learnable = table.find_learnable_rows(folds)
    splits = [
        (mask, table.select_rows(~mask), table.select_rows(mask).stack_sizes()) for mask in folds
    ]
    decision_shape = 2, len(table), table.class_count

    def compute_loss(decisions: Floats) -> float:
        label_indices = np.tile(table.label_indices[learnable], 2)
        return fit_calibration(
            np.vstack(list(decisions[:, learnable])), label_indices
        ).cross_entropy

    def compute_view_loss(name: ViewName, C: float) -> float:
        decisions = np.zeros(decision_shape)
        for test_mask, train, test_views in splits:
            svm = fit_single_svm(train, {name: C}, True, check_cancelled, _SEARCH_TOLERANCE)
            decisions[:, test_mask] = svm.compute_decisions(test_views)
        return compute_loss(decisions)

    def evaluate_view_weights(pair: Hyperparameters) -> Iterator[tuple[float, Hyperparameters]]:
        decisions = np.zeros((2, *decision_shape))
        for test_mask, train, test_views in splits:
            view_planes = fit_view_pair(train, pair, check_cancelled, _SEARCH_TOLERANCE)
            for output, planes, name in zip(decisions, view_planes, pair.views, strict=True):
                output[:, test_mask] = planes.compute_decisions(test_views[name])
        for weight_a in _WEIGHT_A_GRID:
            loss = compute_loss(weight_a * decisions[0] + (1 - weight_a) * decisions[1])
            yield loss, pair.model_copy(update={"weight_a": weight_a})

    losses = {name: [compute_view_loss(name, C) for C in _C_GRID] for name in table.views}
    costs = {name: _select_preferred(zip(losses[name], _C_GRID, strict=True)) for name in losses}
    best_views = sorted(losses, key=lambda name: min(losses[name]))[:_MAX_PAIRED_VIEWS]
    pairs = [
        Hyperparameters(
            views=(a, b),
            C_a=costs[a],
            C_b=costs[b],
            D=round(ratio * min(costs[a], costs[b]), 6),
            weight_a=0.5,
            balanced=True,
        )
        for names in combinations(best_views, 2)
        for a, b in [sorted(names, key=list(table.views).index)]
        for ratio in _D_TO_C_RATIO_GRID
    ]
    by_weight = zip(*map(evaluate_view_weights, pairs), strict=True)
    return TuningResult(_select_preferred(chain.from_iterable(by_weight)), costs)


def _select_preferred[T](candidates: Iterable[tuple[float, T]]) -> T:
    """Return the value of the first `(loss, value)` that is within the margin of the least loss."""
    losses, values = zip(*candidates, strict=True)
    selected: T = values[np.argmax(np.array(losses) <= (1 + _LOSS_MARGIN) * min(losses))]
    return selected


def _reduce_table(table: FeatureTable) -> FeatureTable:
    """Subsample a large table by class, and project each view onto the span of its rows."""
    if len(table) > _MAX_TUNING_CLIPS:
        tie_breaker = np.random.default_rng(0).permutation(len(table))
        order = np.lexsort((tie_breaker, table.label_indices))
        ranks = rank_within_groups(table.label_indices[order])[order.argsort()]
        table = table.select_rows(ranks < _MAX_TUNING_CLIPS / table.class_count)
    projections = {name: SubspaceProjection(view) for name, view in table.views.items()}
    return replace(
        table,
        views={name: projection.coordinates for name, projection in projections.items()},
        resized_views={
            name: projections[name].transform(view) for name, view in table.resized_views.items()
        },
    )
