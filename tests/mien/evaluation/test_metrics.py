import numpy as np
import pytest

from mien.evaluation.metrics import ClassificationMetrics

PAPER_TABLES = {
    "I": (
        [[7, 7, 0, 0, 0], [3, 10, 0, 1, 1], [4, 1, 12, 3, 0], [0, 0, 0, 13, 3], [1, 0, 1, 6, 7]],
        [0.500, 0.667, 0.600, 0.813, 0.467, 0.609],
    ),
    "II": (
        [[10, 2, 1, 0, 0], [0, 10, 0, 0, 0], [2, 0, 9, 0, 0], [0, 1, 1, 8, 0], [1, 0, 0, 1, 8]],
        [0.769, 1.000, 0.818, 0.800, 0.800, 0.837],
    ),
    "III": (
        [[17, 9, 1, 0, 0], [3, 20, 0, 1, 1], [6, 1, 21, 3, 0], [0, 1, 1, 21, 3], [2, 0, 1, 7, 15]],
        [0.630, 0.800, 0.677, 0.808, 0.600, 0.703],
    ),
}


@pytest.mark.parametrize("table", PAPER_TABLES)
def test_the_papers_confusion_tables_give_its_table_iv(table):
    confusion, recalls = PAPER_TABLES[table]
    clips = [cell for cell, count in np.ndenumerate(confusion) for _ in range(count)]
    labels = ["anger", "fear", "joy", "relief", "sadness"]
    metrics = ClassificationMetrics.from_predictions(labels, *zip(*clips, strict=True))
    assert metrics.confusion == confusion
    assert [*metrics.recall.values(), metrics.mean_recall] == pytest.approx(recalls, abs=6e-4)


def test_a_class_that_never_occurs_does_not_count_in_the_mean():
    metrics = ClassificationMetrics.from_predictions(["a", "b", "c"], [0, 0, 0, 1], [0, 0, 0, 2])
    assert (metrics.mean_recall, metrics.accuracy) == (0.5, 0.75)
