"""Opening a task's input files for a multipart upload with progress reports."""

import io
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

from mien.core.errors import MienError
from mien.io.sources import Source
from mien.io.urls import is_url
from mien.tasks import InputPaths, Task
from mien_service.client.archives import pack_frame_directory


class UploadFile(io.FileIO):
    """A file that reports the position of each read within the whole upload."""

    report_position: Callable[[int], object]
    upload_offset = 0

    def read(self, size: int | None = -1, /) -> bytes:
        self.report_position(self.upload_offset + self.tell())
        return super().read(size)


@dataclass
class Upload:
    """The files of one multipart request."""

    files: dict[str, tuple[str, UploadFile]] = field(default_factory=dict)
    """The file name and open file of each form field, in the format of httpx's `files`."""
    byte_count: int = 0


def separate_urls(
    task: Task, inputs: Mapping[str, Source], options: dict[str, Any]
) -> tuple[dict[str, Source], dict[str, Any]]:
    """Return the inputs to upload, and the URL fields, which are removed from `options`.

    Raises `MienError`: `missing_file`, or `invalid_option` for an input that is given twice.
    """
    uploads, urls = dict(inputs), {}
    for file in task.inputs:
        url = options.pop(file.url_field, None) if file.accepts_url else None
        if url is not None and file.name in uploads:
            raise MienError("invalid_option", f"Give either {file.name} or {file.url_field}.")
        if file.accepts_url and is_url(uploads.get(file.name)):
            url = uploads.pop(file.name)
        if url is not None:
            urls[file.url_field] = str(url)
        elif file.required and file.name not in uploads:
            raise MienError("missing_file", f"{file.name}: a {file.noun} is required.")
    return uploads, urls


@contextmanager
def open_upload(
    task: Task, inputs: InputPaths, report_progress: Callable[[float], object]
) -> Iterator[Upload]:
    """Open the `inputs` of `task`. `report_progress` takes the fraction of bytes sent.

    Raises `MienError` (`unreadable_file` or `empty_file`) before anything is sent.
    """
    upload = Upload()
    with ExitStack() as stack:
        for input_file in task.inputs:
            if (path := inputs.get(input_file.name)) is None:
                continue
            if input_file.accepts_frame_directory and path.is_dir():
                path = stack.enter_context(pack_frame_directory(path))
            try:
                file = stack.enter_context(UploadFile(path))
            except OSError as error:
                message = (
                    f"The {input_file.noun} cannot be read: {error.strerror}. "
                    "Check its path and permissions."
                )
                raise MienError("unreadable_file", message) from None
            if not (size := os.fstat(file.fileno()).st_size):
                raise MienError("empty_file", f"The {input_file.noun} is an empty file.")
            file.upload_offset = upload.byte_count
            file.report_position = lambda position: report_progress(position / upload.byte_count)
            upload.files[input_file.name] = (path.name.encode(errors="replace").decode(), file)
            upload.byte_count += size
        yield upload
