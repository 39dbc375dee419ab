"""The row and track fields of the channels that derive from the face mesh."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from mien.core.arrays import Array
from mien.core.mesh import ACTION_UNITS, BLENDSHAPES, LANDMARK_DECIMALS
from mien.emotion.declaration import Fields, ScoredFrame
from mien.faces.analyzers import BlinkDetector, FaceMeasurements
from mien.faces.analyzers.pose import PoseAngles, smooth_pose

if TYPE_CHECKING:
    from mien.io.video import Frame


def round_value(value: float, decimals: int) -> float:
    """As `round_values`, for one number."""
    factor = 10.0**decimals
    return round(value * factor) / factor


def round_values(values: Array | Sequence[float], decimals: int) -> list[float]:
    """Return `values` as nested lists of rounded floats, without negative zeros."""
    factor = 10.0**decimals
    rounded: list[float] = (np.rint(np.multiply(values, factor, dtype=float)) / factor + 0).tolist()
    return rounded


def _get_quality_fields(measurements: FaceMeasurements) -> Fields:
    value, flags = measurements.quality
    # Rounded down, so that a flagged face stays under 0.5.
    return {"quality": int(value * 100) / 100, "quality_flags": flags}


def _get_gaze_fields(measurements: FaceMeasurements) -> Fields:
    yaw, pitch = measurements.gaze
    return {"gaze": {"yaw": round_value(yaw, 1), "pitch": round_value(pitch, 1)}}


def _get_action_unit_fields(measurements: FaceMeasurements) -> Fields:
    values = round_values(measurements.action_units, 3)
    return {"action_units": dict(zip(ACTION_UNITS, values, strict=True))}


def _get_blendshape_fields(measurements: FaceMeasurements) -> Fields:
    values = round_values(measurements.face.blendshapes, 3)
    return {"blendshapes": dict(zip(BLENDSHAPES, values, strict=True))}


def _get_landmark_fields(measurements: FaceMeasurements) -> Fields:
    return {"landmarks": round_values(measurements.face.landmarks, LANDMARK_DECIMALS)}


FIELD_GETTERS: dict[str, Callable[[FaceMeasurements], Fields]] = {
    "quality": _get_quality_fields,
    "gaze": _get_gaze_fields,
    "action_units": _get_action_unit_fields,
    "blendshapes": _get_blendshape_fields,
    "landmarks": _get_landmark_fields,
}
"""By channel name."""


class HeadPoseAnalyzer:
    """Computes `head_pose`. A track's smoothing restarts after a frame without it."""

    def __init__(self) -> None:
        self._time = 0.0
        self._poses: dict[int, PoseAngles] = {}

    def __call__(self, frame: ScoredFrame) -> list[Fields]:
        previous_poses, elapsed = self._poses, frame.time - self._time
        self._poses, self._time = {}, frame.time
        face_fields: list[Fields] = [{} for _ in frame.faces]
        for observed, fields in zip(frame.faces, face_fields, strict=True):
            if observed.measurements:
                track, pose = observed.face.track, observed.measurements.head_pose
                if track in previous_poses:
                    pose = smooth_pose(previous_poses[track], pose, elapsed)
                self._poses[track] = pose
                fields["head_pose"] = {
                    name: round_value(x, 1) for name, x in pose._asdict().items()
                }
        return face_fields


@dataclass
class BlinkAnalyzer:
    """The `TrackAnalyzer` of the track field `blinks`."""

    _detector: BlinkDetector = field(default_factory=BlinkDetector)

    def add_frame(self, frame: Frame, measurements: FaceMeasurements) -> Fields:
        _, eye_occlusion = measurements.face.occlusion.tolist()
        if eye_occlusion <= 0.5:
            self._detector.add_sample(frame.time, measurements.eyelid_gap)
        return {}

    def merge(self, later: BlinkAnalyzer) -> BlinkAnalyzer:
        return BlinkAnalyzer(self._detector.merge(later._detector))

    def get_track_fields(self) -> Fields:
        times = self._detector.get_blinks()
        return {"blinks": None if times is None else round_values(times, 4)}
