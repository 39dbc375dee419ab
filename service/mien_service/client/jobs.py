"""Submitting, awaiting and reading jobs of any kind."""

import json
import math
import os
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self
from urllib.parse import quote

import httpx

from mien.core.errors import MienError
from mien.exports import Json
from mien.exports.dataframes import create_dataframe, import_pandas
from mien.exports.track_edits import TrackEdits
from mien.studies.schema import StudyResult
from mien.tasks import InputPaths, Row, Task, get_task_for_kind
from mien_service.client.connection import Connection
from mien_service.client.job import Job, Progress
from mien_service.client.uploads import open_upload

if TYPE_CHECKING:
    import pandas


FilePath = str | os.PathLike[str]
Export = Literal[
    "frames.csv",
    "result.json",
    "segments.vtt",
    "plot.png",
    "plot.svg",
    "annotated.mp4",
    "annotations.eaf",
    "openface.csv",
]
_LARGE_UPLOAD_BYTES = 32 * 2**20
_ROWS_PER_PAGE = 5000
_LANDMARK_ROWS_PER_PAGE = 256
_MAX_POLL_SECONDS = 30


class JobClient:
    """The part of `Client` that every kind of job needs."""

    def __init__(self, url: str, api_key: str | None = None, *, retry_seconds: float = 120) -> None:
        key = os.environ.get("MIEN_API_KEY") if api_key is None else api_key
        self._connection = Connection(url, key, retry_seconds)

    def job(self, job: Job[Any] | str) -> Job[Any]:
        """Fetch the current state of `job`, whatever its status."""
        return Job.from_json(self._connection.request_json("GET", build_job_route(job)))

    def jobs(self, **filters: Any) -> Iterator[Job[Any]]:
        """Yield the jobs, newest first, without results. `filters` are those of `GET /v1/jobs`."""
        query = {"limit": 200, **filters, "cursor": ""}
        while query["cursor"] is not None:
            page = self._connection.request_json("GET", "/v1/jobs", params=query)
            yield from map(Job.from_json, page["jobs"])
            query["cursor"] = page["next_cursor"]

    def wait[T](
        self, job: Job[T] | str, *, timeout: float | None = None, progress: Progress | None = None
    ) -> Job[T]:
        """Return `job` once it has succeeded.

        After `timeout` seconds this raises `job_not_finished`, and the job keeps running.
        """
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        latest: Job[T] = job if isinstance(job, Job) and job._result else self.job(job)
        while True:
            if progress:
                progress(latest.status, latest.progress)
            remaining_seconds = deadline - time.monotonic()
            if latest.ended or remaining_seconds <= 0:
                latest.raise_for_status()
                return latest
            poll_seconds = int(min(max(remaining_seconds, 1), _MAX_POLL_SECONDS))
            latest = self._poll_job(job, 1 if progress else poll_seconds)

    def cancel(self, job: Job[Any] | str) -> Job[Any]:
        """Stop `job` and keep the rows that it has produced."""
        return Job.from_json(self._connection.request_json("POST", build_job_route(job, "cancel")))

    def delete(self, job: Job[Any] | str) -> None:
        """Stop `job` and remove its rows, result and files from the server."""
        self._connection.request_json("DELETE", build_job_route(job))

    def rows(
        self, job: Job[Any] | str, *, start: float | None = None, end: float | None = None
    ) -> Iterator[Row]:
        """Yield the rows from `start` to before `end`, in seconds, one page in memory at a time.

        For a running job, iteration continues until the job ends.
        """
        job = self.job(job)
        row_type = get_task_for_kind(job.kind).row_type
        if row_type is None:
            return iter(())
        return (row_type.model_validate(row) for row in self._iter_rows(job, start, end))

    def dataframe(self, job: Job[Any] | str) -> pandas.DataFrame:
        """Wait for `job` to succeed and return its rows, with the columns of the CSV export.

        For a study this is its summary.
        """
        import_pandas()
        job = self.wait(job)
        if isinstance(job.result, StudyResult):
            return job.result.to_dataframe()
        exporter = get_task_for_kind(job.kind).exporter
        if exporter is None:
            raise MienError("no_such_export", f"A job of kind {job.kind!r} has no rows.")
        edits = TrackEdits(**self._connection.request_json("GET", build_job_route(job, "tracks")))
        exporter = exporter.select_channels(job.options).apply_track_edits(edits)
        labels = exporter.get_labels(dict(job.result))
        records = exporter.iter_records(self._iter_rows(job), job.source_name, labels)
        return create_dataframe(records, exporter.get_columns(labels), exporter.nullable_dtypes)

    def download(self, job: Job[Any] | str, export: Export, target: FilePath) -> Path:
        """Save an export of `job` as `target`, and return its path."""
        return self._download_file(build_job_route(job, export), Path(target))

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _submit_job(
        self,
        route: str,
        task: Task,
        inputs: InputPaths,
        options: dict[str, Any],
        wait: bool = True,
        progress: Progress | None = None,
        **fields: Any,
    ) -> Job[Any]:
        # The key prevents a retried request from creating a second job.
        headers = {"Idempotency-Key": options.pop("idempotency_key", None) or uuid.uuid4().hex}
        fields["metadata"] = json.dumps(options.pop("metadata", None))
        fields["webhook_url"] = options.pop("webhook_url", None)
        # Invalid options fail here, before the upload.
        fields |= task.options_type.parse(options).model_dump(mode="json", exclude_unset=True)

        def report_upload(fraction: float) -> None:
            if progress:
                progress("uploading", fraction)

        with open_upload(task, inputs, report_upload) as upload:
            if upload.byte_count > _LARGE_UPLOAD_BYTES:  # Check the URL and the API key first.
                self._connection.request_json("GET", "/v1/jobs", params={"limit": 1})
            body = self._connection.request_json(
                "POST", route, data=fields, files=upload.files, headers=headers
            )
        job: Job[Any] = Job.from_json(body)
        return self.wait(job, progress=progress) if wait else job

    def _poll_job(self, job: Job[Any] | str, seconds: int) -> Job[Any]:
        """Fetch `job` once it has ended, or after `seconds`."""
        route, headers = build_job_route(job), {"Prefer": f"wait={seconds}"}
        return Job.from_json(self._connection.request_json("GET", route, headers=headers))

    def _iter_rows(
        self, job: Job[Any], start: float | None = None, end: float | None = None
    ) -> Iterator[Json]:
        route = build_job_route(job, "frames")
        has_landmarks = "landmarks" in job.options.get("channels", ())
        limit = _LANDMARK_ROWS_PER_PAGE if has_landmarks else _ROWS_PER_PAGE
        parameters = {"start": start, "end": end, "limit": limit, "cursor": ""}
        query = {name: value for name, value in parameters.items() if value is not None}
        while query["cursor"] is not None:
            page = self._connection.request_json("GET", route, params=query)
            yield from page["frames"]
            query["cursor"] = page["next_cursor"]
            if query["cursor"] is not None and len(page["frames"]) < limit:
                self._poll_job(job, 1)
        # Incomplete rows raise, unless the caller asked for those of a job already cancelled.
        if job.status != "cancelled":
            (job if job.ended else self.job(job)).raise_for_status()

    def _download_file(self, route: str, target: Path) -> Path:
        """Replace `target` atomically, and only with a complete download."""
        partial_path = target.with_name(f".{uuid.uuid4().hex}.part")

        def write_body(response: httpx.Response) -> None:
            with partial_path.open("wb") as file:
                file.writelines(response.iter_bytes())

        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            self._connection.send_request("GET", route, write_body)
            return partial_path.replace(target)
        finally:
            partial_path.unlink(missing_ok=True)


def build_job_route(job: Job[Any] | str, *segments: str) -> str:
    job_id = job if isinstance(job, str) else job.id
    return "/".join(["/v1/jobs", *map(quote_segment, (job_id, *segments))])


def quote_segment(text: str) -> str:
    """Quote `text` as one path segment. Neither `..` nor an empty string can change the route."""
    return quote(text or " ", safe="@", errors="replace").replace(".", "%2E")
