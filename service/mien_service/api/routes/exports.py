"""Routes that export a job as CSV, JSON, WebVTT, a plot or an annotated video."""

import json
from collections.abc import Iterator
from pathlib import PureWindowsPath

from fastapi import APIRouter, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse

from mien.core.errors import MienError
from mien.exports import Exporter
from mien.exports.elan import format_eaf, get_tiers
from mien.exports.openface import iter_openface_csv
from mien.stress.schema import ANNOTATED_FILE
from mien.tasks.jobs import Job
from mien_service.api.dependencies import Caller, CallerDependency, JobDependency
from mien_service.api.downloads import build_disposition_header, stream_chunks, stream_file
from mien_service.api.openapi import describe_content, describe_errors
from mien_service.api.rendering import render_timeline, run_in_subprocess
from mien_service.api.responses import JSON_MEDIA_TYPE
from mien_service.api.routes.tracks import load_track_edits
from mien_worker.jobs.schema import StoredJob

router = APIRouter(
    prefix="/v1/jobs/{id}",
    tags=["Exports"],
    responses=describe_errors(404, 409, 422),
    default_response_class=Response,
)


@router.get("/frames.csv", responses=describe_content("text/csv", "One line per face and frame."))
def export_csv(stored: JobDependency, caller: CallerDependency) -> Response:
    """Returns 409 until the job has ended, so that a partial table cannot pass as complete."""
    job = stored.job
    exporter = _create_exporter(stored, caller).select_channels(job.options)
    job.require_end()
    rows = caller.open_rows(stored)
    result = json.loads(caller.get_result(job)) if job.status == "succeeded" else None
    labels = exporter.get_labels(result, map(json.loads, rows))
    lines = exporter.iter_csv(map(json.loads, rows), job.source_name, labels)
    return stream_chunks(map(str.encode, lines), "text/csv", _build_filename(job, ".csv"))


@router.get(
    "/result.json",
    responses=describe_content(JSON_MEDIA_TYPE, "The result, with its rows under `frames`."),
)
def export_json(stored: JobDependency, caller: CallerDependency) -> Response:
    _require_exporter(stored)
    result = caller.get_result(stored.job)

    def generate_chunks() -> Iterator[bytes]:
        yield result[:-1] + b',"frames":['
        for index, row in enumerate(caller.open_rows(stored)):
            yield b"," + row if index else row
        yield b"]}"

    return stream_chunks(generate_chunks(), JSON_MEDIA_TYPE, _build_filename(stored.job, ".json"))


@router.get(
    "/segments.vtt", responses=describe_content("text/vtt", "Segments or episodes as WebVTT.")
)
def export_webvtt(stored: JobDependency, caller: CallerDependency) -> Response:
    text = _create_exporter(stored, caller).format_webvtt(json.loads(caller.get_result(stored.job)))
    headers = build_disposition_header(_build_filename(stored.job, ".vtt"))
    return Response(text, headers=headers, media_type="text/vtt")


@router.get(
    "/annotations.eaf", responses=describe_content("application/xml", "The annotations for ELAN.")
)
def export_elan(stored: JobDependency, caller: CallerDependency) -> Response:
    job = stored.job
    _require_exporter(stored)
    tiers = get_tiers(job.kind, json.loads(caller.get_result(job)), load_track_edits(caller, job))
    document = format_eaf(tiers, PureWindowsPath(PureWindowsPath(job.source_name).name))
    headers = build_disposition_header(_build_filename(job, ".eaf"))
    return Response(document, headers=headers, media_type="application/xml")


@router.get(
    "/openface.csv", responses=describe_content("text/csv", "The rows as OpenFace writes them.")
)
def export_openface(stored: JobDependency, caller: CallerDependency) -> Response:
    """Action units, gaze and landmarks are included if the job was submitted with the channel."""
    job = stored.job
    if job.kind != "emotion":
        raise MienError("no_such_export", f"A job of kind {job.kind!r} has no OpenFace export.")
    job.require_end()
    rows = map(json.loads, caller.open_rows(stored))
    lines = iter_openface_csv(rows, job.options.get("channels", ()), load_track_edits(caller, job))
    return stream_chunks(map(str.encode, lines), "text/csv", _build_filename(job, "-openface.csv"))


@router.get("/plot.png", responses=describe_content("image/png", "The timeline."))
async def export_png(stored: JobDependency, caller: CallerDependency) -> Response:
    return await _export_plot(stored, caller, "png", "image/png")


@router.get("/plot.svg", responses=describe_content("image/svg+xml", "The timeline."))
async def export_svg(stored: JobDependency, caller: CallerDependency) -> Response:
    return await _export_plot(stored, caller, "svg", "image/svg+xml")


@router.get("/annotated.mp4", responses=describe_content("video/mp4", "The annotated video."))
def export_video(stored: JobDependency, caller: CallerDependency) -> Response:
    """Available only for a job that was submitted with `annotate=true`."""
    job, media = stored.job, caller.service.media
    _require_exporter(stored)
    if not job.options.get("annotate"):
        raise MienError("no_such_export", "The job was not submitted with annotate=true.")
    job.require_success()
    path = media.get_output_path(job.id, stored.output_attempt or "", ANNOTATED_FILE)
    if not media.file_exists(path):
        raise MienError("no_such_export", "The annotated video is no longer stored.")
    filename = _build_filename(job, "-annotated.mp4")
    if local_path := media.get_local_path(path):
        # FileResponse supports range requests, which video players need for seeking.
        headers = build_disposition_header(filename)
        return FileResponse(local_path, media_type="video/mp4", headers=headers)
    return stream_file(media.open_file(path), "video/mp4", filename)


async def _export_plot(
    stored: StoredJob, caller: Caller, file_format: str, media_type: str
) -> Response:
    job, exporter = stored.job, await run_in_threadpool(_create_exporter, stored, caller)
    result = await run_in_threadpool(caller.get_result, job)
    image = await run_in_subprocess(
        render_timeline, exporter, caller.service.settings, job, result, file_format
    )
    headers = build_disposition_header(_build_filename(job, f".{file_format}"), "inline")
    return Response(image, headers=headers, media_type=media_type)


def _create_exporter(stored: StoredJob, caller: Caller) -> Exporter:
    return _require_exporter(stored).apply_track_edits(load_track_edits(caller, stored.job))


def _require_exporter(stored: StoredJob) -> Exporter:
    if exporter := stored.request.get_task().exporter:
        return exporter
    raise MienError("no_such_export", f"A job of kind {stored.job.kind!r} has no exports.")


def _build_filename(job: Job, suffix: str) -> str:
    # PureWindowsPath treats both slashes and backslashes as separators.
    stem = PureWindowsPath(job.source_name).stem or job.id
    # The end of the id tells apart the rescored results of one recording.
    return f"{stem}-{job.id[-6:]}{suffix}" if job.source_job else stem + suffix
