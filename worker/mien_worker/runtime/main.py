"""`mien worker`: a Celery worker whose child processes claim jobs from the job store."""

import os
import signal
import sys
import threading
from functools import partial
from typing import Any

from celery.utils.sysinfo import cpu_budget
from celery.worker.consumer import Consumer

from mien_worker.jobs.store import JobStore
from mien_worker.logs import configure_logging, log_event
from mien_worker.runtime.broker import create_celery_app, wake_workers
from mien_worker.runtime.heartbeat import HeartbeatMonitor
from mien_worker.settings import Settings
from mien_worker.storage.media import create_media_store
from mien_worker.storage.scratch import ScratchDirectory

# Forking a process that has loaded the system's frameworks is not safe on macOS.
START_METHOD = "fork" if sys.platform == "linux" else "spawn"


class FastRecoveryConsumer(Consumer):  # type: ignore[misc]
    """Celery's consumer, with short reconnection and child restart delays."""

    def ensure_connected(self, connection: Any) -> Any:
        # Celery's default backoff grows to 30 s, during which no job starts.
        connection.ensure_connection(interval_start=0.2, interval_step=0.2, interval_max=1)
        # Otherwise Kombu tries to restore unacknowledged messages, or writes them to /tmp.
        connection.default_channel.do_restore = False
        return connection

    def register_with_event_loop(self, hub: Any) -> None:
        super().register_with_event_loop(hub)
        # Celery often misses the exit of a multithreaded child, and polls only every 5 s.
        hub.call_repeatedly(0.2, self.pool.maintain_pool)


def run_worker(settings: Settings) -> None:
    """Run a worker until SIGINT or SIGTERM ends the process."""
    # Each job sets its own thread count, so the numerical libraries start with one.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(variable, "1")
    # Imported before the fork, so that the children share it and restart quickly.
    import mien.emotion.pipeline
    import mien.stress.pipeline  # noqa: F401
    from mien.faces import load_detector
    from mien_worker.runtime import process as child

    configure_logging()
    store = JobStore(settings)
    # Fail once in the parent for an invalid setting, instead of in every child.
    create_media_store(settings)
    load_detector(settings)
    core_count = cpu_budget().count
    capacity = settings.workers or core_count
    scratch = ScratchDirectory(settings.data_dir)
    _start_heartbeat_thread(
        HeartbeatMonitor(
            store, scratch, capacity, partial(wake_workers, create_celery_app(settings))
        )
    )
    log_event("worker started", worker=scratch.worker_id, capacity=capacity)

    app = create_celery_app(settings)
    app.conf.imports = [child.__name__]
    app.conf.mien_worker = child.WorkerConfig(settings, scratch.path, capacity, core_count)
    app.set_default()
    app.WorkController(
        # One reserve process runs short jobs; see `select_next_job` in jobs/lua/queue.lua.
        concurrency=capacity + 1,
        pool_cls="prefork",
        pool_start_method=START_METHOD,
        consumer_cls=FastRecoveryConsumer,
        without_gossip=True,
        without_heartbeat=True,
        without_mingle=True,
    ).start()
    raise SystemExit(1)


def _start_heartbeat_thread(monitor: HeartbeatMonitor) -> None:
    stop_event = threading.Event()

    def run_monitor() -> None:
        monitor.run(stop_event)
        # Celery's own shutdown would wait for jobs that have already been requeued.
        os._exit(0)

    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: stop_event.set())
    threading.Thread(target=run_monitor, daemon=True).start()
