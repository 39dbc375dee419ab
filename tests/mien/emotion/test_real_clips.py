"""Labels of real recordings. No fit uses them, but some constants were set with them in view."""

import pytest

import mien


def analyze_case(shared, name):
    return mien.analyze_emotion(shared / "cases" / "faces" / f"{name}.mp4")


@pytest.mark.parametrize(
    ("path", "label"),
    [
        ("faces/1001_DFA_HAP_XX.flv", "happiness"),
        ("faces/1001_DFA_ANG_XX.flv", "anger"),
        ("faces/1001_DFA_NEU_XX.flv", "neutral"),
        ("faces/1001_IWL_NEU_XX.mp4", "neutral"),
        ("cases/faces/talking.mp4", "neutral"),
        ("cases/faces/dim.mp4", "neutral"),
    ],
)
def test_talking_clip_has_its_label(shared, path, label):
    assert mien.analyze_emotion(shared / path).label == label


def test_a_backlit_smile_is_happy_or_uncertain(shared):
    analysis = analyze_case(shared, "backlit")
    assert analysis.label == "happiness" or analysis.uncertain


def test_a_mask_is_uncertain_and_flagged(shared):
    analysis = analyze_case(shared, "mask")
    flags = ["occluded" in face.quality_flags for row in analysis.frames for face in row.faces]
    assert analysis.uncertain and sum(flags) > 0.8 * len(flags)


def test_looking_down_is_not_sadness(shared):
    analysis = analyze_case(shared, "looks-down")
    assert (analysis.label, len(analysis.faces)) == ("neutral", 1)


def test_the_live_face_beside_a_poster_is_the_main_track(shared):
    analysis = analyze_case(shared, "poster")
    assert sorted(track.label for track in analysis.faces) == ["happiness", "neutral"]
    assert analysis.label == "neutral"
