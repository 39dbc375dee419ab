"""The values derived from a face's mesh, computed for many faces at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mien.core.arrays import Array
from mien.faces import Face
from mien.faces.analyzers.action_units import compute_action_units
from mien.faces.analyzers.eyes import estimate_gaze, measure_eyelid_gap
from mien.faces.analyzers.pose import PoseAngles, fit_rigid_transform
from mien.faces.analyzers.quality import assess_quality


class _Geometry(NamedTuple):
    head_pose: list[float]
    action_units: Array
    gaze: list[float]
    eyelid_gap: float


class FaceMeasurements:
    """Unrounded measurements of a `face` that has landmarks, shared between channels.

    For several faces, `measure_faces` is faster.

    Attributes
    ----------
    head_pose : PoseAngles
    quality : Quality
    action_units : (18,) array
        From 0 to 1, in the order of `ACTION_UNITS`.
    gaze : list of float
        Yaw and pitch in degrees.
    eyelid_gap : float
        Centimetres on the canonical face.
    """

    def __init__(self, face: Face, geometry: _Geometry | None = None) -> None:
        angles, self.action_units, self.gaze, self.eyelid_gap = (
            geometry or _measure_geometry([face])[0]
        )
        self.face, self.head_pose = face, PoseAngles(*angles)
        self.quality = assess_quality(self.head_pose, face.occlusion, face.roi.size, face.crop)


def measure_faces(faces: Sequence[Face]) -> list[FaceMeasurements]:
    """Return the measurements of each of `faces`. They do not depend on the other faces."""
    geometries = _measure_geometry(faces) if faces else []
    return list(map(FaceMeasurements, faces, geometries, strict=True))


def _measure_geometry(faces: Sequence[Face]) -> list[_Geometry]:
    landmarks = np.array([face.landmarks for face in faces])
    blendshapes = np.array([face.blendshapes for face in faces])
    fit = fit_rigid_transform(landmarks)
    return list(
        map(
            _Geometry,
            fit.angles.tolist(),
            compute_action_units(landmarks, blendshapes, fit),
            estimate_gaze(landmarks, fit).tolist(),
            measure_eyelid_gap(landmarks, fit).tolist(),
            strict=True,
        )
    )
