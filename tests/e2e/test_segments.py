"""A segmented video through real workers, the library and the command."""

import json
import subprocess
import zipfile
from collections import Counter
from contextlib import suppress

import psutil
import pytest

from harness.clips import draw_person, make_blank_image, write_clip
from harness.jobs import connect_to_redis, count_log_events
from harness.service import MIEN, run_server, wait_until
from mien import analyze_emotion

WORKER_COUNT = 2
SEGMENT_COUNT = 8
OPTIONS = {"segment_seconds": 10}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with run_server(tmp_path_factory.mktemp("segments"), workers=WORKER_COUNT) as server:
        yield server


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    """80 s at 4 fps. One person is absent from 16 to 26 s, and another appears at 8 s."""

    def draw_frame(time):
        image = make_blank_image((480, 240))
        if not 16 <= time < 26:
            image = draw_person(0, 120 + 4 * (time % 5), image)
        return draw_person(1, 360, image) if time >= 8 else image

    frames = (draw_frame(index / 4) for index in range(320))
    path = tmp_path_factory.mktemp("video") / "long.mp4"
    return write_clip(path, frames, fps=4, options={"g": "8", "sc_threshold": "0"})


@pytest.fixture(scope="module")
def expected(video):
    analysis = analyze_emotion(video, **OPTIONS).model_dump(mode="json")
    assert [track["track"] for track in analysis["faces"]] == [0, 1]
    return analysis


def get_analysis(server, job_id):
    job = server.wait_until_finished(job_id)
    assert job["status"] == "succeeded", job["error"]
    return job["result"] | {"frames": server.get_rows(job_id)}


def test_workers_give_the_librarys_rows_and_keep_no_appearance(server, video, expected):
    job_id = server.submit("/v1/emotion", {"video": video}, **OPTIONS)
    assert get_analysis(server, job_id) == expected
    assert [job["id"] for job in server.get("/v1/jobs").json()["jobs"]] == [job_id]
    wait_until(lambda: not server.list_job_files())
    client = connect_to_redis(server)
    for name in ("job", "result", "rows"):
        assert client.keys(f"mien:{name}:*") == [f"mien:{name}:{job_id}".encode()]
    assert not client.keys("mien:state:*")


def test_a_kill_near_the_end_redoes_at_most_one_segment_per_worker(server, video, expected):
    earlier_starts = count_log_events(server, "job started")
    job_id = server.submit("/v1/emotion", {"video": video}, **OPTIONS)
    worker = server.find_process("worker")
    processes = [worker, *worker.children()]

    def suspend_near_end():
        # Suspended while the progress is read, so that the job cannot end before the kill.
        for process in processes[1:]:
            process.suspend()
        if (job := server.get_job(job_id))["progress"] > 0.7:
            return job
        for process in processes[1:]:
            process.resume()

    before = wait_until(suspend_near_end)
    page = server.get(f"/v1/jobs/{job_id}/frames").json()["frames"]
    assert before["status"] == "running"
    assert page == expected["frames"][: len(page)] != []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    observed = []
    wait_until(lambda: observed.append(server.get_job(job_id)) or observed[-1]["finished_at"])
    assert min(job["frames"] for job in observed) >= before["frames"]
    # The first segment, with 12 of the 80 seconds, is the longest.
    assert min(job["progress"] for job in observed) > before["progress"] - WORKER_COUNT * 0.15
    assert get_analysis(server, job_id) == expected
    starts = count_log_events(server, "job started") - earlier_starts
    assert starts.pop(job_id) == 1
    assert len(starts) == SEGMENT_COUNT
    assert Counter(starts.values())[2] <= WORKER_COUNT and max(starts.values()) <= 2


def test_landmarks_are_joined(server, video):
    options = {"channels": "landmarks,gaze", "start": 9, "end": 33, **OPTIONS}
    job_id = server.submit("/v1/emotion", {"video": video}, **options)
    assert get_analysis(server, job_id) == analyze_emotion(video, **options).model_dump(mode="json")


def test_the_command_gives_the_librarys_rows(video, expected):
    command = [*MIEN, "emotion", video, "--segment-seconds", "10", "--json"]
    output = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    assert {name: output[name] for name in expected} == expected


def test_a_studys_recording_is_segmented(server, video, expected, tmp_path):
    with zipfile.ZipFile(tmp_path / "study.zip", "w") as archive:
        archive.write(video, "p1.mp4")
    job = server.run("/v1/studies", {"data": tmp_path / "study.zip"}, **OPTIONS)
    assert job["status"] == "succeeded"
    [child] = server.get(f"/v1/studies/{job['id']}/recordings").json()["jobs"]
    assert get_analysis(server, child["id"]) == expected


def test_cancelling_stops_the_segments_and_keeps_the_published_rows(server, video, expected):
    job_id = server.submit("/v1/emotion", {"video": video}, **OPTIONS)
    wait_until(lambda: server.get_job(job_id)["frames"])
    directories = set(server.list_job_files())
    assert server.http.post(f"/v1/jobs/{job_id}/cancel").json()["status"] == "cancelled"
    rows = server.get_rows(job_id)
    assert rows == expected["frames"][: len(rows)] != []
    wait_until(lambda: not any(any(x.glob("*/tracks.json")) for x in directories))
