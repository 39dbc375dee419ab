import subprocess
import sys

import numpy as np
import pytest

from harness.clips import draw_face, make_blank_image, write_clip
from mien import analyze_stress
from mien.core.context import Context
from mien.datasets.simulation import Simulation, draw_scene
from mien.stress.pipeline import rescore_stress, run_stress
from mien.stress.schema import FEATURES_FILE, RescoreOptions, StressOptions

NPY_OPTIONS = {"thermal_fps": 4, "thermal_scale": "centikelvin"}


def test_a_pair_at_unequal_rates_gives_a_row_for_every_rgb_frame(extracted):
    _, result, rows = extracted
    assert (result.label, result.method, result.thermal_unit) == ("stressed", "baseline", "celsius")
    assert "not the paper's" in result.method_note
    assert (result.frames_decoded, result.thermal_frames_decoded, result.frames_scored) == (
        180,
        120,
        180,
    )
    assert [row.frame for row in rows] == list(range(180))
    assert all(
        abs(row.thermal_frame / 4 - row.time) < 0.13 and -1 <= row.score <= 1 for row in rows
    )
    assert rows[0].nose - rows[0].forehead - (rows[-1].nose - rows[-1].forehead) == pytest.approx(
        1, abs=0.2
    )
    assert result.episodes[0].start == pytest.approx(18, abs=1)


def test_rescoring_needs_only_the_features_and_can_be_repeated(extracted, tmp_path):
    features, result, rows = extracted
    rescored_rows = []
    assert (
        rescore_stress(
            features,
            RescoreOptions(),
            Context(emit_row=rescored_rows.append, output_directory=tmp_path),
        )
        == result
    )
    assert rescored_rows == rows
    late_baseline = rescore_stress(
        tmp_path / FEATURES_FILE, RescoreOptions(baseline="22-30"), Context()
    )
    assert late_baseline.label == "calm"


@pytest.mark.parametrize("offset", [4.5, "auto"])
def test_rows_are_on_the_rgb_clock(pair, tmp_path, offset):
    late = Simulation(seconds=23, onset=18, thermal_fps=4, thermal_start=4.5)
    thermal = late.write_npy(tmp_path / "late.npy", draw_scene())
    analysis = analyze_stress(pair[0], thermal, thermal_offset=offset, **NPY_OPTIONS)
    assert analysis.offset.seconds == pytest.approx(4.5, abs=0.15)
    assert analysis.offset.estimated == (offset == "auto")
    assert analysis.episodes[0].start == pytest.approx(18, abs=1)
    assert all(
        row.dropped == "no_thermal_frame" for row in analysis.frames if not 4 < row.time < 28
    )


def test_an_unreliable_offset_estimate_is_not_used(short_rgb, pair):
    analysis = analyze_stress(short_rgb, pair[1], thermal_offset="auto", **NPY_OPTIONS)
    assert (analysis.offset.seconds, analysis.offset.confidence) == (0, 0)
    assert any("offset between the streams could not" in text for text in analysis.warnings)


def test_a_face_missing_from_either_stream_drops_the_row(tmp_path):
    images = [draw_face(make_blank_image(), 160, 110)] * 28
    images[8:14] = [make_blank_image()] * 6
    stack = np.load(Simulation(7, thermal_fps=4).write_npy(tmp_path / "t.npy", draw_scene()))
    stack[20:23] = stack[0, :1]
    np.save(tmp_path / "t.npy", stack)
    analysis = analyze_stress(
        write_clip(tmp_path / "rgb.mp4", images, 4), tmp_path / "t.npy", **NPY_OPTIONS
    )
    dropped = [row.dropped for row in analysis.frames]
    assert dropped[8:14] == ["no_rgb_face"] * 6 and dropped[20:23] == ["no_thermal_face"] * 3
    assert analysis.drop_reasons == {"no_verdict": 19, "no_rgb_face": 6, "no_thermal_face": 3}


def test_no_face_means_no_score(short_rgb, tmp_path):
    np.save(tmp_path / "room.npy", np.random.default_rng(0).normal(29500, 5, (8, 60, 80)))
    analysis = analyze_stress(short_rgb, tmp_path / "room.npy", **NPY_OPTIONS)
    assert analysis.label is None and "no face was found in the thermal" in analysis.reason
    assert analysis.frames_scored == 0


def test_progress_is_monotonic_and_can_cancel_the_run(short_rgb, pair):
    fractions, options = [], StressOptions(**NPY_OPTIONS)
    run_stress(short_rgb, pair[1], options, Context(report_progress=fractions.append))
    assert fractions == sorted(fractions) and fractions[0] == 0 and 0.9 < fractions[-1] <= 1

    def cancel_run(fraction):
        if fraction > 0.1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_stress(short_rgb, pair[1], options, Context(report_progress=cancel_run))


@pytest.mark.parametrize("shorter", ["rgb", "thermal"])
def test_a_stream_that_stops_early_is_not_calm(tmp_path, shorter):
    seconds = {"rgb": 60, "thermal": 60} | {shorter: 22}
    rgb = Simulation(seconds["rgb"], rgb_fps=2).write_rgb(tmp_path / "rgb.mp4")
    simulation = Simulation(seconds["thermal"], onset=40, thermal_fps=4)
    thermal = simulation.write_npy(tmp_path / "t.npy", draw_scene((120, 90)))
    analysis = analyze_stress(rgb, thermal, **NPY_OPTIONS)
    assert analysis.label is None and f"no {shorter} frame" in analysis.reason.lower()


def test_the_default_method_loads_no_slow_library(short_rgb, tmp_path):
    thermal = Simulation(seconds=2).write_false_colour(tmp_path / "thermal.mp4", draw_scene())
    program = "import sys, mien; mien.analyze_stress(*sys.argv[1:]); print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", program, short_rgb, thermal], text=True)
    assert not {"numba", "matplotlib", "scipy", "sklearn"} & set(output.split())
