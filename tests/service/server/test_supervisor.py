"""`mien serve` as a process: startup, startup errors and shutdown."""

import re
import signal
import stat
import subprocess

import pytest

from harness.jobs import ONE_SEGMENT, get_error, wait_until_running
from harness.service import (
    MIEN,
    ApiClient,
    Server,
    create_environment,
    is_alive,
    run_server,
    wait_until,
)


def test_restart_keeps_the_key_and_jobs_and_leaves_no_orphan_process(tmp_path, hour_long_clip):
    # A path that is too long for a socket, and would break a URL.
    with run_server(tmp_path / ("my data #1? " * 9), host="0.0.0.0") as server:
        wait_until(lambda: f"ready at {server.url}" in server.read_log())
        (key,) = re.findall(r"API key: (\S+)", server.read_log())
        assert get_error(server.http.get("/v1/jobs")) == (401, "unauthorized")
        owner = ApiClient(server.url, key)
        job_id = owner.submit("/v1/emotion", {"video": hour_long_clip}, **ONE_SEGMENT)
        wait_until_running(owner, job_id)

        processes = server.list_processes()
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(60) == 0
        wait_until(lambda: not any(map(is_alive, processes)))

        server.start()
        wait_until_running(owner, job_id, attempt=2)
        assert re.findall(r"API key: (\S+)", server.read_log()) == [key, key]
        processes = server.list_processes()
        server.process.kill()
        try:
            wait_until(lambda: not any(map(is_alive, processes)))
        finally:
            server.kill(processes)


def test_startup_fails_if_the_data_directory_or_port_is_in_use(server, tmp_path):
    def get_startup_error(data_dir, port):
        command = [*MIEN, "serve", "--data-dir", data_dir, "--port", port]
        completed = subprocess.run(command, capture_output=True, text=True, timeout=100)
        assert completed.returncode == 1
        return " ".join(completed.stderr.split())

    assert "in use by another `mien serve`" in get_startup_error(server.data_dir, "0")
    assert "another --port" in get_startup_error(tmp_path, server.url.rpartition(":")[2])
    assert server.is_ready()


def test_startup_fails_if_a_child_process_cannot_start(tmp_path):
    with Server(tmp_path, detector="no-such-detector") as server:
        assert server.process.wait(100) == 1
    assert "MIEN_DETECTOR" in server.read_log()


def test_redis_and_data_files_are_private_to_the_os_user(server, clip):
    server.run("/v1/emotion", {"video": clip}, annotate="true")
    assert server.find_process("redis").net_connections("inet") == []
    socket_path = server.find_process("worker").environ()["MIEN_REDIS_URL"].removeprefix("unix://")
    paths = [
        server.data_dir / socket_path,
        server.data_dir,
        *server.data_dir.rglob("annotated.mp4"),
    ]
    assert {path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO) for path in paths} == {0}


@pytest.mark.parametrize(
    ("command", "settings", "expected_text"),
    [
        ("serve", {"api_keys": "alice:"}, "MIEN_API_KEYS"),
        ("serve", {"max_queued": "many"}, "max_queued"),
        ("api", {}, "MIEN_REDIS_URL"),
    ],
)
def test_invalid_setting_aborts_startup_and_is_named(command, settings, expected_text):
    completed = subprocess.run(
        [*MIEN, command, "--port", "0"],
        env=create_environment(**settings),
        capture_output=True,
        text=True,
    )
    assert (completed.returncode, "Traceback" in completed.stderr) == (1, False)
    assert expected_text in completed.stderr
