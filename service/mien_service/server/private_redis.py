"""The Redis that `mien serve` runs in its data directory when MIEN_REDIS_URL is not set."""

import os
import re
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from mien.core.errors import MienError

_MAINTENANCE_SCRIPT = Path(__file__).with_name("maintain_redis.sh")
_RESERVE_INTERVAL_SECONDS = 2
_QUOTED_LOG_LINES = 3


class PrivateRedis:
    """The command and the upkeep of a Redis in `directory`. Raises `redis_missing`."""

    def __init__(self, directory: Path, socket_path: Path) -> None:
        self._search_path = os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).parent)])
        executable = shutil.which("redis-server", path=self._search_path)
        if executable is None:
            raise MienError(
                "redis_missing",
                "redis-server is not installed. Install it with `apt install redis-server`, `brew "
                "install redis` or `conda install -c conda-forge redis-server`, or set "
                "MIEN_REDIS_URL.",
            )
        self._directory = directory
        self._socket_path = socket_path
        self._log_path = directory / "redis.log"
        self._next_reserve_time = 0.0
        options = {
            "port": "0",
            "unixsocket": str(socket_path),
            "unixsocketperm": "600",
            "dir": str(directory),
            "save": "",
            "appendonly": "yes",
            # With `everysec` and a busy disk, Redis acknowledges writes before they are persisted.
            "appendfsync": "always",
            "maxmemory-policy": "noeviction",
            "logfile": str(self._log_path),
            "loglevel": "warning",
        }
        self.url = f"unix://{socket_path}"
        self.command = [executable]
        for name, value in options.items():
            self.command += [f"--{name}", value]

    def prepare_data(self) -> None:
        """Repair the tail of the append-only file. Redis must not be running."""
        self._run_maintenance("prepare")

    def update_reserve(self) -> None:
        """Release or restore the reserved disk space, if that is due."""
        if time.monotonic() >= self._next_reserve_time:
            self._run_maintenance("reserve")

    def is_ready(self) -> bool:
        """Return whether Redis has loaded its data. It accepts connections before that."""
        with suppress(OSError), socket.socket(socket.AF_UNIX) as probe:
            probe.settimeout(1)
            probe.connect(str(self._socket_path))
            probe.sendall(b"PING\r\n")
            return probe.recv(16).startswith((b"+PONG", b"-MISCONF"))
        return False

    def describe_failure(self) -> str:
        """Return the end of Redis's log, which names the cause of an exit."""
        lines = []
        with suppress(OSError):
            lines = self._log_path.read_text(errors="replace").splitlines()[-_QUOTED_LOG_LINES:]
        return "\n".join([f"Its log is {self._log_path}.", *lines])

    def _run_maintenance(self, action: str) -> None:
        subprocess.run(
            ["/bin/sh", _MAINTENANCE_SCRIPT, action, self._directory],
            env={**os.environ, "PATH": f"{self._search_path}{os.pathsep}{os.defpath}"},
            stdin=subprocess.DEVNULL,
        )
        self._next_reserve_time = time.monotonic() + _RESERVE_INTERVAL_SECONDS


@contextmanager
def open_private_redis(data_dir: Path) -> Iterator[PrivateRedis]:
    """Yield a Redis whose user-private socket path fits `sun_path` and needs no URL escaping."""
    directory = data_dir / "redis"
    directory.mkdir(exist_ok=True)
    directory.chmod(0o700)
    if re.fullmatch(r"[\w/.-]{1,88}", str(directory), re.ASCII):
        yield PrivateRedis(directory, directory / "redis.sock")
    else:
        with TemporaryDirectory(prefix="mien-", dir="/tmp") as temporary_directory:
            yield PrivateRedis(directory, Path(temporary_directory, "redis.sock"))
