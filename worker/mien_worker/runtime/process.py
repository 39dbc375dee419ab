"""A worker's child process: it loads the networks, then claims jobs on each wake-up message."""

import os
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from celery import current_app, shared_task, signals

from mien.faces import load_detector
from mien.networks.expression import FER_CROP_SIZE, score_faces
from mien_worker.jobs.lease import claim_job
from mien_worker.jobs.store import JobStore
from mien_worker.jobs.types import Slot
from mien_worker.logs import configure_logging, log_exception
from mien_worker.runtime.broker import WAKE_TASK_NAME, wake_workers
from mien_worker.settings import Settings
from mien_worker.tasks.attempt import run_attempt


@dataclass(frozen=True)
class WorkerConfig:
    """What the parent passes to its children, through the Celery app's configuration."""

    settings: Settings
    scratch_directory: Path
    capacity: int
    core_count: int


@signals.setup_logging.connect  # type: ignore[untyped-decorator]
def _replace_celery_logging(**_: object) -> None:
    configure_logging()


@signals.worker_process_init.connect  # type: ignore[untyped-decorator]
def _initialize_process(**_: object) -> None:
    config: WorkerConfig = current_app.conf.mien_worker
    load_detector(config.settings)
    score_faces(np.zeros((1, FER_CROP_SIZE, FER_CROP_SIZE), np.uint8))
    _register_process(config)


@shared_task(name=WAKE_TASK_NAME)  # type: ignore[untyped-decorator]
def run_queued_jobs() -> None:
    config: WorkerConfig = current_app.conf.mien_worker
    try:
        slot = _register_process(config)
        while lease := claim_job(_get_job_store(), slot, config.capacity):
            child_count = run_attempt(lease, config.settings, config.core_count)
            # Each message wakes one process of every worker, and this process takes one child.
            for _ in range(min(child_count - 1, config.capacity)):
                wake_workers(current_app)
    except Exception:
        # The process may hold a lease that it cannot release. The parent does so once it exits.
        log_exception("worker process aborted")
        os._exit(1)


def _register_process(config: WorkerConfig) -> Slot:
    """Create this process's scratch directory, through which the parent discovers it."""
    directory = config.scratch_directory / str(os.getpid())
    directory.mkdir(exist_ok=True)
    tempfile.tempdir = str(directory)
    return Slot(worker_id=config.scratch_directory.name, process_id=directory.name)


@cache
def _get_job_store() -> JobStore:
    return JobStore(current_app.conf.mien_worker.settings)
