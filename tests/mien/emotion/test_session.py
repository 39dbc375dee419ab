import math

import cv2
import numpy as np
import pytest

import mien
from harness.clips import make_blank_image, make_swaying_frames, write_clip
from mien.io.video import Frame

BGR_IMAGES, CENTRES = make_swaying_frames(20, smile=1)
IMAGES = [image[..., ::-1] for image in BGR_IMAGES]


def process_images(session, images, start=0, fps=25):
    return [session.process(image, start + index / fps) for index, image in enumerate(images)]


def get_centre(row):
    x, y, width, height = row.faces[0].box
    return x + width / 2, y + height / 2


def test_each_image_returns_its_own_row(detector):
    session = mien.EmotionSession()
    rows = process_images(session, [*IMAGES, make_blank_image()], start=1000)
    assert [row.frame for row in rows] == list(range(21))
    assert [row.time for row in rows] == pytest.approx(1000 + np.arange(21) / 25, abs=1e-4)
    faces = [[(face.track, face.label) for face in row.faces] for row in rows]
    assert faces == [[(0, "happiness")]] * 20 + [[]]
    assert np.array([get_centre(row) for row in rows[:20]]) == pytest.approx(
        np.array(CENTRES), abs=8
    )
    result = session.finish()
    assert (result.label, result.frames_scored, result.frames_with_face) == ("happiness", 21, 20)
    assert (result.duration, result.width, result.height) == (0.84, 320, 240)
    assert [(part.start, part.end) for part in result.faces[0].segments] == [(1000, 1000.8)]


def test_submitted_arrays_give_the_same_result_as_a_lossless_file(tmp_path):
    path = write_clip(tmp_path / "a.mov", BGR_IMAGES, codec="png", pixels="rgb24")
    expected = mien.analyze_emotion(path)
    session, rows = mien.EmotionSession(), []
    for index, image in enumerate(IMAGES):
        rows += session.submit(Frame.from_array(image, index, index / 25))
    assert len(rows) == len(IMAGES)
    assert rows + session.flush() == expected.frames
    assert session.finish().model_dump() == expected.model_dump(exclude={"frames"})


def test_image_size_may_change():
    wide_images = [cv2.copyMakeBorder(image, 0, 0, 0, 30, cv2.BORDER_REPLICATE) for image in IMAGES]
    rows = process_images(mien.EmotionSession(), IMAGES[:6] + wide_images[6:])
    assert [[face.track for face in row.faces] for row in rows] == [[0]] * 20


@pytest.mark.parametrize("shape", [(1, 1, 3), (1, 700, 3), (33, 2, 3)])
def test_tiny_images_have_no_faces(shape, detector):
    rows = process_images(mien.EmotionSession(), [np.zeros(shape, np.uint8)] * 2)
    assert [row.faces for row in rows] == [[], []]


@pytest.mark.parametrize(
    ("image", "time", "code"),
    [
        (IMAGES[0][..., 0], 2, "invalid_image"),
        (IMAGES[0] / 255, 2, "invalid_image"),
        (np.zeros((9, 9, 4), np.uint8), 2, "invalid_image"),
        (IMAGES[0][:0], 2, "invalid_image"),
        (None, 2, "invalid_image"),
        (IMAGES[0], 0.5, "invalid_time"),
        (IMAGES[0], math.nan, "invalid_time"),
        (IMAGES[0], "2", "invalid_time"),
    ],
)
def test_invalid_input_leaves_the_session_usable(image, time, code):
    session = mien.EmotionSession()
    session.process(IMAGES[0], 1)
    with pytest.raises(mien.MienError) as caught:
        session.process(image, time)
    assert caught.value.code == code
    row = session.process(IMAGES[1], 1.04)
    assert (row.frame, row.faces[0].track) == (1, 0)


def test_pixel_limit_applies_to_arrays(monkeypatch):
    monkeypatch.setenv("MIEN_MAX_PIXELS", "1000")
    with pytest.raises(mien.MienError, match=r"320x240.*MIEN_MAX_PIXELS"):
        mien.EmotionSession().process(IMAGES[0], 0)


@pytest.mark.parametrize("options", [{"sample_fps": 5}, {"annotate": True}, {"colour": 1}])
def test_file_options_and_unknown_options_are_rejected(options):
    with pytest.raises(mien.MienError, match=next(iter(options))):
        mien.EmotionSession(**options)


def test_finish_needs_a_frame_and_ends_the_session():
    session = mien.EmotionSession()
    with pytest.raises(mien.MienError, match="no frame"):
        session.finish()
    session.process(IMAGES[0], 0)
    assert session.finish().label == "happiness"
    with pytest.raises(mien.MienError, match="finished"):
        session.process(IMAGES[1], 1)


@pytest.mark.parametrize(("fps", "warning_count"), [(100, 0), (2, 1)])
def test_trained_model_scores_without_latency_and_warns_of_a_low_rate(gestures, fps, warning_count):
    session = mien.EmotionSession(model=gestures.model, features=True)
    rows = process_images(session, IMAGES, fps=fps)
    assert [row.frame for row in rows] == list(range(20))
    result = session.finish()
    assert list(rows[-1].faces[0].scores) == result.labels != list(mien.EMOTIONS)
    assert len(result.features.lbp_mcf) == 768
    assert len(result.warnings) == warning_count
