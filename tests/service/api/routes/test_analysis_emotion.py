"""POST /v1/emotion."""

import pytest

import mien
from harness.jobs import get_error
from harness.service import wait_until


def test_polled_result_equals_the_library_result(server, clip):
    response = server.post("/v1/emotion", {"video": clip})
    assert response.status_code == 202
    url = response.headers["location"]
    wait_until(lambda: server.get(url).json()["status"] == "succeeded")

    job = server.get(url).json()
    expected = mien.analyze_emotion(clip).model_dump(mode="json")
    assert server.get_rows(job["id"]) == expected.pop("frames")
    assert server.get(f"{url}/result").json() == job["result"] == expected
    assert (job["kind"], job["progress"], job["attempt"], job["error"]) == ("emotion", 1, 1, None)
    assert job["files"] == {"video": "clip.mp4"}
    assert job["created_at"] <= job["started_at"] <= job["finished_at"] < job["expires_at"]


@pytest.mark.parametrize(
    ("label_code", "count", "label"), [("HAP", 1, "happiness"), ("NEU", 2, "neutral")]
)
def test_acted_clips_get_their_label(server, shared, label_code, count, label):
    clips = list((shared / "faces").glob(f"1001_*{label_code}*"))
    labels = [server.run("/v1/emotion", {"video": clip})["result"]["label"] for clip in clips]
    assert labels == [label] * count


@pytest.mark.parametrize("name", ["no_face.mp4", "chrome57.webm"])
def test_faceless_clips_get_no_label_and_no_face(server, shared, name):
    job = server.run("/v1/emotion", {"video": shared / "faces" / name})
    rows = server.get_rows(job["id"])
    assert job["result"]["label"] is None
    assert rows and not any(row["faces"] for row in rows)


def test_options_select_frames_and_blank_fields_are_unset(server, clip):
    job = server.run("/v1/emotion", {"video": clip}, sample_fps=5, start=0.4, end="", model="")
    assert [row["frame"] for row in server.get_rows(job["id"])] == [10, 15, 20]
    assert job["options"] == {"sample_fps": 5, "start": 0.4}


def test_non_video_file_fails_its_job_with_not_video(server):
    job = server.run("/v1/emotion", {"video": ("notes.mp4", b"Only some words. " * 99)})
    assert (job["status"], job["error"]["code"], job["result"]) == ("failed", "not_video", None)
    assert get_error(server.http.get(f"/v1/jobs/{job['id']}/result")) == (409, "job_failed")
    assert server.get_rows(job["id"]) == []
    wait_until(lambda: not server.list_job_files(job["id"]))
