import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import mien
from harness.clips import draw_face, make_blank_image
from mien.core.mesh import ACTION_UNITS
from mien.emotion.affect import compute_affect


def test_the_emotions_lie_in_their_quadrants():
    signs = dict(
        zip(
            mien.EMOTIONS,
            np.sign(compute_affect(np.eye(8), np.zeros((8, 18)))).tolist(),
            strict=True,
        )
    )
    assert signs["neutral"] == [0, 0] and signs["happiness"] == [1, 1]
    assert signs["sadness"] == [-1, -1] and signs["anger"] == signs["fear"] == [-1, 1]


@given(st.integers(0, 2**32))
def test_values_stay_in_range(seed):
    rng = np.random.default_rng(seed)
    assert abs(compute_affect(rng.dirichlet([0.05] * 8), rng.integers(0, 2, 18))).max() <= 1


def test_rows_hold_the_stated_function_of_their_own_values():
    valences = []
    for smile in (0, 1):
        image = draw_face(make_blank_image(), 160, 110, 110, smile=smile)[..., ::-1]
        (face,) = mien.EmotionSession(channels="action_units").process(image, 0).faces
        action_units = np.array([face.action_units[name] for name in ACTION_UNITS])
        expected = compute_affect(np.array(list(face.scores.values())), action_units)
        np.testing.assert_allclose((face.valence, face.arousal), expected, atol=2e-3)
        valences.append(face.valence)
    assert valences[1] > valences[0] + 0.4
