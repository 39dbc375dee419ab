from mien.core.context import Context
from mien.datasets.simulation import Simulation, draw_scene
from mien.stress.manifest import read_entries
from mien.stress.schema import StressOptions
from mien.studies.pairs import PAIR_COLUMNS, compute_accuracy, summarize_pair
from mien.studies.runner import open_local_store


def make_row(time, stressed, **fields):
    return {"time": time, "stressed": stressed, "dropped": None, "fitted": False} | fields


def test_accuracy_counts_only_scored_unfitted_rows_inside_a_span():
    counted = [make_row(1, False), make_row(2, True), make_row(10, True), make_row(11, True)]
    ignored = [
        make_row(0, True, fitted=True),
        make_row(3, None, dropped="shutter"),
        make_row(5, True),
        make_row(20, False),
    ]
    assert compute_accuracy(counted + ignored, [(0, 5)], [(10, 20)]) == 0.75
    assert compute_accuracy(ignored, [(0, 5)], [(10, 20)]) is None


def test_each_pair_has_its_verdict_or_its_own_error(tmp_path):
    simulation = Simulation(seconds=26, onset=14, rgb_fps=2, thermal_fps=2)
    simulation.write_rgb(tmp_path / "rgb.mp4")
    simulation.write_false_colour(tmp_path / "thermal.mp4", draw_scene())
    (manifest := tmp_path / "study.csv").write_text(
        "rgb,thermal,subject,start,end,label\n"
        "rgb.mp4,absent.mp4,a,,,\n"
        "rgb.mp4,thermal.mp4,b,23,26,stressed\n"
        "rgb.mp4,thermal.mp4,c,23,26,stresed\n"
        "rgb.mp4,thermal.mp4,d,90,99,stressed\n"
        ",thermal.mp4,e,23,26,stressed\n"
    )
    store, options = open_local_store(tmp_path, Context()), StressOptions(baseline="0-12")
    missing, succeeded, misspelled, late, alone = (
        summarize_pair(entry, options, store, Context())[0] for entry in read_entries(manifest)
    )
    assert tuple(missing) == tuple(succeeded) == PAIR_COLUMNS
    assert (missing["subject"], missing["label"]) == ("a", None)
    assert "absent.mp4" in missing["error"]
    assert (succeeded["label"], succeeded["accuracy"], succeeded["error"]) == ("stressed", 1, None)
    assert "'stresed'" in misspelled["error"]
    assert late["accuracy"] is None
    assert "past the end" in late["error"]
    assert (alone["rgb"], alone["label"], alone["accuracy"]) == (None, "stressed", 1)
