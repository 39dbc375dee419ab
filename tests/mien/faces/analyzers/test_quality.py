import cv2
import numpy as np
import pytest

from mien.faces.analyzers import PoseAngles, assess_quality


def darken_face(crop):
    """Backlight: a dark face in front of a white background."""
    backlit = np.full_like(crop, 255)
    backlit[:, 18:78] = crop[:, 18:78] // 7
    return backlit


def assess(face, yaw=0, pitch=0, occlusion=(0, 0), size=120, filter_crop=np.copy):
    pose = PoseAngles(yaw, pitch, 60)
    return assess_quality(pose, np.array(occlusion), size, filter_crop(face.crop))


def test_clear_face_has_full_quality_at_any_roll(face):
    assert assess(face, yaw=25, pitch=-15) == (1, [])


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"yaw": -60}, ["pose"]),
        ({"pitch": -35}, ["pose"]),
        ({"occlusion": (0.9, 0)}, ["occluded"]),
        ({"occlusion": (0, 0.6)}, ["occluded"]),
        ({"size": 30}, ["small"]),
        ({"filter_crop": lambda crop: crop // 5}, ["dark"]),
        ({"filter_crop": darken_face}, ["dark"]),
        ({"filter_crop": lambda crop: cv2.GaussianBlur(crop, (0, 0), 4)}, ["blurred"]),
        ({"filter_crop": np.zeros_like, "size": 20}, ["small", "dark", "blurred"]),
    ],
)
def test_each_defect_lowers_quality_and_sets_its_flag(face, changes, expected):
    value, flags = assess(face, **changes)
    assert flags == expected
    assert 0 <= value < 0.5
