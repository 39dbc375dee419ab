import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mien
from harness.clips import draw_face, make_blank_image, make_swaying_frames, write_clip
from mien.core.settings import LibrarySettings
from mien.faces import load_detector
from mien.faces.rotation import Rotation, RotationCorrector
from mien.io.video import Frame

FRAMES = np.array(make_swaying_frames(10, smile=1)[0])[..., ::-1]


def analyze_rotated(frames, degrees, **options):
    """Analyse `frames` stored so that `degrees` clockwise make them upright."""
    return mien.analyze_emotion(np.rot90(frames, degrees // 90, (1, 2)), fps=10, **options)


@given(st.sampled_from([0, 90, 180, 270]), st.integers(0, 27), st.integers(0, 15))
def test_restored_box_covers_the_same_pixels(degrees, x, y):
    image = np.zeros((20, 30, 3), np.uint8)
    image[y : y + 5, x : x + 3] = 255
    rows, columns = Frame.from_array(image).rotate(degrees).to_grey().nonzero()
    box = columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1
    assert Rotation(degrees, 30, 20).restore_box(box) == (x, y, 3, 5)


@pytest.mark.parametrize("degrees", [90, 180, 270])
@pytest.mark.parametrize("is_automatic", [True, False], ids=["auto", "given"])
def test_rotated_video_scores_as_upright_in_displayed_coordinates(degrees, is_automatic):
    upright = analyze_rotated(FRAMES, 0, channels="landmarks")
    rotation = "auto" if is_automatic else degrees
    result = analyze_rotated(FRAMES, degrees, channels="landmarks", rotation=rotation)
    assert result.scores == pytest.approx(upright.scores, abs=0.05)
    assert (result.width, result.height) == ((320, 240) if degrees == 180 else (240, 320))
    assert [f"rotated by {degrees} degrees" in x for x in result.warnings] == [True] * is_automatic
    restore = Rotation(degrees, result.width, result.height)
    face, expected = result.frames[-1].faces[0], upright.frames[-1].faces[0]
    assert face.box == pytest.approx(restore.restore_box(expected.box), abs=3)
    assert face.landmarks[1][:2] == pytest.approx(
        restore.restore_point(*expected.landmarks[1][:2]), abs=3
    )


def test_rotation_zero_disables_the_correction():
    assert analyze_rotated(FRAMES, 90, rotation=0).warnings == []


def test_wrong_rotation_tag_is_corrected(tmp_path):
    result = mien.analyze_emotion(write_clip(tmp_path / "a.mp4", FRAMES[..., ::-1], rotation=90))
    assert (result.label, result.width, result.frames_with_face) == ("happiness", 240, 10)


def test_sideways_face_is_found_after_an_empty_beginning():
    frames = np.concatenate([[make_blank_image()] * 5, FRAMES])
    result = analyze_rotated(frames, 90)
    assert result.label == "happiness"
    assert "rotated by 90 degrees" in result.warnings[0]


@pytest.mark.parametrize("roll", [-40, -20, 0, 20, 40])
def test_tilted_head_is_not_rotated(roll):
    image = draw_face(make_blank_image(), 160, 120, roll=roll)
    assert mien.analyze_emotion(image[..., ::-1]).warnings == []


def test_recording_that_starts_upright_is_never_rotated():
    frames = np.concatenate([FRAMES[:2], np.rot90(FRAMES, 2, (1, 2))])
    assert analyze_rotated(frames, 0).warnings == []


@pytest.mark.parametrize(
    ("image", "max_scan_count"),
    [(FRAMES[0], 2), (make_blank_image(), 36)],
    ids=["upright", "faceless"],
)
def test_few_frames_are_probed(monkeypatch, image, max_scan_count):
    detector, scans = load_detector(LibrarySettings()), []
    scan = detector.scan
    monkeypatch.setattr(detector, "scan", lambda *x, **y: scans.append(1) or scan(*x, **y))
    corrector = RotationCorrector("auto", detector, [])
    for index in range(300):
        corrector.rotate_frame(Frame.from_array(image, index, index / 30))
    assert 0 < len(scans) <= max_scan_count
