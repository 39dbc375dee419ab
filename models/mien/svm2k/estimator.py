"""SVM-2K as a scikit-learn classifier."""

import math
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_array, check_scalar
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from mien.svm2k.problem import Floats
from mien.svm2k.solver import solve_one_vs_rest

# The type, the bounds, and which bounds are inclusive.
_PARAMETER_RANGES: dict[str, tuple[type, float, float, str]] = {
    "split": (Integral, 1, math.inf, "left"),
    "C_a": (Real, 0, math.inf, "neither"),
    "C_b": (Real, 0, math.inf, "neither"),
    "D": (Real, 0, math.inf, "left"),
    "epsilon": (Real, 0, math.inf, "left"),
    "weight_a": (Real, 0, 1, "both"),
    "tol": (Real, 0, 1, "neither"),
}


class SVM2K(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Two linear SVMs solved as one problem, with a penalty on their disagreement.

    For two classes it minimises, over both views' weights and unpenalised biases,

        (|w_a|^2 + |w_b|^2) / 2 + C_a sum(max(0, 1 - y f_a)) + C_b sum(max(0, 1 - y f_b))
                                + D sum(max(0, |f_a - f_b| - epsilon))

    More classes are fitted one-vs-rest. See Meng, Romera-Paredes and Bianchi-Berthouze (2011).

    Parameters
    ----------
    split : int
        Columns before this index are view A, and the others are view B.
    C_a, C_b : float
        Each view's penalty for a margin violation. Positive.
    D : float
        The penalty for disagreement between the views. 0 gives two independent SVMs.
    epsilon : float
        The disagreement that is not penalised.
    weight_a : float
        The weight of view A in the decision, from 0 to 1.
    class_weight : dict, "balanced" or None
        Multiplies C_a, C_b and D for the samples of each class.
    tol : float
        The bound on the objective's relative error, between 0 and 1.

    Attributes
    ----------
    coef_a_, coef_b_ : (problems, columns of the view) arrays
        There is one problem per class, or a single one for two classes.
    intercept_a_, intercept_b_ : (problems,) arrays
    coef_, intercept_ : arrays
        The decision as one linear function of all columns.
    """

    def __init__(
        self,
        split: int,
        C_a: float = 1,
        C_b: float = 1,
        D: float = 0.005,
        epsilon: float = 0.001,
        *,
        weight_a: float = 0.5,
        class_weight: dict[Any, float] | str | None = None,
        tol: float = 1e-5,
    ) -> None:
        self.split = split
        self.C_a = C_a
        self.C_b = C_b
        self.D = D
        self.epsilon = epsilon
        self.weight_a = weight_a
        self.class_weight = class_weight
        self.tol = tol

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to (samples, features) `X` and (samples,) labels `y`.

        Raises `ValueError` for an invalid parameter or input, or fewer than two classes.
        """
        self._check_parameters()
        features, labels = validate_data(self, X, y, dtype=[np.float64, np.float32])
        check_classification_targets(labels)
        if self.split >= features.shape[1]:
            raise ValueError(
                f"split={self.split} leaves view B empty: X has {features.shape[1]} feature(s)."
            )
        weights = _validate_sample_weight(sample_weight, len(features))
        if not weights.all():
            features, labels, weights = (
                features[weights > 0],
                labels[weights > 0],
                weights[weights > 0],
            )
        self.classes_, label_indices = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("SVM2K needs at least two classes with weight, and y has 1 class.")
        class_weights = compute_class_weight(
            self.class_weight, classes=self.classes_, y=labels, sample_weight=weights
        )
        if not ((class_weights > 0) & np.isfinite(class_weights)).all():
            raise ValueError(f"class_weight must be positive and finite; got {self.class_weight}.")
        positive_masks = label_indices == np.arange(len(self.classes_))[:, None]
        a, b = solve_one_vs_rest(
            (features[:, : self.split], features[:, self.split :]),
            positive_masks[1:] if len(positive_masks) == 2 else positive_masks,
            np.outer([self.C_a, self.C_b, self.D], weights * class_weights[label_indices]),
            float(self.epsilon),
            self.tol,
        )
        (self.coef_a_, self.intercept_a_), (self.coef_b_, self.intercept_b_) = a, b
        self.coef_ = np.hstack([self.weight_a * a.weights, (1 - self.weight_a) * b.weights])
        self.intercept_ = self.weight_a * a.bias + (1 - self.weight_a) * b.bias
        return self

    def decision_function(self, X: ArrayLike) -> Floats:
        """Return (samples, classes) decisions, or if binary (samples,), positive for class 1."""
        check_is_fitted(self)
        scores: Floats = validate_data(self, X, reset=False) @ self.coef_.T + self.intercept_
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return the (samples,) classes with the highest decision values."""
        scores = self.decision_function(X)
        label_indices = (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)
        return np.asarray(self.classes_[label_indices])

    def _check_parameters(self) -> None:
        for name, (number_type, low, high, inclusive) in _PARAMETER_RANGES.items():
            value = getattr(self, name)
            if not isinstance(value, number_type) or value != value:
                raise ValueError(
                    f"{name} must be a number of type {number_type.__name__}; got {value!r}."
                )
            check_scalar(
                value, name, number_type, min_val=low, max_val=high, include_boundaries=inclusive
            )


def _validate_sample_weight(sample_weight: ArrayLike | None, sample_count: int) -> Floats:
    """Return (samples,) non-negative weights from None, a scalar or an array."""
    if sample_weight is None or isinstance(sample_weight, Real):
        sample_weight = np.full(sample_count, 1 if sample_weight is None else sample_weight)
    weights: Floats = check_array(
        sample_weight,
        dtype=np.float64,
        ensure_2d=False,
        ensure_non_negative=True,
        input_name="sample_weight",
    )
    if weights.shape != (sample_count,):
        raise ValueError(f"sample_weight must have shape ({sample_count},); got {weights.shape}.")
    if not weights.any():
        raise ValueError("sample_weight must contain at least one non-zero weight.")
    return weights
