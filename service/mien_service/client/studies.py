"""The client's methods for studies."""

from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any
from zipfile import ZipFile

from mien.core.errors import MienError
from mien.studies.schema import STUDY_ARCHIVE, StudyOptions, StudyResult
from mien.studies.study import Study
from mien.tasks import TASKS
from mien_service.client.job import Job, Progress
from mien_service.client.jobs import FilePath, JobClient, build_job_route
from mien_service.client.study_uploads import StudyUpload, list_study_files, upload_files

if TYPE_CHECKING:
    pass


class StudyClient(JobClient):
    """The part of `Client` that runs studies."""

    def study(
        self,
        manifest: FilePath | StudyUpload,
        *,
        wait: bool = True,
        progress: Progress | None = None,
        **options: Any,
    ) -> Job[StudyResult]:
        """Run a study: a manifest, a directory or a zip. `options` are those of `StudyOptions`.

        The recordings are uploaded one by one, and only those that the manifest names.
        """
        own_options = {name: x for name, x in options.items() if name in StudyOptions.model_fields}
        if not isinstance(manifest, StudyUpload):
            manifest = list_study_files(Path(manifest), StudyOptions.parse(own_options))
        inputs, files = manifest
        job = self._submit_job(
            "/v1/studies/drafts", TASKS["study"], inputs, options, False, progress
        )
        if job.held:  # A repeated `idempotency_key` may return a study that has started.
            route = _build_study_route(job, "files")
            try:
                upload_files(
                    self._connection, route, files, lambda x: progress and progress("uploading", x)
                )
            except BaseException:
                with suppress(MienError):
                    self.delete(job)
                raise
        job = Job.from_json(self._connection.request_json("POST", _build_study_route(job, "start")))
        return self.wait(job, progress=progress) if wait else job

    def redefine_study(
        self,
        job: Job[Any] | str,
        manifest: FilePath | None = None,
        *,
        wait: bool = True,
        progress: Progress | None = None,
        **options: Any,
    ) -> Job[StudyResult]:
        """Create a study from the analyses of `job`, with other events or `SummaryOptions`."""
        route, inputs = (
            _build_study_route(job, "redefine"),
            {"manifest": Path(manifest)} if manifest else {},
        )
        return self._submit_job(route, TASKS["study"], inputs, options, wait, progress)

    def download_study(self, job: Job[Any] | str, directory: FilePath) -> Study:
        """Wait for a study to succeed, and save all of its files in `directory`."""
        result = self.wait(job).result
        with TemporaryDirectory(prefix="mien-") as name:
            route = _build_study_route(job, STUDY_ARCHIVE)
            with ZipFile(self._download_file(route, Path(name, STUDY_ARCHIVE))) as archive:
                archive.extractall(directory)
        return Study.from_result(result, Path(directory))


def _build_study_route(job: Job[Any] | str, segment: str) -> str:
    return build_job_route(job, segment).replace("/v1/jobs", "/v1/studies", 1)
