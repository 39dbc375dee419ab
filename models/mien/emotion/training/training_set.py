"""Loading labelled clips into the features that training and cross-validation use."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mien.core.context import Context
from mien.core.errors import MienError
from mien.emotion.dynamic.schema import FeatureRecipe, ViewName
from mien.emotion.training.dataset import Dataset, read_dataset
from mien.emotion.training.extraction import ExtractedClip, choose_recipe, extract_clips
from mien.emotion.training.schema import EmotionTrainingOptions
from mien.emotion.training.table import FeatureTable, Indices
from mien.io.archive import extract_to_temporary_directory
from mien.io.manifest import normalize_name
from mien.registry.model_file import MAX_LABELS


class TrainingSet(NamedTuple):
    dataset: Dataset
    recipe: FeatureRecipe
    clips: list[ExtractedClip]
    """The usable clips, in the order of the table's rows."""
    labels: list[str]
    table: FeatureTable

    @property
    def has_subjects(self) -> bool:
        return bool(self.clips[0].clip.subject)


def load_training_set(data: Path, options: EmotionTrainingOptions, context: Context) -> TrainingSet:
    """Extract the features of the clips in `data`: a manifest, a directory or a zip archive.

    Raises `MienError` (`unusable_data`) unless 2 to `MAX_LABELS` labels have usable clips.
    """
    with extract_to_temporary_directory(data, context) as source:
        dataset = read_dataset(source, context.is_trusted)
        _check_label_count(dataset, {clip.label for clip in dataset.clips})
        recipe = choose_recipe(dataset, options, context)
        clips = extract_clips(dataset, recipe, context)
    usable_labels = {extracted.clip.label for extracted in clips}
    _check_label_count(dataset, usable_labels)
    labels = sorted(usable_labels, key=normalize_name)
    subjects = [extracted.clip.subject or "" for extracted in clips]
    table = FeatureTable(
        views=stack_clip_views(clips, 0),
        label_indices=np.array([labels.index(extracted.clip.label) for extracted in clips]),
        class_count=len(labels),
        subject_indices=np.unique(subjects, return_inverse=True)[1],
        content_indices=_factorize([extracted.fingerprint for extracted in clips]),
    )
    if any(coarser.width < recipe.width for coarser in recipe.derive_coarser_recipes()):
        table = replace(table, resized_views={"lbp_mcf": stack_clip_views(clips, 1)["lbp_mcf"]})
    return TrainingSet(dataset, recipe, clips, labels, table)


def stack_clip_views(
    clips: list[ExtractedClip], level_index: int
) -> dict[ViewName, NDArray[np.float32]]:
    """Return the whole-clip views at one resolution level, each (clips, features)."""
    rows = [
        {name: view[0].copy() for name, view in extracted.get_views(level_index).items()}
        for extracted in clips
    ]
    return {name: np.stack([row[name] for row in rows]) for name in rows[0]}


def _factorize(keys: list[int]) -> Indices:
    """Number the distinct keys in order of first occurrence."""
    indices: dict[int, int] = {}
    return np.array([indices.setdefault(key, len(indices)) for key in keys])


def _check_label_count(dataset: Dataset, labels: set[str]) -> None:
    if len(labels) < 2:
        found = f"only {min(labels)!r} has any" if labels else "none has any"
        raise dataset.make_unusable_error(f"At least two labels need usable clips, and {found}.")
    if len(labels) > MAX_LABELS:
        raise MienError(
            "unusable_data", f"There are {len(labels)} labels, and the limit is {MAX_LABELS}."
        )
