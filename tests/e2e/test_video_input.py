"""Each kind of video input gives one result through HTTP, the command and the library."""

import json
import zipfile

import av
import numpy as np
import pytest
from typer.testing import CliRunner

import mien
from harness.clips import make_swaying_frames, write_clip
from harness.pictures import encode_frame_zip, encode_picture
from mien.datasets.simulation import Simulation, draw_scene
from mien_service.cli import app

FRAMES, _ = make_swaying_frames(12, smile=1)


def run_command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def analyze_everywhere(client, path, **options):
    """Return the library's result, after comparing it with the service's and the command's."""
    expected = mien.analyze_emotion(path, **options)
    job = client.emotion(path, **options)
    assert job.result.model_dump() == expected.model_dump(exclude={"frames"})
    assert list(client.rows(job)) == expected.frames
    flags = [f"--{name}={value}" for name, value in options.items()]
    output = json.loads(run_command("emotion", path, "--json", *flags).stdout)
    assert output == {"file": str(path), **expected.model_dump(mode="json")}
    return expected


@pytest.mark.parametrize(
    ("name", "frame_count", "duration", "width", "warning_count"),
    [
        ("tiled.heic", 1, 0.04, 2048, 0),
        ("multi-picture.jpg", 1, 0.04, 480, 0),
        ("animated.webp", 44, 1.5, 480, 0),
        ("raw-60fps.h264", 90, 1.5, 480, 0),
        ("second-stream-is-default.mkv", 45, 1.5, 480, 0),
        ("starts-at-50000s.mkv", 45, 1.5, 480, 0),
        ("clock-goes-back.ts", 114, 3.8, 480, 1),
        ("four-joined.ts", 108, 3.6, 480, 1),
        ("ycgco.mp4", 45, 1.5, 480, 0),
        ("nir-10bit-in-16.png", 1, 0.04, 640, 0),
        ("sideways-no-tag.mp4", 50, 2, 360, 1),
        ("upside-down-no-tag.mp4", 47, 1.88, 480, 1),
        ("frames.zip", 12, 1, 640, 0),
    ],
)
def test_real_files(client, shared, name, frame_count, duration, width, warning_count):
    options = {"fps": 12} if name == "frames.zip" else {}
    result = analyze_everywhere(client, shared / "cases" / "video" / name, **options)
    assert (result.frames_with_face, result.width) == (frame_count, width)
    assert len({row.time for row in result.frames}) == frame_count
    assert result.duration == pytest.approx(duration, abs=0.01)
    assert (len(result.faces), len(result.warnings)) == (1, warning_count)
    if "no-tag" in name or frame_count == 1:
        assert result.label == "happiness"


def test_tiled_photo(client, tmp_path):
    (tmp_path / "a.heic").write_bytes(encode_picture(FRAMES[0], "HEIF", 6, tile_size=128))
    result = analyze_everywhere(client, tmp_path / "a.heic")
    assert (result.label, result.width) == ("happiness", 320)


def test_directory_of_sideways_frames_with_a_start_in_minutes(client, server, key, tmp_path):
    (tmp_path / "a.zip").write_bytes(encode_frame_zip(map(np.rot90, FRAMES)))
    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        archive.extractall(tmp_path)
    result = analyze_everywhere(client, tmp_path / "frames", fps=0.1, start="1:30")
    assert [(row.frame, row.time) for row in result.frames] == [(9, 90), (10, 100), (11, 110)]
    assert (result.label, len(result.warnings)) == ("happiness", 1)
    response = server.post(
        "/v1/emotion",
        {"video": tmp_path / "a.zip"},
        {"Authorization": f"Bearer {key}"},
        fps="0.1",
        start="1:30",
        rotation="90",
    )
    assert client.wait(response.json()["id"]).result.scores == result.scores


def test_client_uploads_arrays_and_file_objects(client, tmp_path):
    assert client.emotion(np.array(FRAMES)[..., ::-1], fps=6).result.duration == 2
    with write_clip(tmp_path / "a.mp4", FRAMES).open("rb") as file:
        assert client.emotion(file).files == {"video": "a.mp4"}


def test_stress_reads_sideways_frames_as_the_rgb_stream(client, tmp_path):
    simulation = Simulation(seconds=2, rgb_fps=4, thermal_fps=4)
    thermal = simulation.write_npy(tmp_path / "thermal.npy", draw_scene())
    with av.open(simulation.write_rgb(tmp_path / "rgb.mp4")) as container:
        frames = np.array([x.to_ndarray(format="bgr24") for x in container.decode(video=0)])
    (tmp_path / "rgb.zip").write_bytes(encode_frame_zip(map(np.rot90, frames), ".png"))
    options = {"fps": 4, "thermal_fps": 4, "thermal_offset": "-0:00.25"}
    upright = mien.analyze_stress(frames[..., ::-1], np.load(thermal), **options)
    result = mien.analyze_stress(
        tmp_path / "rgb.zip", thermal, outputs=tmp_path, annotate=True, **options
    )
    x, y, width, height = upright.frames[-1].box
    expected_box = (y, upright.width - x - width, height, width)
    assert result.frames[-1].box == pytest.approx(expected_box, abs=3)
    assert (result.duration, result.offset.seconds) == (2, -0.25)
    assert any("RGB video are not upright" in warning for warning in result.warnings)
    assert (
        list(client.rows(client.stress(tmp_path / "rgb.zip", thermal, **options))) == result.frames
    )


def test_refusal_names_the_upload_and_the_command_names_flags(client, server, tmp_path):
    (path := tmp_path / "my frames.zip").write_bytes(encode_frame_zip(FRAMES))
    with pytest.raises(mien.MienError, match=r"The video 'my frames\.zip' holds 12 .* fps=30"):
        client.emotion(path)
    for flags in ([], ["--server", server.url]):
        message = run_command("emotion", path, *flags).stderr
        assert message.count("The video 'my frames.zip' holds") == 1
        assert "--fps 30" in message


def test_directory_run_lists_skipped_files_and_groups_frames_with_fps(tmp_path):
    (tmp_path / "a.zip").write_bytes(encode_frame_zip(FRAMES[:3]))
    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        archive.extractall(tmp_path)
    for name in ("notes.txt", ".DS_Store"):
        (tmp_path / name).write_text("text")
    for flags, frame_counts, skipped in (
        ([], [1, 1, 1], ["a.zip", "notes.txt"]),
        (["--fps", 5], [3, 3], ["notes.txt"]),
    ):
        run = run_command("emotion", tmp_path, "--json", *flags)
        assert [result["frames_scored"] for result in json.loads(run.stdout)] == frame_counts
        lines = [line.split(": ")[1] for line in run.stderr.splitlines()]
        assert lines == [f"skipped {tmp_path / name}" for name in skipped]
