"""A worker process's exclusive lease on a job, which buffers rows and writes the outcome."""

import secrets
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import repeat

import redis
from pydantic import BaseModel

from mien.core.retry import call_with_retries
from mien.tasks.children import Splitter
from mien.tasks.jobs import Problem
from mien_worker.jobs.rows import ROWS_PER_CHUNK
from mien_worker.jobs.schema import summarize_result
from mien_worker.jobs.script import is_persistence_error
from mien_worker.jobs.store import JobStore
from mien_worker.jobs.types import Attempt, Claim, NewChild, ProgressUpdate, Slot
from mien_worker.logs import log_exception

_FLUSH_INTERVAL_SECONDS = 0.25
_RETRY_DELAY_SECONDS = 0.2
_PARENT_TOKEN = "parent"


class LeaseLost(BaseException):
    """The job was cancelled, deleted or reassigned.

    It derives from BaseException so that a pipeline's `except Exception` does not catch it.
    """


class Lease:
    """One attempt at a job. Every write raises `LeaseLost` once the lease is stale.

    While Redis is unreachable, each method blocks and retries, so no work is lost.

    Attributes
    ----------
    stored : StoredJob
        The job when it was claimed.
    output_token : str
        Names the directory of the output files. All attempts that resume a parent share one.
    cost_limit : float
        The maximum estimated duration in seconds that this slot accepts.
    row_count : int
        The number of rows emitted so far, including those that a parent has already published.
    has_outputs : bool
        Set it once rows depend on an output file. The files are then kept however the job ends.
    """

    def __init__(self, store: JobStore, claim: Claim) -> None:
        self.job_id = claim.attempt.job_id
        self.output_token = _PARENT_TOKEN if claim.stored.has_children else claim.attempt.token
        self.stored = claim.stored
        self.request = claim.stored.request
        self.cost_limit = claim.cost_limit
        self.row_count = claim.stored.job.frames
        self.has_outputs = claim.stored.output_attempt is not None
        self.store = store
        self._attempt = claim.attempt
        self._current_chunk: list[bytes] = []
        self._stored_row_count = self.row_count
        self._progress = 0.0
        self._next_flush_time = time.monotonic() + _FLUSH_INTERVAL_SECONDS

    def requeue(self, cost: float) -> None:
        """Return the unstarted job to the queue with its estimated `cost` in seconds."""
        retry_redis_call(partial(self.store.requeue_job, self._attempt, cost))

    def start(self, cost: float) -> int:
        """Mark the job running. Returns how many other jobs compete for this worker's cores."""
        competing_job_count = retry_redis_call(partial(self.store.start_job, self._attempt, cost))
        if competing_job_count is None:
            raise LeaseLost
        chunk_index, offset = divmod(self.row_count, ROWS_PER_CHUNK)
        if offset:  # A parent continues its last chunk.
            chunk = retry_redis_call(partial(self.store.get_row_chunk, self.job_id, chunk_index))
            self._current_chunk = chunk[:offset]
        return competing_job_count

    def emit_row(self, row: BaseModel | bytes) -> None:
        """Append a row, which may already be serialised as one line of JSON."""
        line = row.rstrip() if isinstance(row, bytes) else row.model_dump_json().encode()
        self._current_chunk.append(line)
        self.row_count += 1
        if len(self._current_chunk) == ROWS_PER_CHUNK:
            self.flush()
            self._current_chunk = []

    def report_progress(self, fraction: float) -> None:
        """Record the fraction completed. It never decreases, and reaches 1 only on success."""
        self._progress = min(max(self._progress, round(fraction, 4)), 0.9999)
        if time.monotonic() >= self._next_flush_time:
            self.flush()

    def flush(self) -> None:
        """Store the buffered rows and the progress."""
        self._write_update(self.store.update_job)

    def succeed(self, result: BaseModel) -> None:
        self._progress = 1
        result_json = result.model_dump_json().encode()
        summary_json = summarize_result(self.stored.job.kind, result_json)
        self._write_update(
            partial(self.store.complete_job, result_json=result_json, summary_json=summary_json)
        )

    def fail(self, problem: Problem) -> None:
        self._write_update(partial(self.store.fail_job, problem=problem))

    def create_children(
        self, children: Sequence[NewChild], state: bytes, splitter: Splitter
    ) -> None:
        """Queue the job's children, and end this attempt."""
        create = partial(self.store.create_children, self._attempt, children, state, splitter)
        if not retry_redis_call(create):
            raise LeaseLost

    def commit_merge(self, merged_count: int, state: bytes) -> None:
        """Publish the emitted rows together with `state`, and end this attempt."""
        self._write_update(partial(self.store.commit_merge, merged_count=merged_count, state=state))

    def release(self, crashed: bool = False) -> None:
        """Free the slot, and requeue the job if it has not ended."""
        retry_redis_call(partial(self.store.release_slot, self._attempt.slot, crashed))

    def _write_update(self, write: Callable[[Attempt, ProgressUpdate], bool]) -> None:
        has_new_rows = self.row_count > self._stored_row_count
        update = ProgressUpdate(
            progress=self._progress,
            row_count=self.row_count,
            previous_row_count=self._stored_row_count,
            chunk_index=(self.row_count - 1) // ROWS_PER_CHUNK,
            chunk=self._current_chunk if has_new_rows else [],
            output_token=self.output_token if self.has_outputs else None,
        )
        if not retry_redis_call(partial(write, self._attempt, update)):
            raise LeaseLost
        self._stored_row_count = self.row_count
        self._next_flush_time = time.monotonic() + _FLUSH_INTERVAL_SECONDS


def claim_job(store: JobStore, slot: Slot, capacity: int) -> Lease | None:
    """Lease the next eligible job for `slot`, whose worker runs `capacity` jobs at a time."""
    claim = retry_redis_call(partial(store.claim_job, slot, secrets.token_hex(8), capacity))
    return Lease(store, claim) if claim else None


def retry_redis_call[T](operation: Callable[[], T]) -> T:
    """Return `operation()`, retrying for as long as Redis is unavailable."""
    return call_with_retries(
        operation,
        is_transient=_is_redis_unavailable,
        delays=repeat(_RETRY_DELAY_SECONDS),
        on_retry=_log_first_failure,
    )


def _is_redis_unavailable(error: Exception) -> bool:
    if isinstance(error, redis.ConnectionError | redis.TimeoutError | redis.OutOfMemoryError):
        return True
    return is_persistence_error(error)


def _log_first_failure(error: Exception, failure_count: int) -> None:
    if failure_count == 1:
        log_exception("waiting for Redis")
