"""Routes that create a study, at once or file by file, and that redefine a finished one."""

from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool

from mien.core.errors import MienError
from mien.core.schema import Record
from mien.studies.manifest import read_study_rows
from mien.studies.schema import ANALYSES_ARCHIVE, StudyKind, SummaryOptions
from mien.tasks import TASKS
from mien.tasks.jobs import Job
from mien.tasks.study import SOURCE_INPUT
from mien_service.api.dependencies import CallerDependency, WaitSecondsDependency
from mien_service.api.openapi import describe_errors, describe_form, describe_submission
from mien_service.api.rendering import run_in_subprocess
from mien_service.api.responses import JSON_MEDIA_TYPE, JobWithResult, build_job_response
from mien_service.api.routes.study_results import StudyDependency
from mien_service.api.uploads.builder import JobRequestBuilder
from mien_service.api.uploads.multipart import FormReader, read_body, validate_content_length
from mien_service.api.uploads.submission import SubmissionDependency
from mien_worker.jobs.schema import JobRequest, generate_job_id
from mien_worker.runtime.broker import wake_workers

_STUDY = TASKS["study"]
_MANIFEST, _, _FILES = _STUDY.inputs
_MAX_PREVIEW_BYTES = 8 * 2**20
_NOT_DRAFT = ("not_draft", "The study has already started or ended, so it accepts no more files.")
router = APIRouter(prefix="/v1/studies", tags=["Studies"])


class ManifestPreview(Record):
    analysis: StudyKind
    columns: list[str]
    """Known columns under their standard names, and the others as typed."""
    rows: list[list[str]]


class StudyRecordings(Record):
    jobs: list[Job]
    """One job per recording, in the manifest's order. Empty until the manifest has been read."""


@router.post("", **describe_submission(_STUDY.options_type, files=_STUDY.inputs))
async def submit_study(submission: SubmissionDependency) -> Response:
    """Analyse each recording once, and summarise each line of the manifest."""

    def create_request(builder: JobRequestBuilder) -> JobRequest:
        request = builder.build_request(_STUDY)
        if not request.files:
            raise MienError("missing_file", "The form needs a zip named data, or files.")
        return request

    return await submission.submit_job(create_request, _STUDY.inputs)


@router.post("/drafts", **describe_submission(_STUDY.options_type, files=_STUDY.inputs))
async def create_study_draft(submission: SubmissionDependency) -> Response:
    """Create a study that is `held` until it is started, so that its files can follow singly."""
    return await submission.submit_job(
        lambda builder: builder.build_request(_STUDY), _STUDY.inputs, held=True
    )


@router.post(
    "/{id}/files",
    status_code=204,
    responses=describe_errors(400, 404, 408, 409, 413, 415, 422, 507),
    openapi_extra=describe_form([_FILES]),
)
async def add_study_files(
    request: Request, stored: StudyDependency, caller: CallerDependency
) -> None:
    """Add files to a draft. A file replaces an earlier one of its name, so a retry is safe."""
    service, job_id = caller.service, stored.job.id
    if not stored.job.held:
        raise MienError(*_NOT_DRAFT)
    max_bytes = service.settings.max_upload_bytes
    content_length = validate_content_length(request, max_bytes)
    await run_in_threadpool(service.media.require_free_space, content_length)
    await run_in_threadpool(service.store.renew_upload, job_id)
    reader = FormReader(service.media, job_id, [_FILES.name], False, name_prefix=generate_job_id())
    try:
        form = await reader.read_form(request, max_bytes)
    except Exception:  # The partial file is deleted with the study's other inputs.
        await run_in_threadpool(reader.discard_partial_file)
        raise
    if form.fields or not form.filenames:
        raise MienError("missing_file", "The form needs a file named files, and no other field.")
    for name, filename in form.filenames.items():
        if not await run_in_threadpool(service.store.add_held_input, job_id, name, filename):
            with suppress(Exception):  # Cleanup deletes the files of a job that no longer exists.
                if await run_in_threadpool(service.store.get_job, job_id) is None:
                    await run_in_threadpool(service.media.delete_job_files, job_id)
            raise MienError(*_NOT_DRAFT)


@router.post("/{id}/start", response_model=JobWithResult, responses=describe_errors(404, 422))
async def start_study(
    stored: StudyDependency,
    caller: CallerDependency,
    wait_seconds: WaitSecondsDependency,
    request: Request,
) -> Response:
    """Start a draft. A study that has already started is returned unchanged."""
    service = caller.service
    if await run_in_threadpool(service.store.release_held_job, stored.job.id):
        await run_in_threadpool(wake_workers, service.celery)
    started = await run_in_threadpool(caller.get_job, stored.job.id)
    job = await service.watcher.wait_for_end(started.job, wait_seconds, request)
    return await run_in_threadpool(build_job_response, caller, job, wait_seconds)


@router.post(
    "/{id}/redefine",
    **describe_submission(SummaryOptions, files=[_MANIFEST], responses=describe_errors(409)),
)
async def redefine_study(stored: StudyDependency, submission: SubmissionDependency) -> Response:
    """Create a study from a finished one's analyses, with another manifest or other options."""
    stored.job.require_success()

    def create_request(builder: JobRequestBuilder) -> JobRequest:
        changes = builder.pop_options(SummaryOptions).model_dump(mode="json", exclude_unset=True)
        media, source = submission.caller.service.media, stored.request
        path = media.get_output_path(stored.job.id, stored.output_attempt or "", ANALYSES_ARCHIVE)
        try:
            media.copy_file(path, builder.add_input(SOURCE_INPUT))
        except FileNotFoundError:
            raise MienError("not_rescorable", "The analyses are no longer stored.") from None
        request = builder.build_request(_STUDY, source_job=stored.job.id)
        if request.options:
            names = ", ".join(request.options)
            raise MienError("invalid_option", f"{names}: a change needs a new study.")
        inherited = source.model_dump(include={"model", "model_version"})
        named_files = {x: source.files[x] for x in ("manifest", "data") if x in source.files}
        return request.model_copy(
            update=inherited
            | {"options": source.options | changes, "files": named_files | request.files}
        )

    return await submission.submit_job(create_request, [_MANIFEST])


@router.get("/{id}/recordings", responses=describe_errors(404, 422))
def list_study_recordings(stored: StudyDependency, caller: CallerDependency) -> StudyRecordings:
    """The study's child jobs, also while it runs. A redefined study has none of its own."""
    store = caller.service.store
    children = store.get_jobs(store.list_child_ids(stored.job.id))
    return StudyRecordings(jobs=[child.job for child in children])


@router.post(
    "/preview",
    response_model=ManifestPreview,
    responses=describe_errors(400, 408, 413, 422),
    openapi_extra={
        "requestBody": {
            "required": True,
            "content": {
                "application/octet-stream": {"schema": {"type": "string", "format": "binary"}}
            },
        }
    },
)
async def preview_manifest(request: Request) -> Response:
    """Parse the CSV or XLSX manifest in the body as a study would. Nothing is stored."""
    body = await read_body(request, _MAX_PREVIEW_BYTES)
    return Response(await run_in_subprocess(_parse_manifest, body), media_type=JSON_MEDIA_TYPE)


def _parse_manifest(content: bytes) -> bytes:
    with TemporaryDirectory(prefix="mien-") as directory:
        (path := Path(directory, "manifest")).write_bytes(content)
        kind, rows = read_study_rows(path)
    preview = ManifestPreview(
        analysis=kind,
        columns=list(rows[0].original_cells) if rows else [],
        rows=[list((row.original_cells | row.urls).values()) for row in rows],
    )
    return preview.model_dump_json().encode()
