import pandas as pd
import pytest

import mien
from harness.study import assert_same_numbers, compute_summary
from mien import MienError
from mien.datasets.simulation import Simulation, draw_scene

FRAMES = [[(0, 0.5)]] * 20


def test_a_recording_is_analysed_once_whatever_its_events(scripted):
    scripted.recordings = {"a.mp4": FRAMES}
    scripted.run("video,event,start,end\na.mp4,x,0,1\n./a.mp4,y,1,2\n")
    study = scripted.run("video,event,start,end\na.mp4,baseline,0,0.5\n", min_quality=0.2)
    assert scripted.analyzed_names == ["a.mp4"]
    assert study.summary[0]["frame_count"] == 5


def test_a_changed_file_or_analysis_option_is_analysed_again(scripted):
    scripted.recordings = {"a.mp4": FRAMES}
    scripted.run("video\na.mp4\n")
    scripted.run("video\na.mp4\n", sample_fps=2)
    (scripted.directory / "a.mp4").write_text("other")
    scripted.run("video\na.mp4\n")
    assert len(scripted.analyzed_names) == 3


def test_an_interrupted_run_resumes_at_the_unfinished_recording(scripted):
    scripted.recordings = {"a.mp4": FRAMES, "b.mp4": [*FRAMES[:5], KeyboardInterrupt]}
    with pytest.raises(KeyboardInterrupt):
        scripted.run("video\na.mp4\nb.mp4\n")
    scripted.recordings["b.mp4"] = FRAMES
    study = scripted.run("video\na.mp4\nb.mp4\n")
    assert scripted.analyzed_names == ["a.mp4", "b.mp4", "b.mp4"]
    assert [line["frame_count"] for line in study.summary] == [20, 20]


def test_a_bad_file_or_span_fails_only_its_own_lines(scripted):
    scripted.recordings = {"a.mp4": FRAMES, "bad.mp4": None}
    study = scripted.run("video,start\nbad.mp4,0\nabsent.mp4,0\na.mp4,soon\na.mp4,9\na.mp4,1\n")
    causes = ["damaged", "no file 'absent.mp4'", "'soon'", "past the end"]
    for line, cause in zip(study.summary, causes, strict=False):
        assert cause in line["error"]
        assert line["happiness_mean"] is None
    assert (study.summary[4]["error"], study.summary[4]["happiness_mean"]) == (None, 0.5)


def test_a_study_in_which_everything_fails_still_has_its_table(scripted):
    study = scripted.run("video\nabsent.mp4\n")
    assert "absent.mp4" in study.to_dataframe().error[0]
    assert study.figures == {}


def test_a_directory_has_one_line_per_file_and_ignores_earlier_output(scripted):
    scripted.recordings = {"a.mp4": FRAMES, "b.mov": FRAMES}
    scripted.run(None)
    (scripted.directory / "out" / "figures" / "other.png").touch()
    assert [(x.file, x.subject) for x in scripted.run(None).lines] == [
        ("a.mp4", "a"),
        ("b.mov", "b"),
    ]


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("video,evnt\na.mp4,x\n", {}, "'event'"),
        ("video,group\na.mp4,x\n", {"split_by": "grup"}, "'group'"),
        ("video\na.mp4\n", {"threshold": 1}, "threshold"),
        ("video\na.mp4\n", {"channels": "gace"}, "gace"),
        ("name\na.mp4\n", {}, "video"),
    ],
)
def test_an_unusable_manifest_or_option_is_refused_before_any_analysis(
    scripted, text, options, cause
):
    scripted.recordings = {"a.mp4": FRAMES}
    with pytest.raises(MienError, match=cause):
        scripted.run(text, **options)
    assert scripted.analyzed_names == []


def test_the_manifest_is_never_overwritten(tmp_path):
    (manifest := tmp_path / "summary.csv").write_text("video\na.mp4\n")
    with pytest.raises(MienError, match="overwritten"):
        mien.analyze_study(manifest, tmp_path)


def test_a_stress_study_agrees_with_pandas_and_changes_baselines_from_its_features(
    tmp_path, monkeypatch
):
    simulation = Simulation(seconds=30, onset=18, rgb_fps=2, thermal_fps=2)
    rgb = simulation.write_rgb(tmp_path / "rgb.mp4")
    thermal = simulation.write_npy(tmp_path / "thermal.npy", draw_scene())
    lines = pd.DataFrame(
        {"rgb": rgb.name, "thermal": thermal.name, "subject": "a", "event": ["baseline", "task"]}
        | {"start": [0, 24], "end": [12, 30]}
    )
    lines.to_csv(manifest := tmp_path / "manifest.csv", index=False)
    mien.analyze_study(manifest, tmp_path / "out", thermal_fps=2)
    frames = mien.analyze_stress(rgb, thermal, thermal_fps=2, baseline="0-16").to_dataframe()

    monkeypatch.delattr("mien.stress.pipeline.run_stress")
    lines.loc[0, "end"] = 16
    lines.to_csv(manifest, index=False)
    study = mien.analyze_study(manifest, tmp_path / "out", thermal_fps=2)
    measures = [
        "score",
        "nose",
        "forehead",
        "periorbital",
        "perinasal",
        "cheek",
        "pulse",
        "breathing",
    ]
    assert [measure.name for measure in study.measures] == measures
    frames = frames.assign(counts=frames.dropped.isna()).astype(dict.fromkeys(measures, float))
    assert_same_numbers(study.to_dataframe(), compute_summary(lines, frames, measures, "rgb"))
    assert study.summary[1]["nose_change"] < -0.3
