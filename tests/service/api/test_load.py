"""An API process under many connections, watchers, uploads and jobs. No worker runs."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import redis

from harness.jobs import (
    create_stored_job,
    get_error,
    measure_memory_growth,
    open_request,
    open_stalled_upload,
    run_api,
    start_stored_job,
)
from harness.service import ApiClient, run_redis, wait_until
from mien.emotion.schema import EmotionRow, FaceScores
from mien_worker.jobs.store import JobStore
from mien_worker.settings import Settings
from mien_worker.storage.media import create_media_store

WAIT_HEADER = "Prefer: wait=300\r\n"
FACE = FaceScores(track=0, box=(0, 0, 9, 9), label="happy", scores={"happy": 0.5, "sad": 0.5})


@pytest.fixture(scope="module")
def redis_url(tmp_path_factory):
    with run_redis(tmp_path_factory.mktemp("redis")) as url:
        yield url


@pytest.fixture
def redis_client(redis_url):
    with redis.Redis.from_url(redis_url) as client:
        client.flushall()
        yield client


@pytest.fixture(scope="module")
def api(tmp_path_factory, redis_url):
    # Without its capabilities, root is subject to file permissions too.
    prefix = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    with run_api(tmp_path_factory.mktemp("api"), redis_url, prefix) as api:
        yield api


@pytest.fixture
def store(api, redis_url, redis_client):
    return JobStore(Settings(redis_url=redis_url, data_dir=api.program.log_file.parent))


def count_calls(redis_client, command):
    return redis_client.info("commandstats").get(f"cmdstat_{command}", {}).get("calls", 0)


def read_until(connection, marker):
    received = b""
    while marker not in received:
        data = connection.recv(65536)
        assert data, received
        received += data
    return received


def test_connections_past_the_descriptor_limit_get_503(tmp_path, redis_url, store):
    job_id = create_stored_job(store)
    prefix = ["sh", "-c", 'ulimit -S -n 128 && ulimit -H -n 512 && exec "$@"', "sh"]
    with run_api(tmp_path, redis_url, prefix) as api:
        with ExitStack() as stack:
            path = f"/v1/jobs/{job_id}/events"
            streams = [stack.enter_context(open_request(api, path)) for _ in range(550)]
            statuses = [read_until(stream, b"\r\n")[9:12] for stream in streams]
            assert set(statuses) == {b"200", b"503"}
            assert 60 <= statuses.count(b"200") <= 64
            wait_until(lambda: api.http.get("/v1/jobs").status_code == 503)
            assert get_error(api.http.get("/v1/jobs")) == (503, "too_many_connections")
            api.get("/healthz")
        wait_until(lambda: api.http.get("/v1/jobs").status_code == 200)
        _, log_line = api.program.read_log().splitlines()
        assert json.loads(log_line)["max_connections"] == 64


def test_watchers_share_one_read_per_change(api, store, redis_client):
    job_id = create_stored_job(store)
    lease = start_stored_job(store)
    with ExitStack() as stack:
        path = f"/v1/jobs/{job_id}"
        waits = [stack.enter_context(open_request(api, path, WAIT_HEADER)) for _ in range(25)]
        streams = [stack.enter_context(open_request(api, f"{path}/events")) for _ in range(25)]
        for stream in streams:
            read_until(stream, b'"running"')
        redis_client.config_resetstat()
        for step in range(1, 6):
            lease.report_progress(step / 10)
            lease.flush()
            for stream in streams:
                read_until(stream, b'"progress":0.%d' % step)
        assert count_calls(redis_client, "hgetall") < 25
        store.cancel_job(job_id)
        for connection in waits + streams:
            read_until(connection, b'"cancelled"')


def test_wait_ends_when_its_client_disconnects(api, store, redis_client):
    job_id = create_stored_job(store)
    lease = start_stored_job(store)

    def is_watched():
        redis_client.config_resetstat()
        lease.flush()
        time.sleep(0.3)
        return count_calls(redis_client, "hgetall") > 0

    with open_request(api, f"/v1/jobs/{job_id}", WAIT_HEADER):
        wait_until(is_watched)
    wait_until(lambda: not is_watched(), timeout=30)


def test_wait_for_a_deleted_job_returns_404(api, store, redis_client):
    path = f"/v1/jobs/{create_stored_job(store)}"
    redis_client.config_resetstat()
    with ThreadPoolExecutor(1) as executor:
        response = executor.submit(api.http.get, path, headers={"Prefer": "wait=100"})
        wait_until(lambda: count_calls(redis_client, "hgetall") >= 2)
        api.http.delete(path)
        assert get_error(response.result()) == (404, "job_not_found")


def test_paused_uploads_hold_little_memory(api, store):
    def count_stored_uploads():
        paths = api.program.log_file.parent.glob("media/jobs/*/in/video")
        return sum(path.stat().st_size > 1_700_000 for path in paths)

    def pause_uploads():
        for index in range(40):
            stack.enter_context(open_stalled_upload(api, sent=2_000_000))
            wait_until(lambda index=index: count_stored_uploads() > index)

    with ExitStack() as stack:
        assert measure_memory_growth(api.program.process, pause_uploads) < 40 * 500_000


def test_csv_export_streams_in_constant_memory(api, store):
    job_id = create_stored_job(store, files={"video": "long name " * 25})
    lease = start_stored_job(store)
    row = EmotionRow(frame=0, time=0, faces=[FACE] * 4).model_dump_json().encode()
    for _ in range(25_000):
        lease.emit_row(row)
    lease.flush()
    store.cancel_job(job_id)

    def download_csv():
        with api.http.stream("GET", f"/v1/jobs/{job_id}/frames.csv") as response:
            assert sum(block.count(b"\n") for block in response.iter_bytes()) == 100_001

    assert measure_memory_growth(api.program.process, download_csv) < 20e6


def test_unreadable_record_does_not_break_a_list(api, store, redis_client):
    job_ids = [create_stored_job(store) for _ in range(4)]
    redis_client.hdel(f"mien:job:{job_ids[1]}", "status", "attempt")
    redis_client.hset(f"mien:job:{job_ids[2]}", "order", "{")
    for query in ({}, {"status": "queued"}):
        jobs = api.get("/v1/jobs", **query).json()["jobs"]
        assert [job["id"] for job in jobs] == [job_ids[3], job_ids[0]]


@pytest.mark.parametrize(
    "query",
    [
        {"status": "cancelled"},
        {"kind": "stress"},
        {"search": "oldest"},
        {"search": "clip oldest", "status": "cancelled"},
    ],
)
def test_filtered_list_reads_only_matching_jobs(api, store, redis_client, query):
    oldest_id = create_stored_job(store, task="stress", files={"rgb": "oldest clip.mp4"})
    store.cancel_job(oldest_id)
    for _ in range(100):
        create_stored_job(store, files={"video": "clip.mp4"})
    wait_until(lambda: not store.list_pending_cleanups())
    redis_client.config_resetstat()
    assert [job["id"] for job in api.get("/v1/jobs", **query).json()["jobs"]] == [oldest_id]
    assert count_calls(redis_client, "hgetall") == 1


def test_undeletable_files_do_not_stop_retention(api, store):
    media = create_media_store(store.settings)
    job_ids = [create_stored_job(store) for _ in range(2)]
    paths = [media.get_local_path(media.get_input_path(job_id, "video")) for job_id in job_ids]
    for path in paths:
        media.create_file(str(path)).finish()
    paths[0].parent.chmod(0o500)
    try:
        for job_id in job_ids:
            store.delete_job(job_id)
        wait_until(lambda: not paths[1].exists() and not store.list_pending_cleanups(), timeout=30)
        assert paths[0].exists()
        assert f'"file deletion failed", "job": "{job_ids[0]}"' in api.program.read_log()
    finally:
        paths[0].parent.chmod(0o700)


def test_owners_take_turns_and_have_their_own_limits(tmp_path, redis_url, store):
    keys = {"alice": "a" * 16, "bob": "b" * 16}
    entries = ",".join(f"{owner}:{key}" for owner, key in keys.items())
    video = {"video": ("a.mp4", b"video")}
    with run_api(tmp_path, redis_url, api_keys=entries, max_queued=4) as api:
        alice, bob = (ApiClient(api.url, key) for key in keys.values())
        assert bob.get("/v1/identity").json() == {"owner": "bob", "is_operator": False}
        a1, a2, a3, a4 = (alice.submit("/v1/emotion", video) for _ in range(4))
        assert get_error(alice.post("/v1/emotion", video)) == (429, "queue_full")
        assert start_stored_job(store).job_id == a1
        b1, b2 = (bob.submit("/v1/emotion", video) for _ in range(2))
        assert [start_stored_job(store).job_id for _ in range(5)] == [b1, a2, b2, a3, a4]
