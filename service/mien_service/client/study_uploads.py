"""Choosing the files of a study, and uploading them one by one."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from mien.core.errors import MienError
from mien.io.manifest import ManifestRow
from mien.studies.catalog import normalize_path
from mien.studies.manifest import (
    find_study_manifest,
    list_directory_rows,
    list_file_columns,
    plan_study,
    read_study_rows,
)
from mien.studies.runner import check_split
from mien.studies.schema import StudyKind, StudyOptions
from mien_service.client.archives import pack_frame_directory
from mien_service.client.connection import Connection
from mien_service.client.uploads import UploadFile


class StudyUpload(NamedTuple):
    inputs: Mapping[str, Path]
    """The manifest or the zip, by form field."""
    files: Mapping[str, Path]
    """The recordings, by the name under which the server finds them."""


def list_study_files(source: Path, options: StudyOptions) -> StudyUpload:
    """Return what must be sent for `source`: a manifest, a directory or a zip.

    Only the files that a manifest names are sent. Raises `MienError` if the manifest as a whole or
    `options` cannot be used.
    """
    if source.is_file() and source.suffix.lower() == ".zip":
        return StudyUpload({"data": source}, {})
    manifest = find_study_manifest(source)
    kind, rows = read_study_rows(manifest) if manifest else ("emotion", list_directory_rows(source))
    check_split(plan_study(kind, rows, options.get_analysis_options()), options)
    return StudyUpload({"manifest": manifest} if manifest else {}, list_row_files(rows, kind))


def list_row_files(rows: Iterable[ManifestRow], kind: StudyKind) -> dict[str, Path]:
    """Return the existing files that `rows` name, as `StudyUpload.files`."""
    files = {}
    for row in rows:
        for column in list_file_columns(row, kind):
            with suppress(MienError):  # The server reports a missing file on its lines.
                path = row.resolve_path(column)
                files[normalize_path(row.cells[column])] = path
    return files


def upload_files(
    connection: Connection,
    route: str,
    files: Mapping[str, Path],
    report_progress: Callable[[float], object],
) -> None:
    """Send each of `files` in a request of its own. A directory of frames is sent as a zip."""
    for index, (name, path) in enumerate(files.items()):
        with ExitStack() as stack:
            try:
                source = stack.enter_context(pack_frame_directory(path)) if path.is_dir() else path
                file = stack.enter_context(UploadFile(source))
            except OSError, MienError:  # The server reports a missing file on its lines.
                continue
            size = max(source.stat().st_size, 1)

            def report_position(position: int, index: int = index, size: int = size) -> None:
                report_progress((index + position / size) / len(files))

            file.report_position = report_position
            filename = name.encode(errors="replace").decode()
            connection.request_json("POST", route, files={"files": (filename, file)})
