"""The rows of a session that may be kept, and their submission as a job. The methods block."""

import io
from compression import zstd
from contextlib import suppress
from functools import partial
from itertools import repeat
from tempfile import TemporaryFile

import redis

from mien.core.errors import MienError
from mien.core.retry import call_with_retries
from mien_service.api.dependencies import Service
from mien_worker.jobs.schema import JobRequest, generate_job_id
from mien_worker.logs import log_event
from mien_worker.runtime.broker import wake_workers

_COPY_CHUNK_BYTES = 8 * 2**20
_SPACE_CHECK_INTERVAL_ROWS = 256
_REDIS_RETRY_SECONDS, _REDIS_TIMEOUT_SECONDS = 0.5, 20


class RowSpool:
    """Compresses rows into an unnamed file, which the system deletes however the process ends.

    Parameters
    ----------
    service
        Its stores receive the job.
    request
        The job's request, without its inputs.
    """

    def __init__(self, service: Service, request: JobRequest) -> None:
        self.row_count = 0
        self._service, self._request = service, request
        service.media.require_free_space(0)
        service.settings.data_dir.mkdir(parents=True, exist_ok=True)
        self._file = TemporaryFile(dir=service.settings.data_dir)  # noqa: SIM115
        self._compressor = zstd.ZstdCompressor(level=1)

    def add_row(self, row_json: str) -> None:
        """Append a row. Raises `OSError` while there is still space to store the earlier ones."""
        if self.row_count % _SPACE_CHECK_INTERVAL_ROWS == 0:
            self._service.media.require_free_space(self._file.tell())
        self._file.write(self._compressor.compress(f"{row_json}\n".encode()))
        self.row_count += 1

    def submit_job(self, result_json: str | None) -> str:
        """Queue the job that publishes the rows and the result, and return its id."""
        self._file.write(self._compressor.flush())
        job_id = generate_job_id()
        call_with_retries(
            partial(self._create_job, job_id, result_json),
            is_transient=lambda error: isinstance(error, redis.ConnectionError),
            delays=repeat(_REDIS_RETRY_SECONDS),
            timeout=_REDIS_TIMEOUT_SECONDS,
        )
        wake_workers(self._service.celery)
        log_event("job accepted", job=job_id, task=self._request.task)
        return job_id

    def close(self) -> None:
        with suppress(OSError):  # A full disk fails the flush of rows that are being discarded.
            self._file.close()

    def _create_job(self, job_id: str, result_json: str | None) -> None:
        """After a failure, cleanup deletes the files when the upload lease expires."""
        store, media = self._service.store, self._service.media
        store.begin_upload(job_id, self._request.owner)
        self._file.seek(0)
        writer = media.create_file(media.get_input_path(job_id, "rows"))
        while chunk := self._file.read(_COPY_CHUNK_BYTES):
            writer.write(chunk)
            store.renew_upload(job_id)
        writer.finish()
        inputs = ["rows"]
        if result_json:
            inputs.append("result")
            media.save_stream(
                io.BytesIO(result_json.encode()), media.get_input_path(job_id, "result")
            )
        outcome, _ = store.create_job(job_id, self._request.model_copy(update={"inputs": inputs}))
        if outcome != "created":
            media.delete_job_files(job_id)
            code = "queue_full" if outcome == "full" else "redis_unavailable"
            cause = "you have the maximum number of queued jobs"
            raise MienError(
                code,
                "The session was not kept: "
                f"{cause if outcome == 'full' else 'its upload lease expired'}.",
            )
