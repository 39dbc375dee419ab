"""Argument and return types of the job store's methods."""

from typing import Literal, NamedTuple

from mien_worker.jobs.schema import InputSource, JobRequest, StoredJob


class SubmissionResult(NamedTuple):
    outcome: Literal["created", "repeated", "mismatch", "full", "abandoned"]
    """`repeated` and `mismatch`: the idempotency key is in use, with the same or a different
    fingerprint. `full`: the owner's queue is full. `abandoned`: the upload lease expired."""
    job_id: str
    """The existing job's id for `repeated` and `mismatch`."""


class Slot(NamedTuple):
    """One process of one worker, which runs at most one job."""

    worker_id: str
    process_id: str


class Attempt(NamedTuple):
    """Identifies one attempt at a job. A write with a stale `token` is rejected."""

    job_id: str
    token: str
    slot: Slot


class Claim(NamedTuple):
    attempt: Attempt
    stored: StoredJob
    cost_limit: float
    """The maximum estimated duration in seconds that the slot accepts."""


class NewChild(NamedTuple):
    job_id: str
    request: JobRequest
    sources: dict[str, InputSource]
    weight: float
    """The child's fraction of its parent's progress."""


class ProgressUpdate(NamedTuple):
    progress: float
    row_count: int
    previous_row_count: int
    """The row count of the last accepted update, which detects a write that Redis lost."""
    chunk_index: int
    chunk: list[bytes]
    """All rows of the chunk at `chunk_index` as JSON, or empty if none of them is new."""
    output_token: str | None = None
    """Names the directory of the stored output files, which are then kept with the job."""


class HeartbeatResult(NamedTuple):
    interrupted_job_ids: list[str]
    stale_attempts: list[tuple[str, str]]
    """The process id and token of each attempt that has lost its lease or has stalled."""
    has_claimable_job: bool
