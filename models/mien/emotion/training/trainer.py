"""Entry points: training an emotion model on labelled clips, and cross-validating the method."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from mien.core.context import Context
from mien.core.parallel import map_in_threads, scale_progress
from mien.emotion.dynamic.model import EmotionModel, ResolutionLevel, compute_fingerprints
from mien.emotion.dynamic.report import EmotionReport
from mien.emotion.dynamic.schema import NETWORK_VIEWS, FeatureRecipe, Hyperparameters
from mien.emotion.training.calibration import HeldOutDecision, fit_clip_curve, fit_window_curve
from mien.emotion.training.cross_validation import cross_validate
from mien.emotion.training.fitting import fit_svm2k
from mien.emotion.training.schema import EmotionTrainingOptions
from mien.emotion.training.training_set import TrainingSet, load_training_set, stack_clip_views
from mien.emotion.training.tuning import select_hyperparameters
from mien.networks.face import FACE_WEIGHTS
from mien.registry.model_file import MODEL_FILE

# Clips and folds run in parallel instead, so that results do not depend on the number of cores.
_BLAS_THREADS = 1


def train_emotion(data: Path, options: EmotionTrainingOptions, context: Context) -> EmotionReport:
    """Train a model, and write it to `context.output_directory / "model.mien"`.

    Parameters
    ----------
    data : Path
        A manifest, a directory of clips, or a zip archive of either.
    options : EmotionTrainingOptions
    context : Context
        Settings, the progress callback and the output directory.

    Returns
    -------
    report : EmotionReport
        The cross-validation results, which the model file also holds.

    Raises
    ------
    MienError
        If `data` cannot be read, or fewer than two labels have usable clips.
    ValueError
        If `context.output_directory` is None.
    """
    if context.output_directory is None:
        raise ValueError("context.outputs must be the model's output directory, not None.")
    with threadpool_limits(_BLAS_THREADS):
        training_set = load_training_set(data, options, scale_progress(context, 0, 0.7))
        report = cross_validate(training_set, options.paper, scale_progress(context, 0.7, 0.94))
        hyperparameters, _ = select_hyperparameters(
            training_set.table, options.paper, partial(context.report_progress, 0.94)
        )
        model = _fit_model(training_set, hyperparameters, scale_progress(context, 0.95, 1))
    report = report.model_copy(update={"recipe": model.recipe, "constants": hyperparameters})
    context.output_directory.mkdir(parents=True, exist_ok=True)
    model.save(context.output_directory / MODEL_FILE, report)
    return report


def evaluate_emotion(
    data: Path, options: EmotionTrainingOptions, context: Context
) -> EmotionReport:
    """Cross-validate as `train_emotion` does, with the same parameters, but fit no final model."""
    with threadpool_limits(_BLAS_THREADS):
        training_set = load_training_set(data, options, scale_progress(context, 0, 0.75))
        return cross_validate(training_set, options.paper, scale_progress(context, 0.75, 1))


def _fit_model(
    training_set: TrainingSet, hyperparameters: Hyperparameters, context: Context
) -> EmotionModel:
    uses_network = not NETWORK_VIEWS.isdisjoint(hyperparameters.views)
    recipe, clips = training_set.recipe, training_set.clips
    if not uses_network:
        recipe = recipe.model_copy(update={"network": None})
    indexed_recipes = list(enumerate([recipe, *recipe.derive_coarser_recipes()]))
    fit_level = partial(_fit_level, training_set, hyperparameters)
    subjects = {extracted.clip.subject for extracted in clips if extracted.clip.subject}
    return EmotionModel(
        labels=training_set.labels,
        hyperparameters=hyperparameters,
        levels=map_in_threads(fit_level, indexed_recipes, context),
        network=FACE_WEIGHTS if uses_network else None,
        subject_fingerprints=compute_fingerprints(sorted(subjects)),
        clip_fingerprints=np.array([extracted.fingerprint for extracted in clips], np.uint64),
    )


def _fit_level(
    training_set: TrainingSet,
    hyperparameters: Hyperparameters,
    indexed_recipe: tuple[int, FeatureRecipe],
    context: Context,
) -> ResolutionLevel:
    """Fit a classifier on all clips, and calibrate it on out-of-fold decisions."""
    level_index, recipe = indexed_recipe
    clips, check_cancelled = training_set.clips, partial(context.report_progress, 0.5)
    table = replace(training_set.table, views=stack_clip_views(clips, level_index))
    folds = table.make_inner_folds()
    learnable = table.find_learnable_rows(folds)
    clip_decisions, window_decisions = [], []
    for test_mask in folds:
        classifier = fit_svm2k(table.select_rows(~test_mask), hyperparameters, check_cancelled)
        for row in (test_mask & learnable).nonzero()[0]:
            step_counts = clips[row].get_step_counts(level_index)
            decisions = classifier.compute_decisions(clips[row].get_views(level_index))
            whole_clip, *windows = (
                HeldOutDecision(step_count, values, table.label_indices[row])
                for step_count, values in zip(step_counts, decisions, strict=True)
            )
            clip_decisions.append(whole_clip)
            window_decisions += windows
    min_step_count = min(int(extracted.get_step_counts(level_index)[0]) for extracted in clips)
    clip_curve = window_curve = fit_clip_curve(clip_decisions, min_step_count)
    if window_decisions:
        window_curve = fit_window_curve(window_decisions, recipe.window_step_count)
    classifier = fit_svm2k(table, hyperparameters, check_cancelled)
    return ResolutionLevel(recipe, classifier, clip_curve, window_curve)
