"""Option validation and idempotency of job submissions."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.jobs import get_error
from harness.service import wait_until


@pytest.mark.parametrize(
    ("fields", "expected_text"),
    [
        ({"sample_fps": "0"}, "sample_fps"),
        ({"start": "nan"}, "start"),
        ({"start": 2, "end": 1}, "later than start"),
        ({"frame_rate": "5"}, "no such option"),
        ({"metadata": "[1]"}, "metadata"),
        ({"metadata": "{"}, "JSON object"),
        ({"metadata": '{"a":' * 199 + "1" + "}" * 199}, "levels deep"),
        ({"metadata": json.dumps({"note": "x" * 9000})}, "at most"),
    ],
)
def test_invalid_option_is_named_and_leaves_no_file(server, clip, fields, expected_text):
    initial_files = set(server.list_job_files())
    response = server.post("/v1/emotion", {"video": clip}, **fields)
    assert get_error(response) == (422, "invalid_option")
    assert expected_text in response.json()["detail"]
    assert set(server.list_job_files()) <= initial_files


def test_prefer_wait_returns_the_result_in_one_request(server, clip):
    response = server.post("/v1/emotion", {"video": clip}, headers={"Prefer": "wait=100"})
    assert (response.status_code, response.headers["preference-applied"]) == (200, "wait=100")
    assert response.json()["result"]["frames_with_face"] == 25


def test_concurrent_requests_with_one_idempotency_key_create_one_job(
    server, clip, multi_chunk_clip
):
    def submit_video(video=clip, **fields):
        return server.post("/v1/emotion", {"video": video}, {"Idempotency-Key": "k1"}, **fields)

    before = set(server.list_job_files())
    with ThreadPoolExecutor(4) as pool:
        responses = list(pool.map(lambda _: submit_video(), range(4)))
    (job_id,) = {response.json()["id"] for response in responses}
    assert sum("idempotent-replayed" in response.headers for response in responses) == 3
    assert (
        get_error(submit_video(start=0.5))
        == get_error(submit_video(multi_chunk_clip))
        == (422, "idempotency_key_reused")
    )
    server.wait_until_finished(job_id)
    wait_until(lambda: set(server.list_job_files()) <= before)
    server.http.delete(f"/v1/jobs/{job_id}")
    assert submit_video().json()["id"] != job_id
