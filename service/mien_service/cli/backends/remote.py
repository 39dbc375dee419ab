"""The backend that sends the work to a Mien service."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from pydantic import BaseModel

from mien.core.context import Context
from mien.core.errors import MienError
from mien.core.parallel import scale_progress
from mien.core.schema import Options
from mien.registry.model_file import Kind
from mien.registry.store import StoredModel
from mien.stress.schema import ANNOTATED_FILE
from mien.studies.runner import ANALYSIS_PROGRESS_FRACTION, open_study, write_report
from mien.studies.schema import StudyOptions, StudyResult
from mien.studies.urls import resolve_path_or_url
from mien.tasks import InputPaths, Task
from mien_service.cli.backends.base import Backend, OwnedModel
from mien_service.cli.backends.remote_study import RemoteStudy
from mien_service.client import Client, Job, Progress

_UPLOAD_PROGRESS_FRACTION = 0.2


class RemoteBackend(Backend):
    """Uses the service at `url`, with the API key in MIEN_API_KEY.

    Each operation has its own client, so that after an outage the remaining inputs of a batch fail
    at once instead of each exhausting the retry timeout.
    """

    def __init__(self, url: str) -> None:
        self._url = url

    def run_analysis(
        self, task: Task, inputs: InputPaths, options: Options, context: Context
    ) -> BaseModel:
        with Client(self._url) as client:
            submit = partial(client.analyze, task.name, inputs)
            job: Job[BaseModel] = _run_job(client, submit, options, context)
            for row in client.rows(job):
                context.emit_row(row)
            if job.options.get("annotate") and context.output_directory:
                client.download(job, "annotated.mp4", context.output_directory / ANNOTATED_FILE)
            return job.result

    def run_study(self, source: Path, options: StudyOptions, context: Context) -> StudyResult:
        """Ctrl-C leaves the job running, so that the same command resumes it."""
        plan, store = open_study(source, options, context, resolve_path_or_url)
        progress = _create_progress(scale_progress(context, 0, ANALYSIS_PROGRESS_FRACTION))
        with Client(self._url) as client:
            RemoteStudy(client, plan, store).analyze_recordings(options, progress)
        return write_report(plan, options, store, context)

    def train_model(
        self, kind: Kind, data: Path, name: str, options: Options, context: Context
    ) -> StoredModel:
        with Client(self._url) as client:
            submit = partial(client.train, data, name, kind)
            return _run_job(client, submit, options, context).result

    def list_models(self) -> list[OwnedModel]:
        with Client(self._url) as client:
            return [OwnedModel(None, model) for model in client.models()]

    def describe_model(self, name: str) -> StoredModel:
        with Client(self._url) as client:
            return client.model(name)

    def export_model(self, name: str, target: Path) -> None:
        with Client(self._url) as client:
            client.download_model(name, target)

    def import_model(self, path: Path, name: str) -> StoredModel:
        with Client(self._url) as client:
            return client.import_model(path, name)

    def delete_model(self, name: str) -> None:
        with Client(self._url) as client:
            client.delete_model(name)


def _run_job[T](
    client: Client, submit: Callable[..., Job[T]], options: Options, context: Context
) -> Job[T]:
    """Submit a job and wait for it to succeed. Ctrl-C cancels it."""
    report_progress = _create_progress(context)
    job = submit(wait=False, progress=report_progress, **options.model_dump(exclude_unset=True))
    try:
        return client.wait(job, progress=report_progress)
    except KeyboardInterrupt:
        with suppress(MienError):
            client.cancel(job)
        raise


def _create_progress(context: Context) -> Progress:
    def report_progress(stage: str, fraction: float) -> None:
        boundary = _UPLOAD_PROGRESS_FRACTION
        start, end = (0, boundary) if stage == "uploading" else (boundary, 1)
        context.report_progress(start + fraction * (end - start))

    return report_progress
