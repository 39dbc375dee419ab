"""Structured logs: one JSON object per line on standard error, without user-supplied data."""

import json
import logging
import traceback
from datetime import UTC, datetime
from pathlib import Path

_logger = logging.getLogger("mien")


class JsonLinesFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "event": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and record.exc_info[1]:
            line |= _describe_exception(record.exc_info[1])
        return json.dumps(line)


def _describe_exception(error: BaseException) -> dict[str, object]:
    """Include only Redis and S3 error messages; any other may contain uploaded data."""
    name = type(error).__name__
    for cause in (error, error.__cause__):
        if type(cause).__module__.startswith(("redis.", "botocore.")):
            return {"exception": name, "reason": str(cause)}
    stack_frames = [
        f"{'/'.join(Path(frame.filename).parts[-2:])}:{frame.lineno} {frame.name}"
        for frame in traceback.extract_tb(error.__traceback__)
    ]
    reason = error.strerror if isinstance(error, OSError) else None
    return {"exception": name, "reason": reason, "traceback": stack_frames}


def configure_logging() -> None:
    """Replace the root logger's handlers with the JSON handler."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLinesFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    _logger.setLevel(logging.INFO)


def log_event(event: str, **fields: object) -> None:
    """Log `event` at the info level. `fields` must be JSON-serialisable."""
    _logger.info(event, extra={"fields": fields})


def log_exception(event: str, **fields: object) -> None:
    """Log `event` at the error level, with the exception that is being handled."""
    _logger.error(event, exc_info=True, extra={"fields": fields})
