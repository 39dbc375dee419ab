"""Thermal layouts and XLSX manifests, through HTTP, the client and the command."""

import json
import shutil

import numpy as np
import openpyxl
import pytest
from typer.testing import CliRunner

import mien
from harness.thermal import get_error
from harness.thermal_formats import (
    encode_infiray,
    format_table,
    write_hdf5,
    write_mat,
    write_npz,
    write_video,
)
from mien.core.context import Context
from mien.datasets.simulation import Simulation, draw_scene
from mien.stress.schema import PairOptions
from mien.stress.training.dataset import load_dataset
from mien_service.cli import app


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("layouts")
    simulation = Simulation(seconds=2, rgb_fps=4, thermal_fps=4)
    simulation.write_rgb(directory / "rgb.mp4")
    centikelvin = np.load(simulation.write_npy(directory / "a.npy", draw_scene()))
    celsius = centikelvin / 100 - 273.15
    write_npz(directory / "a.npz", frames=celsius)
    write_mat(directory / "a.mat", frames=np.moveaxis(celsius, 0, -1))
    write_hdf5(directory / "a.h5", {"frames": celsius})
    write_video(directory / "infiray.avi", encode_infiray(celsius), "yuyv422", fps=4)
    write_video(directory / "y16.avi", centikelvin, "yuyv422", fps=4)
    (directory / "csv").mkdir()
    for index, frame in enumerate(celsius):
        (directory / "csv" / f"{index}.csv").write_text(
            f"Camera 1\n{format_table(frame, ';', ',')}"
        )
    return directory


@pytest.mark.usefixtures("key")
@pytest.mark.parametrize(
    ("name", "scale"),
    [
        ("a.npz", "celsius"),
        ("a.mat", "celsius"),
        ("a.h5", "celsius"),
        ("csv", "celsius"),
        ("infiray.avi", "kelvin/64"),
        ("y16.avi", "x/100-273.15"),
    ],
)
def test_layouts_give_the_same_result_locally_and_on_the_server(name, scale, directory, server):
    arguments = ["stress", str(directory / "rgb.mp4"), str(directory / name), "--json"]
    arguments += ["--thermal-fps", "4", "--thermal-scale", scale]
    local, remote = (
        json.loads(CliRunner().invoke(app, [*arguments, *extra], catch_exceptions=False).stdout)
        for extra in ([], ["--server", server.url])
    )
    assert remote == local
    assert (local["thermal_frames_decoded"], local["thermal_unit"]) == (8, "celsius")


def test_one_content_in_both_streams_is_rejected_over_http(directory, client):
    path = directory / "rgb.mp4"
    assert get_error(client.stress, path, path).code == "same_file"


def test_a_wrong_rate_is_reported_in_the_result(directory):
    analysis = mien.analyze_stress(directory / "rgb.mp4", directory / "y16.avi", thermal_fps=1)
    warnings = " ".join(analysis.warnings)
    assert "give 4 fps. The rate used is 1 fps" in warnings
    assert "lasts 8.0 s and the RGB video 2.0 s" in warnings


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        (["rgb.mp4", "a.npy", "p1", "1:30", None, "stressed"], "Line 3: start '1:30'"),
        (["rgb.mp4", "a.npy", "p1", 1, None, "stresed"], "Line 3: the label 'stresed'"),
        (["other.mp4", "a.npy", None, 1, None, "stressed"], "Line 3: 'other.mp4' has no subject"),
    ],
)
def test_training_rejects_a_line_that_it_would_drop(row, expected, directory, tmp_path):
    for name in ("rgb.mp4", "a.npy"):
        shutil.copy(directory / name, tmp_path)
    workbook = openpyxl.Workbook()
    workbook.active.append(["rgb", "thermal", "actor", "start", "end", "label"])
    workbook.active.append(["rgb.mp4", "a.npy", "p1", 0, 1, "calm"])
    workbook.active.append(row)
    workbook.save(tmp_path / "study.xlsx")
    error = get_error(load_dataset, tmp_path, PairOptions(thermal_fps=4), False, None, Context())
    assert expected in error.message
