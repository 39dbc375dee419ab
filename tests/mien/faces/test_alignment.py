import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.clips import draw_face, make_blank_image
from mien.core.geometry import OrientedBox
from mien.faces import fitting
from mien.faces.alignment import align_templates, create_template
from mien.io.video import Frame


@pytest.fixture(scope="module")
def image():
    return draw_face(make_blank_image(), 160, 110)


@pytest.fixture(scope="module")
def fit(image):
    return fitting.fit_detection(Frame.from_array(image), OrientedBox(160, 110, 110))


def fit_again(image, fit):
    return fitting.fit_faces(Frame.from_array(image), [fit.crop_roi], [fit])[0]


@settings(derandomize=True, max_examples=30, deadline=None)
@given(*[st.floats(-1, 1)] * 4)
def test_landmarks_follow_a_rigid_motion_without_the_network(image, fit, x, y, growth, degrees):
    matrix = cv2.getRotationMatrix2D(fit.roi[:2], degrees, 1 + growth / 100)
    matrix[:, 2] += x, y
    moved = fit_again(cv2.warpAffine(image, matrix, image.shape[1::-1], flags=cv2.INTER_CUBIC), fit)
    assert moved.keyframe is fit.keyframe
    expected = fit.landmarks[:, :2] @ matrix[:, :2].T + matrix[:, 2]
    assert np.abs(moved.landmarks[:, :2] - expected).max() < 0.25


@pytest.mark.parametrize("iris_index", [468, 473])
def test_one_closed_eye_runs_the_network(image, fit, iris_index):
    centre = fit.landmarks[iris_index, :2].round().astype(int).tolist()
    cheek_x, cheek_y = fit.landmarks[50, :2].round().astype(int)
    axes, skin = (round(fit.roi.size * 0.06), 2), image[cheek_y, cheek_x].tolist()
    closed = cv2.ellipse(image.copy(), centre, axes, 0, 0, 360, skin, cv2.FILLED)
    assert fit_again(closed, fit).keyframe is not fit.keyframe


def test_flat_crops_are_not_aligned():
    flat = create_template(np.full((96, 96), 80, np.uint8))
    assert align_templates(flat, flat) is None
