"""How well a face can be read, and why not."""

from typing import NamedTuple

import cv2
import numpy as np

from mien.core.arrays import Array, Image
from mien.core.mesh import QualityFlag
from mien.faces.analyzers.pose import PoseAngles

# It excludes the background, which is bright behind a backlit face.
_INNER_FACE = np.s_[24:80, 24:72]


class Quality(NamedTuple):
    value: float
    """From 0 to 1. It is under 0.5 exactly when there is a flag."""
    flags: list[QualityFlag]


def assess_quality(pose: PoseAngles, occlusion: Array, roi_size: float, crop: Image) -> Quality:
    """Rate one face by the lowest of five factors, and flag each that is under 0.5.

    Parameters
    ----------
    pose
        The head pose.
    occlusion : (2,) array
        The probabilities that the mouth and the eyes are covered.
    roi_size
        The side of the square around the landmarks, in displayed pixels.
    crop : (96, 96) uint8 array
        The grey pixels of that square.
    """
    brightness, sharpness = measure_appearance(crop)
    factors: dict[QualityFlag, float] = {
        "pose": min(_compute_ramp(abs(pose.yaw), 70, 30), _compute_ramp(abs(pose.pitch), 38, 18)),
        "occluded": 1 - max(occlusion.tolist()),
        "small": _compute_ramp(roi_size, 16, 56),
        "dark": _compute_ramp(brightness, 26, 86),
        "blurred": _compute_ramp(sharpness, 0.2, 0.6),
    }
    return Quality(min(factors.values()), [flag for flag in factors if factors[flag] < 0.5])


def measure_appearance(crop: Image) -> tuple[float, float]:
    """Return the brightness and the sharpness of the eyes, nose and mouth in a (96, 96) `crop`.

    Brightness is the 95th percentile in grey levels, because highlights depend less on skin tone
    than the mean does. Sharpness is the standard deviation of the Laplacian over the pixels'.
    """
    centre = cv2.resize(crop[_INNER_FACE], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    rank = centre.size * 95 // 100
    contrast = cv2.meanStdDev(centre)[1].item()
    detail = cv2.meanStdDev(cv2.Laplacian(centre, cv2.CV_16S))[1].item()
    levels = centre.ravel()
    levels.partition(rank)
    return float(levels[rank]), detail / max(contrast, 1)


def _compute_ramp(value: float, zero_at: float, one_at: float) -> float:
    return min(max((value - zero_at) / (one_at - zero_at), 0.0), 1.0)
