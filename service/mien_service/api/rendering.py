"""Plots, rendered in subprocesses to keep Matplotlib's memory and CPU use out of the API."""

import io
import json
from collections.abc import Callable
from typing import Any

from anyio import CapacityLimiter, to_process

from mien.exports import Exporter
from mien.tasks.jobs import Job
from mien_worker.jobs.rows import JobRows
from mien_worker.jobs.store import JobStore
from mien_worker.settings import Settings

_PROCESS_LIMITER = CapacityLimiter(2)


async def run_in_subprocess[*Ts](render: Callable[[*Ts], bytes], *arguments: *Ts) -> bytes:
    """Return `render(*arguments)`. The function and its arguments must be picklable."""
    return await to_process.run_sync(render, *arguments, limiter=_PROCESS_LIMITER)


def render_timeline(
    exporter: Exporter, settings: Settings, job: Job, result: bytes, file_format: str
) -> bytes:
    """Plot the JSON `result` and the stored rows of `job`. `file_format` is "png" or "svg"."""
    buffer = io.BytesIO()
    rows = map(json.loads, JobRows(JobStore(settings), job))
    exporter.write_plot(json.loads(result), rows, buffer, file_format)
    return buffer.getvalue()


def render_confusion_matrices(report: dict[str, Any]) -> bytes:
    """Plot the confusion matrices of an emotion model's `report` as a PNG."""
    from mien.emotion.training.figures import draw_confusion

    buffer = io.BytesIO()
    draw_confusion(report, buffer, "png")
    return buffer.getvalue()
