"""Head pose, gaze, action units, quality and blinks, from the face network's outputs."""

from mien.faces.analyzers.action_units import compute_action_units
from mien.faces.analyzers.blinks import BlinkDetector
from mien.faces.analyzers.eyes import estimate_gaze, measure_eyelid_gap
from mien.faces.analyzers.measurements import FaceMeasurements, measure_faces
from mien.faces.analyzers.pose import PoseAngles, RigidFit, estimate_head_pose, fit_rigid_transform
from mien.faces.analyzers.quality import Quality, assess_quality

__all__ = [
    "BlinkDetector",
    "FaceMeasurements",
    "PoseAngles",
    "Quality",
    "RigidFit",
    "assess_quality",
    "compute_action_units",
    "estimate_gaze",
    "estimate_head_pose",
    "fit_rigid_transform",
    "measure_eyelid_gap",
    "measure_faces",
]
