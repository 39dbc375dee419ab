"""The fallback solver, for slow coordinate descent: a primal-dual interior-point method.

It takes a few dozen steps whatever the scale of the data, each cubic in the number of features.
The objective is read as a sum of hinges, cost * max(0, target - <row, theta>), four to a sample.
"""

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from mien.svm2k.problem import (
    CancellationCheck,
    Floats,
    Problem,
    Solution,
    compute_decisions,
    compute_objective,
)

_MAX_STEPS = 200


def estimate_interior_point_cost(problem: Problem) -> float:
    """Estimate this solver's run time, in multiply-adds of coordinate descent."""
    sample_count, feature_count = len(problem.y), problem.a.shape[1] + problem.b.shape[1]
    return float(1e7 + 3e4 * sample_count + sample_count * feature_count**2)


class _HingeSystem:
    """The hinges that have a cost, as a linear map from theta = (w_a, w_b, biases)."""

    def __init__(self, problem: Problem) -> None:
        y, ones = problem.y, np.ones(len(problem.y))
        costs = problem.costs[[0, 1, 2, 2]]
        has_cost = costs > 0
        self.problem, self.costs, self.sample_indices = (
            problem,
            costs[has_cost],
            has_cost.nonzero()[1],
        )
        self.coefficients_a = np.stack([y, 0 * y, -ones, ones])[has_cost]
        self.coefficients_b = np.stack([0 * y, y, ones, -ones])[has_cost]
        self.targets = np.outer([1, 1, -problem.epsilon, -problem.epsilon], ones)[has_cost]
        self.split, self.size = problem.a.shape[1], problem.a.shape[1] + problem.b.shape[1] + 2
        self.penalised = np.arange(self.size) < self.size - 2

    def unpack_solution(self, theta: Floats) -> Solution:
        return Solution(theta[: self.split], theta[self.split : -2], theta[-2:])

    def apply(self, theta: Floats) -> Floats:
        f_a, f_b = compute_decisions(self.problem, self.unpack_solution(theta))[
            :, self.sample_indices
        ]
        return np.asarray(self.coefficients_a * f_a + self.coefficients_b * f_b)

    def apply_transpose(self, values: Floats) -> Floats:
        g_a, g_b = (
            self._sum_by_sample(values * self.coefficients_a),
            self._sum_by_sample(values * self.coefficients_b),
        )
        return np.concatenate([g_a @ self.problem.a, g_b @ self.problem.b, [g_a.sum(), g_b.sum()]])

    def build_normal_matrix(self, weights: Floats) -> Floats:
        """Return the matrix of the normal equations. Only its upper triangle is valid."""
        a, b, split = self.problem.a, self.problem.b, self.split
        matrix = np.zeros((self.size, self.size))
        for view, coefficients, block in (
            (a, self.coefficients_a, np.s_[:split]),
            (b, self.coefficients_b, np.s_[split:-2]),
        ):
            scaled = view * np.sqrt(self._sum_by_sample(weights * coefficients**2))[:, None]
            matrix[block, block] = scaled.T @ scaled
        coupling = self._sum_by_sample(weights * self.coefficients_a * self.coefficients_b)
        if coupling.any():
            matrix[:split, split:-2] = (a.T * coupling) @ b
        matrix[:, -2] = self.apply_transpose(weights * self.coefficients_a)
        matrix[:, -1] = self.apply_transpose(weights * self.coefficients_b)
        matrix[np.diag_indices(self.size)] += np.where(self.penalised, 1, 1e-30)
        return matrix

    def _sum_by_sample(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self.sample_indices, values, len(self.problem.y)), np.float64)


def solve_by_interior_point(
    problem: Problem, tolerance: float, check_cancelled: CancellationCheck
) -> Solution:
    """Solve until the duality gap is below `tolerance`, relative to the objective."""
    hinges = _HingeSystem(problem)
    theta = np.zeros(hinges.size)
    # Per hinge: the multiplier and cost minus multiplier; the surplus and the violation.
    duals, slacks = np.stack([hinges.costs / 2] * 2), np.ones((2, len(hinges.costs)))
    best_theta, best_objective = theta, np.inf
    for _ in range(_MAX_STEPS):
        value = compute_objective(problem, hinges.unpack_solution(theta))
        if value < best_objective:
            best_theta, best_objective = theta, value
        if np.vdot(duals, slacks) < 0.01 * tolerance * best_objective:
            break
        d_theta, d_duals, d_slacks = _compute_newton_step(hinges, theta, duals, slacks)
        step_length = 0.99 * min(
            _compute_max_step(duals, d_duals), _compute_max_step(slacks, d_slacks)
        )
        theta = theta + step_length * d_theta
        duals, slacks = duals + step_length * d_duals, slacks + step_length * d_slacks
        check_cancelled()
    return hinges.unpack_solution(best_theta)


def _compute_newton_step(
    hinges: _HingeSystem, theta: Floats, duals: Floats, slacks: Floats
) -> tuple[Floats, Floats, Floats]:
    """Mehrotra's predictor and corrector, from one factorisation."""
    weights = 1 / (slacks / duals).sum(axis=0)
    factor = _factorize(hinges.build_normal_matrix(weights))
    gradient = theta * hinges.penalised - hinges.apply_transpose(duals[0])
    violation = hinges.targets - hinges.apply(theta)

    def solve_direction(products: Floats) -> tuple[Floats, Floats, Floats]:
        residual = violation + products[0] / duals[0] - products[1] / duals[1]
        d_theta = cho_solve(factor, hinges.apply_transpose(weights * residual) - gradient)
        d_duals = np.outer([1, -1], weights * (residual - hinges.apply(d_theta)))
        return d_theta, d_duals, (products - slacks * d_duals) / duals - slacks

    _, d_duals, d_slacks = solve_direction(np.zeros_like(duals))
    step_length = min(_compute_max_step(duals, d_duals), _compute_max_step(slacks, d_slacks))
    current_gap = (duals * slacks).mean()
    predicted_gap = ((duals + step_length * d_duals) * (slacks + step_length * d_slacks)).mean()
    return solve_direction(
        current_gap * (predicted_gap / current_gap) ** 3 - step_length * d_duals * d_slacks
    )


def _factorize(matrix: Floats) -> tuple[Floats, bool]:
    """Return the Cholesky factor, adding diagonal jitter if rounding made `matrix` indefinite."""
    jitter = 1e-15
    while True:
        try:
            triangle, lower = cho_factor(matrix)
            return triangle, lower
        except LinAlgError:
            jitter *= 10
            matrix[np.diag_indices(len(matrix))] *= 1 + jitter


def _compute_max_step(values: Floats, change: Floats) -> float:
    """Return the longest step, up to 1, that keeps all values positive."""
    return float(1 / max(1, (-change / values).max()))
