"""An attempt's access to complete rows, whose landmarks are stored apart from the rest."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from mien.core.errors import MienError
from mien_worker.jobs.lease import Lease, retry_redis_call
from mien_worker.jobs.rows import ROWS_PER_CHUNK
from mien_worker.jobs.schema import StoredJob
from mien_worker.jobs.store import JobStore
from mien_worker.storage.landmarks import LandmarkWriter, has_landmarks, open_job_rows
from mien_worker.tasks.files import FileTransfers


@contextmanager
def open_row_sink(lease: Lease, transfers: FileTransfers) -> Iterator[Callable[[Any], None]]:
    """Yield the function that stores a row, with any landmarks in the media store."""
    if not has_landmarks(lease.request.options):
        yield lease.emit_row
        return
    chunk_start = lease.row_count - lease.row_count % ROWS_PER_CHUNK
    last_rows = list(iter_stored_rows(lease.store, transfers, lease.stored, chunk_start))
    writer = LandmarkWriter(transfers.save_output, lease.emit_row, lease.row_count, last_rows)
    try:
        yield writer.add_row
    except MienError:  # A failed job keeps the rows before the failure.
        writer.end_chunk()
        raise
    writer.end_chunk()


def iter_stored_rows(
    store: JobStore, transfers: FileTransfers, stored: StoredJob, first_index: int = 0
) -> Iterator[bytes]:
    """Yield a job's rows as JSON from `first_index` on, and wait during an outage of a store."""
    rows = open_job_rows(store, transfers.media, stored)

    def read_chunk(start: int) -> list[bytes]:
        indices = range(start, min(start + ROWS_PER_CHUNK, len(rows)))
        return retry_redis_call(lambda: list(rows.iter_range(indices)))

    for start in range(first_index, len(rows), ROWS_PER_CHUNK):
        yield from transfers.retry_transfer(partial(read_chunk, start))
