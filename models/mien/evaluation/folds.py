"""Cross-validation folds that keep each group, such as a subject, on one side of a split."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.model_selection import StratifiedGroupKFold


def make_grouped_folds(
    labels: ArrayLike, groups: ArrayLike, max_fold_count: int
) -> list[NDArray[np.bool_]]:
    """Partition samples into folds of whole groups with similar label distributions.

    Parameters
    ----------
    labels : (samples,) array
        The class of each sample.
    groups : (samples,) array
        The group of each sample.
    max_fold_count : int
        At least 2. With no more groups than this, each group is a fold of its own.

    Returns
    -------
    test_masks : list of (samples,) bool arrays
        The test samples of each fold. No mask is empty, and every sample is in exactly one.
        The result is deterministic. A single group gives one fold with no training samples.
    """
    unique_groups, group_indices = np.unique(groups, return_inverse=True)
    if len(unique_groups) <= max_fold_count:
        return [group_indices == index for index in range(len(unique_groups))]
    _, label_indices, label_counts = np.unique(labels, return_inverse=True, return_counts=True)
    # The splitter rejects classes with fewer samples than folds. Repeating every sample equally
    # avoids that and leaves the distributions as they are.
    repeat_count = math.ceil(max_fold_count / label_counts.min())
    repeated_labels = np.tile(label_indices, repeat_count)
    repeated_groups = np.tile(group_indices, repeat_count)
    splitter = StratifiedGroupKFold(max_fold_count)
    return [
        np.isin(group_indices, repeated_groups[test_indices])
        for _, test_indices in splitter.split(repeated_labels, repeated_labels, repeated_groups)
        if len(test_indices)
    ]
