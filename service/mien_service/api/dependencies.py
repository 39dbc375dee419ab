"""FastAPI dependencies: the stores, the authenticated caller, its job and the wait timeout."""

import re
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Header, Request

from mien.core.errors import MienError
from mien.registry.store import Registry
from mien.tasks.jobs import Job
from mien_service.api.live.limits import SessionLimiter
from mien_service.api.watcher import JobWatcher
from mien_worker.jobs.rows import JobRows
from mien_worker.jobs.schema import StoredJob
from mien_worker.jobs.store import JobStore
from mien_worker.live.launcher import LiveWorkerLauncher
from mien_worker.runtime.broker import create_celery_app
from mien_worker.settings import Settings
from mien_worker.storage.landmarks import open_job_rows
from mien_worker.storage.media import create_media_store

_MAX_WAIT_SECONDS = 300


class Service:
    """The settings and connections that all requests share."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.store = JobStore(settings)
        self.media = create_media_store(settings)
        self.celery = create_celery_app(settings)
        self.watcher = JobWatcher(self.store)
        self.live_workers = LiveWorkerLauncher()
        self.live_limiter = SessionLimiter(settings)


@dataclass(frozen=True)
class Caller:
    """The authenticated owner of a request, with access to that owner's jobs and models."""

    service: Service
    owner: str

    def get_job(self, job_id: str) -> StoredJob:
        """Return a job, or raise `job_not_found` if it is absent or has another owner."""
        stored = self.service.store.get_job(job_id)
        if stored is None or stored.is_internal or stored.request.owner != self.owner:
            raise MienError("job_not_found", "There is no such job. It may have expired.")
        return stored

    def get_result(self, job: Job) -> bytes:
        """Return the JSON result of `job`, or raise a `MienError` unless it has succeeded."""
        job.require_success()
        if result := self.service.store.get_result(job.id):
            return result
        raise MienError("job_not_found", f"Job {job.id} has been deleted.")

    def open_rows(self, stored: StoredJob) -> JobRows:
        """Return the complete rows of a job, which are read lazily."""
        return open_job_rows(self.service.store, self.service.media, stored)

    @property
    def registry(self) -> Registry:
        """The owner's models and the operator's shared ones."""
        return self.service.media.get_registry(self.owner)


async def _get_caller(request: Request) -> Caller:
    return Caller(request.app.state.service, request.scope["owner"])


CallerDependency = Annotated[Caller, Depends(_get_caller)]


def _get_job(id: str, caller: CallerDependency) -> StoredJob:
    return caller.get_job(id)


JobDependency = Annotated[StoredJob, Depends(_get_job)]
"""The caller's job whose id is the path parameter `id`."""


async def _parse_wait_seconds(
    prefer: Annotated[
        str,
        Header(
            description="`wait=N` delays the response until the job ends, for up to N seconds "
            f"({_MAX_WAIT_SECONDS} at most).",
            examples=["wait=30"],
        ),
    ] = "",
) -> int:
    match = re.search(r'(?:^|[,;])\s*wait\s*=\s*"?([0-9]{1,9})', prefer, re.IGNORECASE)
    return min(int(match[1]), _MAX_WAIT_SECONDS) if match else 0


WaitSecondsDependency = Annotated[int, Depends(_parse_wait_seconds)]
"""The timeout from the header `Prefer: wait=N`, or 0."""
