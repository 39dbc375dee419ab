"""Nested cross-validation of the training method, for unseen and for seen subjects."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

import numpy as np

from mien.core.context import Context
from mien.core.errors import MienError
from mien.core.parallel import map_in_threads
from mien.emotion.dynamic.report import EmotionReport, EvaluationResult
from mien.emotion.dynamic.schema import ViewName
from mien.emotion.training.fitting import fit_single_svm, fit_svm2k
from mien.emotion.training.schema import NO_SUBJECTS_WARNING
from mien.emotion.training.table import FeatureTable, Indices, Mask, find_rows_seen_in_training
from mien.emotion.training.training_set import TrainingSet
from mien.emotion.training.tuning import select_hyperparameters
from mien.evaluation.metrics import ClassificationMetrics

Predictions = dict[str, Indices]
"""One fold's predicted label indices, by classifier name."""

_FOLD_COUNT = 5
_MAX_LEAVE_ONE_OUT_SUBJECTS = 10
_MAIN_CLASSIFIER = "svm2k"


def cross_validate(training_set: TrainingSet, paper: bool, context: Context) -> EmotionReport:
    """Report the metrics on held-out clips. `paper` fixes the hyperparameters.

    Raises `MienError` (`unusable_data`) if all clips have the same content.
    """
    table = training_set.table
    subject_count = len(set(table.subject_indices))
    if not table.content_indices.any():
        raise MienError("unusable_data", f"All {len(table)} clips are copies of one file.")
    unseen_folds = []
    if subject_count > 1:
        leave_one_out = subject_count <= _MAX_LEAVE_ONE_OUT_SUBJECTS
        unseen_folds = table.split_by_subject(subject_count if leave_one_out else _FOLD_COUNT)
    clip_folds = table.split_by_clip(_FOLD_COUNT)
    has_seen_subject = find_rows_seen_in_training(table.subject_indices, clip_folds)
    seen_folds = [test_mask for test_mask in clip_folds if has_seen_subject[test_mask].any()]
    predictions = map_in_threads(
        partial(_predict_fold, table, paper), unseen_folds + seen_folds, context
    )
    split = len(unseen_folds)
    unseen = _score_folds(
        training_set, unseen_folds, predictions[:split], np.ones(len(table), bool)
    )
    seen = _score_folds(training_set, seen_folds, predictions[split:], has_seen_subject)
    primary_result = unseen or seen
    assert primary_result is not None
    clip_counts = Counter(extracted.clip.label for extracted in training_set.clips)
    return EmotionReport(
        mean_recall=primary_result.mean_recall,
        person_independent=unseen is not None,
        unseen_people=unseen,
        seen_people=seen,
        labels=training_set.labels,
        clips={label: clip_counts[label] for label in training_set.labels},
        subjects=subject_count if training_set.has_subjects else 0,
        skipped=training_set.dataset.skipped,
        recipe=training_set.recipe,
        warnings=list(_iter_warnings(training_set, unseen_folds or seen_folds, subject_count)),
    )


def _predict_fold(
    table: FeatureTable, paper: bool, test_mask: Mask, context: Context
) -> Predictions:
    """Tune and fit on the rows outside `test_mask`, and predict the rows inside it."""
    train, test = table.select_rows(~test_mask), table.select_rows(test_mask)
    check_cancelled = partial(context.report_progress, 0.5)
    hyperparameters, costs = select_hyperparameters(train, paper, check_cancelled)
    baselines: dict[str, dict[ViewName, float]] = {name: {name: C} for name, C in costs.items()}
    # The concatenated baseline gets the same view weights as SVM-2K, for a fair comparison.
    view_weights = hyperparameters.weight_a, 1 - hyperparameters.weight_a
    baselines["joined"] = {
        name: costs[name] * (2 * weight) ** 2
        for name, weight in zip(hyperparameters.views, view_weights, strict=True)
    }
    classifiers = {_MAIN_CLASSIFIER: fit_svm2k(train, hyperparameters, check_cancelled)} | {
        name: fit_single_svm(train, view_costs, hyperparameters.balanced, check_cancelled)
        for name, view_costs in baselines.items()
    }
    return {
        name: classifier.compute_decisions(test.views).argmax(axis=1)
        for name, classifier in classifiers.items()
    }


def _score_folds(
    training_set: TrainingSet, folds: list[Mask], predictions: list[Predictions], included: Mask
) -> EvaluationResult | None:
    """Pool the folds' predictions for the rows in `included`. Return None without folds."""
    if not folds:
        return None
    rows = np.concatenate([test_mask.nonzero()[0] for test_mask in folds])
    metrics = {
        name: ClassificationMetrics.from_predictions(
            training_set.labels,
            training_set.table.label_indices[rows][included[rows]].tolist(),
            np.concatenate([fold[name] for fold in predictions])[included[rows]].tolist(),
        )
        for name in predictions[0]
    }
    return EvaluationResult(**dict(metrics.pop(_MAIN_CLASSIFIER)), compared=metrics)


def _iter_warnings(
    training_set: TrainingSet, folds: list[Mask], subject_count: int
) -> Iterator[str]:
    table, labels = training_set.table, training_set.labels
    if not training_set.has_subjects:
        yield NO_SUBJECTS_WARNING
    elif subject_count < 2:
        yield "All clips have the same subject, so the result is not person-independent."
    if dropped := sorted({clip.label for clip in training_set.dataset.clips} - set(labels)):
        yield f"These labels have no usable clip: {', '.join(dropped)}."
    unlearnable = np.unique(table.label_indices[~table.find_learnable_rows(folds)])
    if len(unlearnable):
        yield (
            f"These labels have too few {'people' if subject_count > 1 else 'clips'} to occur in "
            "the training data of every fold, so some of their clips count as errors: "
            f"{', '.join(labels[index] for index in unlearnable)}."
        )
    if not table.find_learnable_rows(table.make_inner_folds()).any():
        yield "There are too few clips to select hyperparameters or to calibrate the scores."
    content_subject_pairs = set(zip(table.content_indices, table.subject_indices, strict=True))
    if len(content_subject_pairs) > len(set(table.content_indices)):
        yield "Copies of one file have different subjects, so some test clips are also in training."
