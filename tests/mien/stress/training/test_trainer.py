import csv
import dataclasses
import json
import shutil

import numpy as np
import pytest
from typer.testing import CliRunner

import mien
from harness.thermal import compute_frame_accuracy, get_error
from mien.core.context import Context
from mien.core.settings import LibrarySettings
from mien.datasets.simulation import Simulation, draw_scene, write_study
from mien.registry.model_file import MODEL_FILE, read_model, write_model
from mien.stress.methods.model import ModelSettings, load_model, save_model
from mien.stress.schema import (
    StressEvaluationOptions,
    StressReport,
    StressTrainingOptions,
)
from mien.stress.training.trainer import evaluate_stress, train_stress
from mien_service.cli import app


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    return write_study(tmp_path_factory.mktemp("study"))


@pytest.fixture(scope="module")
def trained(manifest, tmp_path_factory):
    directory = tmp_path_factory.mktemp("model")
    report = train_stress(manifest, StressTrainingOptions(), Context(output_directory=directory))
    return str(directory / MODEL_FILE), report


def write_modified_manifest(manifest, modify_text):
    path = manifest.with_name("modified.txt")
    path.write_text(modify_text(manifest.read_text()))
    return path


def evaluate_manifest(path, **options):
    return evaluate_stress(path, StressEvaluationOptions(**options), Context())


def simulate_unseen_subject(**overrides):
    simulation = Simulation(**{"seconds": 50, "onset": 30, "thermal_fps": 4, "seed": 9} | overrides)
    return simulation.generate_thermal_frames(draw_scene(person=9))


def count_dropped_samples(manifest):
    dropped_count = 0
    for rgb in manifest.parent.glob("simulated-?.mp4"):
        options = {"thermal_fps": 4, "thermal_scale": "centikelvin"}
        rows = mien.analyze_stress(rgb, rgb.with_suffix(".npy"), **options).frames
        scored = {int(5 * row.time + 1e-3) for row in rows if not row.dropped}
        dropped_count += len(set(range(10 * 5, 36 * 5)) - scored)
    assert dropped_count <= 3
    return dropped_count


def run_command(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments])


def test_the_report_is_table_one_for_unseen_people_and_the_papers_split(trained, manifest):
    report = trained[1]
    unseen, split = report.unseen_people, report.paper_split
    assert (report.subjects, report.thermal_unit, report.normalisation) == (
        3,
        "celsius",
        "baseline",
    )
    assert unseen.fused > 0.9 and unseen.thermal.mean > 0.9 and unseen.rgb.mean < 0.8
    assert split.optimistic and not unseen.optimistic
    # Five frames a second, less the 10 s of rest that each recording is measured against.
    # A recording also loses each fifth of a second whose rows were all dropped.
    assert np.sum(unseen.confusion) == unseen.frames == 3 * 26 * 5 - count_dropped_samples(manifest)


def test_a_model_detects_cooling_in_an_unseen_subject_only_if_present(trained, make_scorer):
    cooled = make_scorer(simulate_unseen_subject())(model=trained[0])
    assert (cooled.method, cooled.label) == ("model", "stressed")
    assert (
        cooled.episodes[0].start == pytest.approx(30, abs=5)
        and compute_frame_accuracy(cooled, 30) > 0.9
    )
    assert make_scorer(simulate_unseen_subject(cooling=0))(model=trained[0]).stressed_fraction == 0
    slow = make_scorer(
        simulate_unseen_subject(seconds=240, onset=40, ramp=180, thermal_fps=1), fps=1
    )
    assert slow(model=trained[0]).label == "stressed"


def test_a_model_rejects_another_unit(trained, make_scorer):
    error = get_error(
        make_scorer(simulate_unseen_subject(seconds=2), unit="relative"), model=trained[0]
    )
    assert error.code == "model_mismatch" and "thermal_scale" in error.message


def test_uninformative_labels_give_chance_accuracy(manifest, trained):
    def scramble_labels(text):
        header, *lines = text.splitlines()
        spans = [
            f"{s},{s + 4},{'calm' if s < 12 or s % 8 else 'stressed'}" for s in range(0, 20, 4)
        ]
        pairs = [line.replace("0,20,calm", span) for line in lines[::2] for span in spans]
        return "\n".join([header, *pairs])

    table = evaluate_manifest(write_modified_manifest(manifest, scramble_labels)).unseen_people
    assert table.fused < 0.8


def test_paper_mode_uses_raw_features_and_no_rest_span(manifest, make_scorer, tmp_path):
    single_subject = write_modified_manifest(
        manifest, lambda text: "\n".join(text.splitlines()[:3])
    )
    report = train_stress(
        single_subject, StressTrainingOptions(paper=True), Context(output_directory=tmp_path)
    )
    assert (report.paper, report.normalisation, report.unseen_people) == (True, "none", None)
    assert "two or more subjects" in report.warnings[0] and report.paper_split.fused > 0.9
    score, model = make_scorer(simulate_unseen_subject(seconds=2)), str(tmp_path / MODEL_FILE)
    assert score(model=model).frames_scored > 0
    assert get_error(score, model=model, baseline="0-1").code == "model_mismatch"


def test_an_existing_model_is_scored_and_bad_pairs_are_listed(manifest, trained):
    report = evaluate_manifest(
        write_modified_manifest(manifest, lambda t: t.replace("-2.npy", "-9.npy")), model=trained[0]
    )
    assert report.recordings == 2 and report.unseen_people.fused > 0.9 and not report.paper_split
    assert "simulated-9.npy" in report.skipped[0].reason


def test_an_existing_model_is_scored_with_its_own_detector(manifest, trained, tmp_path):
    model = load_model(trained[0])
    settings = model.settings.model_copy(update={"detector": "yunet"})
    save_model(tmp_path / "yunet.mien", dataclasses.replace(model, settings=settings), trained[1])
    options = StressEvaluationOptions(model=str(tmp_path / "yunet.mien"))
    context = Context(LibrarySettings(cache_dir=tmp_path, detector="auto"))
    assert get_error(evaluate_stress, manifest, options, context).code == "detector_missing"


def test_the_report_notes_missing_subjects_and_rest_spans(manifest, trained):
    def modify_text(text):
        return text.replace("subject", "note").replace("0,20,calm", "0,5,stressed", 1)

    report = evaluate_manifest(write_modified_manifest(manifest, modify_text))
    assert report.unseen_people.optimistic and "Not person-independent" in report.unseen_people.note
    assert report.normalisation == "face" and "no calm rest span" in report.warnings[0]


@pytest.mark.parametrize(
    ("old", "new", "expected_text"),
    [
        ("36,stressed", "36,angry", "Line 3: the label 'angry'"),
        ("20,36,", "10,36,", "Line 3: its span overlaps"),
        ("20,36,", "soon,36,", "Line 3: start 'soon' is not a time"),
        ("20,36,", '20,"1,036",', "thousands or decimals"),
        ("20,36,", '"20,5",1.036,', "end '1.036' could be thousands"),
        ("centikelvin", "warm", "Line 2: thermal_scale"),
        ("stressed", "calm", "labelled stressed"),
        ("label", "kind", "columns thermal, label"),
    ],
)
def test_invalid_manifests_name_the_cause(manifest, trained, old, new, expected_text):
    assert (
        expected_text
        in get_error(
            evaluate_manifest, write_modified_manifest(manifest, lambda t: t.replace(old, new))
        ).message
    )


def test_an_uploaded_study_cannot_name_files_outside_itself(manifest, tmp_path):
    (tmp_path / "in").mkdir()
    text = manifest.read_text().replace("simulated-1.", f"{manifest.parent}/simulated-1.")
    (tmp_path / "in" / "manifest.csv").write_text("\n".join(text.splitlines()[:3]))
    upload = tmp_path / "upload"
    shutil.move(shutil.make_archive(upload, "zip", tmp_path / "in"), upload)
    context = Context(output_directory=tmp_path, is_trusted=False)
    assert (
        "outside the zip"
        in get_error(train_stress, upload, StressTrainingOptions(), context).message
    )


def test_a_model_file_of_the_wrong_shape_is_rejected(trained, tmp_path):
    file = read_model(trained[0], "stress")
    parts = file.info.labels, file.parse_settings(ModelSettings), file.parse_report(StressReport)
    write_model(tmp_path / "m", "stress", *parts, file.arrays | {"thermal": np.zeros(5)})
    assert get_error(load_model, tmp_path / "m").code == "invalid_model"


def test_the_commands_train_evaluate_and_run_a_study(manifest, trained, tmp_path):
    assert "Moving average" in run_command("train", "stress", manifest, "--name", "pilot").stdout
    assert (
        json.loads(run_command("evaluate", "stress", manifest.parent, "--json").stdout)["subjects"]
        == 3
    )
    two_pairs = write_modified_manifest(
        manifest, lambda t: "\n".join(t.replace("-1.npy", "-9.npy").splitlines()[:5])
    )
    completed = run_command(
        "stress", two_pairs, "--model", "pilot", "--csv", tmp_path / "summary.csv"
    )
    with (tmp_path / "summary.csv").open(encoding="utf-8-sig") as file:
        failed, scored = csv.DictReader(file)
    assert completed.exit_code == 1 and "simulated-9.npy" in failed["error"]
    assert (scored["label"], scored["method"]) == ("stressed", "model")
    assert float(scored["accuracy"]) > 0.9 and "simulated-2.mp4" in completed.stdout


def test_a_manifest_without_rgb_trains_and_is_scored(manifest, tmp_path):
    def remove_rgb_column(text):
        return "\n".join(line.partition(",")[2] for line in text.splitlines())

    path = write_modified_manifest(manifest, remove_rgb_column)
    report = train_stress(path, StressTrainingOptions(), Context(output_directory=tmp_path))
    assert report.unseen_people.rgb is None and report.unseen_people.fused > 0.9
    assert not report.skipped
    outcome = run_command("stress", path, "--model", tmp_path / MODEL_FILE, "--json")
    assert [record["label"] for record in json.loads(outcome.stdout)] == ["stressed"] * 3
