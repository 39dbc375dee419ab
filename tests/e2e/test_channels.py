"""The channels through HTTP, the client, the command and the library."""

import csv
import io
import json
import subprocess

import av
import pytest

import mien
from harness.jobs import get_error
from harness.service import MIEN, ApiClient, repeat_clip
from mien.exports import EmotionExporter

CHANNELS = ["landmarks", "blendshapes", "action_units", "gaze"]


@pytest.fixture(scope="module")
def analysis(clip):
    return mien.analyze_emotion(clip, channels=CHANNELS).model_dump(mode="json")


def format_expected_csv(analysis):
    exporter = EmotionExporter().select_channels(analysis)
    return "".join(exporter.iter_csv(analysis["frames"], "smile.mp4", analysis["labels"]))


def test_http_returns_the_librarys_rows_in_pages_and_exports(server, key, clip, analysis):
    api = ApiClient(server.url, key)
    fields = {"channels": ["gaze, landmarks", "blendshapes", "action_units"], "annotate": True}
    job = api.run("/v1/emotion", {"video": clip}, **fields)
    route = f"/v1/jobs/{job['id']}"
    assert job["options"]["channels"] == job["result"]["channels"] == CHANNELS
    assert api.get_rows(job["id"], limit=7) == analysis["frames"]
    assert api.get_rows(job["id"], start=0.5, end=1) == analysis["frames"][5:10]
    assert api.http.get(f"{route}/result.json").json() == analysis
    assert api.http.get(f"{route}/frames.csv").text == format_expected_csv(analysis)
    assert api.http.get(f"{route}/plot.png").content.startswith(b"\x89PNG")
    with av.open(io.BytesIO(api.http.get(f"{route}/annotated.mp4").content)) as container:
        assert sum(1 for _ in container.decode(video=0)) == 30


def test_http_rejects_an_unknown_channel(server, key, clip):
    response = ApiClient(server.url, key).post("/v1/emotion", {"video": clip}, channels="gaze,aura")
    assert get_error(response) == (422, "invalid_option")
    assert "'aura' is not a channel" in response.text


def test_client_reads_landmarks_of_several_chunks(client, clip, tmp_path):
    job = client.emotion(repeat_clip(clip, tmp_path / "long.mp4", 10), channels="landmarks")
    rows, table = list(client.rows(job)), client.dataframe(job)
    faces = [face for row in rows for face in row.faces]
    assert len(rows) == 300 and len(faces) > 150
    assert table["landmark_477_z"].dropna().tolist() == [face.landmarks[477][2] for face in faces]
    for face in faces:
        x, y, width, height = face.box
        assert x < face.landmarks[1][0] < x + width and y < face.landmarks[1][1] < y + height


@pytest.mark.parametrize("is_remote", [False, True])
def test_command_writes_the_librarys_rows(server, key, clip, analysis, tmp_path, is_remote):
    flags = ["--channels", "gaze,landmarks", "--channels", "blendshapes,action_units"]
    flags += ["--json", "--csv", tmp_path / "rows.csv", *["--server", server.url] * is_remote]
    output = json.loads(subprocess.check_output([*MIEN, "emotion", clip, *flags]))
    assert output["frames"] == analysis["frames"]
    text = (tmp_path / "rows.csv").read_bytes().decode()
    assert text == format_expected_csv(analysis)
    record, face = next(csv.DictReader(io.StringIO(text))), analysis["frames"][0]["faces"][0]
    assert float(record["head_pitch"]) == face["head_pose"]["pitch"]
    assert float(record["AU12"]) == face["action_units"]["AU12"]
    assert float(record["landmark_33_y"]) == face["landmarks"][33][1]
