"""Real `mien serve`, `mien api` and `mien worker` processes for tests and benchmarks.

with run_server(tmp_path, api_keys="alice:0123456789") as server:  # Keywords are MIEN_* settings.
    job = server.run("/v1/emotion", {"video": clip}, sample_fps=5)
"""

import os
import random
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import av
import httpx
import psutil

DEFAULT_TIMEOUT = 120
MIEN = [sys.executable, "-m", "mien_service"]


def wait_until(condition, timeout=DEFAULT_TIMEOUT, interval=0.03):
    """Poll until `condition()` is truthy and return its value; fail after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Still false after {timeout} s: {condition}"
        time.sleep(interval)
    return value


def _shuffle_worker_ports():
    """Return this xdist worker's partition of the ports below the ephemeral range, shuffled."""
    worker_index = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    worker_count = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
    ports = range(20000 + worker_index, 32768, worker_count)
    return iter(random.SystemRandom().sample(ports, len(ports)))


_unused_ports = _shuffle_worker_ports()


def get_free_port():
    """Return an unused port. Binding port 0 could return one twice before its server starts."""
    for port in _unused_ports:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise RuntimeError("No free port remains between 20000 and 32767.")


def create_environment(**settings):
    """Return `os.environ` with each keyword added as a MIEN_* variable."""
    variables = {f"MIEN_{name.upper()}": str(value) for name, value in settings.items()}
    return {**os.environ, **variables}


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def repeat_clip(clip, target, times):
    """Write `clip` to `target` `times` times in a row, by remuxing without re-encoding."""
    with av.open(clip) as source, av.open(target, "w") as output:
        stream = source.streams.video[0]
        output_stream = output.add_stream_from_template(stream)
        for repetition in range(times):
            source.seek(0)
            for packet in source.demux(stream):
                if packet.size:
                    packet.pts += repetition * stream.duration
                    packet.dts += repetition * stream.duration
                    packet.stream = output_stream
                    output.mux(packet)
    return target


class ApiClient:
    """An HTTP client for the service at `url`, authenticated with `key` if given."""

    def __init__(self, url, key=None):
        self.url = url
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        # Keep-alive is off because tests kill the server.
        self.http = httpx.Client(
            base_url=url,
            headers=headers,
            timeout=DEFAULT_TIMEOUT,
            trust_env=False,
            verify=False,
            limits=httpx.Limits(max_keepalive_connections=0),
        )

    def post(self, route, files=(), headers=None, **fields):
        """`files` maps each part to a path, or to a name and bytes."""
        with ExitStack() as stack:
            parts = {
                part: (file.name, stack.enter_context(file.open("rb")))
                if isinstance(file, Path)
                else file
                for part, file in dict(files).items()
            }
            return self.http.post(route, files=parts or None, data=fields, headers=headers)

    def submit(self, route, files=(), **fields):
        """Submit a job, assert that it is accepted, and return its id."""
        response = self.post(route, files, **fields)
        assert response.status_code == 202, response.text
        return response.json()["id"]

    def run(self, route, files=(), **fields):
        """Submit a job and return it in its terminal state."""
        return self.wait_until_finished(self.submit(route, files, **fields))

    def get_job(self, job_id):
        return self.get(f"/v1/jobs/{job_id}").json()

    def get(self, route, **query):
        response = self.http.get(route, params=query)
        assert response.status_code == 200, response.text
        return response

    def wait_until_finished(self, job_id):
        """Return the job in its terminal state, retrying while the server is unavailable."""

        def get_finished_job():
            with suppress(httpx.TransportError):
                response = self.http.get(f"/v1/jobs/{job_id}", headers={"Prefer": "wait=5"})
                assert response.status_code in (200, 503), response.text
                return response.json().get("finished_at") and response.json()

        return wait_until(get_finished_job)

    def get_rows(self, job_id, **query):
        rows, cursor = [], ""
        while cursor is not None:
            page = self.get(f"/v1/jobs/{job_id}/frames", cursor=cursor, **query).json()
            rows += page["frames"]
            cursor = page["next_cursor"]
        return rows

    def is_ready(self):
        with suppress(httpx.TransportError):
            return self.http.get("/readyz").status_code == 200


class ManagedProcess:
    """A subprocess whose stdout and stderr are appended to `log_file`."""

    def __init__(self, command, log_file, env=None, **popen_options):
        self.command, self.log_file, self.env, self._popen_options = (
            command,
            log_file,
            env,
            popen_options,
        )
        self.process = None

    def start(self):
        self.log_file.parent.mkdir(parents=True, exist_ok=True)
        with self.log_file.open("ab") as log:
            self.process = psutil.Popen(
                [str(argument) for argument in self.command],
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                **self._popen_options,
            )
        return self

    def list_processes(self):
        with suppress(psutil.NoSuchProcess):
            return [self.process, *self.process.children(recursive=True)]
        return []

    def stop(self):
        processes = self.list_processes()
        with suppress(psutil.NoSuchProcess, psutil.TimeoutExpired):
            self.process.terminate()
            self.process.wait(30)
        self.kill(processes)

    def kill(self, processes=None):
        """Send SIGKILL to `processes`; by default the process and all its descendants."""
        for process in processes or self.list_processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()

    def read_log(self):
        return self.log_file.read_text(errors="replace")

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()


class Server(ApiClient, ManagedProcess):
    """`mien serve` on `directory / "data"`, with an HTTP client that authenticates with `key`."""

    def __init__(self, directory, host="127.0.0.1", key=None, workers=1, **settings):
        port = get_free_port()
        self.data_dir = Path(directory) / "data"
        flags = ["--host", host, "--port", port, "--data-dir", self.data_dir, "--workers", workers]
        ApiClient.__init__(self, f"http://127.0.0.1:{port}", key)
        ManagedProcess.__init__(
            self,
            [*MIEN, "serve", *flags],
            Path(directory) / "serve.log",
            create_environment(**settings),
        )

    def wait_until_ready(self):
        wait_until(lambda: self.process.poll() is not None or self.is_ready())
        assert self.process.poll() is None, self.read_log()

    def find_process(self, name):
        """Return the child process `name` (redis, worker or api), or None while it is down."""
        for child in self.process.children():
            with suppress(psutil.Error):
                if is_alive(child) and name in [*child.cmdline()[4:5], child.name()[:5]]:
                    return child
        return None

    def list_job_files(self, job_id=""):
        """List the media store paths of `job_id`; without one, all media and scratch paths."""
        paths = [*(self.data_dir / "media" / "jobs").glob(f"{job_id}*")]
        return paths if job_id else [*paths, *self.data_dir.glob("scratch/*/*/*")]


@contextmanager
def run_server(directory, **options):
    with Server(directory, **options) as server:
        server.wait_until_ready()
        yield server


@contextmanager
def run_redis(directory):
    """Run a Redis without persistence on loopback, and yield its URL."""
    port = get_free_port()
    command = [
        "redis-server",
        "--bind",
        "127.0.0.1",
        "--port",
        port,
        "--save",
        "",
        "--dir",
        directory,
    ]
    with ManagedProcess(command, Path(directory) / "redis.log"):
        wait_until(lambda: is_listening(port))
        yield f"redis://127.0.0.1:{port}/0"


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
