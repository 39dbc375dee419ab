"""Pooling without video: frames of scores, cached faces and simulated onsets."""

from types import SimpleNamespace

import numpy as np

from mien import EMOTIONS
from mien.emotion.baseline import BaselineEstimator
from mien.emotion.declaration import ScoredFrame
from mien.emotion.evidence import PooledFrame
from mien.emotion.expression import LabelSmoother
from mien.emotion.pooling import TrackSummary
from mien.emotion.rows import RowBuilder
from mien.emotion.schema import EmotionOptions
from mien.emotion.scoring import score_face

_FRAME_SECONDS = 1 / 30


def make_scores(**fixed):
    """Return (8,) scores with the `fixed` values, and the remainder spread evenly."""
    remainder = (1 - sum(fixed.values())) / (len(EMOTIONS) - len(fixed))
    return np.array([fixed.get(label, remainder) for label in EMOTIONS])


def pool_frames(frames, fps=25):
    """Return the `Track` of consecutive frames, each a `PooledFrame` or its scores."""
    summary, smoother = TrackSummary(0, EMOTIONS), LabelSmoother(len(EMOTIONS))
    for index, frame in enumerate(frames):
        values = frame if isinstance(frame, PooledFrame) else PooledFrame(frame)
        label = EMOTIONS[smoother.update_label(index / fps, values.scores)]
        summary.add_frame(index / fps, label, values)
    summary.close_frame(len(frames) / fps)
    return summary.to_track()


def replay_faces(faces, rest_faces=(), baseline=None):
    """Return the closed `RowBuilder` of `(time, face)` pairs, all as track 0.

    `rest_faces` precede them as the baseline. `baseline` is an estimator to use instead.
    """
    baseline, end_time = baseline or BaselineEstimator([]), 0.0
    builder = RowBuilder(EMOTIONS, EmotionOptions(), baseline)
    for clip, is_rest in ((rest_faces, True), (faces, False)):
        if not clip:
            continue
        (baseline.start_recording if is_rest else baseline.stop_recording)()
        offset = end_time - clip[0][0]
        builder.observe_faces(SimpleNamespace(time=end_time), [])
        for index, (time, face) in enumerate(clip):
            frame = SimpleNamespace(time=time + offset)
            observed = builder.observe_faces(frame, [face._replace(track=0)])
            builder.build_row(index, ScoredFrame(frame.time, observed, [score_face(face)]))
        end_time = clip[-1][0] + offset + _FRAME_SECONDS
    builder.summary.close_tracks(end_time)
    return builder


def replay_with_auto_baseline(faces):
    """Return `replay_faces` with the two passes of `baseline=auto`."""
    second_pass = BaselineEstimator(["auto"])
    second_pass.copy_estimates(replay_faces(faces, baseline=BaselineEstimator(["auto"])).baseline)
    return replay_faces(faces, baseline=second_pass)


def fade_to_peak(rest, peak, intensity, frame_count=15):
    """Return crops that fade from `rest` to `intensity` of `peak`, easing in and out."""
    progress = np.clip(np.linspace(-0.25, 1.1, frame_count), 0, 1)
    weights = (intensity * (1 - np.cos(np.pi * progress)) / 2)[:, None, None]
    return (rest * (1 - weights) + peak * weights).round().astype(np.uint8)
