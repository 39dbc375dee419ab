"""The stored form of a job. `mien.tasks.jobs` holds the part that clients see."""

import json
import secrets
import time
from typing import Any, NamedTuple, Self, cast

from pydantic import Field
from pydantic_core import from_json

from mien.core.errors import MienError
from mien.core.schema import Record
from mien.tasks import TASKS, Task, TaskName
from mien.tasks.jobs import Job, JobSummary, Problem

JOB_FORMAT = 1
OPERATOR = "operator"
"""The owner of requests with no key or an ownerless key. The operator's models are shared."""
MAX_ATTEMPTS = 3
JOB_ID_PATTERN = "[0-9a-f]{32}"


def generate_job_id() -> str:
    """Return a microsecond timestamp followed by 72 random bits, in hexadecimal.

    The timestamp makes ids sortable, and gives an orphaned job directory an age.
    """
    return f"{time.time_ns() // 1000:014x}{secrets.token_hex(9)}"


def get_job_age(job_id: str) -> float:
    """Return the seconds since `job_id` was generated."""
    return time.time() - int(job_id[:14], 16) / 1e6


def require_supported_format(job_format: int) -> None:
    """Raise `newer_format` if this release cannot read jobs of `job_format`."""
    if job_format > JOB_FORMAT:
        raise MienError(
            "newer_format",
            f"The job has format {job_format}, and this release of Mien reads up to format "
            f"{JOB_FORMAT}. Upgrade the workers and the API.",
        )


class _FormatHeader(Record):
    format: int = JOB_FORMAT


class JobRequest(_FormatHeader):
    """An accepted request. It is immutable, and its field names are stored data."""

    task: str
    """A key of `mien.tasks.TASKS`, unless a newer release created the job."""
    owner: str
    options: dict[str, Any] = Field({})
    files: dict[str, str] = Field({})
    """The file name of each upload, by form field."""
    inputs: list[str] = Field([])
    """The names of the job's input files in the media store."""
    metadata: dict[str, Any] | None = None
    webhook_url: str | None = None
    model: str | None = None
    model_version: str | None = None
    source_job: str | None = None

    @staticmethod
    def read_format(request_json: str | bytes) -> int:
        """Return the format of a stored request without validating any other field."""
        return _FormatHeader.model_validate_json(request_json).format

    @classmethod
    def parse_stored(cls, request_json: str, owner: str) -> Self:
        """Parse the stored request of a job that belongs to `owner`.

        A request in a newer format is not validated. It is reduced to the fields that are needed
        to list the job, to fail it and to send its webhook.
        """
        job_format = cls.read_format(request_json)
        if job_format <= JOB_FORMAT:
            return cls.model_validate_json(request_json)
        fields = json.loads(request_json)
        compatible_fields = {
            name: fields[name]
            for name, expected_type in (("task", str), ("metadata", dict), ("webhook_url", str))
            if isinstance(fields.get(name), expected_type)
        }
        return cls.model_validate(
            {"format": job_format, "task": "unknown", "owner": owner} | compatible_fields
        )

    @property
    def has_newer_format(self) -> bool:
        return self.format > JOB_FORMAT

    def get_task(self) -> Task:
        """Return the task table's entry. Raises `newer_format` for a newer format or task."""
        require_supported_format(self.format)
        task = TASKS.get(cast(TaskName, self.task))
        if task is None:
            raise MienError(
                "newer_format",
                f"This release of Mien has no task {self.task!r}. Upgrade the workers and the API.",
            )
        return task


def summarize_result(kind: str, result_json: bytes) -> str | None:
    """Return the `JobSummary` of a result as JSON, or None if jobs of `kind` have none."""
    if kind == "stress":
        return JobSummary.model_validate_json(result_json).model_dump_json()
    if kind == "emotion":
        return JobSummary(label=from_json(result_json).get("label")).model_dump_json()
    return None


class InputSource(NamedTuple):
    """Where a child's input is stored: it is the input `name` of the ancestor `job_id`."""

    job_id: str
    name: str


class StoredJob(Record):
    """A job together with the data that is internal to the service."""

    job: Job
    request: JobRequest
    output_attempt: str | None
    """The token of the attempt whose directory holds the job's output files."""
    cost: float | None = None
    """The estimated duration in seconds, if a worker has already computed it."""
    sources: dict[str, InputSource] = Field({})
    """A child's inputs, by name."""
    is_internal: bool = False
    """Whether this is a child that clients cannot read."""
    has_children: bool = False
    merged_count: int = 0
    """The number of children that this parent has merged."""

    @classmethod
    def from_hash(cls, job_id: str, fields: dict[bytes, bytes]) -> Self:
        """Parse a job's Redis hash, whose fields the Lua script describes."""
        state = {name.decode(): value.decode() for name, value in fields.items()}
        request = JobRequest.parse_stored(state["order"], state.get("owner", ""))
        webhook = {
            "status": state.get("webhook", "pending"),
            "tries": state.get("webhook_tries", 0),
            "error": state.get("webhook_error") or None,
        }
        job = {
            **{name: state.get(name) for name in Job.model_fields},
            **request.model_dump(include=set(Job.model_fields)),
            "id": job_id,
            "summary": from_json(state.get("summary", "null")),
            "held": "held" in state,
            "parent_job": state.get("parent"),
            "error": Problem.model_validate_json(state["error"]) if "error" in state else None,
            "webhook": webhook if request.webhook_url else None,
        }
        return cls.model_validate(
            {
                "job": job,
                "request": request,
                "output_attempt": state.get("outputs"),
                "cost": state.get("cost"),
                "sources": from_json(state.get("sources", "{}")),
                "is_internal": "internal" in state,
                "has_children": "child_count" in state,
                "merged_count": state.get("merged_count", 0),
            }
        )
