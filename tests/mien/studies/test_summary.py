import csv

import numpy as np
import pandas as pd
import pytest

from harness.study import assert_same_numbers, compute_summary


@pytest.mark.parametrize("seed", range(5))
def test_random_events_agree_with_pandas_across_batches(scripted, seed, monkeypatch):
    monkeypatch.setattr("mien.studies.frames._CELLS_PER_BATCH", 200)
    generator, records = np.random.default_rng(seed), []
    for name in ("a.mp4", "b.mp4", "c.mp4"):
        values = generator.random((50, 3)).round(4).tolist()
        scripted.recordings[name] = [
            [(0, x, quality)] if y > 0.2 else [] for x, quality, y in values
        ]
        records += [(name, i / 10, x, y > 0.2 and q >= 0.5) for i, (x, q, y) in enumerate(values)]
    frames = pd.DataFrame(records, columns=["file", "time", "happiness", "counts"])
    starts = generator.integers(0, 40, 12)
    lines = pd.DataFrame(
        {
            "video": generator.choice(list(scripted.recordings), 12),
            "subject": generator.choice(["x", "y", "z"], 12),
            "event": generator.choice(["baseline", "film"], 12),
            "start": starts / 10,
            "end": (starts + generator.integers(1, 20, 12)) / 10,
        }
    )
    study = scripted.run(lines.to_csv(index=False))
    assert_same_numbers(study.to_dataframe(), compute_summary(lines, frames, ["happiness"]))


def test_the_baseline_may_lie_in_another_recording(scripted):
    scripted.recordings = {"rest.mp4": [[(0, 0.25)]], "film.mp4": [[(0, 0.75)]]}
    study = scripted.run(
        "video,subject,event\nfilm.mp4,Ann,film\nrest.mp4,ann,Baseline\nfilm.mp4,Bo,film\n"
    )
    assert [line["happiness_change"] for line in study.summary] == [0.5, 0, None]
    assert "'Bo'" in study.warnings[0]


def test_the_relative_label_discounts_the_subjects_rest_face(scripted):
    scripted.recordings = {name: [[(0, x)]] for name, x in (("a.mp4", 0.6), ("b.mp4", 0.99))}
    study = scripted.run(
        "video,subject,event\na.mp4,x,baseline\na.mp4,x,film\nb.mp4,x,joke\nb.mp4,y,joke\n"
    )
    labels = [line["relative_label"] for line in study.summary]
    assert labels == ["neutral", "neutral", "happiness", None]


def test_own_columns_stay_as_typed(scripted):
    scripted.recordings = {"a.mp4": [[(0, 0.5)]]}
    study = scripted.run("File,Actor,Dose mg,valence,error,note,empty\na.mp4,007,1.50,-1,no,=A1,\n")
    with (study.directory / "summary.csv").open() as file:
        header, record = csv.reader(file)
    assert header[:7] == [
        "video",
        "subject",
        "Dose mg",
        "valence",
        "manifest_error",
        "note",
        "empty",
    ]
    assert record[:7] == ["a.mp4", "007", "1.50", "-1", "no", "'=A1", ""]


def test_a_bystander_counts_only_where_a_line_names_its_track(scripted):
    scripted.recordings = {"a.mp4": [[(0, 0.25), (1, 1.0)]] * 10 + [[(1, 1.0)]] * 10}
    study = scripted.run("video,start,track\na.mp4,0,\na.mp4,1,\na.mp4,0,1\na.mp4,0,5\n")
    values = [(line["happiness_mean"], line["valid_fraction"]) for line in study.summary]
    assert values == [(0.25, 0.5), (None, 0), (1, 1), (None, None)]
    assert "no track 5" in study.summary[3]["error"]


def test_an_event_follows_a_track_that_replaces_the_main_one_and_never_pools_two(scripted):
    scripted.recordings = {"a.mp4": [[(0, 0.25)]] * 20 + [[(1, 0.75)]] * 10}
    study = scripted.run("video,start\na.mp4,0\na.mp4,2\n")
    assert [(x["track"], x["happiness_mean"]) for x in study.summary] == [(0, 0.25), (1, 0.75)]
    assert "different tracks" in study.warnings[0]


def test_the_dictionary_describes_every_column(scripted):
    scripted.recordings = {"a.mp4": [[(0, 0.5)]]}
    directory = scripted.run("video\na.mp4\n").directory
    dictionary = pd.read_csv(directory / "dictionary.csv")
    assert dictionary.description.notna().all()
    for table in ("summary", "timecourse", "frames"):
        expected = list(pd.read_csv(directory / f"{table}.csv").columns)
        assert dictionary[dictionary.table == table].column.tolist() == expected
