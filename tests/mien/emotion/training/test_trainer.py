import csv
import shutil
from pathlib import Path

import numpy as np
import pytest

from harness.labelled_clips import write_gesture
from mien import MienError, analyze_emotion
from mien.core.context import Context
from mien.core.settings import LibrarySettings
from mien.emotion.dynamic.schema import NETWORK_VIEWS
from mien.emotion.training.schema import EmotionTrainingOptions
from mien.emotion.training.trainer import evaluate_emotion, train_emotion
from mien.emotion.training.tuning import PAPER_HYPERPARAMETERS
from mien.networks.face import FACE_NETWORK_NAME

PAPER_FRAME_OPTIONS = EmotionTrainingOptions(region="frame", paper=True)


def test_the_report_compares_views_for_unseen_and_seen_people(gestures):
    report = gestures.report
    assert report.clips == {"nod": 4, "slash": 4, "wave": 4}
    assert (report.subjects, report.person_independent, report.warnings) == (4, True, [])
    assert report.mean_recall == report.unseen_people.mean_recall == 1
    for result in (report.unseen_people, report.seen_people):
        assert list(result.compared) == ["lbp_mcf", "mhh_eoh", "joined"]
        assert np.sum(result.confusion, axis=1).tolist() == [4, 4, 4]
    recipe = report.recipe
    assert (recipe.rate, recipe.width, recipe.height, recipe.detector) == (25, 80, 60, None)


def test_paper_option_fixes_views_and_hyperparameters(talkers):
    assert talkers.report.constants == PAPER_HYPERPARAMETERS
    assert (
        PAPER_HYPERPARAMETERS.C_a,
        PAPER_HYPERPARAMETERS.C_b,
        PAPER_HYPERPARAMETERS.D,
        PAPER_HYPERPARAMETERS.weight_a,
    ) == (1, 1, 0.005, 0.5)
    assert (talkers.report.recipe.detector, talkers.report.mean_recall) == ("mien", 1)


def test_a_network_view_is_selected_when_no_motion_separates_the_labels(smilers):
    assert NETWORK_VIEWS.intersection(smilers.report.constants.views)
    assert smilers.report.recipe.network == FACE_NETWORK_NAME
    assert smilers.report.seen_people.compared["mhh_eoh"].mean_recall <= 0.5


def test_report_without_subjects_is_not_person_independent(smilers):
    report = smilers.report
    assert (report.person_independent, report.unseen_people, report.subjects) == (False, None, 0)
    assert "not person-independent" in report.warnings[0]


def test_subject_specific_labels_do_not_generalise_to_unseen_subjects(gestures, write_manifest):
    clips = sorted(gestures.data.glob("*/*.mp4"))
    rows = [(clip, clip.parent.name, clip.parent.name) for clip in clips]
    report = evaluate_emotion(write_manifest(rows), PAPER_FRAME_OPTIONS, Context())
    assert (report.mean_recall, report.seen_people.mean_recall) == (0, 1)
    assert "too few people" in report.warnings[0]


def test_unusable_clips_in_an_upload_are_skipped(gestures, tmp_path):
    data = shutil.copytree(gestures.data, tmp_path / "study", ignore=lambda *_: ["manifest.csv"])
    (data / "nod" / "broken.mp4").write_text("not a video")
    write_gesture(data / "shrug" / "blink.mp4", "nod", seconds=0.1)
    upload = Path(shutil.make_archive(tmp_path / "data", "zip", tmp_path, "study"))
    progress_values, settings = [], LibrarySettings(cache_dir=tmp_path / "cache")
    outputs = tmp_path / "outputs"
    outputs.mkdir()
    context = Context(
        settings,
        report_progress=progress_values.append,
        output_directory=outputs,
        thread_count=2,
        is_trusted=False,
    )
    report = train_emotion(upload.rename(tmp_path / "upload"), PAPER_FRAME_OPTIONS, context)
    assert [clip.video for clip in report.skipped] == ["nod/broken.mp4", "shrug/blink.mp4"]
    assert "under 5 frames" in report.skipped[1].reason
    assert report.labels == ["nod", "slash", "wave"]
    assert "shrug" in report.warnings[1]
    assert [path.name for path in outputs.iterdir()] == ["model.mien"]
    assert not settings.cache_dir.exists()
    assert progress_values == sorted(progress_values) and progress_values[-1] == 1


def test_one_clip_per_label_gives_a_model(gestures, tmp_path, write_manifest):
    rows = [(gestures.data / label / "0.mp4", label, "") for label in ("nod", "wave")]
    options = EmotionTrainingOptions(region="frame")
    report = train_emotion(write_manifest(rows), options, Context(output_directory=tmp_path))
    assert "to calibrate" in report.warnings[-1]
    assert analyze_emotion(rows[1][0], model=str(tmp_path / "model.mien")).label == "wave"


def test_data_without_faces_is_rejected_with_a_hint(gestures, write_manifest):
    rows = [(gestures.data / label / "0.mp4", label, "") for label in ("nod", "wave")]
    with pytest.raises(MienError, match="set region to frame"):
        evaluate_emotion(write_manifest(rows), EmotionTrainingOptions(), Context())


@pytest.mark.parametrize(("paper", "min_recall"), [(True, 0.80), (False, 0.86)])
def test_real_actions_of_unseen_people_are_recognised(shared, paper, min_recall):
    options = EmotionTrainingOptions(region="frame", paper=paper)
    report = evaluate_emotion(shared / "actions", options, Context())
    assert (report.subjects, report.skipped) == (9, [])
    assert report.mean_recall >= min_recall


def test_shuffled_labels_give_chance_recall(shared, write_manifest):
    with (shared / "actions" / "manifest.csv").open() as file:
        videos, labels, subjects = zip(*list(csv.reader(file))[1:], strict=True)
    paths = [shared / "actions" / video for video in videos]
    rows = zip(paths, np.random.default_rng(0).permutation(labels), subjects, strict=True)
    options = EmotionTrainingOptions(region="frame")
    assert evaluate_emotion(write_manifest(rows), options, Context()).mean_recall < 0.22
