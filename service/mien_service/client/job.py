"""The client's view of a job, with a typed result."""

from collections.abc import Callable
from typing import Any, Literal, Self

from pydantic import PrivateAttr

from mien.core.errors import MienError
from mien.tasks import get_task_for_kind, jobs

Progress = Callable[[Literal["uploading"] | jobs.Status, float], object]
"""Takes the stage (`uploading` or the job's status) and the completed fraction of that stage."""


class Job[Result](jobs.Job):
    """A snapshot of a job, taken from one response of the server."""

    _result: Result | None = PrivateAttr(None)

    @classmethod
    def from_json(cls, body: dict[str, Any]) -> Self:
        """Create a job from a parsed response body, with or without a `result` key."""
        job = cls.model_validate(body)
        result: Any = body.get("result")
        if result is not None:
            result = get_task_for_kind(job.kind).result_type.model_validate(result)
        job._result = result
        return job

    @property
    def result(self) -> Result:
        """The analysis result or the stored model. Raises `MienError` if there is none."""
        self.raise_for_status()
        if self._result is None:
            raise MienError("result_not_loaded", "A listed job has no result: use client.job(id).")
        return self._result

    def raise_for_status(self) -> None:
        """Raise `MienError` unless the job has succeeded. A failed job raises its own code."""
        if self.error:
            raise MienError(self.error.code, self.error.detail)
        self.require_success()
