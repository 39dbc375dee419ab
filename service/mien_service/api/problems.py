"""Conversion of exceptions to RFC 9457 problem documents."""

import redis
from fastapi import Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from mien.core.errors import MienError
from mien.tasks.jobs import Problem
from mien_worker.logs import log_exception
from mien_worker.storage.media import is_disk_full

PROBLEM_MEDIA_TYPE = "application/problem+json"
_DEFAULT_STATUS = 422
_STATUS_BY_CODE = {
    "invalid_body": 400,
    "upload_aborted": 400,
    "unauthorized": 401,
    "forbidden_host": 403,
    "forbidden_origin": 403,
    "model_is_shared": 403,
    "job_not_found": 404,
    "model_not_found": 404,
    "no_such_export": 404,
    "upload_timeout": 408,
    "idle_timeout": 408,
    "job_not_finished": 409,
    "job_failed": 409,
    "job_cancelled": 409,
    "job_ended": 409,
    "model_name_taken": 409,
    "part_of_study": 409,
    "newer_format": 409,
    "not_draft": 409,
    "not_rescorable": 409,
    "rows_gone": 409,
    "upload_too_large": 413,
    "image_too_large": 413,
    "unsupported_media_type": 415,
    "upgrade_required": 426,
    "queue_full": 429,
    "too_many_sessions": 429,
    "worker_crashed": 500,
    "redis_unavailable": 503,
    "media_unavailable": 503,
    "no_worker": 503,
    "too_many_connections": 503,
    "disk_full": 507,
}
_HEADERS_BY_STATUS = {
    401: {"WWW-Authenticate": "Bearer"},
    426: {"Upgrade": "websocket"},
    429: {"Retry-After": "10"},
    503: {"Retry-After": "2"},
}
_ROUTING_ERRORS = {
    404: ("not_found", "There is no such route. /docs lists all routes."),
    405: ("method_not_allowed", "This route does not support that HTTP method."),
}


def build_problem_response(error: Exception) -> Response:
    """Return the response whose body is `build_problem(error)`."""
    problem = build_problem(error)
    headers = error.headers if isinstance(error, HTTPException) else None
    headers = headers or _HEADERS_BY_STATUS.get(problem.status)
    return Response(problem.model_dump_json(), problem.status, headers, PROBLEM_MEDIA_TYPE)


def build_problem(error: Exception) -> Problem:
    """Return the problem document for `error`. An unexpected error is logged and becomes a 500."""
    if isinstance(error, HTTPException):
        status = error.status_code
        code, detail = _ROUTING_ERRORS.get(status, ("invalid_request", str(error.detail)))
    elif mien_error := _convert_to_mien_error(error):
        code, detail = mien_error.code, mien_error.message
        status = _STATUS_BY_CODE.get(code, _DEFAULT_STATUS)
    else:
        log_exception("unhandled exception in request")
        status, code, detail = 500, "internal_error", "Internal error. See the service's log."
    # `detail` may quote input that contains lone surrogates, which JSON serialisation rejects.
    return Problem.from_status(status, code, detail.encode(errors="replace").decode())


def _convert_to_mien_error(error: Exception) -> MienError | None:
    """Return None if `error` is unexpected."""
    if isinstance(error, MienError):
        return error
    if isinstance(error, RequestValidationError):
        messages = (f"{details['loc'][1]}: {details['msg']}" for details in error.errors())
        return MienError("invalid_option", "; ".join(messages))
    if isinstance(error, ClientDisconnect):
        return MienError("upload_aborted", "The connection closed before the upload was complete.")
    if is_disk_full(error):
        return MienError("disk_full", "The server has too little free disk space for this upload.")
    if isinstance(error, redis.RedisError):
        if isinstance(error, redis.ResponseError):
            log_exception("Redis rejected a command")
        return MienError("redis_unavailable", "The job store (Redis) is not available.")
    if isinstance(error, OSError) or "botocore" in type(error).__module__:
        log_exception("media store failed")
        return MienError("media_unavailable", "The media store is not available.")
    return None
