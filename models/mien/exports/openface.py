"""Emotion rows under the column names, units and signs of OpenFace 2's CSV."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import batched
from typing import Any

from mien.core.mesh import ACTION_UNITS
from mien.exports.exporter import Json
from mien.exports.tables import format_csv
from mien.exports.track_edits import TrackEdits

OPENFACE_CHANNELS = ("action_units", "gaze")
"""The channels that most scripts for OpenFace's output need."""

# The mesh vertex nearest to each of the 68 iBUG landmarks.
_IBUG_VERTICES = (
    127, 234, 93, 58, 172, 136, 149, 148, 152, 377, 378, 365, 397, 288, 323, 454, 356,
    70, 63, 105, 66, 107, 336, 296, 334, 293, 300,
    168, 197, 5, 4, 75, 97, 2, 326, 305,
    33, 160, 158, 133, 153, 144, 362, 385, 387, 263, 373, 380,
    61, 39, 37, 0, 267, 269, 291, 405, 314, 17, 84, 181, 78, 82, 13, 312, 308, 317, 14, 87,
)  # fmt: skip
_MAX_INTENSITY = 5
_PRESENCE_THRESHOLD = 0.5
_RECORDS_PER_CHUNK = 200


def iter_openface_csv(
    rows: Iterable[Json], channels: Collection[str], edits: TrackEdits | None = None
) -> Iterator[str]:
    """Yield the CSV text of `rows`, which have the optional `channels`, in chunks of whole lines.

    A frame without a face has `success` 0 and empty measures, where OpenFace writes zeros. A
    track that `edits` merge has its target's `face_id`.
    """
    columns = ["frame", "face_id", "timestamp", "confidence", "success"]
    if "gaze" in channels:
        columns += ["gaze_angle_x", "gaze_angle_y"]
    columns += ["pose_Rx", "pose_Ry", "pose_Rz"]
    if "landmarks" in channels:
        columns += [f"{axis}_{index}" for axis in "xy" for index in range(len(_IBUG_VERTICES))]
    if "action_units" in channels:
        columns += [f"{name}_{suffix}" for suffix in "rc" for name in ACTION_UNITS]
    yield format_csv([columns])
    merges = edits.merges if edits else {}
    records = (
        [*record, *[None] * (len(columns) - len(record))]
        for row in rows
        for record in _iter_records(row, merges)
    )
    yield from map(format_csv, batched(records, _RECORDS_PER_CHUNK, strict=False))


def _iter_records(row: Json, merges: Mapping[int, int]) -> Iterator[list[Any]]:
    frame_number = row["frame"] + 1
    if not row["faces"]:
        yield [frame_number, 0, row["time"], 0, 0]
    for face in row["faces"]:
        is_success = int(not face.get("quality_flags"))
        face_id = merges.get(face["track"], face["track"])
        keys = [frame_number, face_id, row["time"], face.get("quality"), is_success]
        yield [*keys, *_convert_measures(face)]


def _convert_measures(face: Json) -> list[float]:
    """OpenFace's angles are in radians, about axes that point right, down and into the image."""
    pose = face.get("head_pose")
    if pose is None:
        return []
    degrees = [gaze["yaw"], -gaze["pitch"]] if (gaze := face.get("gaze")) else []
    degrees += [-pose["pitch"], -pose["yaw"], pose["roll"]]
    values = [round(math.radians(angle), 4) for angle in degrees]
    if landmarks := face.get("landmarks"):
        values += [landmarks[vertex][axis] for axis in (0, 1) for vertex in _IBUG_VERTICES]
    if action_units := face.get("action_units"):
        values += [round(_MAX_INTENSITY * action_units[name], 2) for name in ACTION_UNITS]
        values += [int(action_units[name] >= _PRESENCE_THRESHOLD) for name in ACTION_UNITS]
    return values
