"""The job schema that clients see. Class names are OpenAPI schema names and must not change."""

from datetime import datetime
from http import HTTPStatus
from typing import Any, Literal, Self

from pydantic import Field, SkipValidation

from mien.core.errors import MienError
from mien.core.schema import Record
from mien.tasks.table import Kind, get_task_for_kind

__all__ = ["Job", "JobSummary", "Kind", "Problem", "Status", "Webhook"]

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]


class Problem(Record):
    """An RFC 9457 problem document."""

    type: str = "about:blank"
    title: str
    status: int
    code: str
    """A stable, machine-readable name for the cause."""
    detail: str
    """A human-readable description of the cause and, where there is one, the fix."""

    @classmethod
    def from_status(cls, status: int, code: str, detail: str) -> Self:
        """Create a problem whose title is the reason phrase of the HTTP `status`."""
        return cls(title=HTTPStatus(status).phrase, status=status, code=code, detail=detail)


class Webhook(Record):
    status: Literal["pending", "delivered", "failed"]
    tries: int
    """The number of delivery attempts."""
    error: str | None
    """Why the last delivery attempt failed."""


class JobSummary(Record):
    """The fields of a result that tell one job from another in a list."""

    label: str | None
    method: str | None = None
    """A stress job's method."""
    baseline: list[tuple[float, float]] = Field([])
    calm: list[tuple[float, float]] = Field([])
    stressed: list[tuple[float, float]] = Field([])
    """The spans that a stress job's method used, each as start and end in seconds."""


class Job(Record):
    id: str
    kind: SkipValidation[Kind]  # A job created by a newer release may have an unknown kind.
    status: Status
    progress: float = Field(ge=0, le=1)
    """The fraction completed."""
    frames: int
    """The number of rows available so far."""
    attempt: int
    """The number of times the job has been started. It exceeds 1 only after an interruption."""
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    expires_at: datetime | None
    """When the job, its rows and its files will be deleted. Null until it ends."""
    files: dict[str, str]
    """The file name of each upload, by form field."""
    options: dict[str, Any]
    """The options that the caller set."""
    metadata: dict[str, Any] | None
    model: str | None
    """The name of the trained model that the job uses or creates."""
    model_version: str | None
    """The model version that the job was pinned to when it was accepted."""
    source_job: str | None
    """The id of the job whose features this one rescores."""
    webhook: Webhook | None
    error: Problem | None
    """Why the job failed."""
    summary: JobSummary | None = None
    """Null until an emotion or stress job has succeeded."""
    parent_job: str | None = None
    """The id of the study that this job is a recording of."""
    held: bool = False
    """Whether the job is queued but cannot start, because its upload is not yet complete."""

    @property
    def ended(self) -> bool:
        """Whether the status is final."""
        return self.status not in ("queued", "running")

    @property
    def source_name(self) -> str:
        """The file name of the job's main upload, or the job's id if it has none."""
        names = (self.files.get(file.name) for file in get_task_for_kind(self.kind).inputs)
        return next(filter(None, names), self.id)

    def require_end(self) -> None:
        """Raise `MienError` with the code `job_not_finished` unless the status is final."""
        if not self.ended:
            raise MienError("job_not_finished", f"The job is still {self.status}.")

    def require_success(self) -> None:
        """Raise `job_not_finished`, `job_failed` or `job_cancelled` unless the job succeeded."""
        self.require_end()
        if self.error:
            raise MienError("job_failed", f"The job failed: {self.error.detail}")
        if self.status == "cancelled":
            raise MienError("job_cancelled", "The job was cancelled, so it has no result.")
