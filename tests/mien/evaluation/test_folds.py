import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mien.evaluation.folds import make_grouped_folds

samples = st.lists(st.tuples(st.integers(0, 6), st.integers(0, 12)), min_size=1, max_size=40)


@pytest.mark.filterwarnings("error::UserWarning")
@given(samples, st.integers(2, 6))
def test_folds_partition_samples_and_split_no_group(rows, max_fold_count):
    labels, groups = np.transpose(rows)
    folds = make_grouped_folds(labels, groups, max_fold_count)
    assert (np.sum(folds, axis=0) == 1).all()
    assert min(2, len(set(groups))) <= len(folds) <= max_fold_count
    assert all(mask.any() and not set(groups[mask]) & set(groups[~mask]) for mask in folds)


def test_few_groups_are_held_out_one_at_a_time():
    folds = make_grouped_folds([0, 1, 0, 1], ["b", "a", "c", "b"], 5)
    assert [mask.nonzero()[0].tolist() for mask in folds] == [[1], [0, 3], [2]]


def test_labels_are_balanced_when_each_group_has_one_label():
    groups = np.arange(36) // 3
    labels = groups % 3
    folds = make_grouped_folds(labels, groups, 4)
    assert [np.bincount(labels[mask]).tolist() for mask in folds] == [[3, 3, 3]] * 4
