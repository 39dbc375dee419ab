"""The fit of `Calibration`, on FER+'s Training part alone."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax
from sklearn.linear_model import LogisticRegression

from mien.emotion.schema import EMOTIONS
from mien.networks.calibration import Calibration, stack_features
from mien.networks.expression import convert_fer_crops
from mien.networks.face import FER2013_HEAD, FERPLUS_HEAD, run_face_network
from training.ferplus import CLASS_COUNT, VotedFaces
from training.geometry import Array

_BLENDSHAPE_FEATURES, _POSE_FEATURES = slice(22, 74), slice(74, 76)
_MAX_FACES_PER_CLASS = 2200
# FER+ would give its own head all the weight, but the others read faint and posed faces better.
_FERPLUS_WEIGHT, _FER2013_WEIGHT, _BLENDSHAPE_WEIGHT = 0.65, 0.45, 0.2
_BLENDSHAPE_PENALTY, _POSE_PENALTY = 0.4, 2
# Rare classes are favoured until the tuning accuracy is this far below that of the FER+ head.
_MAX_ACCURACY_LOSS = 0.017
# In video the network misses fear and anger most, and its false alarms at rest are sadness.
_EXTRA_CLASS_WEIGHTS = {"fear": 4, "anger": 1.5, "sadness": 0.85}


def compute_features(faces: VotedFaces) -> Array:
    outputs = run_face_network(convert_fer_crops(faces.images))
    blendshapes = expit(outputs.blendshape_logits)
    return stack_features(outputs.expression_logits, blendshapes, outputs.landmarks).astype(float)


def fit_calibration(train: VotedFaces, tuning: VotedFaces) -> Calibration:
    """Fit the blendshape and pose terms on `train`, and the scale and biases on `tuning`."""
    keep_probability = _MAX_FACES_PER_CLASS / np.bincount(train.labels)[train.labels]
    train = train[np.random.default_rng(0).random(len(train.images)) < keep_probability]
    features, tuning_features = compute_features(train), compute_features(tuning)
    weights, offset = _combine_heads(features, train.labels)
    weights[_POSE_FEATURES] = -_fit_pose_prior(features[:, _POSE_FEATURES], train.labels)
    logits = Calibration(weights, offset).compute_logits(tuning_features)
    head_accuracy = np.mean(tuning_features[:, FERPLUS_HEAD].argmax(axis=1) == tuning.labels)
    for balance in np.arange(1, -0.01, -0.05):
        scale, bias = _fit_scale_and_bias(logits, tuning.labels, balance)
        accuracy = np.mean((scale * logits + bias).argmax(axis=1) == tuning.labels)
        if accuracy >= head_accuracy - _MAX_ACCURACY_LOSS:
            break
    print(f"tuning accuracy {accuracy:.3f}, FER+ head {head_accuracy:.3f}, balance {balance:.2f}")
    return Calibration(scale * weights, scale * offset + bias)


def _combine_heads(features: Array, labels: Array) -> tuple[Array, Array]:
    """Return weights (76, 8) and offsets (8,) that mix two heads and a blendshape classifier."""
    shared_count = CLASS_COUNT - 1
    centring = np.eye(CLASS_COUNT) - (np.arange(CLASS_COUNT) < shared_count)[:, None] / shared_count
    weights = np.zeros((features.shape[1], CLASS_COUNT))
    # FER2013 has no contempt, so that logit comes from the FER+ head at the weight of both.
    weights[FERPLUS_HEAD] = centring * ([_FERPLUS_WEIGHT] * shared_count + [1])
    weights[FER2013_HEAD, :-1] = _FER2013_WEIGHT * centring[:-1, :-1]
    classifier = LogisticRegression(
        alpha=_BLENDSHAPE_PENALTY, class_weight="balanced", max_iter=500
    )
    classifier.fit(features[:, _BLENDSHAPE_FEATURES], labels)
    weights[_BLENDSHAPE_FEATURES] = _BLENDSHAPE_WEIGHT * classifier.coef_.T
    return weights - weights.mean(axis=1, keepdims=True), _BLENDSHAPE_WEIGHT * classifier.intercept_


def _fit_pose_prior(pose_terms: Array, labels: Array) -> Array:
    """Return (2, 8): how each pose term changes each label's log frequency in the training data.

    The network has learned these priors: on the web a turned face is seldom afraid, and a lowered
    one is often sad.
    """
    classifier = LogisticRegression(alpha=_POSE_PENALTY, max_iter=500).fit(pose_terms, labels)
    return np.asarray(classifier.coef_.T)


def _fit_scale_and_bias(logits: Array, labels: Array, balance: float) -> tuple[float, Array]:
    """Minimise the cross-entropy. At `balance` 1 all classes count equally, at 0 all faces."""
    class_weights = np.bincount(labels) ** -balance
    class_weights *= [_EXTRA_CLASS_WEIGHTS.get(label, 1) for label in EMOTIONS]
    weights = class_weights[labels] / class_weights[labels].sum()

    def compute_loss(parameters: Array) -> float:
        log_scores = log_softmax(parameters[0] * logits + parameters[1:], axis=1)
        return float(-weights @ log_scores[np.arange(len(labels)), labels])

    parameters = minimize(compute_loss, np.eye(1 + CLASS_COUNT)[0]).x
    return parameters[0], parameters[1:]
