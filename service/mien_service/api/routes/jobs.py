"""Routes that read, cancel and delete jobs."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from itertools import islice
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.sse import EventSourceResponse
from pydantic import AwareDatetime, BeforeValidator, Field

from mien.core.errors import MienError
from mien.core.schema import Record
from mien.tasks import Kind, Result, Rows
from mien.tasks.jobs import Job, Status
from mien_service.api.dependencies import CallerDependency, JobDependency, WaitSecondsDependency
from mien_service.api.openapi import describe_errors
from mien_service.api.responses import JSON_MEDIA_TYPE, JobWithResult, build_job_response
from mien_worker.jobs.listing import JobQuery
from mien_worker.logs import log_event
from mien_worker.storage.retention import delete_job_files, erase_job

_MAX_PAGE_BYTES = 16 * 2**20

Cursor = Annotated[
    str, Query(pattern=r"^[0-9]{0,15}$", description="The `next_cursor` of the previous page.")
]
router = APIRouter(prefix="/v1/jobs", tags=["Jobs"], responses=describe_errors(404, 422))


class JobPage(Record):
    jobs: list[Job]
    """Newest first."""
    next_cursor: str | None


class FramePage(Record):
    frames: Rows
    next_cursor: str | None
    """Null only when the job has ended and no row is left."""


class JobFilter(Record):
    status: list[Status] = Field([], description="Repeat it to allow several.")
    kind: list[Kind] = Field([], description="Repeat it to allow several.")
    created_after: AwareDatetime | None = None
    created_before: AwareDatetime | None = None
    search: str = Field(
        "",
        max_length=200,
        description="Each word must begin a word of the job's file names, model name or metadata.",
    )
    cursor: Cursor = ""
    limit: Annotated[int, Field(ge=1, le=1000), BeforeValidator(lambda limit: limit or 50)] = 50

    def to_query(self) -> JobQuery:
        return JobQuery(
            self.status, self.kind, self.created_after, self.created_before, self.search
        )


@router.get("")
def list_jobs(caller: CallerDependency, query: Annotated[JobFilter, Query()]) -> JobPage:
    before = int(query.cursor) if query.cursor else None
    matching_entries = caller.service.store.list_jobs(caller.owner, query.to_query(), before)
    page = list(islice(matching_entries, query.limit))
    next_cursor = str(page[-1][0]) if next(matching_entries, None) else None
    return JobPage(jobs=[job for _, job in page], next_cursor=next_cursor)


@router.get("/{id}", response_model=JobWithResult)
async def get_job(
    stored: JobDependency,
    caller: CallerDependency,
    wait_seconds: WaitSecondsDependency,
    request: Request,
) -> Response:
    job = await caller.service.watcher.wait_for_end(stored.job, wait_seconds, request)
    include_result = not stored.request.has_newer_format
    return await run_in_threadpool(
        build_job_response, caller, job, wait_seconds, include_result=include_result
    )


@router.get("/{id}/result", response_model=Result, responses=describe_errors(409))
async def get_result(
    stored: JobDependency,
    caller: CallerDependency,
    wait_seconds: WaitSecondsDependency,
    request: Request,
) -> Response:
    """Returns 409 unless the job has succeeded."""
    job = await caller.service.watcher.wait_for_end(stored.job, wait_seconds, request)
    return Response(await run_in_threadpool(caller.get_result, job), media_type=JSON_MEDIA_TYPE)


@router.get("/{id}/frames", response_model=FramePage, responses=describe_errors(409))
def get_frames(
    stored: JobDependency,
    caller: CallerDependency,
    cursor: Cursor = "",
    limit: Annotated[
        int, Query(ge=1, le=10_000), BeforeValidator(lambda limit: limit or 1000)
    ] = 1000,
    start: Annotated[
        float | None,
        Query(ge=0, allow_inf_nan=False, description="The start time in seconds, inclusive."),
    ] = None,
    end: Annotated[
        float | None,
        Query(ge=0, allow_inf_nan=False, description="The end time in seconds, exclusive."),
    ] = None,
) -> Response:
    """A page of rows, also while the job runs. Repeat `start` and `end` with each cursor.

    A page ends early once it holds 16 MiB, which is about 2,000 faces with landmarks.
    """
    rows = caller.open_rows(stored)
    selected_indices = rows.find_index_range(start, end)
    first_index = max(selected_indices.start, int(cursor or 0))
    page_indices = range(first_index, selected_indices.stop)[:limit]
    page, byte_count = [], 0
    for row in rows.iter_range(page_indices):
        page.append(row)
        if (byte_count := byte_count + len(row)) >= _MAX_PAGE_BYTES:
            break
    next_index = first_index + len(page)
    is_last_page = stored.job.ended and next_index >= selected_indices.stop
    next_cursor = b"null" if is_last_page else b'"%d"' % next_index
    # Rows are stored as JSON and sent without being parsed.
    body = b'{"frames":[%b],"next_cursor":%b}' % (b",".join(page), next_cursor)
    return Response(body, media_type=JSON_MEDIA_TYPE)


@router.get(
    "/{id}/events",
    response_class=EventSourceResponse,
    response_description="The job as JSON on each change, until it ends.",
)
async def get_events(stored: JobDependency, caller: CallerDependency) -> AsyncIterator[Job]:
    """Progress as server-sent events. Close the stream at the first final status."""
    async with aclosing(caller.service.watcher.watch_job(stored.job)) as states:
        async for job in states:
            yield job


@router.post("/{id}/cancel", response_model=JobWithResult, responses=describe_errors(409))
def cancel_job(stored: JobDependency, caller: CallerDependency) -> Response:
    """Existing rows are kept. Returns 409 if the job has already succeeded or failed."""
    caller.service.store.cancel_job(stored.job.id)
    job = caller.get_job(stored.job.id).job
    if job.status != "cancelled":
        raise MienError("job_ended", f"The job has already {job.status}.")
    log_event("job cancelled", job=job.id)
    delete_job_files(caller.service.store, caller.service.media, job.id)
    return build_job_response(caller, job)


@router.delete("/{id}", status_code=204, responses=describe_errors(409))
def delete_job(stored: JobDependency, caller: CallerDependency) -> None:
    """Stop the job if it is running, and delete its record, rows, result and files."""
    if stored.job.parent_job:
        raise MienError(
            "part_of_study", f"This job is deleted with its study, job {stored.job.parent_job}."
        )
    erase_job(caller.service.store, caller.service.media, stored.job.id)
    log_event("job deleted", job=stored.job.id)
