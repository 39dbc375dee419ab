"""Commands produce the same output with and without --server."""

import json
import os
import zipfile
from pathlib import Path

import av
import cv2
import matplotlib
import numpy as np
import pytest
from typer.testing import CliRunner

from mien.core.context import Context
from mien.datasets.simulation import Simulation, draw_scene
from mien.emotion.schema import EmotionOptions
from mien.tasks import TASKS
from mien_service.cli import app
from mien_service.cli.backends import create_backend
from mien_service.client.archives import pack_frame_directory, pack_training_data


@pytest.fixture
def run_on_both_backends(server, client, tmp_path, monkeypatch):
    """Run a command locally and remotely, assert that the outputs are equal, and return them."""

    def run_cli(name, *arguments):
        (directory := tmp_path / name).mkdir()
        monkeypatch.chdir(directory)
        outcome = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        files = {file.name: file.read_bytes() for file in directory.iterdir()}
        return outcome.exit_code, outcome.stdout, outcome.stderr, files

    def compare_outputs(*arguments):
        local, remote = (
            run_cli("local", *arguments),
            run_cli("remote", *arguments, "--server", server.url),
        )
        assert remote == local
        assert list(client.jobs())
        return remote

    return compare_outputs


def test_emotion_with_every_export_and_invalid_files(run_on_both_backends, clip, tmp_path):
    (tmp_path / "text.mp4").write_text("not a video")
    inputs = [tmp_path / "text.mp4", tmp_path / "absent.mp4", clip]
    exports = ["--json", "--csv", "rows.csv", "--plot", "plot.png", "--vtt", "x.vtt", "--annotate"]
    status, output, _, files = run_on_both_backends("emotion", *inputs, *exports, "--sample-fps", 5)
    text, absent, valid = json.loads(output)
    assert (text["error"]["code"], absent["error"]["code"]) == ("not_video", "unreadable_file")
    assert (status, len(valid["frames"]), len(files)) == (1, 15, 4)
    assert "smile.annotated.mp4" in files


def test_stress_with_a_directory_of_frames_and_a_colour_bar(
    run_on_both_backends, client, pair, tmp_path
):
    simulation = Simulation(seconds=24, onset=14, thermal_fps=2)
    (frames := tmp_path / "frames").mkdir()
    with av.open(
        simulation.write_false_colour(tmp_path / "t.mp4", draw_scene(), "magma")
    ) as container:
        for index, frame in enumerate(container.decode(video=0)):
            cv2.imwrite(frames / f"frame{index}.png", frame.to_ndarray(format="bgr24"))
    colour_bar = matplotlib.colormaps["magma"](np.arange(256), bytes=True)[None, :, 2::-1]
    cv2.imwrite(tmp_path / "bar.png", colour_bar.repeat(16, axis=0))
    flags = ["--thermal-fps", 2, "--palette", tmp_path / "bar.png", "--baseline", "0-12"]
    _, output, _, files = run_on_both_backends(
        "stress", pair[0], frames, *flags, "--json", "--annotate"
    )
    assert json.loads(output)["label"] == "stressed"
    assert list(files) == ["visible.annotated.mp4"]
    assert set(next(client.jobs()).files) == {"rgb", "thermal", "colour_bar"}


def test_stress_study_with_a_missing_file(run_on_both_backends, pair, tmp_path):
    manifest = tmp_path / "study.csv"
    manifest.write_text(f"rgb,thermal,baseline\n{pair[0]},{pair[1]},1-12\n{pair[0]},absent.seq,\n")
    status, output, _, _ = run_on_both_backends("stress", manifest, "--json")
    assert (status, [record["label"] for record in json.loads(output)]) == (1, ["stressed", None])


def test_a_manifest_trains_on_the_server_from_files_outside_its_directory(
    server, client, talkers, tmp_path
):
    clips = sorted(talkers.rglob("*.mp4"))
    lines = [f"{os.path.relpath(clip, tmp_path)};{'talking' in clip.name}" for clip in clips]
    manifest = tmp_path / "list.csv"
    manifest.write_text("\n".join(["Pilot study", "File;Emotion", *lines, "lost.mp4;True"]))
    (tmp_path / "consent.pdf").write_text("private")
    with pack_training_data(manifest, "emotion") as zip_path, zipfile.ZipFile(zip_path) as archive:
        names = sorted(Path(name).name for name in archive.namelist())
    assert names == sorted(["manifest.csv", *(clip.name for clip in clips)])

    arguments = ["train", "emotion", str(manifest), "--name", "far", "--paper", "--json"]
    report = json.loads(CliRunner().invoke(app, [*arguments, "--server", server.url]).stdout)
    assert report == client.model("far").report
    assert report["clips"] == {"False": 3, "True": 3}
    assert [clip["video"] for clip in report["skipped"]] == ["lost.mp4"]


def test_uploaded_zips_contain_only_the_required_files(tmp_path):
    for name in ("a.mp4", "bar.png", "notes.txt", "ir/1.png", "ir/notes.txt", "ir/.2.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    with pack_frame_directory(tmp_path / "ir") as zip_path, zipfile.ZipFile(zip_path) as archive:
        assert archive.namelist() == ["1.png"]
    assert not zip_path.exists()
    (tmp_path / "manifest.csv").write_text("Video,thermal,palette\nA.mp4,ir,bar.png\na.mp4,ir,iron")
    with pack_training_data(tmp_path, "stress") as zip_path, zipfile.ZipFile(zip_path) as archive:
        assert sorted(archive.namelist()) == ["a.mp4", "bar.png", "ir/1.png", "manifest.csv"]


def test_ctrl_c_cancels_the_job(server, client, long_clip):
    def interrupt_once_running(fraction):
        if fraction > 0.2:
            raise KeyboardInterrupt

    backend = create_backend(server.url)
    context = Context(report_progress=interrupt_once_running)
    with pytest.raises(KeyboardInterrupt):
        backend.run_analysis(TASKS["emotion"], {"video": long_clip}, EmotionOptions(), context)
    assert next(client.jobs()).status == "cancelled"
