"""The calibrated method: the paper's SVMs, fitted to labelled spans of one recording.

An SVM can separate any two spans of a recording by posture or drift. A stream is therefore used
only if, on held-out time blocks, the distance between calm and stressed clearly exceeds that of a
control: the first half of the calm spans against the second.
"""

from typing import NamedTuple

import numpy as np

from mien.core.arrays import Array
from mien.core.spans import Span
from mien.signals.filters import WindowFilter
from mien.stress.conditions import POSE_TOLERANCE_DEGREES
from mien.stress.extraction.superpixels import NON_NOSE_FEATURES
from mien.stress.methods.fusion import MethodOutput, fit_fusion, smooth_finite_values
from mien.stress.methods.svm import (
    SOURCES,
    Source,
    compute_feature_scale,
    fit_svm,
    iter_svm_inputs,
    make_time_block_masks,
    sample_evenly,
    score_source,
)
from mien.stress.pairing import AlignedPair, InconclusiveError
from mien.stress.schema import StreamCheck, Validation

_BLOCK_COUNT = 5
_MIN_CLASS_SECONDS = 8.0
_MAX_CLASS_FRAMES = 200
_MIN_USABLE_FRACTION = 0.5
_MIN_ACCURACY, _MIN_SEPARATION = 0.8, 3.0
# The minimum scale of a thermal feature, in degrees C or as a fraction of the contrast.
_THERMAL_NOISE_FLOOR = {"celsius": 0.06, "relative": 0.007}
# The scale rises by one floor for this many degrees of pose between the calm and stressed spans.
# The nose is located by its own texture, so the pose affects it least.
_DEGREES_PER_NOISE_FLOOR = np.where(NON_NOSE_FEATURES, 0.4, 1.5)
# LBP histograms separate any two poses, so they are unusable beyond this difference.
_MAX_RGB_POSE_DEGREES = 4.0
# The minimum scale of a rate, per minute: about its variation at rest.
_RATE_NOISE_FLOOR = {"pulse": 3.0, "breathing": 1.5}


class _CrossValidation(NamedTuple):
    scores: Array
    """Filtered scores, each from the SVM that was fitted without its block."""
    accuracy: float
    projections: Array
    """Shape (blocks, features). Maps a feature difference to a distance along an SVM's normal."""
    distances: Array
    """Shape (blocks,). The distance between the two classes in each held-out block."""


def score_calibrated(pair: AlignedPair, calm: list[Span], stressed: list[Span]) -> MethodOutput:
    """Fit one SVM per source to the `calm` and `stressed` spans, in seconds, and score all rows.

    Raises `InconclusiveError` if the spans are too short or no source outperforms the control.
    """
    masks = {
        "calm": pair.select_spans(calm, "calm"),
        "stressed": pair.select_spans(stressed, "stressed"),
    }
    for name, mask in masks.items():
        seconds = mask.sum() * pair.frame_interval
        if seconds < _MIN_CLASS_SECONDS - pair.frame_interval or mask.sum() < 2 * _BLOCK_COUNT:
            raise InconclusiveError(
                f"The {name} spans are too short to calibrate on: they have {seconds:.1f} s of "
                f"usable frames and need {_MIN_CLASS_SECONDS:g} s."
            )
    samples = [sample_evenly(np.flatnonzero(mask), _MAX_CLASS_FRAMES) for mask in masks.values()]
    rows = np.sort(np.concatenate(samples))
    time, labels = pair.valid_times[rows], masks["stressed"][rows]
    checks: dict[str, StreamCheck] = {}
    held_out_scores: dict[str, Array] = {}
    stream_scores: dict[str, Array] = {}
    for source in SOURCES:
        features = np.concatenate(list(iter_svm_inputs(pair, source, rows, centred=True)))
        is_usable = np.isfinite(features[:, 0])
        if min(is_usable[labels].mean(), is_usable[~labels].mean()) < _MIN_USABLE_FRACTION:
            continue
        features, usable_labels = features[is_usable], labels[is_usable]
        if np.bincount(usable_labels).min() < 2 * _BLOCK_COUNT:
            continue
        class_means = np.array([features[usable_labels == label].mean(axis=0) for label in (0, 1)])
        scale = compute_feature_scale(features - class_means[usable_labels.astype(int)])
        scale = scale.clip(_get_noise_floor(pair, source, rows, labels))
        arguments = features, usable_labels, time[is_usable], scale
        observed = _cross_validate(*arguments)
        checks[source] = check = _compare_with_control(observed, *arguments)
        held_out_scores[source] = np.zeros(len(rows))
        held_out_scores[source][is_usable] = observed.scores * _is_discriminative(check)
        svm = fit_svm(features, usable_labels, scale)
        raw_scores = score_source(pair, source, svm, centred=True)
        if source == "thermal":
            raw_scores = pair.remove_pose_effect(raw_scores, masks["calm"])
        stream_scores[source] = smooth_finite_values(pair.valid_times, raw_scores)
    fusion = fit_fusion(held_out_scores, labels)
    for name, check in checks.items():
        check.weight = round(fusion.weights[name], 3)
    validation = Validation(**checks)
    if not any(map(_is_discriminative, checks.values())):
        raise InconclusiveError(
            "The calm and stressed spans differ no more than the calm spans differ among "
            "themselves, so posture or drift could explain it.",
            validation,
        )
    return MethodOutput(stream_scores, fusion.fuse_scores(stream_scores), validation=validation)


def _get_noise_floor(
    pair: AlignedPair, source: Source, rows: Array, labels: Array
) -> Array | float:
    """Return the minimum scale of the features of `source`, given the pose in each class."""

    def measure_class_distance(degrees: Array) -> float:
        degrees = np.nan_to_num(degrees[pair.valid_indices[rows]])
        return float(np.linalg.norm(np.median(degrees[labels], 0) - np.median(degrees[~labels], 0)))

    if source == "thermal":
        # One percent of gain changes the features about as much as one degree of pose.
        conditions = pair.pose_conditions * POSE_TOLERANCE_DEGREES, 100 * pair.get_log_gains()
        distance = measure_class_distance(np.column_stack(conditions))
        floor = _THERMAL_NOISE_FLOOR[pair.metadata.thermal_unit]
        return np.asarray(floor * np.hypot(1, distance / _DEGREES_PER_NOISE_FLOOR))
    if source == "rgb":
        is_comparable = measure_class_distance(pair.rgb["head_pose"]) <= _MAX_RGB_POSE_DEGREES
        return 0 if is_comparable else np.iinfo(np.uint8).max
    return _RATE_NOISE_FLOOR[source]


def _is_discriminative(check: StreamCheck) -> bool:
    return check.accuracy >= _MIN_ACCURACY and check.separation >= _MIN_SEPARATION


def _cross_validate(features: Array, labels: Array, time: Array, scale: Array) -> _CrossValidation:
    raw_scores, projections, distances = np.empty(len(labels)), [], []
    for is_test in make_time_block_masks(labels, _BLOCK_COUNT):
        svm = fit_svm(features[~is_test], labels[~is_test], scale)
        raw_scores[is_test] = svm.score_features(features[is_test])
        projections.append(svm.weights / (np.linalg.norm(svm.weights * scale) + 1e-12))
        positive, negative = features[is_test & labels], features[is_test & ~labels]
        distances.append((positive.mean(axis=0) - negative.mean(axis=0)) @ projections[-1])
    scores = WindowFilter(time).smooth_values(raw_scores)
    accuracy = ((scores[labels] > 0).mean() + (scores[~labels] <= 0).mean()) / 2
    return _CrossValidation(scores, float(accuracy), np.array(projections), np.array(distances))


def _compare_with_control(
    observed: _CrossValidation, features: Array, labels: Array, time: Array, scale: Array
) -> StreamCheck:
    calm, calm_time = features[~labels], time[~labels]
    is_late = np.arange(len(calm)) >= len(calm) // 2
    control = _cross_validate(calm, is_late, calm_time, scale)
    # The classes are further apart in time than the control's halves, so drift is extrapolated.
    control_interval = calm_time[is_late].mean() - calm_time[~is_late].mean()
    interval_ratio = max(abs(time[labels].mean() - calm_time.mean()) / control_interval, 1)
    block_deviation = observed.distances.std(ddof=1)
    control_difference = calm[is_late].mean(axis=0) - calm[~is_late].mean(axis=0)
    trend = abs(control_difference @ observed.projections.mean(axis=0))
    null_distance = max(
        (trend - block_deviation / 2) * interval_ratio,  # linear drift along the SVM's normal
        control.distances.mean() * np.sqrt(interval_ratio),  # a random walk in any direction
        block_deviation,  # variation between blocks
        1.0,  # variation between frames
    )
    return StreamCheck(
        accuracy=round(observed.accuracy, 3),
        control_accuracy=round(control.accuracy, 3),
        separation=round(max(float(observed.distances.mean() / null_distance), 0), 2),
        weight=0,
    )
