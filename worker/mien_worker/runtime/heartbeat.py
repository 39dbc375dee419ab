"""The worker's heartbeat.

It runs in the parent process. A child blocked in native code therefore cannot miss a lease
renewal, which would run its job twice, and a dead child is detected within one interval.
"""

import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress

import redis

from mien_worker.jobs.store import JobStore
from mien_worker.logs import log_event, log_exception
from mien_worker.storage.scratch import ScratchDirectory

_MAX_INTERVAL_SECONDS = 0.5
_STALE_HEARTBEATS_BEFORE_KILL = 3

# A child that is forked during a heartbeat would inherit the locks that the heartbeat holds in
# Kombu and the import system, and would deadlock on its first use of them.
_fork_lock = threading.Lock()
os.register_at_fork(
    before=_fork_lock.acquire,
    after_in_parent=_fork_lock.release,
    after_in_child=_fork_lock.release,
)


class HeartbeatMonitor:
    """Renews the worker's lease, and supervises its child processes."""

    def __init__(
        self,
        store: JobStore,
        scratch: ScratchDirectory,
        capacity: int,
        wake_workers: Callable[[], None],
    ) -> None:
        self._store = store
        self._scratch = scratch
        self._capacity = capacity
        self._wake_workers = wake_workers
        self._stale_heartbeat_counts: dict[tuple[str, str], int] = {}

    def run(self, stop_event: threading.Event) -> None:
        """Send heartbeats until `stop_event` is set, then requeue the running jobs."""
        interval = min(_MAX_INTERVAL_SECONDS, self._store.settings.lease_seconds / 5)
        is_healthy = True
        while not stop_event.wait(interval):
            try:
                with _fork_lock:
                    self._send_heartbeat()
                is_healthy = True
            except Exception:
                if is_healthy:
                    log_exception("heartbeat failed")
                is_healthy = False
        self._requeue_running_jobs()
        log_event("worker stopped", worker=self._scratch.worker_id)

    def _send_heartbeat(self) -> None:
        for worker_id in self._scratch.reap_dead_workers():
            self._log_interruptions(self._store.unregister_worker(worker_id, crashed=True))
        process_ids = self._scratch.list_process_ids()
        dead_process_ids = [pid for pid in process_ids if not _send_signal(pid, 0)]
        is_ready = len(process_ids) > len(dead_process_ids)
        result = self._store.record_heartbeat(
            self._scratch.worker_id, self._capacity, is_ready, dead_process_ids
        )
        self._log_interruptions(result.interrupted_job_ids)
        for process_id in dead_process_ids:
            self._scratch.delete_process_directory(process_id)
        self._kill_unresponsive_processes(result.stale_attempts)
        if is_ready and result.has_claimable_job:
            self._wake_workers()
        if is_ready and self._store.settings.heartbeat_file:
            self._store.settings.heartbeat_file.touch()

    def _kill_unresponsive_processes(self, stale_attempts: list[tuple[str, str]]) -> None:
        """Kill each child that keeps running a job after losing its lease, or has stalled."""
        self._stale_heartbeat_counts = {
            attempt: self._stale_heartbeat_counts.get(attempt, 0) + 1 for attempt in stale_attempts
        }
        for (process_id, _), count in self._stale_heartbeat_counts.items():
            if count == _STALE_HEARTBEATS_BEFORE_KILL:
                _send_signal(process_id, signal.SIGKILL)

    def _requeue_running_jobs(self) -> None:
        """Kill the children and requeue their jobs, without counting towards `MAX_ATTEMPTS`."""
        with suppress(redis.RedisError):
            for process_id in self._scratch.list_process_ids():
                _send_signal(process_id, signal.SIGKILL)
            job_ids = self._store.unregister_worker(self._scratch.worker_id, crashed=False)
            self._log_interruptions(job_ids)
            self._scratch.delete_all()

    def _log_interruptions(self, job_ids: list[str]) -> None:
        for job_id in job_ids:
            stored_job = self._store.get_job(job_id)
            if stored_job and stored_job.job.error:
                log_event("job failed", job=job_id, code=stored_job.job.error.code)
            else:
                log_event("job interrupted", job=job_id)


def _send_signal(process_id: str, signal_number: int) -> bool:
    """Return whether the process exists and could be signalled."""
    try:
        os.kill(int(process_id), signal_number)
    except ProcessLookupError, PermissionError:
        return False
    return True
