"""Receives a POST and queues its job. A rejected request leaves no file or record behind."""

import asyncio
import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

import redis
from fastapi import Depends, Header, Request, Response
from fastapi.concurrency import run_in_threadpool

from mien.core.errors import MienError
from mien.tasks import InputFile, Task
from mien_service.api.dependencies import CallerDependency, WaitSecondsDependency
from mien_service.api.responses import build_job_response
from mien_service.api.uploads.builder import JobRequestBuilder
from mien_service.api.uploads.multipart import Form, FormReader, validate_content_length
from mien_worker.jobs.schema import JobRequest, generate_job_id
from mien_worker.jobs.types import SubmissionResult
from mien_worker.logs import log_event
from mien_worker.runtime.broker import wake_workers

type RequestFactory = Callable[[JobRequestBuilder], JobRequest]

_RENEWALS_PER_LEASE = 5
_ERROR_BY_OUTCOME = {
    "full": ("queue_full", "You have the maximum number of queued jobs. Retry later."),
    "mismatch": (
        "idempotency_key_reused",
        "This Idempotency-Key was already used for a different request.",
    ),
    "abandoned": ("redis_unavailable", "The upload's lease expired. Send the request again."),
}


@dataclass(frozen=True)
class JobSubmission:
    """A POST that creates a job. FastAPI injects the fields."""

    request: Request
    caller: CallerDependency
    wait_seconds: WaitSecondsDependency
    idempotency_key: Annotated[
        str,
        Header(
            max_length=255,
            description="Any unique text. Repeating the request then returns the original job.",
        ),
    ] = ""

    async def submit_task(self, task: Task) -> Response:
        """Queue a job whose form contains exactly the inputs and options of `task`."""
        return await self.submit_job(lambda builder: builder.build_request(task), task.inputs)

    async def submit_job(
        self,
        create_request: RequestFactory,
        files: Sequence[InputFile] = (),
        max_bytes: int | None = None,
        held: bool = False,
    ) -> Response:
        """Receive the form, queue its job, and wait for the job if the caller asked for that.

        Parameters
        ----------
        create_request
            Called in a thread once the upload is complete. If it raises, the upload is deleted.
        files
            The file fields that the form may contain.
        max_bytes
            A limit on the body size, in addition to MIEN_MAX_UPLOAD_BYTES.
        held
            Whether the job waits for `JobStore.release_held_job`, so that more files can follow.
        """
        service = self.caller.service
        max_bytes = min(filter(None, [max_bytes, service.settings.max_upload_bytes]))
        if self.request.query_params:
            raise MienError("invalid_option", "Send options as form fields, not in the URL.")
        job_id = generate_job_id()
        content_length = validate_content_length(self.request, max_bytes)
        await run_in_threadpool(self._begin_upload, job_id, content_length)
        reader = FormReader(
            service.media,
            job_id,
            [file.name for file in files],
            compute_digests=bool(self.idempotency_key),
            requires_files=any(file.required for file in files),
            url_fields=[file.url_field for file in files if file.accepts_url],
        )
        lease_renewal = asyncio.create_task(self._renew_lease_periodically(job_id))
        try:
            try:
                form = await reader.read_form(self.request, max_bytes)
                job_request, fingerprint = await run_in_threadpool(
                    self._prepare_request, create_request, job_id, form, files
                )
            except Exception:
                await run_in_threadpool(reader.discard_partial_file)
                await run_in_threadpool(self._delete_upload, job_id)
                raise
            result = await run_in_threadpool(
                self._enqueue_job, job_id, job_request, fingerprint, held
            )
        finally:
            lease_renewal.cancel()
        return await self._build_response(result)

    @property
    def _scoped_idempotency_key(self) -> str | None:
        """The key as stored: hashed together with the owner, so that owners cannot collide."""
        if not self.idempotency_key:
            return None
        return hashlib.sha256(f"{self.caller.owner} {self.idempotency_key}".encode()).hexdigest()

    def _begin_upload(self, job_id: str, content_length: int) -> None:
        self.caller.service.media.require_free_space(content_length)
        if not self.caller.service.store.begin_upload(
            job_id, self.caller.owner, self._scoped_idempotency_key
        ):
            raise MienError(*_ERROR_BY_OUTCOME["full"])

    async def _renew_lease_periodically(self, job_id: str) -> None:
        """If this process dies, the lease expires and cleanup deletes the partial upload."""
        service = self.caller.service
        while True:
            await asyncio.sleep(service.settings.lease_seconds / _RENEWALS_PER_LEASE)
            with suppress(redis.RedisError):
                await run_in_threadpool(service.store.renew_upload, job_id)

    def _prepare_request(
        self, create_request: RequestFactory, job_id: str, form: Form, files: Sequence[InputFile]
    ) -> tuple[JobRequest, str]:
        """Return the job request and its idempotency fingerprint."""
        builder = JobRequestBuilder(self.caller, job_id, form)
        builder.store_urls(files)
        _require_files(form, files)
        job_request = create_request(builder)
        # Detect a Redis outage while the upload can still be deleted safely. If `create_job`
        # fails, the job may exist anyway, and its files must be left to cleanup.
        self.caller.service.store.ping()
        return job_request, builder.compute_fingerprint(job_request)

    def _enqueue_job(
        self, job_id: str, request: JobRequest, fingerprint: str, held: bool
    ) -> SubmissionResult:
        service = self.caller.service
        key = self._scoped_idempotency_key
        result = service.store.create_job(job_id, request, key, fingerprint, held)
        if result.outcome == "created":
            wake_workers(service.celery)
            log_event("job accepted", job=job_id, task=request.task)
            return result
        self._delete_upload(job_id)
        if result.outcome != "repeated":
            raise MienError(*_ERROR_BY_OUTCOME[result.outcome])
        return result

    def _delete_upload(self, job_id: str) -> None:
        with suppress(Exception):  # Cleanup retries once the lease has expired.
            self.caller.service.media.delete_job_files(job_id)

    async def _build_response(self, result: SubmissionResult) -> Response:
        stored = await run_in_threadpool(self.caller.get_job, result.job_id)
        job = await self.caller.service.watcher.wait_for_end(
            stored.job, self.wait_seconds, self.request
        )
        status = 200 if self.wait_seconds and job.ended else 202
        response = await run_in_threadpool(
            build_job_response, self.caller, job, self.wait_seconds, status
        )
        response.headers["Location"] = f"/v1/jobs/{job.id}"
        if result.outcome == "repeated":
            response.headers["Idempotent-Replayed"] = "true"
        return response


def _require_files(form: Form, files: Sequence[InputFile]) -> None:
    for file in files:
        if file.required and file.name not in form.filenames:
            hint = f", or the field {file.url_field}" if file.accepts_url else ""
            raise MienError("missing_file", f"The form needs a file named {file.name}{hint}.")


SubmissionDependency = Annotated[JobSubmission, Depends(JobSubmission)]
