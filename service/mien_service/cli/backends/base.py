"""The operations that a command can run locally or remotely with the same outcome."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from mien.core.context import Context
from mien.core.schema import Options
from mien.registry.model_file import Kind
from mien.registry.store import StoredModel
from mien.stress.schema import StressOptions
from mien.studies.schema import StudyOptions, StudyResult
from mien.tasks import TASKS, InputPaths, Task


class OwnedModel(NamedTuple):
    owner: str | None
    """None for a shared model, and for every model of a remote service."""
    model: StoredModel


class Backend(ABC):
    """Runs tasks and manages models. A model's `name` may be `NAME` or `NAME@VERSION`."""

    @abstractmethod
    def run_analysis(
        self, task: Task, inputs: InputPaths, options: Options, context: Context
    ) -> BaseModel:
        """Return the result of `task`. Rows, progress and output files go to `context`."""

    def analyze_recording(self, inputs: InputPaths, options: Options, context: Context) -> object:
        """As `run_analysis`, for the task that has `options`."""
        task = TASKS["stress" if isinstance(options, StressOptions) else "emotion"]
        return self.run_analysis(task, inputs, options, context)

    @abstractmethod
    def run_study(self, source: Path, options: StudyOptions, context: Context) -> StudyResult:
        """Write the study of the manifest or directory `source` to `context.output_directory`."""

    @abstractmethod
    def train_model(
        self, kind: Kind, data: Path, name: str, options: Options, context: Context
    ) -> StoredModel:
        """Train a model on `data` and store it as the newest version of `name`."""

    @abstractmethod
    def list_models(self) -> list[OwnedModel]:
        """Return every model that the caller can see."""

    @abstractmethod
    def describe_model(self, name: str) -> StoredModel:
        """Return the model's versions, settings and report."""

    @abstractmethod
    def export_model(self, name: str, target: Path) -> None:
        """Save the model file as `target`."""

    @abstractmethod
    def import_model(self, path: Path, name: str) -> StoredModel:
        """Validate the model file at `path` and store it as the newest version of `name`."""

    @abstractmethod
    def delete_model(self, name: str) -> None:
        """Delete every version of a model, or the one that `name` pins."""
