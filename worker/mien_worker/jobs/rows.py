"""A job's rows, stored in compressed chunks of a fixed row count for random access."""

import json
from bisect import bisect_left
from collections.abc import Iterator
from functools import lru_cache

from mien.core.errors import MienError
from mien.tasks.jobs import Job
from mien_worker.jobs.store import JobStore

ROWS_PER_CHUNK = 256


class JobRows:
    """A lazy sequence of the first `job.frames` rows of a job, each as JSON.

    Landmarks are stored elsewhere; `open_job_rows` includes them.
    Reading a row raises `rows_gone` if the job has since been deleted or restarted.
    """

    def __init__(self, store: JobStore, job: Job) -> None:
        self._store = store
        self._job = job
        self._get_chunk = lru_cache(maxsize=2)(self._read_chunk)

    def __len__(self) -> int:
        return self._job.frames

    def __iter__(self) -> Iterator[bytes]:
        return self.iter_range(range(len(self)))

    def iter_range(self, indices: range) -> Iterator[bytes]:
        """Yield the rows at consecutive `indices`."""
        return map(self._get_row, indices)

    def find_index_range(self, start: float | None, end: float | None) -> range:
        """Return the indices of the rows with `start <= time < end`, in seconds."""
        return range(
            self._find_first_index(start) if start else 0,
            len(self) if end is None else self._find_first_index(end),
        )

    def _find_first_index(self, seconds: float) -> int:
        return bisect_left(
            range(len(self)), seconds, key=lambda index: json.loads(self._get_row(index))["time"]
        )

    def _get_row(self, index: int) -> bytes:
        chunk_index, offset = divmod(index, ROWS_PER_CHUNK)
        chunk = self._get_chunk(chunk_index)
        if offset >= len(chunk):
            raise MienError("rows_gone", "The job was deleted or restarted during this read.")
        return chunk[offset]

    def _read_chunk(self, chunk_index: int) -> list[bytes]:
        return self._store.get_row_chunk(self._job.id, chunk_index)
