"""The private Redis after a power cut and on a full disk."""

import random
import subprocess
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

import psutil
import pytest

from harness.jobs import ONE_SEGMENT, wait_until_running
from harness.service import Server, run_server, wait_until

TRANSACTION = (
    b"*1\r\n$5\r\nMULTI\r\n*4\r\n$4\r\nHSET\r\n$12\r\nmien:job:abc\r\n$6\r\nstatus\r\n"
    b"$6\r\nqueued\r\n*4\r\n$4\r\nZADD\r\n$19\r\nmien:owner:operator\r\n$2\r\n99\r\n$3\r\nabc\r\n"
    b"*1\r\n$4\r\nEXEC\r\n"
)
TORN_TRANSACTION = TRANSACTION[:-5]


def prepare_file(directory, content):
    """Return an append-only file's content after maintenance, and what that reported."""
    (directory / "reserve").touch()
    (file := directory / "appendonly.aof").write_bytes(content)
    script = files("mien_service.server") / "maintain_redis.sh"
    completed = subprocess.run(
        ["sh", script, "prepare", directory], capture_output=True, check=True
    )
    return file.read_bytes(), completed.stderr.decode()


def test_any_torn_tail_is_removed_and_a_copy_is_kept(tmp_path):
    length = len(TRANSACTION)
    cuts = [*random.Random(0).sample(range(1, length), 6), length - 1, length - 2, length - 14]
    for tail in [bytes(4096), *(TRANSACTION[:cut] + bytes(n) for cut in cuts for n in (0, 512))]:
        content, report = prepare_file(tmp_path, TRANSACTION + tail)
        assert content == TRANSACTION, tail
        (copy,) = tmp_path.glob("damaged-*")
        assert copy.name in report
        assert copy.read_bytes() == TRANSACTION + tail
        copy.unlink()


def test_complete_transactions_are_never_removed(tmp_path):
    assert prepare_file(tmp_path, TRANSACTION) == (TRANSACTION, "")
    for damage in (bytes(100), TRANSACTION[:-14]):
        content, report = prepare_file(tmp_path, TRANSACTION + damage + TRANSACTION)
        assert content == TRANSACTION + damage + TRANSACTION
        assert "left unchanged" in report


def test_service_survives_a_torn_transaction_and_trailing_zeros(tmp_path, clip):
    def append_and_restart(tail):
        server.stop()
        (path,) = server.data_dir.glob("redis/appendonlydir/*.incr.aof")
        with path.open("ab") as file:
            file.write(tail)
        server.start()

    with run_server(tmp_path) as server:
        job_id = server.run("/v1/emotion", {"video": clip})["id"]
        for tail in (TORN_TRANSACTION, bytes(4096)):
            append_and_restart(tail)
            server.wait_until_ready()
            assert [job["id"] for job in server.get("/v1/jobs").json()["jobs"]] == [job_id]
        assert server.read_log().count("repaired the append-only file") == 2
        assert "unreadable" not in server.read_log()

        append_and_restart(bytes(100) + TRANSACTION)
        assert server.process.wait(60) == 1
        assert "redis-check-aof" in server.read_log()


def test_delete_makes_room_on_a_full_disk(tmp_path, clip, hour_long_clip):
    server = Server(tmp_path, min_free_bytes=0)
    server.data_dir.mkdir()
    # A small file system in a private mount namespace.
    script = 'mount -t tmpfs -o size=128m tmpfs "$0" && exec "$@"'
    prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, server.data_dir]
    if subprocess.run(["env", *prefix, "true"], capture_output=True).returncode:
        pytest.skip("needs Linux's user namespaces")
    server.command = [*prefix, *server.command]
    with server:
        server.wait_until_ready()
        job_id = server.submit("/v1/emotion", {"video": hour_long_clip}, **ONE_SEGMENT)
        wait_until_running(server, job_id)
        data_dir = Path(f"/proc/{server.process.pid}/root{server.data_dir}")
        with (data_dir / "filler").open("wb", buffering=0) as file, suppress(OSError):
            while True:
                file.write(bytes(2**20))
        wait_until(lambda: "the disk is full" in server.read_log())
        wait_until(lambda: server.http.delete(f"/v1/jobs/{job_id}").status_code == 204, timeout=20)
        assert not list(data_dir.glob("media/jobs/*"))
        assert psutil.disk_usage(str(data_dir)).free > clip.stat().st_size
        assert server.run("/v1/emotion", {"video": clip})["status"] == "succeeded"
