import csv

from mien.exports import StressExporter
from mien.stress.schema import StressRow


def test_csv_has_every_row_field_and_a_column_per_component_of_nested_ones():
    nested = {
        "box": None,
        "thermal_box": [1, 2, 3, 4],
        "head_pose": {"yaw": 5, "pitch": 6, "roll": 7},
        "regions": {"chin": 33.5},
    }
    row = dict.fromkeys(StressRow.model_fields) | {"frame": 3} | nested
    text = "".join(StressExporter().iter_csv([row], "a.mp4", ["chin"]))
    (record,) = csv.DictReader(text.splitlines())
    assert set(StressRow.model_fields) - set(record) == set(nested)
    assert (record["frame"], record["width"], record["thermal_width"]) == ("3", "", "3")
    assert [record[name] for name in ("yaw", "pitch", "roll")] == ["5", "6", "7"]
    assert record["region_chin"] == "33.5"


def test_webvtt_has_one_cue_per_episode():
    text = StressExporter().format_webvtt({"episodes": [{"start": 61.5, "end": 70, "peak": 0.5}]})
    assert text == "WEBVTT\n\n00:01:01.500 --> 00:01:10.000\nstressed (peak 0.50)\n"
