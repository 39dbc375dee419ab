"""The features and labels of a set of clips, and its cross-validation folds."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mien.emotion.dynamic.schema import ViewName
from mien.evaluation.folds import make_grouped_folds

Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

_INNER_FOLD_COUNT = 4


@dataclass(frozen=True)
class FeatureTable:
    """One row per clip. A fold is represented by the mask of its test rows."""

    views: dict[ViewName, NDArray[Any]]
    """(clips, features) for each view."""
    label_indices: Indices
    class_count: int
    subject_indices: Indices
    """All 0 if subjects are unknown."""
    content_indices: Indices
    """Equal for copies of one file."""
    resized_views: dict[ViewName, NDArray[Any]] = field(default_factory=dict)
    """Views that should not depend on the frame size, extracted at half the size."""

    def __len__(self) -> int:
        return len(self.label_indices)

    def select_rows(self, mask: Mask) -> Self:
        return replace(
            self,
            views={name: view[mask] for name, view in self.views.items()},
            resized_views={name: view[mask] for name, view in self.resized_views.items()},
            label_indices=self.label_indices[mask],
            subject_indices=self.subject_indices[mask],
            content_indices=self.content_indices[mask],
        )

    def stack_sizes(self) -> dict[ViewName, NDArray[Any]]:
        """Return each view at the original and at the reduced size: (2, clips, features)."""
        return {
            name: np.stack([view, self.resized_views.get(name, view)])
            for name, view in self.views.items()
        }

    def split_by_subject(self, max_fold_count: int) -> list[Mask]:
        """Return folds that hold out whole subjects."""
        return make_grouped_folds(self.label_indices, self.subject_indices, max_fold_count)

    def split_by_clip(self, max_fold_count: int) -> list[Mask]:
        """Return folds that spread each subject and each label, and keep file copies together.

        This balances two variables at once; scikit-learn's splitters stratify by one.
        """
        _, first_rows, contents = np.unique(
            self.content_indices, return_index=True, return_inverse=True
        )
        subjects = np.unique(self.subject_indices[first_rows], return_inverse=True)[1]
        order = np.lexsort((self.label_indices[first_rows], subjects))
        ranks = rank_within_groups(subjects[order])
        fold_indices = ((ranks + subjects[order]) % max_fold_count)[order.argsort()][contents]
        return [fold_indices == index for index in np.unique(fold_indices)]

    def make_inner_folds(self) -> list[Mask]:
        """Return folds for tuning: by subject if two or more labels have several subjects."""
        label_subject_pairs = np.unique([self.label_indices, self.subject_indices], axis=1)
        subjects_per_label = np.unique(label_subject_pairs[0], return_counts=True)[1]
        split = self.split_by_subject if (subjects_per_label > 1).sum() > 1 else self.split_by_clip
        return [test_mask for test_mask in split(_INNER_FOLD_COUNT) if not test_mask.all()]

    def find_learnable_rows(self, folds: list[Mask]) -> Mask:
        """Return the mask of clips whose label occurs in their fold's training rows."""
        return find_rows_seen_in_training(self.label_indices, folds)


def find_rows_seen_in_training(values: Indices, folds: list[Mask]) -> Mask:
    """Return the mask of rows whose entry in `values` occurs in their fold's training rows."""
    is_seen = np.zeros(len(values), bool)
    for test_mask in folds:
        is_seen[test_mask] = np.isin(values[test_mask], values[~test_mask])
    return is_seen


def rank_within_groups(sorted_groups: Indices) -> Indices:
    """Return each element's index among its equals: [4, 4, 7] gives [0, 1, 0]."""
    return np.arange(len(sorted_groups)) - sorted_groups.searchsorted(sorted_groups)
