"""Classification metrics. Importable without numerical libraries, for use in schemas."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Annotated, Self

from pydantic import Field, model_validator

from mien.core.schema import Record

UnitInterval = Annotated[float, Field(ge=0, le=1)]


class ClassificationMetrics(Record):
    mean_recall: UnitInterval
    """The unweighted mean of the recalls of the classes that occur."""
    accuracy: UnitInterval
    """The fraction of all samples classified correctly. Large classes dominate it."""
    recall: dict[str, UnitInterval]
    labels: list[str]
    confusion: list[list[Annotated[int, Field(ge=0, le=2**53)]]]
    """Counts in the order of `labels`: a row per true class, a column per predicted class."""

    @model_validator(mode="after")
    def _check_confusion_shape(self) -> Self:
        if {len(self.confusion), *map(len, self.confusion)} != {len(self.labels)}:
            raise ValueError(
                f"confusion must be square, with one row for each of {len(self.labels)} labels"
            )
        return self

    @classmethod
    def from_confusion(cls, labels: Sequence[str], confusion: Sequence[Sequence[int]]) -> Self:
        """Compute the metrics from a (labels, labels) matrix with at least one sample."""
        correct_counts = [row[index] for index, row in enumerate(confusion)]
        class_sizes = [sum(row) for row in confusion]
        recall = {
            label: correct_count / class_size
            for label, correct_count, class_size in zip(
                labels, correct_counts, class_sizes, strict=True
            )
            if class_size
        }
        return cls(
            mean_recall=sum(recall.values()) / len(recall),
            accuracy=sum(correct_counts) / sum(class_sizes),
            recall=recall,
            labels=list(labels),
            confusion=[list(row) for row in confusion],
        )

    @classmethod
    def from_predictions(
        cls, labels: Sequence[str], true_indices: Iterable[int], predicted_indices: Iterable[int]
    ) -> Self:
        """Compute the metrics from indices into `labels`, for at least one sample."""
        pair_counts = Counter(zip(true_indices, predicted_indices, strict=True))
        indices = range(len(labels))
        return cls.from_confusion(
            labels, [[pair_counts[row, column] for column in indices] for row in indices]
        )
