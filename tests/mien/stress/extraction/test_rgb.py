import numpy as np

from mien.core.geometry import OrientedBox
from mien.faces import Face
from mien.features import lbp_codes
from mien.stress.extraction.block_lbp import compute_block_lbp
from mien.stress.extraction.rgb import SubjectSelector


def make_face(track, x, size):
    return Face(track, OrientedBox(x, 100, size), (0, 0, 1, 1), None)


def test_lbp_is_a_uniform_histogram_for_each_of_nine_blocks():
    face = np.random.default_rng(0).integers(0, 256, (110, 110), np.uint8)
    patterns = [f"{code:08b}" for code in range(256)]
    uniform = [
        int(bits, 2) for bits in patterns if sum(bits[i] != bits[i - 1] for i in range(8)) <= 2
    ]
    counts = []
    for block in lbp_codes(face).reshape(3, 36, 3, 36).swapaxes(1, 2).reshape(9, -1):
        uniform_counts = [(block == code).sum() for code in uniform]
        counts += [*uniform_counts, block.size - sum(uniform_counts)]
    expected = 255 * np.sqrt(np.array(counts) / 36**2)
    np.testing.assert_allclose(compute_block_lbp(face), expected, atol=0.5)


def test_a_larger_bystander_never_replaces_the_subject():
    subject, subject_retracked = make_face(1, 80, 60), make_face(4, 70, 62)
    bystander, bystander_retracked = make_face(2, 250, 90), make_face(3, 255, 90)
    frames = [
        [subject],
        [subject],
        [bystander, subject],
        [bystander],
        [bystander_retracked],
        [bystander_retracked, subject_retracked],
    ]
    selector = SubjectSelector()
    selected = [selector.select_face(faces, time) for time, faces in enumerate(frames)]
    assert selected == [subject, subject, subject, None, None, subject_retracked]
