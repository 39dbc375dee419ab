"""Training the paper's SVMs on a labelled study, and evaluating them as in its Table 1."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from mien.core.arrays import Array
from mien.core.context import Context
from mien.core.errors import MienError
from mien.core.parallel import scale_progress
from mien.evaluation.folds import make_grouped_folds
from mien.faces.detector import get_detector_kind
from mien.registry.model_file import MODEL_FILE, make_invalid_model_error
from mien.registry.store import locate_model
from mien.signals.filters import WindowFilter
from mien.stress.feature_arrays import STREAMS
from mien.stress.methods.fusion import fit_fusion, smooth_finite_values
from mien.stress.methods.model import CLASS_NAMES, StressModel, load_model, save_model
from mien.stress.methods.svm import (
    LinearSvm,
    Source,
    compute_feature_scale,
    fit_svm,
    make_time_block_masks,
    sample_evenly,
)
from mien.stress.schema import (
    AccuracyTable,
    StageAccuracy,
    Stream,
    StressEvaluationOptions,
    StressReport,
    StressTrainingOptions,
)
from mien.stress.training.dataset import UNLABELLED, Dataset, load_dataset

_OUTER_FOLD_COUNT, _INNER_FOLD_COUNT = 5, 3
_MAX_TRAINING_FRAMES = 3000
_MIN_CLASS_FRAMES = 20
_MIN_FOLD_CLASS_FRAMES = 5
_PAPER_TRAINING_FRACTION = 0.6
_EXTRACTION_PROGRESS_FRACTION = 0.85


def train_stress(data: Path, options: StressTrainingOptions, context: Context) -> StressReport:
    """Train a model on all labelled frames and write it to `context.output_directory`.

    `data` is a manifest, or a directory or zip that contains one. Returns the cross-validation
    report. Raises `MienError` for an invalid manifest or too few frames (`unusable_data`).
    """
    assert context.output_directory is not None
    context.output_directory.mkdir(parents=True, exist_ok=True)
    dataset, report = _cross_validate(data, options, context)
    model = _fit_model(dataset, np.arange(len(dataset.time)), dataset.subject_indices)
    save_model(context.output_directory / MODEL_FILE, model, report)
    return report


def evaluate_stress(data: Path, options: StressEvaluationOptions, context: Context) -> StressReport:
    """Return the report of `train_stress` without saving a model, or that of `options.model`."""
    if not options.model:
        return _cross_validate(data, options, context)[1]
    model = load_model(locate_model(options.model, context))
    settings = model.settings
    # The shipped detector's name has a version suffix.
    kind = "mien" if settings.detector.startswith("mien") else settings.detector
    if kind != get_detector_kind(context.settings):
        if kind not in ("mien", "yunet", "viola-jones"):
            raise make_invalid_model_error(f"its detector {settings.detector!r} is unknown")
        update = {"detector": kind}
        context = replace(context, settings=context.settings.model_copy(update=update))
    dataset = load_dataset(data, options, settings.paper, settings.normalisation, context)
    model.check_unit(dataset.settings.thermal_unit)
    note = "An existing model. The people are unseen only if none was in its training data."
    rows = np.arange(len(dataset.time))
    return _build_report(dataset, _compute_accuracy(dataset, [(model, rows)], False, note), None)


def _cross_validate(
    data: Path, options: StressTrainingOptions, context: Context
) -> tuple[Dataset, StressReport]:
    normalisation = "none" if options.paper else options.normalisation
    extraction_context = scale_progress(context, 0, _EXTRACTION_PROGRESS_FRACTION)
    fitting_context = scale_progress(context, _EXTRACTION_PROGRESS_FRACTION, 1)
    dataset = load_dataset(data, options, options.paper, normalisation, extraction_context)
    _check_class_counts(dataset)
    rows, test_sets = np.arange(len(dataset.time)), []
    test_masks = _make_trainable_folds(dataset.labels, dataset.subject_indices, _OUTER_FOLD_COUNT)
    for index, is_test in enumerate(test_masks):
        fitting_context.report_progress(index / (len(test_masks) + 2))
        model = _fit_model(dataset, rows[~is_test], dataset.subject_indices[~is_test])
        test_sets.append((model, rows[is_test]))
    note = "Each person is scored by SVMs and fusion weights fitted without them."
    if not dataset.has_subjects:
        note = "Not person-independent: the manifest names no subjects, so recordings are held out."
    unseen_people = None
    if test_sets:
        unseen_people = _compute_accuracy(dataset, test_sets, not dataset.has_subjects, note)
    else:
        dataset.warnings.append(
            "No figure for unseen people: that needs both labels from two or more subjects."
        )
    return dataset, _build_report(dataset, unseen_people, _evaluate_paper_split(dataset))


def _check_class_counts(dataset: Dataset) -> None:
    for label, name in enumerate(CLASS_NAMES):
        if (count := (dataset.labels == label).sum()) < _MIN_CLASS_FRAMES:
            first_skipped = "".join(
                f" {skipped.rgb} was skipped: {skipped.reason}" for skipped in dataset.skipped[:1]
            )
            raise MienError(
                "unusable_data",
                f"Training needs at least {_MIN_CLASS_FRAMES} usable frames labelled {name}, at "
                f"five a second, and there are {count}.{first_skipped}",
            )


def _evaluate_paper_split(dataset: Dataset) -> AccuracyTable | None:
    shuffled = np.random.default_rng(0).permutation(len(dataset.time))
    by_label = shuffled[dataset.labels[shuffled].argsort(kind="stable")]
    is_training = np.arange(len(by_label)) % 5 < 5 * _PAPER_TRAINING_FRACTION
    training_rows, test_rows = np.sort(by_label[is_training]), np.sort(by_label[~is_training])
    model = _fit_model(dataset, training_rows, np.arange(len(training_rows)) % _INNER_FOLD_COUNT)
    note = "Optimistic: frames are split 60/40 at random, so near copies lie on both sides."
    return _compute_accuracy(dataset, [(model, test_rows)], True, note)


def _make_trainable_folds(labels: Array, groups: Array, max_fold_count: int) -> list[Array]:
    """Return grouped test masks, or none if a fold would leave a class too small to train on."""
    test_masks = make_grouped_folds(labels, groups, max_fold_count)
    is_trainable = all(
        (labels[~is_test] == label).sum() >= _MIN_FOLD_CLASS_FRAMES
        for is_test in test_masks
        for label in (0, 1)
    )
    return test_masks if is_trainable else []


def _fit_model(dataset: Dataset, rows: Array, groups: Array) -> StressModel:
    """Fit the SVMs to `rows`, and the fusion to their out-of-fold scores."""
    is_labelled = dataset.labels[rows] != UNLABELLED
    rows, labels = rows[is_labelled], dataset.labels[rows[is_labelled]]
    test_masks = _make_trainable_folds(labels, groups[is_labelled], _INNER_FOLD_COUNT)
    # With too few subjects for grouped folds, time blocks are held out instead.
    test_masks = test_masks or list(make_time_block_masks(labels == 1, _INNER_FOLD_COUNT))
    svms = _fit_svms(dataset, rows)
    held_out_scores: dict[str, Array] = {source: np.full(len(rows), np.nan) for source in svms}
    for is_test in test_masks:
        fold_svms = _fit_svms(dataset, rows[~is_test])
        for source, scores in _compute_raw_scores(dataset, fold_svms, rows[is_test]).items():
            if source in svms:
                held_out_scores[source][is_test] = scores
    time = dataset.time[rows]
    filtered = {name: smooth_finite_values(time, raw) for name, raw in held_out_scores.items()}
    return StressModel(dataset.settings, svms, fit_fusion(filtered, labels == 1))


def _fit_svms(dataset: Dataset, rows: Array) -> dict[Source, LinearSvm]:
    """Fit an SVM to each source. A rate with too few values is omitted; a stream's scores 0."""
    class_rows = [rows[dataset.labels[rows] == label] for label in (0, 1)]
    sample = np.concatenate(
        [sample_evenly(indices, _MAX_TRAINING_FRAMES // 2) for indices in class_rows]
    )
    svms = {}
    for source in dataset.features:
        features = dataset.get_normalized_features(source, sample)
        is_usable = np.isfinite(features[:, 0])
        features, is_stressed = features[is_usable], dataset.labels[sample[is_usable]] == 1
        min_count = 1 if source in STREAMS else _MIN_CLASS_FRAMES
        if np.bincount(is_stressed, minlength=2).min() >= min_count:
            svms[source] = fit_svm(features, is_stressed, compute_feature_scale(features))
        elif source in STREAMS:
            svms[source] = LinearSvm(np.zeros(features.shape[1]), 0.0)
    return svms


def _compute_raw_scores(
    dataset: Dataset, svms: Mapping[Source, LinearSvm], rows: Array
) -> dict[str, Array]:
    batches = np.array_split(rows, len(rows) // 4096 + 1)
    return {
        stream: np.concatenate(
            [
                svm.score_features(dataset.get_normalized_features(stream, batch))
                for batch in batches
            ]
        )
        for stream, svm in svms.items()
    }


def _compute_accuracy(
    dataset: Dataset, test_sets: list[tuple[StressModel, Array]], optimistic: bool, note: str
) -> AccuracyTable | None:
    """Pool the predictions of each model on its test rows. Rest frames are not counted."""
    stage_scores: dict[str, list[Array]] = {}
    fused_scores = []
    for model, rows in test_sets:
        filtered = {}
        for source, raw in _compute_raw_scores(dataset, model.svms, rows).items():
            is_usable, stages = np.isfinite(raw), np.array([raw] * 3)
            window_filter = WindowFilter(dataset.time[rows[is_usable]])
            stages[1, is_usable] = window_filter.compute_median(raw[is_usable])
            stages[2, is_usable] = window_filter.compute_mean(stages[1, is_usable])
            filtered[source] = stages[2]
            stage_scores.setdefault(source, []).append(stages)
        fused_scores.append(model.fusion.fuse_scores(filtered))
    test_rows = np.concatenate([rows for _, rows in test_sets])
    is_counted = (dataset.labels[test_rows] != UNLABELLED) & ~dataset.is_rest[test_rows]
    is_counted &= np.isfinite(np.concatenate(fused_scores))
    labels = dataset.labels[test_rows][is_counted]
    if not len(labels):
        return None

    def predict_labels(scores: list[Array]) -> Array:
        return np.concatenate(scores, axis=-1)[..., is_counted] > 0

    def find_usable(stream: Stream) -> Array:
        raw_scores: Array = np.concatenate(stage_scores[stream], axis=-1)[0, is_counted]
        return np.asarray(np.isfinite(raw_scores))

    def compute_stage_accuracy(stream: Stream) -> StageAccuracy:
        is_usable = find_usable(stream)
        is_correct = (predict_labels(stage_scores[stream]) == labels)[:, is_usable]
        raw, median, mean = (is_correct.sum(axis=1) / max(is_usable.sum(), 1)).round(4).tolist()
        return StageAccuracy(raw=raw, median=median, mean=mean)

    predictions = predict_labels(fused_scores)
    return AccuracyTable(
        rgb=compute_stage_accuracy("rgb") if find_usable("rgb").any() else None,
        thermal=compute_stage_accuracy("thermal"),
        fused=(predictions == labels).mean().round(4),
        frames=len(labels),
        majority=round(max(labels.mean(), 1 - labels.mean()), 4),
        confusion=np.bincount(2 * labels + predictions, minlength=4).reshape(2, 2).tolist(),
        optimistic=optimistic,
        note=note,
    )


def _build_report(
    dataset: Dataset, unseen_people: AccuracyTable | None, paper_split: AccuracyTable | None
) -> StressReport:
    return StressReport(
        **dataset.settings.model_dump(exclude={"detector"}),
        unseen_people=unseen_people,
        paper_split=paper_split,
        recordings=dataset.recording_indices.max() + 1,
        subjects=dataset.subject_indices.max() + 1 if dataset.has_subjects else 0,
        skipped=dataset.skipped,
        warnings=dataset.warnings,
    )
