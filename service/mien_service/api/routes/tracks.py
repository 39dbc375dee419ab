"""Routes that store a user's names and merges of a job's tracks."""

from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import ValidationError
from pydantic_core import from_json

from mien.core.errors import MienError
from mien.core.schema import format_validation_error
from mien.exports.track_edits import TrackEdits
from mien.tasks.jobs import Job
from mien_service.api.dependencies import Caller, CallerDependency, JobDependency
from mien_service.api.openapi import describe_errors
from mien_service.api.responses import JSON_MEDIA_TYPE
from mien_service.api.uploads.multipart import read_body

_MAX_BODY_BYTES = 64 * 2**10
router = APIRouter(prefix="/v1/jobs/{id}/tracks", tags=["Jobs"], responses=describe_errors(404))


@router.get("")
def get_track_edits(stored: JobDependency, caller: CallerDependency) -> TrackEdits:
    return load_track_edits(caller, stored.job)


@router.put(
    "",
    responses=describe_errors(409, 413, 422),
    # The body is read by hand, because FastAPI would not limit its size.
    openapi_extra={
        "requestBody": {
            "required": True,
            "content": {JSON_MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/TrackEdits"}}},
        }
    },
)
async def set_track_edits(
    stored: JobDependency, caller: CallerDependency, request: Request
) -> TrackEdits:
    """Replace the names and merges of a job that has succeeded."""
    try:
        edits = TrackEdits.model_validate_json(await read_body(request, _MAX_BODY_BYTES))
    except ValidationError as error:
        raise MienError("invalid_option", format_validation_error(error)) from None
    await run_in_threadpool(_store_edits, caller, stored.job, edits)
    return edits


def load_track_edits(caller: Caller, job: Job) -> TrackEdits:
    """Return the stored names and merges of `job`, which are empty by default."""
    return TrackEdits.model_validate_json(caller.service.store.get_track_edits(job.id) or "{}")


def _store_edits(caller: Caller, job: Job, edits: TrackEdits) -> None:
    tracks = {face["track"] for face in from_json(caller.get_result(job)).get("faces", [])}
    if unknown := {*edits.names, *edits.merges, *edits.merges.values()} - tracks:
        raise MienError("invalid_option", f"The job has no track {min(unknown)}.")
    if not caller.service.store.set_track_edits(job.id, edits.model_dump_json()):
        raise MienError("job_not_found", f"Job {job.id} has been deleted.")
