import csv
import io
import json

import pytest
from typer.testing import CliRunner

from harness.thermal import get_error
from mien import analyze_stress
from mien.stress.schema import StressOptions
from mien_service.cli import app


@pytest.mark.parametrize(
    "value",
    [
        "chin: 0, 0.42, 0.2, 0.12; tip:0,0,.1,.1",
        {"chin": (0, 0.42, 0.2, 0.12), "tip": [0, 0, 0.1, 0.1]},
    ],
)
def test_regions_are_normalized(value):
    assert StressOptions(regions=value).regions == ["chin:0,0.42,0.2,0.12", "tip:0,0,0.1,0.1"]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("chin", "name:x,y,width,height"),
        ("=a:0,0,.1,.1", "must be a letter"),
        ("a:0,0,.1,.1;a:0,0,.2,.2", "twice"),
        ("chin:40,60,10,10", "face widths"),
        ("chin:nan,0,.1,.1", "face widths"),
        ("chin:0,0,.1,nan", "face widths"),
    ],
)
def test_invalid_regions_are_rejected(value, expected):
    assert expected in get_error(StressOptions.parse, {"regions": value}).message


def test_a_thermal_recording_alone_has_a_row_per_frame_with_every_region(pair, tmp_path):
    options = {"thermal_fps": 4, "thermal_scale": "centikelvin", "regions": "tip:0,0,0.16,0.16"}
    analysis = analyze_stress(thermal=pair[1], outputs=tmp_path, annotate=True, **options)
    assert (analysis.label, analysis.streams, analysis.width) == ("stressed", ["thermal"], None)
    assert [row.thermal_frame for row in analysis.frames] == list(range(120))
    row = analysis.frames[20]
    assert row.regions == {"tip": row.nose} and row.rgb_score is None
    assert row.periorbital > row.forehead > row.cheek > row.nose < row.perinasal
    assert abs(row.head_pose.yaw) < 2 and 0 < row.head_motion < 1
    assert (tmp_path / "annotated.mp4").stat().st_size > 10_000


def test_the_command_takes_a_thermal_recording_alone(pair, tmp_path):
    flags = ["--thermal-fps", 4, "--regions", "chin:0,0.42,0.2,0.12", "--json"]
    flags += ["--csv", tmp_path / "rows.csv", "--plot", tmp_path / "plot.svg"]
    outcome = CliRunner().invoke(app, ["stress", *map(str, [pair[1], *flags])])
    assert json.loads(outcome.stdout)["streams"] == ["thermal"]
    record = next(csv.DictReader(io.StringIO((tmp_path / "rows.csv").read_text("utf-8-sig"))))
    assert float(record["region_chin"]) > float(record["nose"]) and record["pulse_change"] == ""
    assert "Breathing" in (tmp_path / "plot.svg").read_text()
