"""Evaluation of an existing model, or of the default network, on labelled clips."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mien.core.context import Context
from mien.core.errors import MienError
from mien.core.settings import DEFAULT_MODEL
from mien.emotion.dynamic.model import EmotionModel, compute_fingerprints, load_model
from mien.emotion.dynamic.report import EmotionReport, EvaluationResult
from mien.emotion.dynamic.scorer import load_recipe_detector
from mien.emotion.pipeline import run_emotion
from mien.emotion.schema import EMOTIONS, EmotionOptions
from mien.emotion.training.dataset import Clip, Dataset, read_dataset
from mien.emotion.training.extraction import compute_clip_fingerprint
from mien.emotion.training.schema import NO_SUBJECTS_WARNING
from mien.faces import load_detector
from mien.io.archive import extract_to_temporary_directory
from mien.io.feature_cache import NamedArrays, extract_with_cache
from mien.io.spelling import find_nearest_name, normalize_name
from mien.networks.face import FACE_NETWORK_NAME
from mien.registry.store import locate_model

_SYNONYMS = {
    "neutral": ("neu", "neutrality"),
    "happiness": ("hap", "happy", "joy", "joyful"),
    "surprise": ("sur", "surprised"),
    "sadness": ("sad",),
    "anger": ("ang", "angry"),
    "disgust": ("dis", "disgusted"),
    "fear": ("fea", "fearful", "afraid", "scared"),
    "contempt": ("contemptuous",),
    "relief": ("relieved",),
}
_CANONICAL_LABELS = {
    name: canonical_label for canonical_label, synonyms in _SYNONYMS.items() for name in synonyms
}
_ALL_SEEN_WARNING = (
    "The model was trained on all these subjects: the result is not person-independent."
)


class _Prediction(NamedTuple):
    clip: Clip
    true_index: int
    predicted_index: int
    is_training_clip: bool
    is_seen_subject: bool


def assess_model(data: Path, name: str, context: Context) -> EmotionReport:
    """Classify each clip as `mien emotion --model NAME` would, and compare with its label.

    Parameters
    ----------
    data : Path
        A manifest, a directory of clips, or a zip archive of either.
    name : str
        A stored model's name, a model file's path, or `default` for the default network.
    context : Context

    Returns
    -------
    report : EmotionReport
        Subjects and clips that the model was trained on are reported under `seen_people`.

    Raises
    ------
    MienError
        If the model or `data` cannot be read, or no clip can be classified.
    """
    model_path = None if name == DEFAULT_MODEL else locate_model(name, context)
    model = load_model(model_path) if model_path else None
    labels = model.labels if model else list(EMOTIONS)
    settings = context.settings
    detector = load_recipe_detector(model.recipe, settings) if model else load_detector(settings)
    with extract_to_temporary_directory(data, context) as source:
        dataset = read_dataset(source, context.is_trusted)
        label_indices = _match_labels(dataset, labels)
        results = extract_with_cache(
            partial(_classify_clip, name, model_path),
            dataset.clips,
            context,
            get_paths=lambda clip: [clip.path, model_path] if model_path else [clip.path],
            get_parameter_key=lambda _: f"label {FACE_NETWORK_NAME} {detector and detector.name}",
        )
    predictions = []
    for clip, result in zip(dataset.clips, results, strict=True):
        if isinstance(result, MienError):
            dataset.skip_clip(clip.name, result)
            continue
        is_training_clip = bool(model and result["fingerprint"] in model.clip_fingerprints)
        is_training_subject = (
            model
            and clip.subject
            and compute_fingerprints([clip.subject]) in model.subject_fingerprints
        )
        true_index, predicted_index = label_indices[clip.label], int(result["label"])
        is_seen = is_training_clip or bool(is_training_subject)
        predictions.append(
            _Prediction(clip, true_index, predicted_index, is_training_clip, is_seen)
        )
    if not predictions:
        raise dataset.make_unusable_error("No clip could be scored.")
    return _build_report(name if model else FACE_NETWORK_NAME, model, labels, dataset, predictions)


def _match_labels(dataset: Dataset, labels: Sequence[str]) -> dict[str, int]:
    """Map the dataset's labels to indices into `labels`, and skip clips that match none."""
    by_canonical_label = {
        _CANONICAL_LABELS.get(normalize_name(label), normalize_name(label)): label_index
        for label_index, label in enumerate(labels)
    }
    by_name = {normalize_name(label): label_index for label_index, label in enumerate(labels)}
    label_indices = {}
    for clip in dataset.clips:
        name = normalize_name(clip.label)
        label_index = by_name.get(name, by_canonical_label.get(_CANONICAL_LABELS.get(name, name)))
        if label_index is None:
            nearest = find_nearest_name(clip.label, labels)
            reason = f"The model has no label like {clip.label!r}; the nearest is {nearest!r}."
            dataset.skip_clip(clip.name, clip.format_reason(reason))
        else:
            label_indices[clip.label] = label_index
    dataset.clips = [clip for clip in dataset.clips if clip.label in label_indices]
    return label_indices


def _classify_clip(name: str, model_path: Path | None, clip: Clip, context: Context) -> NamedArrays:
    result = run_emotion(
        clip.path, EmotionOptions(model=name), replace(context, model_file=model_path)
    )
    if result.label is None:
        raise MienError("no_face", "No face was visible for long enough to classify.")
    label_index = np.array(result.labels.index(result.label))
    return {"label": label_index, "fingerprint": compute_clip_fingerprint(clip.path)}


def _build_report(
    name: str,
    model: EmotionModel | None,
    labels: list[str],
    dataset: Dataset,
    predictions: list[_Prediction],
) -> EmotionReport:
    def compute_result(subset: list[_Prediction]) -> EvaluationResult | None:
        true_indices = [prediction.true_index for prediction in subset]
        predicted_indices = [prediction.predicted_index for prediction in subset]
        return (
            EvaluationResult.from_predictions(labels, true_indices, predicted_indices)
            if subset
            else None
        )

    subjects = {prediction.clip.subject for prediction in predictions} - {None}
    # The default network was trained on photographs from the web, so every subject is unseen.
    can_separate = model is None or bool(subjects and len(model.subject_fingerprints))
    unseen = compute_result(
        [
            prediction
            for prediction in predictions
            if can_separate and not prediction.is_seen_subject
        ]
    )
    seen = compute_result(
        [prediction for prediction in predictions if prediction.is_seen_subject or not can_separate]
    )
    primary_result = unseen or seen
    assert primary_result is not None
    warnings = []
    if unseen is None:
        warnings.append(_ALL_SEEN_WARNING if can_separate else NO_SUBJECTS_WARNING)
    if training_clip_count := sum(prediction.is_training_clip for prediction in predictions):
        warnings.append(
            f"The model was trained on {training_clip_count} of these clips, which inflates "
            "the result."
        )
    clip_counts = Counter(prediction.true_index for prediction in predictions)
    return EmotionReport(
        mean_recall=primary_result.mean_recall,
        person_independent=unseen is not None,
        unseen_people=unseen,
        seen_people=seen,
        overall=compute_result(predictions) if unseen and seen else None,
        labels=labels,
        clips={label: clip_counts[label_index] for label_index, label in enumerate(labels)},
        subjects=len(subjects),
        skipped=dataset.skipped,
        model=name,
        recipe=model.recipe if model else None,
        constants=model.hyperparameters if model else None,
        warnings=warnings,
    )
