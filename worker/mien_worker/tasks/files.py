"""An attempt's input and output files, and their transfer from and to the media store."""

import io
import os
from collections.abc import Buffer, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import IO

from mien.core.errors import MienError
from mien.core.retry import call_with_retries
from mien.io.urls import URL_INPUT_SUFFIX
from mien.tasks import InputFile
from mien.tasks.children import JobInputs
from mien_worker.jobs.lease import Lease, retry_redis_call
from mien_worker.jobs.schema import InputSource
from mien_worker.logs import log_exception
from mien_worker.storage.downloads import Downloader
from mien_worker.storage.media import MediaStore

_RETRY_DELAY_SECONDS = 1


class FileTransfers:
    """Moves the files of one attempt between `media` and the temporary `directory`."""

    def __init__(self, lease: Lease, media: MediaStore, directory: Path) -> None:
        self.media = media
        self.output_directory = directory / "outputs"
        self.output_directory.mkdir()
        self._lease = lease
        self._directory = directory
        self._local_paths: dict[str, Path] = {}

    def fetch_file(self, path: str) -> Path:
        """Return a local file with the content of `path`, downloading it at most once."""
        if path not in self._local_paths:
            # Different jobs' files may have one name.
            download_directory = self._directory / str(len(self._local_paths))
            fetch = partial(self.media.fetch_file, path, download_directory)
            self._local_paths[path] = self.retry_transfer(fetch)
        return self._local_paths[path]

    def create_file(self, path: str, write: Callable[[Path], None]) -> None:
        """Store at `path` what `write` writes to a local file, and keep that for `fetch_file`."""
        file = self._directory / f"created-{len(self._local_paths)}"
        write(file)
        self.retry_transfer(partial(self.media.store_file, file, path))
        self._local_paths[path] = file

    def store_outputs(self) -> None:
        """Store the files in `output_directory`."""
        for file in self.output_directory.iterdir():
            self._store_output(file)

    def save_output(self, name: str, content: bytes) -> None:
        """Store one output file at once."""
        self.media.require_free_space(len(content))
        file = self.output_directory / name
        file.write_bytes(content)
        self._store_output(file)
        file.unlink()

    def retry_transfer[T](self, transfer: Callable[[], T]) -> T:
        """Retry during an outage of a remote store, which would otherwise fail every queued job."""
        try:
            return call_with_retries(
                transfer,
                is_transient=self.media.is_transient_error,
                delays=repeat(_RETRY_DELAY_SECONDS),
                on_retry=self._report_retry,
            )
        except FileNotFoundError:
            raise MienError(
                "upload_lost",
                "The worker cannot find the upload. The API and the workers must share one "
                "media store (MIEN_MEDIA_URL).",
            ) from None

    def _store_output(self, file: Path) -> None:
        path = self.media.get_output_path(self._lease.job_id, self._lease.output_token, file.name)
        self.retry_transfer(partial(self.media.store_file, file, path))
        self._lease.has_outputs = True

    def _report_retry(self, error: Exception, failure_count: int) -> None:
        log_exception("waiting for the media store", job=self._lease.job_id)
        self._lease.flush()  # Resets the stall timeout, and raises if the job was cancelled.


class StoredInputs(JobInputs):
    """A leased job's inputs: its own uploads, or its ancestors' if it is a child."""

    def __init__(self, lease: Lease, transfers: FileTransfers) -> None:
        self.transfers = transfers
        self._job_id = lease.job_id
        self._filenames = dict(lease.request.files)
        names = list(lease.request.inputs)
        if not lease.stored.job.parent_job:
            held_inputs = retry_redis_call(partial(lease.store.get_held_inputs, lease.job_id))
            self._filenames |= held_inputs
            names += held_inputs
        if lease.stored.has_children:  # Planning may have added inputs.
            names += transfers.retry_transfer(
                partial(transfers.media.list_input_names, lease.job_id)
            )
        self._sources = {name: InputSource(lease.job_id, name) for name in names}
        self._sources |= lease.stored.sources
        self._read_errors: list[BaseException] = []

    def __getitem__(self, name: str) -> Path:
        return self.transfers.fetch_file(self._get_path(name))

    def __contains__(self, name: object) -> bool:
        return name in self._sources

    def __iter__(self) -> Iterator[str]:
        return iter(self._sources)

    def __len__(self) -> int:
        return len(self._sources)

    def get_source(self, name: str) -> InputSource:
        return self._sources[name]

    def get_filenames(self) -> dict[str, str]:
        return dict(self._filenames)

    def open_file(self, name: str) -> IO[bytes]:
        open_stream = partial(self.transfers.media.open_file, self._get_path(name))
        stream = self.transfers.retry_transfer(open_stream)
        return io.BufferedReader(_RetryingStream(stream, self.transfers, self._read_errors))

    @contextmanager
    def propagate_read_errors(self) -> Iterator[None]:
        """Raise the first error of a stream from `open_file`, which a decoder takes for damage."""
        try:
            yield
        finally:
            if self._read_errors:
                raise self._read_errors[0]

    def download_urls(self, files: Sequence[InputFile], downloader: Downloader) -> None:
        """Add each of `files` that is given as a URL. An earlier attempt's download is kept."""
        for file in files:
            if (url_name := file.name + URL_INPUT_SUFFIX) not in self:
                continue
            self._sources[file.name] = InputSource(self._job_id, file.name)
            path = self._get_path(file.name)
            if not self.transfers.retry_transfer(partial(self.transfers.media.file_exists, path)):
                url = self[url_name].read_text("utf-8")
                self.transfers.create_file(path, partial(downloader.download_file, url, file.noun))

    def add_file(self, name: str, source: Path) -> None:
        self._sources[name] = InputSource(self._job_id, name)
        store = partial(self.transfers.media.store_file, source, self._get_path(name))
        self.transfers.retry_transfer(store)

    def _get_path(self, name: str) -> str:
        return self.transfers.media.get_input_path(*self._sources[name])


class _RetryingStream(io.RawIOBase):
    """A stream whose reads wait during an outage, and append any other exception to `errors`."""

    name = "media"

    def __init__(
        self, stream: IO[bytes], transfers: FileTransfers, errors: list[BaseException]
    ) -> None:
        self._stream, self._transfers, self._errors = stream, transfers, errors

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        try:
            return self._stream.seek(offset, whence)
        except ValueError as error:  # fsspec's error for a negative position.
            raise OSError(str(error)) from None

    def readinto(self, buffer: Buffer) -> int:
        view = memoryview(buffer)
        try:
            data = self._transfers.retry_transfer(partial(self._stream.read, len(view)))
        except BaseException as error:
            self._errors.append(error)
            raise
        view[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._stream.close()
        super().close()


class StoredOutputs(Mapping[str, Path]):
    """The output files that the attempt `attempt_token` at a job stored, by name."""

    def __init__(self, transfers: FileTransfers, job_id: str, attempt_token: str) -> None:
        media = transfers.media
        names = transfers.retry_transfer(partial(media.list_output_names, job_id, attempt_token))
        self._transfers = transfers
        self._paths = {name: media.get_output_path(job_id, attempt_token, name) for name in names}

    def __getitem__(self, name: str) -> Path:
        return self._transfers.fetch_file(self._paths[name])

    def __contains__(self, name: object) -> bool:
        return name in self._paths

    def __iter__(self) -> Iterator[str]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)
