from harness.labelled_clips import write_gesture, write_smiler
from mien import analyze_emotion
from mien.core.context import Context
from mien.emotion.training.assessment import assess_model
from mien.networks.face import FACE_NETWORK_NAME


def test_assessment_separates_seen_and_unseen_subjects(gestures, tmp_path, write_manifest):
    rows = [
        (gestures.data / "nod" / "0.mp4", "NOD", "p0"),
        (write_gesture(tmp_path / "a.mp4", "wave", 7), "wave", "new"),
        (write_gesture(tmp_path / "b.mp4", "wave", 8), "nod", "new"),
        (gestures.data / "nod" / "1.mp4", "shrug", "p1"),
    ]
    report = assess_model(write_manifest(rows), gestures.model, Context())
    assert report.unseen_people.recall == {"nod": 0, "wave": 1}
    assert (report.mean_recall, report.seen_people.mean_recall) == (0.5, 1)
    assert report.overall.mean_recall == 0.75
    assert "no label like 'shrug'" in report.skipped[0].reason
    assert "trained on 1 of these clips" in report.warnings[0]


def test_assessment_maps_label_synonyms_for_the_default_network(tmp_path):
    labels = [analyze_emotion(write_smiler(tmp_path / "Joy" / "a.mp4", 1)).label]
    labels.append(analyze_emotion(write_smiler(tmp_path / "sad" / "a.mp4", 0)).label)
    report = assess_model(tmp_path, "default", Context())
    assert report.model == FACE_NETWORK_NAME
    assert report.unseen_people.recall == {
        "happiness": labels[0] == "happiness",
        "sadness": labels[1] == "sadness",
    }
