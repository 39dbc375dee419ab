"""Form parsing that streams uploaded files directly into the media store."""

import asyncio
import hashlib
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl

from anyio import CapacityLimiter, to_thread
from fastapi import Request
from pydantic_core import from_json
from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header
from starlette.requests import ClientDisconnect

from mien.core.errors import MienError
from mien_worker.storage.media import MediaStore, MediaWriter

REPEATED_FILE_FIELD = "files"
"""The one file field that may repeat. Its inputs are named `files-` and a number."""
_MAX_TEXT_BYTES = 64 * 2**10
_MAX_PART_COUNT = 500
_MAX_NAME_LENGTH = 255
_BATCH_BYTES = 64 * 2**10
_IDLE_TIMEOUT_SECONDS = 300
# A separate thread limit, so that a slow media store cannot starve status requests of threads.
_WRITER_LIMITER = CapacityLimiter(32)


@dataclass
class Form:
    """A parsed request body. Each dictionary is keyed by field name."""

    fields: dict[str, Any] = field(default_factory=dict)
    filenames: dict[str, str] = field(default_factory=dict)
    """The client's name for each uploaded file. It is only displayed, never used as a path."""
    digests: dict[str, str] = field(default_factory=dict)
    """The SHA-256 of each uploaded file. Meaningful only with `compute_digests`."""

    def add_field(self, name: str, value: str) -> None:
        """Add a text field. A blank value counts as unset, and repeated values form a list."""
        if not value.strip():
            return
        existing = self.fields.get(name)
        if existing is None:
            self.fields[name] = value
        elif isinstance(existing, list):
            existing.append(value)
        else:
            self.fields[name] = [existing, value]


class FormReader:
    """Parses one request body.

    Parameters
    ----------
    media, job_id
        Each uploaded file is written to `media` as the input of that job with the field's name.
    file_fields
        The names of the fields that must be files. Without any, the body may also be URL-encoded
        or JSON.
    compute_digests
        Whether to hash the uploaded files.
    requires_files
        If False, the body may be URL-encoded or JSON although there are `file_fields`.
    url_fields
        Text fields that replace a file. A body with one of them may be URL-encoded or JSON.
    name_prefix
        Precedes the number in the input names of a repeated field, to tell requests apart.
    """

    def __init__(
        self,
        media: MediaStore,
        job_id: str,
        file_fields: Collection[str],
        compute_digests: bool,
        *,
        requires_files: bool = True,
        url_fields: Collection[str] = (),
        name_prefix: str = "",
    ) -> None:
        self._form = Form()
        self._media = media
        self._job_id = job_id
        self._file_fields = file_fields
        self._compute_digests = compute_digests
        self._requires_files = requires_files
        self._url_fields = url_fields
        self._name_prefix = name_prefix
        self._is_complete = False
        self._part_count = self._text_byte_count = 0
        self._writer: MediaWriter | None = None
        self._on_part_begin()

    async def read_form(self, request: Request, max_bytes: int) -> Form:
        """Consume the body of `request`, which may be up to `max_bytes` long.

        Raises
        ------
        MienError
            `invalid_body`, `invalid_option`, `empty_file`, `unsupported_media_type`,
            `upload_too_large` or `upload_timeout`. The caller must delete the files written so far.
        """
        media_type, parameters = parse_options_header(request.headers.get("content-type"))
        if media_type != b"multipart/form-data":
            if self._file_fields and self._requires_files:
                with suppress(MienError):  # The error below describes an unusable body better.
                    form = _parse_text_body(media_type, await read_body(request, _MAX_TEXT_BYTES))
                    if not form.fields.keys().isdisjoint(self._url_fields):
                        return form
                raise MienError(
                    "unsupported_media_type",
                    "Send the files as multipart/form-data, as in "
                    f"`curl -F {next(iter(self._file_fields))}=@FILE`.",
                )
            return _parse_text_body(media_type, await read_body(request, _MAX_TEXT_BYTES))
        try:
            parser = self._create_parser(parameters.get(b"boundary", b""))
            await _consume_body(request, max_bytes, parser.write)
        except FormParserError:
            self._is_complete = False
        if not self._is_complete:
            raise MienError("invalid_body", "The multipart body is malformed or truncated.")
        return self._form

    def discard_partial_file(self) -> None:
        """Abort the file that is being written, if there is one."""
        if self._writer:
            self._writer.discard()

    def _create_parser(self, boundary: bytes) -> MultipartParser:
        return MultipartParser(
            boundary,
            {
                "on_part_begin": self._on_part_begin,
                "on_header_field": lambda data, start, end: self._header.extend(data[start:end]),
                "on_header_value": lambda data, start, end: self._value.extend(data[start:end]),
                "on_header_end": self._on_header_end,
                "on_headers_finished": self._on_headers_finished,
                "on_part_data": lambda data, start, end: self._on_part_data(data[start:end]),
                "on_part_end": self._on_part_end,
                "on_end": self._on_end,
            },
        )

    def _on_part_begin(self) -> None:
        self._header, self._value = bytearray(), bytearray()
        self._field_name = self._input_name = ""
        self._filename: str | None = None
        self._hash = hashlib.sha256()

    def _on_header_end(self) -> None:
        if self._header.lower() == b"content-disposition":
            _, parameters = parse_options_header(bytes(self._value))
            self._field_name = _decode_name(parameters.get(b"name", b""))
            if b"filename" in parameters:
                self._filename = _decode_name(parameters[b"filename"])
        self._header.clear()
        self._value.clear()

    def _on_headers_finished(self) -> None:
        name = self._field_name
        self._part_count += 1
        if not name or self._part_count > _MAX_PART_COUNT:
            raise MienError(
                "invalid_body",
                f"A form can have at most {_MAX_PART_COUNT} parts, each named. Upload a larger "
                "study as a zip, or file by file.",
            )
        if name in self._form.filenames:
            raise MienError("invalid_option", f"{name}: send only one file per job.")
        if self._filename and name not in self._file_fields and name != "metadata":
            expected = ", ".join(self._file_fields) or "none"
            raise MienError(
                "invalid_option", f"{name}: unexpected file. This route's file fields: {expected}."
            )
        self._input_name = name
        if name == REPEATED_FILE_FIELD and self._filename:
            self._begin_repeated_file(self._filename)

    def _begin_repeated_file(self, filename: str) -> None:
        """Create the file at once: an empty recording must fail its own lines, not the request."""
        names = self._form.filenames
        if any(x.startswith(REPEATED_FILE_FIELD) and names[x] == filename for x in names):
            raise MienError(
                "invalid_option",
                f"{REPEATED_FILE_FIELD}: two files are named {filename!r}. Include the directory "
                "in each name, as in `curl -F 'files=@p1/a.mp4;filename=p1/a.mp4'`.",
            )
        self._input_name = f"{REPEATED_FILE_FIELD}-{self._name_prefix}{self._part_count:05}"
        self._create_writer()

    def _create_writer(self) -> MediaWriter:
        path = self._media.get_input_path(self._job_id, self._input_name)
        self._writer = self._media.create_file(path)
        return self._writer

    def _on_part_data(self, data: bytes) -> None:
        if self._field_name not in self._file_fields:
            self._text_byte_count += len(data)
            _check_size("The total of the text fields", self._text_byte_count, _MAX_TEXT_BYTES)
            self._value.extend(data)
        elif data:
            if self._filename is None:
                raise MienError(
                    "invalid_option",
                    f"{self._field_name}: expected an uploaded file, got text. With curl, prefix "
                    "the path with @.",
                )
            (self._writer or self._create_writer()).write(data)
            if self._compute_digests:
                self._hash.update(data)

    def _on_part_end(self) -> None:
        if self._writer:
            self._writer.finish()
            self._writer = None
            self._form.filenames[self._input_name] = self._filename or ""
            self._form.digests[self._input_name] = self._hash.hexdigest()
        elif self._field_name not in self._file_fields:
            self._form.add_field(self._field_name, self._value.decode(errors="replace"))
        elif self._filename:
            raise MienError("empty_file", f"{self._field_name}: {self._filename} is empty.")

    def _on_end(self) -> None:
        self._is_complete = True


def validate_content_length(request: Request, max_bytes: int) -> int:
    """Return the Content-Length, or 0 without one. Raise `upload_too_large` above `max_bytes`."""
    content_length = int(request.headers.get("content-length", 0))
    _check_size("The request body", content_length, max_bytes)
    return content_length


async def read_body(request: Request, max_bytes: int) -> bytes:
    """Return the whole body. Raises `upload_too_large` or `upload_timeout`."""
    body = bytearray()
    await _consume_body(request, max_bytes, body.extend)
    return bytes(body)


async def _consume_body(
    request: Request, max_bytes: int, consume: Callable[[bytes], object]
) -> None:
    """Pass the body to `consume` in a thread, in batches that amortise the thread dispatch.

    While it waits for data it holds less than `_BATCH_BYTES`, unlike `Request.stream`.
    """
    batch = bytearray()
    byte_count = 0
    has_more = True
    while has_more:
        try:
            async with asyncio.timeout(_IDLE_TIMEOUT_SECONDS):
                message = await request.receive()
        except TimeoutError:
            raise MienError(
                "upload_timeout", f"No data was received for {_IDLE_TIMEOUT_SECONDS} s."
            ) from None
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        has_more = message.get("more_body", False)
        byte_count += len(message["body"])
        _check_size("The request body", byte_count, max_bytes)
        batch += message.pop("body")
        if batch and (not has_more or len(batch) >= _BATCH_BYTES):
            await to_thread.run_sync(_flush_batch, batch, consume, limiter=_WRITER_LIMITER)


def _flush_batch(batch: bytearray, consume: Callable[[bytes], object]) -> None:
    consume(bytes(batch))
    batch.clear()


def _parse_text_body(media_type: bytes, body: bytes) -> Form:
    form = Form()
    if media_type == b"application/x-www-form-urlencoded":
        for name, value in parse_qsl(body.decode(errors="replace")):
            form.add_field(name, value)
    elif media_type == b"application/json" and body:
        try:
            form.fields = from_json(body, allow_inf_nan=False)
        except ValueError:
            raise MienError("invalid_body", "The body is not valid JSON.") from None
        if not isinstance(form.fields, dict):
            raise MienError("invalid_body", "The body must be a JSON object of options.")
    elif body:
        raise MienError("unsupported_media_type", "Send the options as a form or as JSON.")
    return form


def _decode_name(name: bytes) -> str:
    """Browsers and curl send a quote in a name as %22, and do not escape the percent sign."""
    return name.replace(b"%22", b'"').decode(errors="replace")[:_MAX_NAME_LENGTH]


def _check_size(subject: str, byte_count: int, max_bytes: int) -> None:
    if byte_count > max_bytes:
        raise MienError("upload_too_large", f"{subject} is over the limit of {max_bytes:,} bytes.")
