"""The response that contains a job and its result."""

from fastapi import Response

from mien.tasks import Result
from mien.tasks.jobs import Job
from mien_service.api.dependencies import Caller

JSON_MEDIA_TYPE = "application/json"


class JobWithResult(Job):
    result: Result | None
    """The result, once the job has succeeded. For a training or an import it is the model."""


def build_job_response(
    caller: Caller, job: Job, wait_seconds: int = 0, status: int = 200, include_result: bool = True
) -> Response:
    """Serialise `job` as a `JobWithResult`, and report a nonzero `wait_seconds` as applied."""
    result = caller.get_result(job) if include_result and job.status == "succeeded" else b"null"
    # The stored JSON is spliced in without being parsed, since a result can be large.
    body = b'%b,"result":%b}' % (job.model_dump_json().encode()[:-1], result)
    headers = {"Preference-Applied": f"wait={wait_seconds}"} if wait_seconds else {}
    return Response(body, status, headers, JSON_MEDIA_TYPE)
