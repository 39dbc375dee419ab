import csv
import io
import json
import os
import pty
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import av
import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

import mien
from harness.clips import make_blank_image, make_swaying_frames, write_clip
from mien_service.cli import app

MIEN = Path(sys.executable).with_name("mien")


def run_cli(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def read_csv(path):
    return list(csv.DictReader(io.StringIO(path.read_text())))


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    frames = make_swaying_frames(15, smile=1)[0] + [make_blank_image()] * 5
    return write_clip(tmp_path_factory.mktemp("clip") / "=1+1 [red]é.mp4", frames)


def test_json_output_equals_the_library_result_for_the_same_options(clip):
    output = json.loads(
        run_cli("emotion", clip, "--json", "--sample-fps", 5, "--start", 0.2).stdout
    )
    expected = mien.analyze_emotion(clip, sample_fps=5, start=0.2).model_dump(mode="json")
    assert output == {"file": str(clip), **expected}
    assert [row["frame"] for row in output["frames"]] == [5, 10, 15]


def test_writes_csv_plot_webvtt_and_annotated_video(clip, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = run_cli(
        "emotion", clip, "--csv", "a.csv", "--plot", "a.svg", "--vtt", "a.vtt", "--annotate"
    )
    assert "[red]é.mp4" in outcome.stdout
    rows = read_csv(tmp_path / "a.csv")
    assert [row["label"] for row in rows] == ["happiness"] * 15 + [""] * 5
    assert {row["file"] for row in rows} == {"'=1+1 [red]é.mp4"}
    assert "00:00:00.000 --> 00:00:00.600\nface 0: happiness" in (tmp_path / "a.vtt").read_text()
    assert ElementTree.parse("a.svg").getroot().tag.endswith("svg")
    with av.open(next(tmp_path.glob("*.annotated.mp4"))) as container:
        frames = [frame.to_ndarray(format="rgb24") for frame in container.decode()]
    orange_pixel_counts = [
        (np.abs(frame - np.array([230, 159, 0])).max(axis=2) < 25).sum() for frame in frames
    ]
    assert [count > 500 for count in orange_pixel_counts] == [True] * 15 + [False] * 5


def test_a_directory_batch_continues_after_an_invalid_file(clip, tmp_path):
    directory = tmp_path / "in"
    for name in ("a/x.MP4", "c/x.mp4", ".hidden/x.mp4"):
        (directory / name).parent.mkdir(parents=True)
        (directory / name).write_bytes(clip.read_bytes())
    (directory / "b.mp4").write_text("not a video")
    (directory / "notes.txt").write_text("not a media file")
    cv2.imwrite(directory / "d.png", make_blank_image())
    output_flags = ["--csv", tmp_path / "rows.csv", "--summary", tmp_path / "summary.csv"]
    outcome = run_cli(
        "emotion", directory, "--json", *output_flags, "--plot", tmp_path / "out" / "p.png"
    )
    assert outcome.exit_code == 1
    output = json.loads(outcome.stdout)
    assert [item.get("label") for item in output] == ["happiness", None, "happiness", None]
    assert output[1]["error"]["code"] == "not_video"
    assert [bool(row["error"]) for row in read_csv(tmp_path / "summary.csv")] == [0, 1, 0, 0]
    assert len(read_csv(tmp_path / "rows.csv")) == 41
    assert {path.name for path in (tmp_path / "out").iterdir()} == {
        "p-x.png",
        "p-x-2.png",
        "p-d.png",
    }


@pytest.mark.parametrize(
    ("arguments", "variables", "message"),
    [
        (["--start", "3", "--end", "2"], {}, "--end 2 must be later than --start 3"),
        (["--sample-fps", "fast"], {}, "--sample-fps: "),
        (["--plot", "a.pdf"], {}, ".png or .svg"),
        (["--csv", "absent.mp4"], {}, "overwritten"),
        ([], {"MIEN_MAX_PIXELS": "many"}, "max_pixels"),
    ],
)
def test_invalid_arguments_print_one_error_line(tmp_path, arguments, variables, message):
    command = [MIEN, "emotion", "absent.mp4", *arguments]
    outcome = subprocess.run(command, cwd=tmp_path, env=os.environ | variables, capture_output=True)
    assert (outcome.returncode, outcome.stdout) == (1, b"")
    (line,) = outcome.stderr.decode().splitlines()
    assert message in line


def test_a_terminal_gets_a_progress_bar_and_standard_output_stays_json(clip):
    master_fd, terminal_fd = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    command = [MIEN, "emotion", clip, "--json"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=terminal_fd, env=environment
    ) as child:
        assert json.load(child.stdout)["label"] == "happiness"
    os.close(terminal_fd)
    assert b"%" in os.read(master_fd, 65536)
    os.close(master_fd)


def list_imported_modules(*arguments):
    command = [sys.executable, "-X", "importtime", MIEN, *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.rpartition("|")[2].strip() for line in lines}


def test_commands_import_only_what_they_use(clip):
    heavy_modules = {
        "numba",
        "scipy",
        "sklearn",
        "matplotlib",
        "fastapi",
        "celery",
        "redis",
        "onnx",
    }
    assert list_imported_modules("--help") & (
        heavy_modules | {"typer", "numpy", "cv2", "av", "httpx"}
    ) == {"typer"}
    assert list_imported_modules("emotion", clip) & (heavy_modules | {"cv2"}) == {"cv2"}
