"""The backend that runs in the command's process, on the registry in MIEN_DATA_DIR."""

import shutil
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import BaseModel

from mien.core.context import Context
from mien.core.schema import Options
from mien.core.settings import LibrarySettings
from mien.io.sources import get_source_name, name_inputs_in_errors
from mien.registry.model_file import Kind
from mien.registry.store import Registry, StoredModel, check_name, get_operator_registry
from mien.studies.runner import run_study
from mien.studies.schema import StudyOptions, StudyResult
from mien.tasks import TRAINING_TASKS, InputPaths, Task, check_model
from mien_service.cli.backends.base import Backend, OwnedModel


class LocalBackend(Backend):
    """Manages the models of `owner`, or the shared models if `owner` is None."""

    def __init__(self, owner: str | None = None) -> None:
        self._owner = owner

    def run_analysis(
        self, task: Task, inputs: InputPaths, options: Options, context: Context
    ) -> BaseModel:
        names = {file.noun: get_source_name(inputs.get(file.name)) for file in task.inputs}
        with name_inputs_in_errors(names):
            result = task.run(inputs, options, context)
        assert isinstance(result, BaseModel)
        return result

    def run_study(self, source: Path, options: StudyOptions, context: Context) -> StudyResult:
        return run_study(source, options, context, self.analyze_recording)

    def train_model(
        self, kind: Kind, data: Path, name: str, options: Options, context: Context
    ) -> StoredModel:
        check_name(name)
        registry = self._open_registry()
        registry.check_kind(name, kind)
        with TemporaryDirectory(prefix="mien-") as directory:
            context = replace(context, output_directory=Path(directory))
            model_path = TRAINING_TASKS[kind].run({"data": data}, options, context)
            assert isinstance(model_path, Path)
            return registry.add_model(name, model_path)

    def list_models(self) -> list[OwnedModel]:
        shared_registry = self._open_registry()
        models = [OwnedModel(None, model) for model in shared_registry.list_models()]
        for owner, registry in shared_registry.list_owners().items():
            models += [OwnedModel(owner, x) for x in registry.list_models() if not x.shared]
        return models

    def describe_model(self, name: str) -> StoredModel:
        return self._find_registry(name).describe_model(name)

    def export_model(self, name: str, target: Path) -> None:
        with self._find_registry(name).open_model(name) as source, target.open("xb") as copy:
            shutil.copyfileobj(source, copy)

    def import_model(self, path: Path, name: str) -> StoredModel:
        check_name(name)
        check_model(path)
        return self._open_registry().add_model(name, path)

    def delete_model(self, name: str) -> None:
        self._open_registry().delete_model(name)

    def _open_registry(self) -> Registry:
        return Registry(LibrarySettings().media_root, self._owner)

    def _find_registry(self, name: str) -> Registry:
        """Without an owner, a model that exactly one owner has can also be read."""
        if self._owner is None:
            return get_operator_registry(LibrarySettings().media_root, name)
        return self._open_registry()
