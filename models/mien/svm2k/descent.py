"""The primary solver: block coordinate descent on the dual, with the biases as multipliers.

Each sample has three dual variables: alpha_a in [0, C_a], alpha_b in [0, C_b] and beta in [-D, D].
It adds g_a = y alpha_a - beta times its features to w_a, and g_b = y alpha_b + beta to w_b. Free
biases require that each view's g sum to zero, which an augmented Lagrangian enforces, as in the
paper's own solver.
"""

import numpy as np
from numpy.typing import NDArray

from mien.core.jit import jit_compile
from mien.svm2k.problem import CancellationCheck, Floats, Problem, Solution

# Multiply-adds between two calls of `check_cancelled`: about a tenth of a second.
_OPERATIONS_PER_CHECK = 2e8
_SWEEPS_PER_GAP_TEST = 12


def solve_by_coordinate_descent(
    problem: Problem, tolerance: float, max_operations: float, check_cancelled: CancellationCheck
) -> Solution | None:
    """Solve to a relative duality gap of `tolerance`.

    Returns None if that takes more than `max_operations` multiply-adds.
    """
    a, b, y, costs, epsilon = problem
    norms = np.stack([np.einsum("ij,ij->i", view, view) for view in (a, b)])
    rho = 0.1 * norms.mean(axis=1) + 1 / costs[:2].sum()
    solution = Solution(np.zeros(a.shape[1]), np.zeros(b.shape[1]), np.zeros(2))
    duals, dual_sums, curvature = np.zeros((3, len(y))), np.zeros(2), norms + rho[:, None]
    random_state = np.ones(1, np.uint64)
    while max_operations > 0:
        operations = min(max_operations, _OPERATIONS_PER_CHECK)
        if _run_sweeps(
            a,
            b,
            y,
            costs,
            epsilon,
            *solution,
            duals,
            dual_sums,
            curvature,
            rho,
            random_state,
            tolerance,
            operations,
        ):
            return solution
        max_operations -= operations
        check_cancelled()
    return None


@jit_compile
def _run_sweeps(
    a: Floats, b: Floats, y: Floats, costs: Floats, epsilon: float,
    w_a: Floats, w_b: Floats, bias: Floats,
    duals: Floats, dual_sums: Floats, curvature: Floats, rho: Floats,
    random_state: NDArray[np.uint64], tolerance: float, operations: float,
) -> bool:  # fmt: skip
    order = np.arange(len(y))
    while operations > 0:
        # A sweep over all samples, then sweeps over those whose variables still change.
        active_count = len(y)
        for _ in range(_SWEEPS_PER_GAP_TEST):
            _shuffle(order[:active_count], random_state)
            operations -= active_count * (len(w_a) + len(w_b) + 100)
            changed_count = 0
            for index in range(active_count):
                i = order[index]
                g_a, g_b = y[i] * duals[0, i] - duals[2, i], y[i] * duals[1, i] + duals[2, i]
                q_a, q_b = curvature[0, i], curvature[1, i]
                # The decisions as they would be without this sample.
                u_a = _dot(a[i], w_a) + bias[0] + rho[0] * dual_sums[0] - q_a * g_a
                u_b = _dot(b[i], w_b) + bias[1] + rho[1] * dual_sums[1] - q_b * g_b
                alpha_a, alpha_b, beta = _optimize_block(
                    y[i], u_a, u_b, q_a, q_b, costs[0, i], costs[1, i], costs[2, i], epsilon
                )
                duals[0, i], duals[1, i], duals[2, i] = alpha_a, alpha_b, beta
                step_a, step_b = y[i] * alpha_a - beta - g_a, y[i] * alpha_b + beta - g_b
                _add_scaled(w_a, step_a, a[i])
                _add_scaled(w_b, step_b, b[i])
                dual_sums[0] += step_a
                dual_sums[1] += step_b
                if step_a != 0 or step_b != 0:
                    order[index], order[changed_count] = order[changed_count], i
                    changed_count += 1
            active_count = changed_count
            bias[0] += rho[0] * dual_sums[0]
            bias[1] += rho[1] * dual_sums[1]
        if _has_converged(a, b, y, costs, epsilon, w_a, w_b, bias, duals, dual_sums, tolerance):
            return True
    return False


@jit_compile
def _optimize_block(
    y: float, u_a: float, u_b: float, q_a: float, q_b: float,
    c_a: float, c_b: float, d: float, epsilon: float,
) -> tuple[float, float, float]:  # fmt: skip
    """Return one sample's optimal alphas (closed form given beta) and beta (by bisection)."""
    unclipped_a, unclipped_b = (1 - y * u_a) / q_a, (1 - y * u_b) / q_b

    def compute_alphas(beta: float) -> tuple[float, float]:
        return min(max(unclipped_a + y * beta, 0.0), c_a), min(
            max(unclipped_b - y * beta, 0.0), c_b
        )

    def compute_difference(beta: float) -> float:
        """Return f_a - f_b, which decreases with beta."""
        alpha_a, alpha_b = compute_alphas(beta)
        return u_a + q_a * (y * alpha_a - beta) - u_b - q_b * (y * alpha_b + beta)

    beta = 0.0
    if d > 0 and abs(compute_difference(0.0)) > epsilon:
        sign = 1.0 if compute_difference(0.0) > 0 else -1.0
        low, high = 0.0, d
        if sign * compute_difference(sign * d) < epsilon:
            while high - low > 1e-10 * high:
                middle = (low + high) / 2
                if sign * compute_difference(sign * middle) > epsilon:
                    low = middle
                else:
                    high = middle
        beta = sign * high
    alpha_a, alpha_b = compute_alphas(beta)
    return alpha_a, alpha_b, beta


@jit_compile
def _has_converged(
    a: Floats, b: Floats, y: Floats, costs: Floats, epsilon: float,
    w_a: Floats, w_b: Floats, bias: Floats, duals: Floats, dual_sums: Floats, tolerance: float,
) -> bool:  # fmt: skip
    squared_norm = _dot(w_a, w_a) + _dot(w_b, w_b)
    primal, dual = squared_norm / 2, -squared_norm / 2
    for i in range(len(y)):
        f_a, f_b = _dot(a[i], w_a) + bias[0], _dot(b[i], w_b) + bias[1]
        primal += costs[0, i] * max(1 - y[i] * f_a, 0) + costs[1, i] * max(1 - y[i] * f_b, 0)
        primal += costs[2, i] * max(abs(f_a - f_b) - epsilon, 0)
        dual += duals[0, i] + duals[1, i] - epsilon * abs(duals[2, i])
    # Non-zero dual sums loosen the bound by their product with the optimal biases.
    infeasibility = abs(dual_sums[0]) * (abs(bias[0]) + 1) + abs(dual_sums[1]) * (abs(bias[1]) + 1)
    return bool(primal - dual + infeasibility <= tolerance * primal)


@jit_compile(reorder=True)
def _dot(x: Floats, w: Floats) -> float:
    total = 0.0
    for k in range(len(x)):
        total += x[k] * w[k]
    return total


@jit_compile
def _add_scaled(w: Floats, step: float, x: Floats) -> None:
    if step != 0:
        for k in range(len(x)):
            w[k] += step * x[k]


@jit_compile
def _shuffle(order: NDArray[np.int64], random_state: NDArray[np.uint64]) -> None:
    """Shuffle in place with a private generator, so that a fit is reproducible in any thread."""
    for last in range(len(order) - 1, 0, -1):
        random_state[0] = random_state[0] * np.uint64(6364136223846793005) + np.uint64(1)
        other = np.int64(random_state[0] >> np.uint64(33)) % (last + 1)
        order[last], order[other] = order[other], order[last]
