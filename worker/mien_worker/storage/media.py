"""Job files in a directory or an S3 bucket.

jobs/ID/in/NAME        inputs
jobs/ID/ATTEMPT/NAME   outputs, under the token of the attempt that wrote them, or `parent`
"""

import errno
import os
import re
import secrets
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path, PurePosixPath
from tempfile import TemporaryFile
from typing import IO, Protocol

from mien.core.errors import MienError
from mien.registry.filesystem import (
    UPLOAD_PART_BYTES,
    Filesystem,
    LocalFilesystem,
    RemoteFilesystem,
    open_filesystem,
)
from mien.registry.store import Registry
from mien_worker.jobs.schema import JOB_ID_PATTERN, OPERATOR
from mien_worker.settings import Settings

_SYNC_INTERVAL_BYTES = 32 * 2**20
_S3_TRANSIENT_CODES = ("RequestTimeout", "OperationAborted", "IncompleteBody", "Throttling")
_S3_CONFIGURATION_ERRORS = ("NoCredentialsError", "PartialCredentialsError", "ParamValidationError")


def is_disk_full(error: Exception) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def get_refusal_code(error: Exception) -> str | None:
    """Return the code, such as `AccessDenied`, of an S3 error that no retry can fix, or None."""
    # s3fs raises an OSError whose cause is botocore's error.
    for cause in (error, error.__cause__):
        if not type(cause).__module__.startswith("botocore."):
            continue
        if type(cause).__name__ in _S3_CONFIGURATION_ERRORS:
            return type(cause).__name__
        response = getattr(cause, "response", None) or {}
        status = response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        code = str(response.get("Error", {}).get("Code", status))
        if 300 <= status < 500 and status not in (408, 429) and code not in _S3_TRANSIENT_CODES:
            return code
    return None


class MediaWriter(Protocol):
    """A file that is being written to the media store."""

    def write(self, data: bytes) -> None: ...

    def finish(self) -> None:
        """Close the file. It is durable when this returns."""

    def discard(self) -> None:
        """Close the file without committing it. The caller deletes the job's files."""


class MediaStore(ABC):
    """The media store interface. Create one with `create_media_store`.

    Every `path` argument is a result of `get_input_path` or `get_output_path`.
    """

    def __init__(self, settings: Settings, filesystem: Filesystem) -> None:
        self._settings = settings
        self._filesystem = filesystem
        self._jobs_directory = f"{filesystem.root}/jobs"

    def get_registry(self, owner: str) -> Registry:
        """Return the models visible to `owner`."""
        return Registry(self._settings.media_root, None if owner == OPERATOR else owner)

    def get_input_path(self, job_id: str, name: str) -> str:
        return f"{self._jobs_directory}/{job_id}/in/{name}"

    def get_output_path(self, job_id: str, attempt_token: str, name: str) -> str:
        return f"{self._jobs_directory}/{job_id}/{attempt_token}/{name}"

    def list_job_ids(self) -> list[str]:
        """Return the ids of the jobs that have a directory."""
        names = self._filesystem.list_names(self._jobs_directory)
        return [name for name in names if re.fullmatch(JOB_ID_PATTERN, name)]

    def list_input_names(self, job_id: str) -> list[str]:
        return self.list_output_names(job_id, "in")

    def list_output_names(self, job_id: str, attempt_token: str) -> list[str]:
        names = self._filesystem.list_names(f"{self._jobs_directory}/{job_id}/{attempt_token}")
        return sorted(name for name in names if not name.startswith("."))

    def file_exists(self, path: str) -> bool:
        return self._filesystem.is_file(path)

    def open_file(self, path: str) -> IO[bytes]:
        """Open `path` as a seekable binary stream. Raises FileNotFoundError."""
        return self._filesystem.open_for_reading(path)

    def save_stream(self, stream: IO[bytes], path: str) -> None:
        """Write the rest of `stream` to `path`, durably."""
        writer = self.create_file(path)
        shutil.copyfileobj(stream, writer)
        writer.finish()

    def delete_job_files(self, job_id: str, keep_attempt: str | None = None) -> None:
        """Delete a job's files, except the outputs of the attempt with token `keep_attempt`."""
        directory = f"{self._jobs_directory}/{job_id}"
        for name in self._filesystem.list_names(directory):
            if name != keep_attempt:
                self._filesystem.delete_path(f"{directory}/{name}")

    @abstractmethod
    def create_file(self, path: str) -> MediaWriter:
        """Open `path` for incremental writing."""

    @abstractmethod
    def store_file(self, source: Path, path: str) -> None:
        """Store the local file `source` at `path`, atomically and durably."""

    @abstractmethod
    def copy_file(self, source: str, target: str) -> None:
        """Copy a file within the store. Raises FileNotFoundError."""

    @abstractmethod
    def fetch_file(self, path: str, download_directory: Path) -> Path:
        """Return a local file with the content of `path`. Raises FileNotFoundError."""

    @abstractmethod
    def get_local_path(self, path: str) -> Path | None:
        """Return `path` on the local file system, or None if it would need a download."""

    @abstractmethod
    def require_free_space(self, byte_count: int) -> None:
        """Raise OSError(ENOSPC) if `byte_count` more bytes would violate `min_free_bytes`."""

    @abstractmethod
    def abort_uploads(self, job_id: str) -> None:
        """Discard a job's unfinished uploads that `delete_job_files` cannot see."""

    @abstractmethod
    def is_transient_error(self, error: Exception) -> bool:
        """Return whether an operation that raised `error` may succeed when it is retried."""


class LocalMediaStore(MediaStore):
    """A media store in a local or network-mounted directory."""

    def create_file(self, path: str) -> MediaWriter:
        return _LocalWriter(Path(path), self.require_free_space)

    def store_file(self, source: Path, path: str) -> None:
        target = Path(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary_path = target.with_name(f".{secrets.token_hex(8)}")
        try:
            temporary_path.hardlink_to(source)
        except OSError:  # A different file system, or one without hard links.
            shutil.copyfile(source, temporary_path)
        _sync_path(temporary_path)
        temporary_path.replace(target)
        _sync_with_parents(target)

    def copy_file(self, source: str, target: str) -> None:
        self.store_file(Path(source), target)

    def fetch_file(self, path: str, download_directory: Path) -> Path:
        return Path(path).resolve(strict=True)

    def get_local_path(self, path: str) -> Path:
        return Path(path)

    def delete_job_files(self, job_id: str, keep_attempt: str | None = None) -> None:
        if keep_attempt:
            super().delete_job_files(job_id, keep_attempt)
        else:  # Unlike an S3 prefix, an empty directory must be deleted explicitly.
            self._filesystem.delete_path(f"{self._jobs_directory}/{job_id}")

    def require_free_space(self, byte_count: int) -> None:
        Path(self._jobs_directory).mkdir(parents=True, exist_ok=True)
        free_bytes = shutil.disk_usage(self._jobs_directory).free
        if free_bytes < byte_count + self._settings.min_free_bytes:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def abort_uploads(self, job_id: str) -> None:
        """Do nothing: an unfinished local upload is an ordinary file."""

    def is_transient_error(self, error: Exception) -> bool:
        return False


class S3MediaStore(MediaStore):
    """A media store in an S3 bucket."""

    _filesystem: RemoteFilesystem

    def create_file(self, path: str) -> MediaWriter:
        return _S3Writer(self._filesystem, path)

    def store_file(self, source: Path, path: str) -> None:
        self._filesystem.upload_file(source, path)

    def copy_file(self, source: str, target: str) -> None:
        self._filesystem.copy_file(source, target)

    def fetch_file(self, path: str, download_directory: Path) -> Path:
        download_directory.mkdir(exist_ok=True)
        target = download_directory / PurePosixPath(path).name
        self._filesystem.download_file(path, target)
        return target

    def get_local_path(self, path: str) -> None:
        return None

    def require_free_space(self, byte_count: int) -> None:
        """Do nothing: a bucket reports no capacity."""

    def abort_uploads(self, job_id: str) -> None:
        self._filesystem.abort_multipart_uploads(f"{self._jobs_directory}/{job_id}")

    def is_transient_error(self, error: Exception) -> bool:
        is_permanent = isinstance(error, FileNotFoundError | MienError) or is_disk_full(error)
        return not (is_permanent or get_refusal_code(error))


def create_media_store(settings: Settings) -> MediaStore:
    """Open the store at `settings.media_root`. Raises `invalid_setting` for an unusable URL."""
    filesystem = open_filesystem(settings.media_root)
    if isinstance(filesystem, LocalFilesystem):
        return LocalMediaStore(settings, filesystem)
    return S3MediaStore(settings, filesystem)


class _LocalWriter:
    def __init__(self, path: Path, require_free_space: Callable[[int], None]) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._path = path
        self._file = path.open("wb")
        self._require_free_space = require_free_space
        self._unsynced_bytes = 0

    def write(self, data: bytes) -> None:
        self._file.write(data)
        self._unsynced_bytes += len(data)
        # A single fsync of several gigabytes would block Redis, which syncs to the same disk.
        if self._unsynced_bytes >= _SYNC_INTERVAL_BYTES:
            os.fsync(self._file.fileno())
            self._unsynced_bytes = 0
            self._require_free_space(_SYNC_INTERVAL_BYTES)

    def finish(self) -> None:
        self._file.close()
        _sync_with_parents(self._path)

    def discard(self) -> None:
        with suppress(OSError):
            self._file.close()


class _S3Writer:
    """Collects each part in a temporary file, so that a paused upload occupies no memory."""

    def __init__(self, filesystem: RemoteFilesystem, path: str) -> None:
        self._file = filesystem.open_for_writing(path)
        self._part = TemporaryFile()  # noqa: SIM115

    def write(self, data: bytes) -> None:
        self._part.write(data)
        if self._part.tell() >= UPLOAD_PART_BYTES:
            self._upload_part()

    def finish(self) -> None:
        self._upload_part()
        self._part.close()
        self._file.close()

    def _upload_part(self) -> None:
        self._part.seek(0)
        self._file.write(self._part.read())
        self._part.seek(0)
        self._part.truncate()

    def discard(self) -> None:
        with suppress(OSError):
            self._part.close()
        with suppress(OSError):
            if not self._file.closed:
                self._file.discard()
                self._file.closed = True  # Otherwise `close` would commit the upload.
            self._file.close()


def _sync_with_parents(path: Path) -> None:
    """Fsync a job's file and its directories up to `jobs/`, so that it survives a power loss."""
    for entry in [path, *path.parents[:3]]:
        _sync_path(entry)


def _sync_path(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
