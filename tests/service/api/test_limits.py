"""Limits on uploads, the queue and stalled jobs, and retention."""

import socket

import pytest

from harness.clips import make_blank_image, write_clip
from harness.jobs import (
    MULTIPART_CONTENT_TYPE,
    MULTIPART_PREFIX,
    MULTIPART_SUFFIX,
    ONE_SEGMENT,
    connect_to_redis,
    find_job_process,
    get_error,
    open_stalled_upload,
    wait_until_running,
)
from harness.service import is_alive, repeat_clip, run_server, wait_until


@pytest.fixture(scope="module")
def limited_server(tmp_path_factory):
    with run_server(
        tmp_path_factory.mktemp("strict"),
        max_upload_bytes=10_000_000,
        max_queued=1,
        max_pixels=400 * 300,
        max_duration=1000,
        retention_seconds=4,
        stall_seconds=3,
    ) as server:
        yield server


@pytest.fixture(scope="module")
def long_clip(clip):
    return repeat_clip(clip, clip.with_name("long.mp4"), 300)


def post_chunked(server, *chunks):
    return server.http.post(
        "/v1/emotion", content=iter(chunks), headers={"Content-Type": MULTIPART_CONTENT_TYPE}
    )


def test_content_length_over_the_limit_is_rejected_before_the_body(limited_server):
    with open_stalled_upload(limited_server, length=10_000_001, sent=0) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_chunked_body_has_the_same_limit(limited_server, clip):
    response = post_chunked(
        limited_server, MULTIPART_PREFIX, *[bytes(1_000_000)] * 11, MULTIPART_SUFFIX
    )
    assert get_error(response) == (413, "upload_too_large")
    assert "10,000,000" in response.json()["detail"]
    assert not limited_server.list_job_files()
    accepted = post_chunked(
        limited_server, MULTIPART_PREFIX, clip.read_bytes(), MULTIPART_SUFFIX
    ).json()
    assert limited_server.wait_until_finished(accepted["id"])["status"] == "succeeded"


def test_truncated_multipart_body_is_rejected(server, clip):
    assert get_error(post_chunked(server, MULTIPART_PREFIX, clip.read_bytes())) == (
        400,
        "invalid_body",
    )
    assert get_error(post_chunked(server, b"no boundary")) == (400, "invalid_body")


def test_upload_is_rejected_when_free_space_is_low(tmp_path, clip):
    with run_server(tmp_path, min_free_bytes=2**60) as server:
        assert get_error(server.post("/v1/emotion", {"video": clip})) == (507, "disk_full")
        assert (server.list_job_files(), server.get("/v1/jobs").json()["jobs"]) == ([], [])


def test_pixels_and_duration_have_limits(limited_server, tmp_path):
    large = write_clip(tmp_path / "large.mp4", [make_blank_image((640, 480))])
    long = write_clip(tmp_path / "long.mp4", [make_blank_image()] * 2, times=[0, 2000])
    for video, setting in ((large, "MIEN_MAX_PIXELS"), (long, "MIEN_MAX_DURATION")):
        assert setting in limited_server.run("/v1/emotion", {"video": video})["error"]["detail"]


def test_full_queue_returns_429_but_replays_an_idempotent_request(limited_server, long_clip):
    idempotency_header = {"Idempotency-Key": "waiting"}
    running_job_id = limited_server.submit("/v1/emotion", {"video": long_clip}, **ONE_SEGMENT)
    wait_until_running(limited_server, running_job_id)
    queued_job_id = limited_server.submit(
        "/v1/emotion", {"video": long_clip}, headers=idempotency_header
    )
    # The job leaves the queue briefly, while the reserved short-job process estimates its cost.
    wait_until(lambda: connect_to_redis(limited_server).hget(f"mien:job:{queued_job_id}", "cost"))
    response = limited_server.post("/v1/emotion", {"video": long_clip})
    assert get_error(response) == (429, "queue_full")
    assert int(response.headers["retry-after"]) > 0
    assert (
        limited_server.submit("/v1/emotion", {"video": long_clip}, headers=idempotency_header)
        == queued_job_id
    )
    for job_id in (queued_job_id, running_job_id):
        limited_server.http.delete(f"/v1/jobs/{job_id}")


def test_stalled_job_is_killed_and_retried(limited_server, long_clip):
    job_id = limited_server.submit("/v1/emotion", {"video": long_clip}, **ONE_SEGMENT)
    wait_until_running(limited_server, job_id)
    stalled_process = find_job_process(limited_server.find_process("worker"), job_id)
    stalled_process.suspend()
    wait_until_running(limited_server, job_id, attempt=2)
    assert not is_alive(stalled_process)
    limited_server.http.delete(f"/v1/jobs/{job_id}")


def test_upload_is_deleted_at_job_end_and_outputs_at_expiry(limited_server, clip):
    job_id = limited_server.run("/v1/emotion", {"video": clip}, annotate="true")["id"]

    def list_file_names():
        return [
            file.name
            for directory in limited_server.list_job_files(job_id)
            for file in directory.glob("*/*")
        ]

    wait_until(lambda: list_file_names() == ["annotated.mp4"])
    wait_until(lambda: limited_server.http.get(f"/v1/jobs/{job_id}").status_code == 404)
    wait_until(lambda: not limited_server.list_job_files(job_id))


def test_uploaded_playlist_is_not_followed(server, clip):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/part.ts"
        playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n"
        for name, text in {
            "remote.m3u8": playlist.format(url),
            "local.m3u8": playlist.format(clip),
            "list.ffconcat": f"ffconcat version 1.0\nfile '{clip}'\n",
        }.items():
            job = server.run("/v1/emotion", {"video": (name, text.encode())})
            assert job["error"]["code"] == "not_video"
        with pytest.raises(BlockingIOError):
            listener.accept()
