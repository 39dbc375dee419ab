import itertools
import math

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from mien import features

clips = arrays(
    np.uint8,
    st.tuples(st.integers(2, 12), st.integers(3, 7), st.integers(3, 7)),
    elements=st.sampled_from([0, 5, 10, 11, 21, 200, 255]),
    fill=st.nothing(),
)


def compute_reference_mhh(frames, threshold):
    counts = np.zeros((5, *frames.shape[1:]), int)
    for y, x in np.ndindex(frames.shape[1:]):
        steps = itertools.pairwise(frames[:, y, x].tolist())
        moves = "".join("1" if abs(new - old) > threshold else "0" for old, new in steps)
        for run in moves.split("0")[:-1]:
            if 1 <= len(run) <= 5:
                counts[len(run) - 1, y, x] += 1
    return counts


def compute_reference_eoh(image):
    resized = cv2.resize(image, (40, 40), interpolation=cv2.INTER_AREA)
    gradient_x, gradient_y = (
        np.abs(cv2.Sobel(resized, cv2.CV_64F, *order)) for order in ((1, 0), (0, 1))
    )
    cells = np.zeros((5, 5, 6))
    for y, x in np.ndindex(40, 40):
        angle = math.degrees(math.atan2(gradient_y[y, x], gradient_x[y, x]))
        cells[y // 8, x // 8, min(int(angle // 15), 5)] += math.hypot(
            gradient_y[y, x], gradient_x[y, x]
        )
    blocks = [cells[y : y + 2, x : x + 2].ravel() for y, x in np.ndindex(4, 4)]
    return np.concatenate([block / (np.linalg.norm(block) or 1) for block in blocks])


@given(clips, st.sampled_from([0, 10, 10.5, 100, 300]))
def test_mhh_matches_the_reference(frames, threshold):
    assert np.array_equal(features.mhh(frames, threshold), compute_reference_mhh(frames, threshold))


@pytest.mark.parametrize("length", [1, 5, 6, 257, 300])
def test_only_finished_runs_of_up_to_five_steps_count(length):
    flicker = [np.full((1, 1), 255 * (step % 2), np.uint8) for step in range(length + 1)]
    assert not features.mhh(flicker).any()
    assert features.mhh([*flicker, flicker[-1]]).ravel().tolist() == [
        length == run for run in range(1, 6)
    ]


@pytest.mark.parametrize("shape", [(40, 40), (200, 200), (64, 80), (131, 97)])
def test_eoh_matches_opencvs_scaling_and_gradients(shape):
    images = np.random.default_rng(1).random((2, *shape))
    images[1, : shape[0] // 2] = 0
    expected = np.concatenate([compute_reference_eoh(image) for image in images])
    assert features.eoh(images) == pytest.approx(expected, abs=1e-5)


def test_mhh_eoh_concatenates_the_five_images_in_order():
    frames = np.random.default_rng(2).integers(0, 40, (20, 40, 40), np.uint8)
    expected = np.concatenate(
        [compute_reference_eoh(image.astype(float)) for image in compute_reference_mhh(frames, 10)]
    )
    assert len(expected) == 1920
    assert features.mhh_eoh(iter(frames)) == pytest.approx(expected)


def test_static_clip_has_no_changes_and_no_edges():
    frames = np.full((4, 30, 30), 90, np.uint8)
    assert features.lbp_mcf(frames).tolist() == [0, 0, 1] * 256
    assert features.mhh_eoh(frames).tolist() == [0] * 1920
