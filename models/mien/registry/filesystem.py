"""File operations on the media root, a local directory or an object store, through fsspec."""

import os
import shutil
import uuid
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import IO, Any, cast

from mien.core.errors import MienError

# S3 allows 10,000 parts, so this permits files of 80 GB with a small buffer.
UPLOAD_PART_BYTES = 8 * 2**20
_READ_BLOCK_BYTES = 2**20


class Filesystem:
    """The operations that local and remote storage share. Create one with `open_filesystem`.

    Attributes
    ----------
    root : str
        The root path, without protocol or trailing slash. Every path argument starts with it.
    """

    def __init__(self, backend: Any, root: str) -> None:
        self._backend = backend
        self.root = root.rstrip("/")

    def list_names(self, directory: str) -> list[str]:
        """Return the entry names of `directory`, or an empty list if it does not exist."""
        try:
            paths = self._backend.ls(directory, detail=False)
        except FileNotFoundError, NotADirectoryError:
            return []
        return [PurePosixPath(path).name for path in paths]

    def is_file(self, path: str) -> bool:
        return bool(self._backend.isfile(path))

    def open_for_reading(self, path: str) -> IO[bytes]:
        """Open `path` as a seekable binary stream. Raises FileNotFoundError."""
        return cast(IO[bytes], self._backend.open(path, "rb", block_size=_READ_BLOCK_BYTES))

    def delete_path(self, path: str) -> None:
        """Delete a file or a directory tree, if it exists."""
        with suppress(FileNotFoundError):
            self._backend.rm(path, recursive=True)

    def upload_file(self, source: Path, path: str) -> None:
        """Copy the local file `source` to `path`. Readers never see a partial file."""
        self._backend.put_file(str(source), path, chunksize=UPLOAD_PART_BYTES)

    def get_cached_path(self, path: str, cache_directory: Path) -> Path:
        """Return a local path for the immutable file `path`, downloading it at most once."""
        cached_path = cache_directory / PurePosixPath(path).name
        if not cached_path.exists():
            with self.open_for_reading(path) as stream:
                _write_atomically(stream, cached_path)
        return cached_path


class LocalFilesystem(Filesystem):
    """A directory on this machine, or on a network mount."""

    def upload_file(self, source: Path, path: str) -> None:
        with source.open("rb") as stream:
            _write_atomically(stream, Path(path))

    def get_cached_path(self, path: str, cache_directory: Path) -> Path:
        return Path(path)


class RemoteFilesystem(Filesystem):
    """An object store such as S3."""

    def open_for_writing(self, path: str) -> Any:
        """Start a multipart upload, which the returned file commits on `close`."""
        return self._backend.open(path, "wb", block_size=UPLOAD_PART_BYTES)

    def download_file(self, path: str, target: Path) -> None:
        self._backend.get_file(path, str(target))

    def copy_file(self, source: str, target: str) -> None:
        """Copy an object on the server side."""
        self._backend.cp_file(source, target)

    def abort_multipart_uploads(self, directory: str) -> None:
        """Discard unfinished uploads under `directory`, which S3 stores but does not list."""
        if not hasattr(self._backend, "abort_mpu"):
            return
        bucket, prefix, _ = self._backend.split_path(directory)
        response = self._backend.call_s3("list_multipart_uploads", Bucket=bucket, Prefix=prefix)
        for upload in response.get("Uploads", []):
            self._backend.abort_mpu(bucket, upload["Key"], upload["UploadId"])


def open_filesystem(url: str) -> LocalFilesystem | RemoteFilesystem:
    """Open the media root.

    Parameters
    ----------
    url : str
        A local directory or an fsspec URL such as `s3://bucket/prefix`.

    Raises
    ------
    MienError
        `invalid_setting` if the protocol is unknown or its library is not installed.
    """
    # Imported lazily, because the command and the client load this module at start-up.
    import fsspec
    from fsspec.implementations.local import LocalFileSystem

    try:
        # Other processes modify the store, so directory listings must not be cached.
        backend, root = fsspec.url_to_fs(url, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        raise MienError(
            "invalid_setting",
            f"MIEN_MEDIA_URL cannot be used: {error}. For s3://, install Mien's `s3` extra.",
        ) from None
    if isinstance(backend, LocalFileSystem):
        return LocalFilesystem(backend, root)
    return RemoteFilesystem(backend, root)


def _write_atomically(stream: IO[bytes], target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = target.with_name(f".{uuid.uuid4().hex}")
    try:
        with temporary_path.open("wb") as file:
            shutil.copyfileobj(stream, file)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)
