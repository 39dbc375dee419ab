"""Routes that serve a finished study's files, group time courses and figures."""

import io
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import PurePosixPath
from typing import IO, Annotated, Literal

from fastapi import APIRouter, Depends, Query, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from mien.core.errors import MienError
from mien.studies.schema import (
    STUDY_ARCHIVE,
    TIME_COURSE_FILE,
    GroupSelection,
    GroupTimeCourse,
    StudyResult,
)
from mien_service.api.dependencies import Caller, CallerDependency, JobDependency
from mien_service.api.downloads import build_disposition_header, stream_file
from mien_service.api.openapi import describe_content, describe_errors
from mien_service.api.rendering import run_in_subprocess
from mien_service.api.responses import JSON_MEDIA_TYPE
from mien_worker.jobs.schema import StoredJob
from mien_worker.settings import Settings
from mien_worker.storage.media import MediaStore, create_media_store

_BLOCK_BYTES = 2**20
_MEDIA_TYPES = {
    ".csv": "text/csv",
    ".eaf": "application/xml",
    ".json": JSON_MEDIA_TYPE,
    ".parquet": "application/vnd.apache.parquet",
    ".png": "image/png",
    ".svg": "image/svg+xml",
}
router = APIRouter(
    prefix="/v1/studies/{id}", tags=["Studies"], responses=describe_errors(404, 409, 422)
)


def _get_study(stored: JobDependency) -> StoredJob:
    if stored.job.kind != "study":
        raise MienError("job_not_found", f"The job is no study; its kind is {stored.job.kind!r}.")
    return stored


StudyDependency = Annotated[StoredJob, Depends(_get_study)]
"""The caller's study whose id is the path parameter `id`."""
_Selection = Annotated[GroupSelection, Query()]


@router.get(
    "/study.zip",
    response_class=Response,
    responses=describe_content("application/zip", "All files of the study."),
)
def export_study(stored: StudyDependency, caller: CallerDependency) -> Response:
    file = _open_archive(caller.service.media, stored)
    return stream_file(file, "application/zip", _build_filename(stored, STUDY_ARCHIVE))


@router.get(
    "/files/{path:path}",
    response_class=Response,
    responses=describe_content("*/*", "One member of study.zip, such as summary.csv."),
)
def export_study_file(path: str, stored: StudyDependency, caller: CallerDependency) -> Response:
    with ExitStack() as stack:
        file = stack.enter_context(_open_archive(caller.service.media, stored))
        archive = stack.enter_context(zipfile.ZipFile(file))
        if path not in archive.namelist():
            raise MienError("no_such_export", f"The study has no file {path!r}.")
        resources = stack.pop_all()

    def read_blocks() -> Iterator[bytes]:
        with resources, archive.open(path) as member:
            while block := member.read(_BLOCK_BYTES):
                yield block

    member_path = PurePosixPath(path)
    headers = build_disposition_header(_build_filename(stored, member_path.name))
    headers["Content-Length"] = str(archive.getinfo(path).file_size)
    return StreamingResponse(read_blocks(), 200, headers, _MEDIA_TYPES[member_path.suffix])


@router.get("/timecourse", response_model=GroupTimeCourse)
async def get_group_time_course(
    stored: StudyDependency, caller: CallerDependency, selection: _Selection
) -> Response:
    """The numbers of a group figure: each subject's time course, the mean and its interval."""
    return Response(await _render(stored, caller, selection, "json"), media_type=JSON_MEDIA_TYPE)


@router.get(
    "/figure.png",
    response_class=Response,
    responses=describe_content("image/png", "The group figure of one event."),
)
async def export_study_png(
    stored: StudyDependency, caller: CallerDependency, selection: _Selection
) -> Response:
    return await _export_figure(stored, caller, selection, "png")


@router.get(
    "/figure.svg",
    response_class=Response,
    responses=describe_content("image/svg+xml", "The group figure of one event."),
)
async def export_study_svg(
    stored: StudyDependency, caller: CallerDependency, selection: _Selection
) -> Response:
    return await _export_figure(stored, caller, selection, "svg")


async def _export_figure(
    stored: StoredJob, caller: Caller, selection: GroupSelection, file_format: Literal["png", "svg"]
) -> Response:
    image = await _render(stored, caller, selection, file_format)
    parts = filter(None, [selection.event or "figure", selection.split_by])
    filename = _build_filename(stored, f"{'-'.join(parts)}.{file_format}")
    headers = build_disposition_header(filename, "inline")
    return Response(image, headers=headers, media_type=_MEDIA_TYPES[f".{file_format}"])


async def _render(
    stored: StoredJob, caller: Caller, selection: GroupSelection, file_format: str
) -> bytes:
    result = await run_in_threadpool(caller.get_result, stored.job)
    return await run_in_subprocess(
        _render_group, caller.service.settings, stored, result, selection, file_format
    )


def _render_group(
    settings: Settings,
    stored: StoredJob,
    result_json: bytes,
    selection: GroupSelection,
    file_format: str,
) -> bytes:
    from mien.studies.groups import compute_group_course

    result = StudyResult.model_validate_json(result_json)
    with _open_archive(create_media_store(settings), stored) as file:
        time_course = io.BytesIO(zipfile.ZipFile(file).read(TIME_COURSE_FILE))
    course = compute_group_course(result, time_course, selection)
    if file_format == "json":
        return course.model_dump_json().encode()
    from mien.studies.figure import draw_group_figure

    buffer = io.BytesIO()
    draw_group_figure(course, result.measures, buffer, file_format)
    return buffer.getvalue()


def _open_archive(media: MediaStore, stored: StoredJob) -> IO[bytes]:
    stored.job.require_success()
    path = media.get_output_path(stored.job.id, stored.output_attempt or "", STUDY_ARCHIVE)
    try:
        return media.open_file(path)
    except FileNotFoundError:
        raise MienError("no_such_export", "The study's files are no longer stored.") from None


def _build_filename(stored: StoredJob, name: str) -> str:
    """The end of the id tells apart the downloads of studies whose manifests have one name."""
    stem = PurePosixPath(stored.job.files.get("manifest", "").replace("\\", "/")).stem
    return f"{stem or 'study'}-{stored.job.id[-6:]}-{name}"
