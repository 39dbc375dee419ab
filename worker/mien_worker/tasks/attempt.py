"""One attempt at one job, from the claim to the final status, or to the wait for its children."""

import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import BaseModel

from mien.core.context import Context
from mien.core.errors import MienError
from mien.io.sources import name_inputs_in_errors
from mien.io.urls import URL_INPUT_SUFFIX
from mien.tasks.children import Plan
from mien.tasks.jobs import Problem
from mien_worker.jobs.lease import Lease, LeaseLost
from mien_worker.logs import log_event, log_exception
from mien_worker.settings import Settings
from mien_worker.storage.downloads import Downloader
from mien_worker.storage.media import MediaStore, create_media_store, get_refusal_code, is_disk_full
from mien_worker.tasks.children import Checkpoint, create_children, resume_parent
from mien_worker.tasks.files import FileTransfers, StoredInputs
from mien_worker.tasks.rows import open_row_sink

# The size of a download is unknown, so it is never taken for a short job.
_DOWNLOAD_COST_SECONDS = 120


def run_attempt(lease: Lease, settings: Settings, core_count: int) -> int:
    """Run a leased job until it ends, waits for its children, or is requeued.

    Parameters
    ----------
    lease : Lease
        The job is requeued without starting if its estimated cost exceeds `lease.cost_limit`.
    settings : Settings
    core_count : int
        The worker's cores. The job uses those that no other job competes for, and at least one.

    Returns
    -------
    int
        The number of children that the attempt queued.
    """
    media = create_media_store(settings)
    try:
        cost = lease.stored.cost or _estimate_cost(lease, media)
        if cost > lease.cost_limit:
            lease.requeue(cost)
            return 0
        thread_count = max(1, core_count - lease.start(cost))
        event = "job resumed" if lease.stored.has_children else "job started"
        log_event(event, job=lease.job_id, task=lease.request.task, threads=thread_count)
        return _run_and_record(lease, settings, media, thread_count)
    except LeaseLost:
        log_event("job lease lost", job=lease.job_id)
    except Exception:
        log_exception("job interrupted", job=lease.job_id)
    # A stale lease gets no penalty. A valid one means that Redis has lost some of the job's data,
    # and the penalty keeps that job from being retried forever.
    lease.release(crashed=True)
    return 0


def _estimate_cost(lease: Lease, media: MediaStore) -> float:
    if lease.stored.job.parent_job:  # Only roots are scheduled by their cost.
        return 0
    if any(name.endswith(URL_INPUT_SUFFIX) for name in lease.request.inputs):
        return _DOWNLOAD_COST_SECONDS
    try:
        task = lease.request.get_task()
    except MienError:  # The job fails with this error as soon as it starts.
        return 0
    return task.estimate_seconds(
        lambda name: media.open_file(media.get_input_path(lease.job_id, name)),
        lease.request.options,
    )


def _run_and_record(lease: Lease, settings: Settings, media: MediaStore, thread_count: int) -> int:
    """Run the task and store its outcome. Returns the number of children queued."""
    start_time = time.monotonic()
    try:
        with TemporaryDirectory() as directory:
            transfers = FileTransfers(lease, media, Path(directory))
            inputs = StoredInputs(lease, transfers)
            with inputs.propagate_read_errors():
                outcome = _run_task(lease, settings, inputs, thread_count)
            match outcome:
                case Plan():
                    create_children(lease, outcome, inputs)
                    return len(outcome.children)
                case Checkpoint():
                    lease.commit_merge(*outcome)
                    return 0
                case Path():
                    outcome = _register_model(outcome, lease, transfers)
                case _:
                    transfers.store_outputs()
    except Exception as error:
        problem = _convert_to_problem(error, lease.job_id)
        lease.fail(problem)
        log_event("job failed", job=lease.job_id, code=problem.code)
    else:
        lease.succeed(outcome)
        seconds = round(time.monotonic() - start_time, 3)
        log_event("job succeeded", job=lease.job_id, frames=lease.row_count, seconds=seconds)
    try:
        media.delete_job_files(lease.job_id, lease.output_token if lease.has_outputs else None)
    except Exception:
        log_exception("file deletion deferred to cleanup", job=lease.job_id)
    return 0


def _run_task(
    lease: Lease, settings: Settings, inputs: StoredInputs, thread_count: int
) -> BaseModel | Path | Plan | Checkpoint:
    task = lease.request.get_task()
    options = task.options_type.parse(lease.request.options)
    filenames = {file.noun: lease.request.files.get(file.name) for file in task.inputs}
    with open_row_sink(lease, inputs.transfers) as emit_row, name_inputs_in_errors(filenames):
        context = Context(
            settings=settings,
            emit_row=emit_row,
            report_progress=lease.report_progress,
            output_directory=inputs.transfers.output_directory,
            model_file=inputs.get("model"),
            thread_count=thread_count,
            is_trusted=False,
        )
        if task.splitter and lease.stored.has_children:
            return resume_parent(lease, task.splitter, inputs, options, context)
        downloader = Downloader(
            lease.request.owner, settings, inputs.transfers.media, lambda: lease.report_progress(0)
        )
        inputs.download_urls(task.inputs, downloader)
        # If the job runs whole after planning, its progress starts from 0.
        plan_context = replace(context, report_progress=lambda _: lease.report_progress(0))
        plan = task.splitter.plan(inputs, options, plan_context) if task.splitter else None
        return plan or task.run(inputs, options, context)


def _register_model(model_file: Path, lease: Lease, transfers: FileTransfers) -> BaseModel:
    lease.flush()  # Raises LeaseLost for a cancelled job, which must not create a model.
    assert lease.request.model
    registry = transfers.media.get_registry(lease.request.owner)
    return transfers.retry_transfer(partial(registry.add_model, lease.request.model, model_file))


def _convert_to_problem(error: Exception, job_id: str) -> Problem:
    if isinstance(error, MienError):
        return Problem.from_status(422, error.code, error.message)
    if is_disk_full(error):
        return Problem.from_status(507, "disk_full", "The worker's disk is full.")
    if refusal_code := get_refusal_code(error):
        log_exception("media store refused the worker", job=job_id)
        return Problem.from_status(
            502,
            "media_refused",
            f"The media store refused the worker's request with {refusal_code}. The operator "
            "must check the worker's credentials and MIEN_MEDIA_URL.",
        )
    if isinstance(error, MemoryError):
        return Problem.from_status(
            507, "out_of_memory", "The job needs more memory than the worker has."
        )
    log_exception("job raised an internal error", job=job_id)
    return Problem.from_status(
        500, "internal_error", "An internal error occurred. Search the worker's log for the job id."
    )
