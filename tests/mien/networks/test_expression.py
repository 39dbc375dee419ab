import csv

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import mien
from harness.accuracy import compute_calibration_error, compute_recalls
from harness.clips import PORTRAIT_FACE_SIZE
from mien.datasets.sample import FACE_CENTRE, draw_smile, load_portrait
from mien.networks.expression import compute_scores, convert_fer_crops
from mien.networks.face import FACE_WEIGHTS, run_face_network
from training import ferplus


def crop_face(photo, centre=FACE_CENTRE):
    square = cv2.getRectSubPix(
        cv2.cvtColor(photo, cv2.COLOR_BGR2GRAY), [PORTRAIT_FACE_SIZE] * 2, centre
    )
    return cv2.resize(square, (48, 48), interpolation=cv2.INTER_AREA)


@given(st.integers(0, 40), st.integers(0, 2**32 - 1))
def test_scores_are_probabilities_that_do_not_depend_on_the_batch(count, seed):
    crops = np.random.default_rng(seed).integers(0, 256, (count, 48, 48), np.uint8)
    crops[::7] = 0
    scores = mien.score_faces(crops)
    assert scores.shape == (count, 8)
    np.testing.assert_allclose(scores.sum(axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(mien.score_faces(crops[::-3]), scores[::-3], atol=1e-5)


@pytest.mark.parametrize(
    "crops", [np.zeros((1, 48, 48)), np.zeros((48, 48), "u1"), np.zeros((1, 48, 48, 3), "u1")]
)
def test_invalid_shape_or_dtype_is_rejected(crops):
    with pytest.raises(mien.MienError, match="uint8"):
        mien.score_faces(crops)


def test_smile_is_recognised_when_darkened_or_mirrored():
    smile = crop_face(draw_smile(load_portrait(), 1))
    labels = mien.score_faces(
        [crop_face(load_portrait()), smile, smile // 4, smile[:, ::-1]]
    ).argmax(axis=1)
    assert [mien.EMOTIONS[label] for label in labels] == ["neutral", *["happiness"] * 3]


def test_scores_are_the_mean_over_a_crop_and_its_mirror_image():
    faces = np.array([crop_face(draw_smile(load_portrait(), amount)) for amount in (0, 0.3, 1)])
    rois = convert_fer_crops(faces)
    original, mirrored = (
        compute_scores(x.expression_logits, expit(x.blendshape_logits), x.landmarks)
        for x in map(run_face_network, (rois, rois[..., ::-1]))
    )
    np.testing.assert_allclose(mien.score_faces(faces), (original + mirrored) / 2, atol=1e-5)


def test_clothing_is_not_classified_as_a_face():
    crops = [crop_face(load_portrait()), crop_face(load_portrait(), (330, 490))]
    face, uniform = run_face_network(convert_fer_crops(crops)).face_logit
    assert face > 3 and uniform < 0


def test_accuracy_matches_the_model_card(shared):
    faces = ferplus.load_splits(shared / "ferplus" / "ferplus.npz").test
    scores = mien.score_faces(faces.images)
    assert len(scores) == 2948 and len(FACE_WEIGHTS) < 6e6
    assert np.mean(scores.argmax(axis=1) == faces.labels) >= 0.84
    assert compute_recalls(faces.labels, scores.argmax(axis=1)).mean() >= 0.75
    assert compute_calibration_error(faces.labels, scores) < 0.05


def test_ferplus_loader_applies_the_official_majority_vote(tmp_path, monkeypatch):
    monkeypatch.setattr(ferplus, "TUNING_COUNT", 1)
    lines = [
        ("Training", 1, [9, 1, 0, 0, 0, 0, 0, 0, 0, 0]),
        ("Training", 2, [9, 1, 0, 0, 0, 0, 0, 0, 0, 0]),
        ("PublicTest", 3, [1, 1, 1, 4, 3, 0, 0, 0, 0, 0]),  # a majority once lone votes are gone
        ("PublicTest", 4, [5, 5, 0, 0, 0, 0, 0, 0, 0, 0]),  # a tie
        ("PublicTest", 5, [2, 0, 0, 0, 0, 0, 0, 0, 0, 8]),  # no face
        ("PublicTest", 1, [9, 1, 0, 0, 0, 0, 0, 0, 0, 0]),  # a copy of a training image
        ("PrivateTest", 6, [9, 1, 0, 0, 0, 0, 0, 0, 0, 0]),
    ]
    tables = {
        "fer2013.csv": [("emotion", "pixels", "Usage")]
        + [(0, " ".join([str(grey)] * 48 * 48), usage) for usage, grey, _ in lines],
        "fer2013new.csv": [("Usage", "Image name", *mien.EMOTIONS, "unknown", "NF")]
        + [(usage, "", *votes) for usage, _, votes in lines],
    }
    for name, rows in tables.items():
        with (tmp_path / name).open("w", newline="") as file:
            csv.writer(file).writerows(rows)
    splits = ferplus.load_splits(tmp_path)
    assert {splits.train.images.max(), splits.tuning.images.max()} == {1, 2}
    assert (splits.test.images[:, 0, 0].tolist(), splits.test.labels.tolist()) == ([3], [3])
