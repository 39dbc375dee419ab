import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from mien import features

NEIGHBOURS = [(0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1)]

clips = arrays(
    np.uint8,
    st.tuples(st.integers(2, 12), st.integers(3, 7), st.integers(3, 7)),
    elements=st.sampled_from([0, 5, 10, 11, 21, 200, 255]),
    fill=st.nothing(),
)


def compute_reference_histogram(image):
    histogram = [0] * 256
    for y, x in itertools.product(range(1, len(image) - 1), range(1, len(image[0]) - 1)):
        bits = [image[y + dy][x + dx] >= image[y][x] for dy, dx in NEIGHBOURS]
        histogram[sum(2**bit_index for bit_index, bit in enumerate(bits) if bit)] += 1
    return histogram


def compute_reference_lbp_mcf(frames, delta):
    values = []
    for counts in zip(*map(compute_reference_histogram, frames.tolist()), strict=True):
        steps = [(after - before, delta * before) for before, after in itertools.pairwise(counts)]
        values.append(sum(change > margin for change, margin in steps) / len(steps))
        values.append(sum(change < -margin for change, margin in steps) / len(steps))
        values.append(sum(abs(change) <= margin for change, margin in steps) / len(steps))
    return values


def test_figure_2_gives_pattern_158():
    assert features.lbp_codes([[5, 4, 3], [4, 3, 1], [2, 0, 3]]).tolist() == [[158]]


@given(clips, st.sampled_from([0, 0.05, 0.5, 1]))
def test_lbp_mcf_matches_the_reference(frames, delta):
    assert features.lbp_mcf(frames, delta).tolist() == compute_reference_lbp_mcf(frames, delta)


def test_lbp_histogram_matches_the_reference_on_a_strided_array():
    image = np.random.default_rng(0).integers(125, 131, (12, 400), np.uint8)[::-1, 1::2]
    assert features.lbp_histogram(image).tolist() == compute_reference_histogram(image.tolist())


def test_lbp_histogram_counts_each_pixel_of_a_large_image_once():
    image = np.random.default_rng(0).integers(125, 131, (503, 400), np.uint8)
    expected = np.bincount(features.lbp_codes(image).ravel(), minlength=256)
    assert np.array_equal(features.lbp_histogram(image), expected)


@pytest.mark.parametrize(
    ("frames", "cause"),
    [
        ([], "no frames"),
        (np.zeros((1, 5, 5), np.uint8), "two frames"),
        (np.zeros((2, 5, 5, 3), np.uint8), "grey"),
        (np.zeros((2, 5, 5)), "integers"),
        (np.zeros((2, 2, 5), np.uint8), "3x3"),
        ([np.zeros((5, 5), np.uint8), np.zeros((4, 5), np.uint8)], "differ in size"),
    ],
)
def test_invalid_frames_are_rejected(frames, cause):
    with pytest.raises(ValueError, match=cause):
        features.lbp_mcf(frames)
