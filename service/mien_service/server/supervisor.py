"""`mien serve`: starts Redis, a worker and the API, restarts them, and stops them on exit."""

import fcntl
import http.client
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from celery.platforms import set_pdeathsig

from mien.core.errors import MienError
from mien_service.server.listener import get_local_url
from mien_service.server.private_redis import PrivateRedis, open_private_redis
from mien_worker.logs import configure_logging, log_event
from mien_worker.settings import Settings

_POLL_INTERVAL_SECONDS = 0.1
_MIN_RESTART_INTERVAL_SECONDS = 1.0
_STOP_TIMEOUT_SECONDS = 8
_LOCK_TIMEOUT_SECONDS = 2


@dataclass
class ChildProcess:
    """A restartable subprocess that runs in its own process group."""

    name: str
    command: list[str]
    environment: dict[str, str]
    inherited_descriptors: list[int]
    before_start: Callable[[], None] | None = None
    process: subprocess.Popen[bytes] | None = None
    started_at: float = float("-inf")

    def start(self) -> None:
        if self.before_start:
            self.before_start()
        self.started_at = time.monotonic()
        self.process = subprocess.Popen(
            self.command,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=sys.stderr,
            pass_fds=self.inherited_descriptors,
            # Ctrl-C reaches only the supervisor, which stops its children in reverse order.
            start_new_session=True,
            preexec_fn=lambda: set_pdeathsig("SIGKILL"),
        )

    def has_exited(self) -> bool:
        return self.process is None or self.process.poll() is not None

    def stop(self) -> None:
        """Send SIGTERM and wait for the exit, then kill the rest of the process group."""
        if self.process:
            self.process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(_STOP_TIMEOUT_SECONDS)
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            self.process = None


def serve(settings: Settings, listener: socket.socket, on_ready: Callable[[], None]) -> None:
    """Supervise the service's processes until SIGINT, SIGTERM or SIGHUP arrives.

    Parameters
    ----------
    settings
        Without `redis_url`, a private Redis is started in `data_dir`.
    listener
        The bound socket that the API process inherits.
    on_ready
        Called once, when `/readyz` first returns 200.

    Raises
    ------
    MienError
        `data_dir_unusable`, `data_dir_in_use`, `redis_missing` or `cannot_start`.
    """
    configure_logging()
    received_signals: list[int] = []
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # Under nohup, SIGHUP must stay ignored.
        if signal_number != signal.SIGHUP or signal.getsignal(signal_number) != signal.SIG_IGN:
            signal.signal(signal_number, lambda number, _: received_signals.append(number))
    with ExitStack() as stack:
        data_dir = settings.data_dir.expanduser().resolve()
        # Children inherit the lock, so the directory stays locked until the last of them exits.
        lock_descriptor = stack.enter_context(_lock_data_directory(data_dir))
        redis = None if settings.redis_url else stack.enter_context(open_private_redis(data_dir))
        children = _configure_children(settings, listener, redis, lock_descriptor)
        for child in children:
            child.start()
            stack.callback(child.stop)
            if redis and child.name == "redis":
                _wait_for_redis(child, redis)
        is_ready = False
        while not received_signals:
            for child in children:
                if child.has_exited():
                    _restart_child(child, is_ready)
            if not is_ready and (is_ready := _probe_readiness(listener)):
                on_ready()
            if redis:
                redis.update_reserve()
            time.sleep(_POLL_INTERVAL_SECONDS)


def _configure_children(
    settings: Settings, listener: socket.socket, redis: PrivateRedis | None, lock_descriptor: int
) -> list[ChildProcess]:
    """Return the child processes in start order."""
    environment = {**os.environ, "MIEN_DATA_DIR": str(settings.data_dir.expanduser().resolve())}
    if settings.workers:
        environment["MIEN_WORKERS"] = str(settings.workers)
    children = []
    if redis:
        environment["MIEN_REDIS_URL"] = redis.url
        children.append(
            ChildProcess("redis", redis.command, environment, [lock_descriptor], redis.prepare_data)
        )
    mien_command = [sys.executable, "-P", "-m", "mien_service"]
    api_command = [*mien_command, "api", "--socket", str(listener.fileno())]
    return [
        *children,
        ChildProcess("worker", [*mien_command, "worker"], environment, [lock_descriptor]),
        ChildProcess("api", api_command, environment, [lock_descriptor, listener.fileno()]),
    ]


def _restart_child(child: ChildProcess, was_ready: bool) -> None:
    """Restart an exited child. An error exit before the first readiness is fatal instead."""
    exit_status = child.process.returncode if child.process else None
    if not was_ready and exit_status is not None and exit_status > 0:
        raise MienError(
            "cannot_start",
            f"The {child.name} process exited with status {exit_status} during startup. "
            "See its output above.",
        )
    if child.process:
        log_event("process exited", name=child.name, status=exit_status)
        child.stop()
    if time.monotonic() - child.started_at > _MIN_RESTART_INTERVAL_SECONDS:
        child.start()


@contextmanager
def _lock_data_directory(data_dir: Path) -> Iterator[int]:
    """Hold an exclusive lock on `data_dir`, and yield the lock's file descriptor."""
    try:
        data_dir.mkdir(parents=True, exist_ok=True)
        lock_file = (data_dir / "serve.lock").open("a")
    except OSError as error:
        raise MienError("data_dir_unusable", f"Cannot use {data_dir}: {error.strerror}.") from None
    with lock_file:
        # The children of a supervisor that was just killed hold the lock until they exit too.
        deadline = time.monotonic() + _LOCK_TIMEOUT_SECONDS
        while True:
            try:
                fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise MienError(
                        "data_dir_in_use",
                        f"{data_dir} is already in use by another `mien serve`. Stop that process, "
                        "or choose another --data-dir.",
                    ) from None
                time.sleep(_POLL_INTERVAL_SECONDS)
        yield lock_file.fileno()


def _wait_for_redis(child: ChildProcess, redis: PrivateRedis) -> None:
    """Block until Redis has loaded its data, so that the other children connect at once."""
    while not child.has_exited():
        if redis.is_ready():
            return
        time.sleep(0.01)
    raise MienError("cannot_start", f"Redis exited during startup. {redis.describe_failure()}")


def _probe_readiness(listener: socket.socket) -> bool:
    address = get_local_url(listener).removeprefix("http://")
    try:
        with closing(http.client.HTTPConnection(address, timeout=1)) as connection:
            connection.request("GET", "/readyz")
            return connection.getresponse().status == 200
    except OSError, http.client.HTTPException:
        return False
