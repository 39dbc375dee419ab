import pickle
from functools import reduce
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.expressions import make_scores, pool_frames
from mien import EMOTIONS
from mien.emotion.evidence import ExpressionPool, PooledFrame
from mien.emotion.expression import LabelSmoother
from mien.emotion.pooling import TrackSummary
from mien.emotion.speech import SpeechSample

NEUTRAL, SMILE = make_scores(neutral=0.9), make_scores(happiness=0.9)


def smooth_labels(frames, fps=25):
    smoother = LabelSmoother(len(EMOTIONS))
    return [EMOTIONS[smoother.update_label(i / fps, scores)] for i, scores in enumerate(frames)]


def summarise_range(frames, labels, start, stop, fps=25):
    """Summarise frames[start:stop]. The face is absent where the label is None."""
    summary = TrackSummary(0, EMOTIONS)
    for index in range(start, stop):
        if labels[index] is None:
            summary.close_frame(index / fps)
        else:
            summary.add_frame(index / fps, labels[index], frames[index])
    summary.close_frame(stop / fps)
    return summary


def test_a_near_tie_does_not_flicker_and_is_uncertain():
    noise = np.random.default_rng(0).normal(0, 0.03, 250)
    track = pool_frames([make_scores(neutral=0.42 + x, sadness=0.42 - x) for x in noise])
    assert len(track.segments) == 1
    assert track.uncertain


@pytest.mark.parametrize("fps", [5, 25, 120])
def test_label_switch_delay_is_independent_of_frame_rate(fps):
    labels = smooth_labels([NEUTRAL] * fps + [make_scores(sadness=0.6, neutral=0.3)] * fps, fps)
    assert labels.index("sadness") / fps == pytest.approx(1.45, abs=0.1)


def test_brief_clear_expression_labels_a_neutral_track():
    track = pool_frames([NEUTRAL] * 200 + [SMILE] * 8 + [NEUTRAL] * 100)
    assert (track.label, track.pooling, track.uncertain) == ("happiness", "expression", False)
    assert [(x.start, x.end, x.label) for x in track.segments] == [
        (0, 8, "neutral"), (8, 8.32, "happiness"), (8.32, 12.32, "neutral"),
    ]  # fmt: skip


def test_an_onset_that_stops_short_of_its_peak_is_found():
    frames = [make_scores(neutral=0.96 - x, anger=0.01 + x) for x in np.linspace(0, 0.45, 25)]
    assert frames[-1].argmax() == 0
    assert pool_frames(frames).label == "anger"


@given(st.integers(0, 2**32), st.integers(1, 40))
def test_a_face_that_does_not_change_keeps_its_scores(seed, frame_count):
    scores = np.random.default_rng(seed).dirichlet([0.3] * 8)
    track = pool_frames([scores] * frame_count)
    np.testing.assert_allclose(list(track.scores.values()), scores, atol=1e-3)


@pytest.mark.parametrize(
    ("frames", "label"),
    [
        (([NEUTRAL] * 60 + [SMILE] * 2) * 5, "neutral"),
        ([NEUTRAL] * 400 + [make_scores(sadness=0.55, neutral=0.25)] * 25, "neutral"),
        ([NEUTRAL] * 5000 + [SMILE] * 15, "neutral"),
        ([make_scores(sadness=0.9)] * 100 + [make_scores(happiness=0.7)] * 15, "sadness"),
        ([NEUTRAL] * 50 + [PooledFrame(make_scores(sadness=0.9), quality=0.3)] * 40, "neutral"),
    ],
    ids=["flicker", "weak", "one smile in minutes", "not neutral", "low quality"],
)
def test_weak_evidence_does_not_change_the_label(frames, label):
    track = pool_frames(frames)
    assert (track.label, track.pooling) == (label, "whole")


@pytest.mark.parametrize(
    ("usable_count", "poor_count", "is_uncertain"),
    [(0, 1, True), (0, 50, True), (10, 90, True), (30, 70, False), (1, 0, False)],
)
def test_too_few_usable_frames_are_uncertain(usable_count, poor_count, is_uncertain):
    track = pool_frames([SMILE] * usable_count + [PooledFrame(SMILE, quality=0)] * poor_count)
    assert (track.label, track.uncertain) == ("happiness", is_uncertain)


def test_mean_scores_rank_tracks_by_how_long_they_smile():
    third, half = (pool_frames([SMILE] * n + [NEUTRAL] * (90 - n)) for n in (30, 45))
    assert third.label == half.label == "happiness"
    for track, fraction in ((third, 1 / 3), (half, 1 / 2)):
        expected = fraction * SMILE + (1 - fraction) * NEUTRAL
        np.testing.assert_allclose(list(track.mean_scores.values()), expected, atol=1e-4)


def test_baseline_frames_do_not_count_unless_there_are_no_others():
    rest = [PooledFrame(SMILE, is_rest=True)] * 50
    assert pool_frames(rest + [NEUTRAL] * 25).label == "neutral"
    assert pool_frames(rest).label == "happiness"


def test_the_pool_does_not_grow_with_the_frame_count():
    pool, sizes, rng = ExpressionPool(), [], np.random.default_rng(0)
    for _ in range(2):
        for scores in rng.dirichlet([0.2] + [0.03] * 7, 2000):
            pool.add_frame(PooledFrame(scores), 0.04)
        sizes.append(len(pickle.dumps(pool)))
    assert sizes[0] == sizes[1]


def test_frames_are_weighted_by_duration_and_gaps_split_segments():
    summary = TrackSummary(0, EMOTIONS)
    for time in (0, 0.1, 0.2):
        summary.add_frame(time, "happiness", PooledFrame(SMILE))
    summary.close_frame(0.3)
    summary.add_frame(5, "anger", PooledFrame(make_scores(anger=0.9)))
    summary.close_frame(6)
    track = summary.to_track()
    assert track.label == "anger"
    assert [(x.start, x.end) for x in track.segments] == [(0, 0.3), (5, 6)]


@given(st.integers(0, 2**32), st.integers(1, 80))
def test_segments_tile_the_track_and_match_its_rows(seed, count):
    frames = list(np.random.default_rng(seed).dirichlet([0.15] * 8, count))
    labels, track = smooth_labels(frames), pool_frames(frames)
    assert sum(track.scores.values()) == pytest.approx(1, abs=1e-3)
    assert track.scores[track.label] == max(track.scores.values())
    assert all(a.end == b.start and a.label != b.label for a, b in pairwise(track.segments))
    assert labels == [x.label for x in track.segments for _ in range(round((x.end - x.start) * 25))]


@given(st.integers(0, 2**32), st.lists(st.integers(0, 120), min_size=1, max_size=5))
def test_merging_parts_in_any_order_equals_summarising_the_whole(seed, split_indices):
    rng = np.random.default_rng(seed)
    scores = np.repeat(rng.dirichlet([0.6] + [0.1] * 7, 10), 12, axis=0)
    labels = [label if rng.random() > 0.05 else None for label in smooth_labels(scores)]
    frames = [
        PooledFrame(x, rng.random(), speech=SpeechSample(seed % 3, rng.random(232))) for x in scores
    ]
    expected = summarise_range(frames, labels, 0, 120).to_track()
    ranges = list(pairwise([0, *sorted(split_indices), 120]))
    parts = [summarise_range(frames, labels, *bounds) for bounds in rng.permutation(ranges)]
    # The second pass fails if the first one modified its operands.
    for ordered_parts in (parts, parts[::-1]):
        assert reduce(TrackSummary.merge, ordered_parts).to_track() == expected


def test_merge_rejects_overlaps_other_labels_and_open_frames():
    frames, labels = [PooledFrame(SMILE)] * 10, ["happiness"] * 10
    summary = summarise_range(frames, labels, 0, 6)
    with pytest.raises(ValueError, match=r"overlap at 0\.2 s"):
        summary.merge(summarise_range(frames, labels, 5, 10))
    with pytest.raises(ValueError, match="labels"):
        summary.merge(TrackSummary(0, ["calm", "stressed"]))
    summary.add_frame(1, "happiness", frames[0])
    with pytest.raises(ValueError, match="close_frame"):
        summary.merge(TrackSummary(0, EMOTIONS))
