"""Analysing a study's recordings in one job on a service, for a report that is written locally.

Only recordings without a stored analysis are sent, so a later run repeats no work.
"""

import hashlib
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

from mien.core.context import Context
from mien.core.errors import MienError
from mien.io.manifest import ManifestRow
from mien.io.thermal.colour_bar import find_colour_bar
from mien.stress.schema import RescoreOptions, StressOptions
from mien.studies.manifest import Recording, StudyPlan
from mien.studies.schema import StudyOptions
from mien.studies.store import AnalysisStore
from mien.studies.urls import write_manifest
from mien_service.client import Client, Progress
from mien_service.client.study_uploads import StudyUpload, list_row_files

# It outlives an interrupted run, whose job the next run then finds by its idempotency key.
_RUN_ID_FILE = "run-id"


class RemoteStudy:
    """Adds the analyses that `store` lacks for `plan`, from the service of `client`."""

    def __init__(self, client: Client, plan: StudyPlan, store: AnalysisStore) -> None:
        self._client, self._plan, self._store = client, plan, store
        self._run_id_path = store.directory / _RUN_ID_FILE

    def analyze_recordings(self, options: StudyOptions, progress: Progress) -> None:
        """A recording that cannot be analysed fails its own lines. Other errors are raised."""
        for recording in self._list_pending():
            if job_id := self._store.get_job_id(recording):
                scoring = recording.options.model_dump(include=set(RescoreOptions.model_fields))
                with suppress(MienError):  # The job with the features may have expired.
                    self._store_job(recording, self._client.rescore(job_id, **scoring).id)
        try:
            if pending := self._list_pending():
                self._run_job(pending, options, progress)
        except MienError as error:
            if error.code != "unreachable":
                self._run_id_path.unlink(missing_ok=True)
            raise
        self._run_id_path.unlink(missing_ok=True)

    def _list_pending(self) -> list[Recording]:
        return [x for x in self._plan.recordings if not self._store.has_analysis(x)]

    def _run_job(
        self, recordings: Sequence[Recording], options: StudyOptions, progress: Progress
    ) -> None:
        rows = sorted(chain(*map(_list_rows, recordings)), key=lambda row: row.line)
        if not self._run_id_path.exists():
            self._run_id_path.write_text(uuid.uuid4().hex)
        with TemporaryDirectory(prefix="mien-") as directory:
            write_manifest(rows, manifest := Path(directory, "manifest.csv"), redact=False)
            request = [self._run_id_path.read_text(), manifest.read_bytes(), options]
            request += map(self._store.get_key, recordings)
            result = self._client.study(
                StudyUpload({"manifest": manifest}, list_row_files(rows, self._plan.kind)),
                progress=progress,
                idempotency_key=hashlib.sha256(repr(request).encode()).hexdigest(),
                **options.model_dump(exclude_unset=True),
            ).result
        indices = {row.line: index for index, row in enumerate(rows)}
        for recording in recordings:
            index = indices[recording.lines[0].row.line]
            try:
                if not (job_id := result.lines[index].job):
                    raise MienError("not_analysed", str(result.summary[index]["error"]))
                self._store_job(recording, job_id)
            except MienError as error:
                if error.code == "unreachable":
                    raise
                recording.fail_lines(error)

    def _store_job(self, recording: Recording, job_id: str) -> None:
        """Raises the job's own `MienError` if it has failed."""

        def copy_analysis(context: Context) -> object:
            result = self._client.job(job_id).result
            for row in self._client.rows(job_id):
                context.emit_row(row)
            return result

        self._store.save_analysis(recording, copy_analysis, Context(), job_id)


def _list_rows(recording: Recording) -> list[ManifestRow]:
    """Return the rows of `recording`, with a cell for a colour bar that only an option names."""
    rows = [line.row for line in recording.lines]
    if not isinstance(recording.options, StressOptions):
        return rows
    path = None if "colour_bar" in recording.inputs else find_colour_bar(recording.options.palette)
    cell = {"palette": str(path.absolute())} if path else {}
    return [
        replace(x, cells=x.cells | cell, original_cells={"palette": ""} | x.original_cells | cell)
        for x in rows
    ]
