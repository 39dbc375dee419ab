"""Reading, listing, cancelling and deleting jobs."""

import json
import time

import pytest

from harness.jobs import (
    ONE_SEGMENT,
    connect_to_redis,
    find_job_process,
    get_error,
    wait_until_running,
)
from harness.service import is_alive, wait_until


@pytest.fixture
def running_job_id(server, hour_long_clip):
    job_id = server.submit("/v1/emotion", {"video": hour_long_clip}, **ONE_SEGMENT)
    wait_until_running(server, job_id)
    yield job_id
    server.http.delete(f"/v1/jobs/{job_id}")


def test_prefer_wait_timeout_returns_the_running_job(server, running_job_id):
    response = server.http.get(
        f"/v1/jobs/{running_job_id}", headers={"Prefer": "respond-async, wait=1"}
    )
    assert response.json()["status"] == "running"
    for export in ("result", "frames.csv", "plot.png"):
        assert get_error(server.http.get(f"/v1/jobs/{running_job_id}/{export}")) == (
            409,
            "job_not_finished",
        )


def test_rows_read_while_the_job_runs_are_its_final_rows(server, multi_chunk_clip):
    job_id = server.submit("/v1/emotion", {"video": multi_chunk_clip})
    streamed_rows = server.get_rows(job_id, limit=77)
    assert [row["frame"] for row in streamed_rows] == list(range(800))
    assert streamed_rows == server.get_rows(job_id)
    assert server.get_rows(job_id, start=10, end=21, limit=100) == streamed_rows[250:525]
    assert server.get_rows(job_id, start=99) == server.get_rows(job_id, start=2, end=1) == []
    assert len(server.get(f"/v1/jobs/{job_id}/frames", cursor="", limit="").json()["frames"]) == 800
    invalid_cursor_response = server.http.get(f"/v1/jobs/{job_id}/frames?cursor=soon")
    assert get_error(invalid_cursor_response) == (422, "invalid_option")


def test_event_stream_reports_progress_until_the_job_ends(server, hour_long_clip):
    job_id = server.submit("/v1/emotion", {"video": hour_long_clip})
    events = []
    with server.http.stream("GET", f"/v1/jobs/{job_id}/events") as stream:
        assert stream.headers["content-type"].startswith("text/event-stream")
        for line in stream.iter_lines():
            if line.startswith("data: "):
                events.append(json.loads(line.removeprefix("data: ")))
                if len({job["progress"] for job in events}) >= 3:
                    server.http.post(f"/v1/jobs/{job_id}/cancel")
    progress_values = [job["progress"] for job in events]
    assert progress_values == sorted(progress_values)
    assert [job["status"] for job in events[-2:]] == ["running", "cancelled"]


def test_event_stream_of_a_finished_job_has_one_event_without_the_result(server, clip):
    job = server.run("/v1/emotion", {"video": clip})
    del job["result"]
    response = server.get(f"/v1/jobs/{job['id']}/events")
    assert json.loads(response.text.removeprefix("data: ")) == job
    assert response.text.endswith("\n\n")
    assert response.headers["cache-control"] == "no-store"


def test_job_in_a_newer_format_can_be_read_and_deleted_but_has_no_result(server, clip):
    job_id = server.run("/v1/emotion", {"video": clip})["id"]
    url, redis = f"/v1/jobs/{job_id}", connect_to_redis(server)
    request = json.loads(redis.hget(f"mien:job:{job_id}", "order"))
    request |= {"format": 999, "task": "future", "future_field": 1}
    redis.hset(f"mien:job:{job_id}", "order", json.dumps(request))

    job = server.get_job(job_id)
    assert (job["status"], job["result"]) == ("succeeded", None)
    assert job_id in server.get("/v1/jobs").text
    for name in ("result", "frames", "frames.csv", "plot.png", "annotated.mp4"):
        assert get_error(server.http.get(f"{url}/{name}")) == (409, "newer_format")
    assert get_error(server.post(f"{url}/rescore")) == (409, "newer_format")
    assert server.http.delete(url).status_code == 204


def test_cancel_stops_the_job_keeps_its_rows_and_deletes_its_upload(server, running_job_id):
    cancelled = server.http.post(f"/v1/jobs/{running_job_id}/cancel").json()
    assert cancelled["status"] == "cancelled"
    assert not server.list_job_files(running_job_id)
    wait_until(lambda: "mien_jobs_running 0.0" in server.get("/metrics").text)
    assert len(server.get_rows(running_job_id)) == cancelled["frames"] > 0
    assert "neutral" in server.get(f"/v1/jobs/{running_job_id}/frames.csv").text.splitlines()[0]
    assert get_error(server.http.get(f"/v1/jobs/{running_job_id}/result")) == (409, "job_cancelled")
    assert server.http.post(f"/v1/jobs/{running_job_id}/cancel").json() == cancelled


def test_cancel_kills_an_unresponsive_process(server, running_job_id):
    suspended_process = find_job_process(server.find_process("worker"), running_job_id)
    suspended_process.suspend()
    server.http.post(f"/v1/jobs/{running_job_id}/cancel")
    wait_until(lambda: not is_alive(suspended_process))


def test_a_finished_job_cannot_be_cancelled(server, clip):
    job = server.run("/v1/emotion", {"video": clip})
    assert get_error(server.http.post(f"/v1/jobs/{job['id']}/cancel")) == (409, "job_ended")
    assert server.get_job(job["id"]) == job


def test_short_job_is_scheduled_before_long_jobs(server, running_job_id, hour_long_clip, clip):
    queued_job_id = server.submit("/v1/emotion", {"video": hour_long_clip})
    assert server.run("/v1/emotion", {"video": clip})["status"] == "succeeded"
    assert server.get_job(running_job_id)["status"] == "running"
    assert (server.get_job(queued_job_id)["status"], server.get_job(queued_job_id)["attempt"]) == (
        "queued",
        0,
    )
    assert server.http.post(f"/v1/jobs/{queued_job_id}/cancel").json()["status"] == "cancelled"


def test_delete_leaves_no_trace_on_disk_or_in_redis(server, clip, running_job_id):
    name = f"participant-{time.time_ns()}.mp4"
    upload = {"video": (name, clip.read_bytes())}
    finished_job_id = server.wait_until_finished(
        server.submit("/v1/emotion", upload, annotate="true", headers={"Idempotency-Key": name})
    )["id"]
    assert server.list_job_files(finished_job_id)
    client = connect_to_redis(server)

    def is_in_redis_files():
        files = (server.data_dir / "redis").rglob("*.aof")
        try:
            return any(name.encode() in file.read_bytes() for file in files)
        except FileNotFoundError:
            return True

    assert is_in_redis_files()
    for job_id in (finished_job_id, running_job_id):
        assert server.http.delete(f"/v1/jobs/{job_id}").status_code == 204
        assert get_error(server.http.get(f"/v1/jobs/{job_id}")) == (404, "job_not_found")
        assert not server.list_job_files(job_id)
    client.delete("mien:recently:compact")  # Skip the one-minute compaction interval.
    wait_until(lambda: not is_in_redis_files())

    def find_redis_keys(job_id):
        readers = {"zset": lambda key: client.zrange(key, 0, -1), "hash": client.hgetall}
        return [
            key
            for key in client.scan_iter()
            if job_id in f"{key} {readers.get(client.type(key).decode(), client.dump)(key)}"
        ]

    wait_until(lambda: not find_redis_keys(finished_job_id) and not find_redis_keys(running_job_id))


def test_jobs_are_listed_newest_first_with_filters_and_a_cursor(server, clip):
    uploads = [clip, ("a", b"no video"), clip, clip, ("b", b"no video")]
    first, *jobs = [
        server.run("/v1/emotion", {"video": video}, end=0.1, metadata=json.dumps({"n": number}))
        for number, video in enumerate([clip, *uploads])
    ]

    def list_job_numbers(**query):
        numbers, cursor = [], ""
        query |= {"created_after": first["created_at"], "limit": 2}
        while cursor is not None:
            page = server.get("/v1/jobs", cursor=cursor, **query).json()
            numbers += [job["metadata"]["n"] for job in page["jobs"]]
            cursor = page["next_cursor"]
        return numbers

    assert (
        list_job_numbers()
        == list_job_numbers(status=["failed", "succeeded"], kind="emotion")
        == [5, 4, 3, 2, 1]
    )
    assert list_job_numbers(status="failed") == [5, 2]
    assert list_job_numbers(created_before=jobs[2]["created_at"]) == [2, 1]
    assert list_job_numbers(kind="stress") == []
