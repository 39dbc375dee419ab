"""The evaluation report, which a trained emotion model stores beside its weights."""

from typing import Self

from pydantic import Field, model_validator

from mien.core.schema import Record
from mien.emotion.dynamic.schema import FeatureRecipe, Hyperparameters
from mien.evaluation.metrics import ClassificationMetrics


class SkippedClip(Record):
    video: str
    reason: str


class EvaluationResult(ClassificationMetrics):
    """Metrics on held-out clips."""

    compared: dict[str, ClassificationMetrics] = Field(default_factory=dict)
    """Baselines on the same folds: one SVM per view, and under `joined` one on the chosen pair."""


class EmotionReport(Record):
    mean_recall: float = Field(ge=0, le=1)
    """Mean per-class recall: for unseen subjects if `person_independent`."""
    person_independent: bool
    """False if the test subjects may also be in the training data."""
    unseen_people: EvaluationResult | None
    """No subject is on both sides of a fold. Null with fewer than two subjects."""
    seen_people: EvaluationResult | None
    """A test clip's subject may have other clips in the training data."""
    overall: EvaluationResult | None = None
    """Both together, when an existing model is evaluated on seen and unseen subjects."""
    labels: list[str]
    clips: dict[str, int]
    """The number of clips used, by label."""
    subjects: int
    skipped: list[SkippedClip]
    model: str | None = None
    """The name of the existing model that was evaluated, if any."""
    recipe: FeatureRecipe | None = None
    constants: Hyperparameters | None = None
    """The hyperparameters selected on all clips. Each fold selected its own."""
    warnings: list[str]

    def get_results_by_title(self) -> dict[str, EvaluationResult]:
        """Return the evaluations that were run, keyed by their display title."""
        seen_title = "Seen people" if self.subjects else "People not kept apart"
        results = {
            "Unseen people": self.unseen_people,
            seen_title: self.seen_people,
            "All": self.overall,
        }
        return {title: result for title, result in results.items() if result}

    @model_validator(mode="after")
    def _check_results(self) -> Self:
        results = self.get_results_by_title().values()
        if not results or any(result.labels != self.labels for result in results):
            raise ValueError(f"expected at least one result, each with labels={self.labels}")
        return self
