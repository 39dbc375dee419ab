import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mien.emotion.training.table import FeatureTable


@given(st.lists(st.tuples(*[st.integers(0, 6)] * 2, st.integers(0, 20)), min_size=1, max_size=40))
def test_folds_partition_clips_and_split_no_subject_or_copy(clips):
    label_indices, subjects, contents = np.transpose(clips)
    table = FeatureTable({}, label_indices, 7, subjects, contents)
    for folds, groups in (
        (table.split_by_subject(4), subjects),
        (table.split_by_clip(5), contents),
    ):
        assert (np.sum(folds, axis=0) == 1).all()
        assert not any(set(groups[test_mask]) & set(groups[~test_mask]) for test_mask in folds)
