"""The client's methods for trained models."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from mien.core.errors import MienError
from mien.registry.model_file import Kind
from mien.registry.store import StoredModel, check_name
from mien.tasks import TASKS, TRAINING_TASKS
from mien_service.client.archives import pack_training_data
from mien_service.client.job import Job, Progress
from mien_service.client.jobs import FilePath, JobClient, quote_segment

if TYPE_CHECKING:
    pass


class ModelClient(JobClient):
    """The part of `Client` that trains and manages models."""

    def train(
        self,
        data: FilePath,
        name: str,
        kind: Kind = "emotion",
        *,
        wait: bool = True,
        progress: Progress | None = None,
        **options: Any,
    ) -> Job[StoredModel]:
        """Train a model called `name` on `data`: a manifest, a directory or a zip."""
        if kind not in TRAINING_TASKS:
            kinds = " or ".join(TRAINING_TASKS)
            raise MienError("invalid_option", f"kind: must be {kinds}, got {kind!r}.")
        task, fields = TRAINING_TASKS[kind], {"name": check_name(name), "kind": kind}
        with pack_training_data(Path(data), kind) as archive:
            inputs = {"data": archive}
            return self._submit_job("/v1/models", task, inputs, options, wait, progress, **fields)

    def models(self) -> list[StoredModel]:
        """List the caller's models and the shared ones."""
        body = self._connection.request_json("GET", "/v1/models")
        return [StoredModel.model_validate(model) for model in body["models"]]

    def model(self, name: str) -> StoredModel:
        """Describe the model `NAME` or `NAME@VERSION`."""
        body = self._connection.request_json("GET", _build_model_route(name))
        return StoredModel.model_validate(body)

    def delete_model(self, name: str) -> None:
        """Delete every version of `NAME`, or the one version `NAME@VERSION`."""
        self._connection.request_json("DELETE", _build_model_route(name))

    def download_model(self, name: str, target: FilePath) -> Path:
        """Save the model file as `target`, and return its path."""
        return self._download_file(f"{_build_model_route(name)}/download", Path(target))

    def import_model(self, file: FilePath, name: str) -> StoredModel:
        """Upload a model file and store it as the newest version of `name`."""
        route = f"{_build_model_route(check_name(name))}/import"
        job: Job[StoredModel] = self._submit_job(route, TASKS["import"], {"file": Path(file)}, {})
        return job.result


def _build_model_route(name: str) -> str:
    return f"/v1/models/{quote_segment(name)}"
