"""Fault injection: every accepted job completes when real processes are killed or suspended."""

import signal
import time

import psutil
import pytest

from harness.jobs import (
    ONE_SEGMENT,
    connect_to_redis,
    find_job_process,
    get_error,
    open_stalled_upload,
    wait_until_running,
)
from harness.service import (
    MIEN,
    ManagedProcess,
    create_environment,
    is_alive,
    run_server,
    wait_until,
)

LEASE_SECONDS = 4


@pytest.fixture(scope="module")
def module_server(tmp_path_factory):
    with run_server(tmp_path_factory.mktemp("faults"), lease_seconds=LEASE_SECONDS) as server:
        yield server


@pytest.fixture
def server(module_server):
    module_server.wait_until_ready()
    yield module_server
    wait_until(lambda: not module_server.list_job_files())


@pytest.fixture(scope="module")
def expected_output(module_server, multi_chunk_clip):
    job = module_server.run("/v1/emotion", {"video": multi_chunk_clip})
    return job["result"], module_server.get_rows(job["id"])


@pytest.fixture
def suspended_job(server, multi_chunk_clip, expected_output):
    """A job suspended after its first rows. Its output must equal an uninterrupted job's."""
    job_id = server.submit("/v1/emotion", {"video": multi_chunk_clip})
    wait_until_running(server, job_id)
    job_process = find_job_process(server.find_process("worker"), job_id)
    job_process.suspend()
    yield job_id, job_process
    assert (
        server.wait_until_finished(job_id)["result"],
        server.get_rows(job_id),
    ) == expected_output


def test_job_is_retried_after_its_process_is_killed(server, suspended_job):
    job_id, job_process = suspended_job
    job_process.kill()
    assert server.wait_until_finished(job_id)["attempt"] == 2


def test_job_is_retried_after_its_worker_is_killed(server, suspended_job):
    job_id, job_process = suspended_job
    server.find_process("worker").kill()
    assert server.wait_until_finished(job_id)["attempt"] == 2
    assert not is_alive(job_process)


def test_job_continues_after_the_api_is_killed(server, suspended_job):
    job_id, job_process = suspended_job
    server.find_process("api").kill()
    job_process.resume()
    assert server.wait_until_finished(job_id)["attempt"] == 1


def test_job_continues_after_redis_is_killed(server, suspended_job, clip):
    job_id, job_process = suspended_job
    queued_job_id = server.submit("/v1/emotion", {"video": clip})
    server.process.suspend()  # Prevent a restart until a lease period has passed.
    try:
        server.find_process("redis").kill()
        job_process.resume()
        before = server.list_job_files()
        response = server.post("/v1/emotion", {"video": clip})
        assert get_error(response) == (503, "redis_unavailable")
        assert response.headers["retry-after"]
        assert set(server.list_job_files()) <= set(before)
        assert get_error(server.http.get("/readyz")) == (503, "redis_unavailable")
        server.get("/healthz")
        time.sleep(LEASE_SECONDS + 0.5)
    finally:
        server.process.resume()
    assert server.wait_until_finished(job_id)["attempt"] == 1
    assert server.wait_until_finished(queued_job_id)["status"] == "succeeded"


def test_jobs_complete_after_all_processes_are_killed(server, suspended_job, clip):
    job_id, _ = suspended_job
    queued_job_id = server.submit("/v1/emotion", {"video": clip})
    server.kill()
    server.start()
    assert server.wait_until_finished(job_id)["attempt"] == 2
    assert len(server.get_rows(server.wait_until_finished(queued_job_id)["id"])) == 25


def test_a_slow_job_is_not_run_twice(server, suspended_job):
    job_id, job_process = suspended_job
    time.sleep(LEASE_SECONDS + 1)
    job_process.resume()
    assert server.wait_until_finished(job_id)["attempt"] == 1


def test_another_host_takes_over_and_the_stale_attempt_cannot_write(
    server, suspended_job, tmp_path
):
    job_id, job_process = suspended_job
    worker = server.find_process("worker")
    second_host_environment = create_environment(
        redis_url=worker.environ()["MIEN_REDIS_URL"],
        media_url=server.data_dir / "media",
        data_dir=tmp_path,
        lease_seconds=LEASE_SECONDS,
        workers=1,
    )
    worker.suspend()
    with ManagedProcess([*MIEN, "worker"], tmp_path / "log", second_host_environment):
        try:
            wait_until(lambda: server.get_job(job_id)["attempt"] == 2)
            job_process.resume()
            wait_until(lambda: f'"job lease lost", "job": "{job_id}"' in server.read_log())
        finally:
            worker.resume()
        assert server.wait_until_finished(job_id)["attempt"] == 2


def test_crashing_job_fails_after_three_attempts(server, hour_long_clip, clip):
    crashing_job_id = server.submit("/v1/emotion", {"video": hour_long_clip}, **ONE_SEGMENT)
    next_job_id = server.submit("/v1/emotion", {"video": clip})
    for attempt in (1, 2, 3):
        wait_until_running(server, crashing_job_id, attempt)
        find_job_process(server.find_process("worker"), crashing_job_id).send_signal(signal.SIGKILL)
    job = server.wait_until_finished(crashing_job_id)
    assert (job["status"], job["attempt"], job["error"]["code"]) == ("failed", 3, "worker_crashed")
    assert server.wait_until_finished(next_job_id)["status"] == "succeeded"


def test_graceful_stop_requeues_the_job_without_counting_a_crash(server, suspended_job):
    job_id, _ = suspended_job
    server.find_process("worker").terminate()
    assert server.wait_until_finished(job_id)["attempt"] == 2
    assert connect_to_redis(server).hget(f"mien:job:{job_id}", "blame") == b"0"


def test_unresponsive_redis_returns_503_and_creates_no_job(server, clip):
    before = server.get("/v1/jobs").json()
    redis_process = server.find_process("redis")
    redis_process.suspend()
    try:
        assert get_error(server.post("/v1/emotion", {"video": clip})) == (503, "redis_unavailable")
    finally:
        redis_process.resume()
    assert server.get("/v1/jobs").json() == before


def test_aborted_upload_leaves_no_files(server):
    before = server.get("/v1/jobs").json()
    with open_stalled_upload(server):
        wait_until(server.list_job_files)
    wait_until(lambda: not server.list_job_files())
    assert server.get("/v1/jobs").json() == before


def test_upload_leaves_no_files_after_the_api_is_killed(server):
    with open_stalled_upload(server):
        wait_until(server.list_job_files)
        server.find_process("api").kill()
    wait_until(lambda: not server.list_job_files())


@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="needs Linux")
def test_disk_full_during_an_upload_returns_507(server):
    api = server.find_process("api")
    before = api.rlimit(psutil.RLIMIT_FSIZE)
    api.rlimit(psutil.RLIMIT_FSIZE, (2_000_000, before[1]))
    try:
        response = server.post("/v1/emotion", {"video": ("a.mp4", bytes(5_000_000))})
    finally:
        api.rlimit(psutil.RLIMIT_FSIZE, before)
    assert get_error(response) == (507, "disk_full")
    assert not server.list_job_files()
