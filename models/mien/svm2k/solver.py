"""One-vs-rest SVM-2K on arrays, without input validation."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mien.svm2k.descent import solve_by_coordinate_descent
from mien.svm2k.interior import estimate_interior_point_cost, solve_by_interior_point
from mien.svm2k.problem import CancellationCheck, Floats, Problem, Solution, centre_biases


class Hyperplanes(NamedTuple):
    """One view's hyperplane for each binary problem."""

    weights: Floats
    """(problems, features)"""
    bias: Floats

    def compute_decisions(self, view: NDArray[Any]) -> Floats:
        return np.asarray(view @ self.weights.T + self.bias)


def solve_one_vs_rest(
    views: tuple[NDArray[Any], NDArray[Any]],
    positive_masks: NDArray[np.bool_],
    costs: Floats,
    epsilon: float,
    tolerance: float,
    check_cancelled: CancellationCheck = lambda: None,
) -> tuple[Hyperplanes, Hyperplanes]:
    """Solve one binary SVM-2K problem per row of `positive_masks`.

    Parameters
    ----------
    views : two (samples, features) arrays
    positive_masks : (problems, samples) bool array
    costs : (3, samples) array
        Each sample's C_a, C_b and D.
    epsilon : float
        The difference between the views' decisions that is not penalised.
    tolerance : float
        The bound on each objective's relative error.
    check_cancelled : callable
        Called periodically. It may raise an exception to stop the solver.

    Returns
    -------
    hyperplanes_a, hyperplanes_b : Hyperplanes
    """
    a, b = (SubspaceProjection(view) for view in views)
    solutions = []
    for positive in positive_masks:
        problem = Problem(a.coordinates, b.coordinates, np.where(positive, 1.0, -1), costs, epsilon)
        solution = solve_by_coordinate_descent(
            problem, tolerance, estimate_interior_point_cost(problem), check_cancelled
        )
        if solution is None:
            solution = solve_by_interior_point(problem, tolerance, check_cancelled)
        solutions.append(centre_biases(problem, solution))
        check_cancelled()
    stacked = Solution(*map(np.stack, zip(*solutions, strict=True)))
    return a.restore_hyperplanes(stacked.w_a, stacked.bias[:, 0]), b.restore_hyperplanes(
        stacked.w_b, stacked.bias[:, 1]
    )


class SubspaceProjection:
    """Centres a view and, if features far outnumber samples, projects it onto the samples' span.

    Neither changes the problem: the bias is free, and a rotation keeps all inner products.
    """

    def __init__(self, view: NDArray[Any]) -> None:
        self._mean = view.mean(axis=0, dtype=np.float64)
        self._centred = np.subtract(view, self._mean, order="C")
        self.coordinates: Floats = self._centred
        self._sample_basis: Floats | None = None
        if view.shape[1] > 2 * len(view):
            eigenvalues, eigenvectors = np.linalg.eigh(self._centred @ self._centred.T)
            is_nonzero = eigenvalues > 1e-14 * eigenvalues[-1]
            self.coordinates = np.ascontiguousarray(
                eigenvectors[:, is_nonzero] * np.sqrt(eigenvalues[is_nonzero])
            )
            self._sample_basis = (eigenvectors[:, is_nonzero] / np.sqrt(eigenvalues[is_nonzero])).T

    def transform(self, samples: NDArray[Any]) -> Floats:
        """Project new (samples, features). The discarded component affects no fitted hyperplane."""
        centred: Floats = samples - self._mean
        return (
            centred
            if self._sample_basis is None
            else centred @ self._centred.T @ self._sample_basis.T
        )

    def restore_hyperplanes(self, weights: Floats, bias: Floats) -> Hyperplanes:
        """Map hyperplanes on the projected coordinates back to the original features."""
        if self._sample_basis is not None:
            weights = weights @ self._sample_basis @ self._centred
        return Hyperplanes(weights, bias - weights @ self._mean)
