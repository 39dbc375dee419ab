"""One binary SVM-2K problem (equations 7 and 8 of Meng et al., 2011).

    minimise  (|w_a|^2 + |w_b|^2) / 2 + sum over samples of
              C_a max(0, 1 - y f_a) + C_b max(0, 1 - y f_b) + D max(0, |f_a - f_b| - epsilon)

Here f = <w, x> + b in each view, and the biases are not penalised.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
CancellationCheck = Callable[[], None]
"""Called periodically by the solvers. It raises an exception to stop them."""


class Problem(NamedTuple):
    a: Floats
    b: Floats
    """The views, (samples, features), C-contiguous."""
    y: Floats
    """-1 or 1."""
    costs: Floats
    """(3, samples): each sample's C_a, C_b and D."""
    epsilon: float


class Solution(NamedTuple):
    w_a: Floats
    w_b: Floats
    bias: Floats
    """(2,)"""


def compute_decisions(problem: Problem, solution: Solution) -> Floats:
    """Return each view's decision values: (2, samples)."""
    return np.stack([problem.a @ solution.w_a, problem.b @ solution.w_b]) + solution.bias[:, None]


def compute_objective(problem: Problem, solution: Solution) -> float:
    """Return the primal objective at `solution`."""
    f = compute_decisions(problem, solution)
    violations = np.vstack([1 - problem.y * f, np.abs(f[0] - f[1]) - problem.epsilon])
    penalty = np.vdot(problem.costs, np.maximum(violations, 0))
    return float((solution.w_a @ solution.w_a + solution.w_b @ solution.w_b) / 2 + penalty)


def centre_biases(problem: Problem, solution: Solution) -> Solution:
    """Move each bias to the midpoint of its optimal interval, as libsvm does."""
    f, bias, y = compute_decisions(problem, solution), solution.bias.copy(), problem.y
    for view in (0, 1):
        hinge_costs, coupling_costs, differences = (
            problem.costs[view],
            problem.costs[2],
            f[1 - view] - f[view],
        )
        if not hinge_costs.any():
            continue
        # As the bias grows, the objective's slope increases at each of these breakpoints.
        breakpoints = np.concatenate(
            [y - f[view], differences - problem.epsilon, differences + problem.epsilon]
        )
        order = breakpoints.argsort()
        slopes = np.concatenate([hinge_costs, coupling_costs, coupling_costs])[order].cumsum()
        zero_slope = hinge_costs[y > 0].sum() + coupling_costs.sum()
        bounds = slopes.searchsorted([zero_slope * (1 - 1e-12), zero_slope * (1 + 1e-12)])
        shift = breakpoints[order[bounds.clip(max=len(order) - 1)]].mean()
        bias[view] += shift
        f[view] += shift
    return solution._replace(bias=bias)
