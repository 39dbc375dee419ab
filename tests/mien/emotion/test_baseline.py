import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mien
from harness.clips import draw_face, make_blank_image, write_clip
from harness.expressions import make_scores
from mien.emotion.baseline import (
    BaselineEstimator,
    RestFace,
    compute_log_scores,
    select_relative_label,
)
from mien.emotion.evidence import PooledFrame
from mien.emotion.schema import EmotionOptions


def draw_smiles(*amounts):
    return [draw_face(make_blank_image(), 160, 110, 110, smile=x) for x in amounts]


@pytest.fixture(scope="module")
def held_smile(tmp_path_factory):
    return write_clip(tmp_path_factory.mktemp("smile") / "clip.mp4", draw_smiles(0.8) * 20, 10)


@given(st.integers(0, 2**32))
def test_a_rest_face_reads_as_neutral_and_zero_relative_to_itself(seed):
    rng = np.random.default_rng(seed)
    scores, action_units = 0.002 + 0.984 * rng.dirichlet([0.3] * 8), rng.random(18)
    rest_face = RestFace(compute_log_scores(scores), action_units)
    corrected = rest_face.correct_scores(scores)
    assert corrected.argmax() == 0 and corrected.sum() == pytest.approx(1)
    assert not rest_face.correct_action_units(action_units).any()
    changed = rest_face.correct_action_units(rng.random(18))
    assert ((changed >= 0) & (changed <= 1)).all()


def test_auto_removes_a_resting_look_but_not_a_held_expression():
    estimator = BaselineEstimator(["auto"])
    gloomy, held = make_scores(neutral=0.67, sadness=0.3), make_scores(neutral=0.3, sadness=0.65)
    for index in range(20):
        scores = gloomy if index < 10 else make_scores(happiness=0.9)
        estimator.add_frame(0, index, PooledFrame(scores), np.zeros(18))
        estimator.add_frame(1, index, PooledFrame(held), np.zeros(18))
    assert estimator.rest_faces[0].correct_scores(gloomy)[3] < 0.06
    assert 1 not in estimator.rest_faces


@pytest.mark.parametrize("options", [{"baseline": "1.5-2"}, {"baseline": (0, 0.5), "start": 1}])
def test_all_rows_are_relative_wherever_the_span_lies(held_smile, options):
    analysis = mien.analyze_emotion(held_smile, channels="action_units", **options)
    assert (analysis.label, analysis.warnings) == ("neutral", [])
    assert analysis.faces[0].has_baseline
    assert analysis.frames[0].time == options.get("start", 0)
    for (face,) in (row.faces for row in analysis.frames):
        assert face.label == "neutral" and face.action_units["AU12"] < 0.1
        assert abs(face.valence) < 0.2


@pytest.mark.parametrize(
    ("baseline", "warning"), [("auto", "never clearly at rest"), ("5-9", "no usable baseline")]
)
def test_without_a_rest_face_the_scores_stay_absolute(held_smile, baseline, warning):
    analysis = mien.analyze_emotion(held_smile, baseline=baseline)
    assert analysis.frames == mien.analyze_emotion(held_smile).frames
    assert analysis.label == "happiness" and not analysis.faces[0].has_baseline
    assert warning in analysis.warnings[0]


def test_start_and_end_calls_equal_spans_on_any_clock():
    images = [image[..., ::-1] for image in draw_smiles(0.8, 0.8, 0.8, 0.8, 1, 1)]
    by_calls, by_spans = mien.EmotionSession(), mien.EmotionSession(baseline="0.75-1.75")
    labels = []
    for index, image in enumerate(images):
        if index == 2:
            by_calls.start_baseline()
        if index == 4:
            by_calls.end_baseline()
        row = by_calls.process(image, 1000 + index / 2)
        assert row == by_spans.process(image, 1000 + index / 2)
        labels.append(row.faces[0].label)
    assert labels[1] == "happiness" and labels[3] == "neutral"
    assert by_calls.finish().faces == by_spans.finish().faces


def test_the_option_is_normalised_and_validated():
    assert EmotionOptions(baseline=" Auto").baseline == ["auto"]
    assert EmotionOptions(baseline="1:00-1:30, 0-5").baseline == ["0-5", "60-90"]
    for options in ({"baseline": "auto,0-5"}, {"baseline": "auto", "model": "mine"}):
        with pytest.raises(mien.MienError, match="baseline"):
            EmotionOptions.parse(options)


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        ({"neutral": 0.4, "sadness": 0.55}, "neutral"),
        ({"neutral": 0.45, "sadness": 0.35, "anger": 0.15}, "anger"),
        ({"neutral": 0.1, "sadness": 0.85}, "sadness"),
    ],
)
def test_the_relative_label_is_the_one_that_rose_most(event, expected):
    rest = make_scores(neutral=0.55, sadness=0.4)
    assert select_relative_label(make_scores(**event), rest) == expected
