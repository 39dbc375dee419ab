import pytest


def test_bins_are_locked_to_each_onset(scripted):
    scripted.recordings = {"a.mp4": [[(0, float(index >= 23))] for index in range(40)]}
    course = scripted.run("video,start,end\na.mp4,1.3,3.3\n", bin_seconds=1).to_dataframe(
        "timecourse"
    )
    assert course[["time", "happiness"]].to_numpy().tolist() == [[0, 0], [1, 1]]


def test_a_subject_counts_once_however_many_frames_and_lines_it_has(scripted):
    scripted.recordings = {"a.mp4": [[(0, 1.0)]] * 30, "b.mp4": [[(0, 0.0)]]}
    study = scripted.run("video,start\na.mp4,0\na.mp4,1\nb.mp4,0\n", bin_seconds=2)
    (series,) = study.compute_group_course(measures="happiness").series
    assert (series.mean, series.subject_count) == ([0.5, 1], [2, 1])
    assert series.upper == [pytest.approx(0.5 + 12.7062 * 0.5, abs=1e-4), None]


def test_a_relative_course_subtracts_each_baseline(scripted):
    scripted.recordings = {"a.mp4": [[(0, 0.25)]] * 5 + [[(0, 0.75)]] * 5}
    study = scripted.run("video,event,start,end\na.mp4,baseline,0,0.5\na.mp4,film,0.5,1\n")
    course = study.compute_group_course(measures="happiness", relative=True)
    assert (course.event, course.series[0].mean) == ("film", [0.5])


def test_any_event_name_gives_a_figure_inside_the_output_directory(scripted, tmp_path):
    scripted.recordings = {"a.mp4": [[(0, 0.5)]]}
    study = scripted.run("video,event\na.mp4,../$\\x$\na.mp4,x\na.mp4,?\n", split_by="event")
    assert list(study.figures.values()) == [
        "figures/x.png",
        "figures/x-2.png",
        "figures/unnamed.png",
    ]
    assert b"<svg" in study.draw_figure(tmp_path / "a.svg", measures="happiness").read_bytes()
