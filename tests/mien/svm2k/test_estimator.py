import clarabel
import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import estimator_checks_generator

from mien import SVM2K
from mien.svm2k.descent import solve_by_coordinate_descent
from mien.svm2k.interior import solve_by_interior_point
from mien.svm2k.problem import Problem, compute_objective


def solve_reference_qp(a, b, y, C_a=1, C_b=1, D=0.005, epsilon=0.001):
    """Minimise equation 7 with a QP solver. Variables: w_a, b_a, w_b, b_b, three slacks."""
    n, eye = len(y), sparse.eye(len(y))
    a, b = np.c_[a, np.ones(n)], np.c_[b, np.ones(n)]
    rows = sparse.bmat(
        [
            [-y[:, None] * a, None, -eye, None, None],
            [None, -y[:, None] * b, None, -eye, None],
            [a, -b, None, None, -eye],
            [-a, b, None, None, -eye],
            [None, None, -eye, None, None],
            [None, None, None, -eye, None],
            [None, None, None, None, -eye],
        ],
        format="csc",
    )
    bounds = np.repeat([-1, -1, epsilon, epsilon, 0, 0, 0], n).astype(float)
    squared = np.r_[np.ones(a.shape[1] - 1), 0, np.ones(b.shape[1] - 1), 0, np.zeros(3 * n)]
    linear = np.r_[np.zeros(a.shape[1] + b.shape[1]), np.repeat([C_a, C_b, D], n)]
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.tol_gap_abs = False, 1e-14
    cones = [clarabel.NonnegativeConeT(7 * n)]
    quadratic = sparse.diags(squared, format="csc")
    return clarabel.DefaultSolver(quadratic, linear, rows, bounds, cones, settings).solve().obj_val


def compute_fitted_objective(a, b, y, **hyperparameters):
    svm = SVM2K(a.shape[1], **hyperparameters).fit(np.c_[a, b], y)
    f_a = a @ svm.coef_a_[0] + svm.intercept_a_[0]
    f_b = b @ svm.coef_b_[0] + svm.intercept_b_[0]
    return (
        ((svm.coef_a_**2).sum() + (svm.coef_b_**2).sum()) / 2
        + svm.C_a * np.maximum(1 - y * f_a, 0).sum()
        + svm.C_b * np.maximum(1 - y * f_b, 0).sum()
        + svm.D * np.maximum(np.abs(f_a - f_b) - svm.epsilon, 0).sum()
    )


def make_two_views(seed, n=40, feature_counts=(5, 3), separation=0.5):
    rng = np.random.default_rng(seed)
    y = np.r_[1.0, -1.0, rng.choice([-1.0, 1.0], n - 2)]
    a, b = (
        rng.normal(size=(n, d)) + separation * np.outer(y, rng.normal(size=d))
        for d in feature_counts
    )
    return a, b, y


def make_random_problem(seed):
    rng = np.random.default_rng(seed)
    a, b, y = make_two_views(seed, rng.integers(4, 50), rng.choice([1, 3, 10, 110], 2))
    scale_a, scale_b, C_a, C_b = 10 ** rng.uniform(-2, 2, 4)
    D, epsilon = rng.choice([0, 0.005, 0.3, 5, 100]), rng.choice([0, 0.001, 0.1, 2])
    return (a * scale_a + 3, b * scale_b, y), {"C_a": C_a, "C_b": C_b, "D": D, "epsilon": epsilon}


@pytest.mark.parametrize("seed", range(30))
def test_objective_matches_a_qp_solver_on_random_problems(seed):
    data, hyperparameters = make_random_problem(seed)
    assert compute_fitted_objective(*data, **hyperparameters) == pytest.approx(
        solve_reference_qp(*data, **hyperparameters), rel=3e-4
    )


DEGENERATE_CASES = {
    "a blank view": lambda a, b, y: (a, 0 * b, y),
    "two constant views": lambda a, b, y: (0 * a + 7, 0 * b - 1, y),
    "identical views": lambda a, b, y: (a, a, y),
    "each sample with both labels": lambda a, b, y: (np.r_[a, a], np.r_[b, b], np.r_[y, -y]),
    "repeated samples": lambda a, b, y: (np.r_[a, a], np.r_[b, b], np.r_[y, y]),
    "one positive": lambda a, b, y: (a, b, np.r_[1.0, -np.ones(len(y) - 1)]),
    "two samples": lambda a, b, y: (a[:2], b[:2], y[:2]),
    "rank one": lambda a, b, y: (np.outer(a[:, 0], np.ones(90)), b, y),
    "unequal scales": lambda a, b, y: (a * 1e4, b * 1e-4, y),
    "far from the origin": lambda a, b, y: (a + 1e3, b - 1e3, y),
    "widely separated": lambda a, b, y: (a + 100 * y[:, None], b - 100 * y[:, None], y),
}


@pytest.mark.parametrize("D", [0, 0.005, 50])
@pytest.mark.parametrize("case", DEGENERATE_CASES)
def test_objective_matches_a_qp_solver_on_degenerate_problems(case, D):
    data = DEGENERATE_CASES[case](*make_two_views(1))
    assert compute_fitted_objective(*data, D=D) == pytest.approx(
        solve_reference_qp(*data, D=D), rel=3e-4
    )


def test_each_solver_reaches_the_minimum():
    a, b, y = make_two_views(2)
    problem = Problem(a, b, y, np.outer([1, 2, 0.3], np.ones(len(y))), 0.01)
    minimum = pytest.approx(solve_reference_qp(a, b, y, 1, 2, 0.3, 0.01), rel=1e-5)
    assert (
        compute_objective(problem, solve_by_coordinate_descent(problem, 1e-6, 1e9, lambda: None))
        == minimum
    )
    assert (
        compute_objective(problem, solve_by_interior_point(problem, 1e-6, lambda: None)) == minimum
    )


@pytest.mark.parametrize(
    ("C", "class_weight"), [(1e-4, None), (0.1, None), (1, None), (1, "balanced"), (0.3, {1: 3})]
)
def test_without_coupling_each_view_is_an_ordinary_svm(C, class_weight):
    a, b, y = make_two_views(3, n=60)
    svm = SVM2K(5, C, 2 * C, D=0, class_weight=class_weight).fit(np.c_[a, b], y)
    separate_decisions = [
        SVC(kernel="linear", C=cost, class_weight=class_weight, tol=1e-4)
        .fit(view, y)
        .decision_function(view)
        for view, cost in ((a, C), (b, 2 * C))
    ]
    assert svm.decision_function(np.c_[a, b]) == pytest.approx(
        np.mean(separate_decisions, axis=0), abs=5e-3
    )


def test_coupling_makes_the_views_agree():
    a, b, y = make_two_views(4)

    def compute_disagreement(D):
        svm = SVM2K(5, D=D).fit(np.c_[a, b], y)
        f_a, f_b = a @ svm.coef_a_.T + svm.intercept_a_, b @ svm.coef_b_.T + svm.intercept_b_
        return np.abs(f_a - f_b).mean()

    assert (
        compute_disagreement(0)
        > compute_disagreement(0.1)
        > compute_disagreement(1)
        > compute_disagreement(100)
    )


def test_multiclass_is_one_vs_rest_and_supports_grid_search():
    rng = np.random.default_rng(5)
    label_indices = np.arange(60) % 3
    names = np.array(["fear", "joy", "relief"])[label_indices]
    features = rng.normal(size=(60, 6)) + 3 * np.tile(np.eye(3)[label_indices], 2)
    search = GridSearchCV(SVM2K(3), {"D": [0, 0.1], "weight_a": [0.3, 0.5]}, cv=3).fit(
        features, names
    )
    assert search.best_score_ > 0.9
    joy = clone(search.best_estimator_).fit(features, names == "joy")
    assert search.decision_function(features)[:, 1] == pytest.approx(
        joy.decision_function(features)
    )


def test_follows_scikit_learns_conventions():
    for estimator, check in estimator_checks_generator(SVM2K(1, tol=1e-10), mark=None):
        if "array_api" not in check.func.__name__:
            check(estimator)


@pytest.mark.parametrize(
    "parameters",
    [
        {"split": 0},
        {"split": 8},
        {"split": 1.5},
        {"C_a": 0},
        {"C_b": np.inf},
        {"D": -1},
        {"D": "1"},
        {"epsilon": np.nan},
        {"weight_a": 1.1},
        {"tol": 1},
        {"class_weight": {1: 0}},
        {"class_weight": "equal"},
    ],
)
def test_invalid_parameter_error_names_the_parameter(parameters):
    a, b, y = make_two_views(6)
    with pytest.raises(ValueError, match=next(iter(parameters))):
        SVM2K(**{"split": 5, **parameters}).fit(np.c_[a, b], y)
