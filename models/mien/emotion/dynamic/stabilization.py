"""A stabilised 200x200 face crop for MHH, which would count crop jitter as facial motion."""

import cmath
import math

import cv2
import numpy as np

from mien.core.arrays import Array, Image
from mien.core.geometry import OrientedBox
from mien.emotion.dynamic.template import CLOSE_MATCH, Template
from mien.faces import Face
from mien.io.video import Frame
from mien.networks.expression import FER_CROP_SIZE

MHH_CROP_PIXELS = 200
# Finer detail depends on the recording's resolution, and aliases as the face moves.
_BLUR_SIGMA = 1.5
# Limits on the crop's deviation from the landmarks' box. The first two are fractions of its size.
_MAX_OFFSET, _MAX_SIZE_CHANGE, _MAX_ROLL_DEGREES = 0.08, 0.1, 6
# Landmarks that expression hardly moves: eye corners, the nose's ridge, temples and forehead.
_RIGID_LANDMARKS = np.array([33, 133, 362, 263, 168, 6, 197, 195, 5, 127, 356, 234, 454, 10])
_TO_COMPLEX = np.array([1, 1j, 0])


class CropStabilizer:
    """Aligns one track's crops by its rigid landmarks.

    The landmarks' noise is about a pixel of the crop, which MHH would count at every edge, so
    image registration refines the alignment.
    """

    def __init__(self) -> None:
        self.reset_count = 0
        """How often the registration deviated too far from the landmarks and was restarted."""
        self._reference: Face | None = None
        self._previous: tuple[Template, OrientedBox, OrientedBox] | None = None

    def extract_crop(self, frame: Frame, face: Face) -> Image:
        """Return `face` as blurred uint8 (200, 200), in FER2013's framing. Call in frame order."""
        self._reference = self._reference or face
        box = landmark_box = _align_box(self._reference, face)
        region, template = frame.extract_roi(box, FER_CROP_SIZE, 0.9), None
        if self._previous is not None:
            previous_template, previous_box, previous_landmark_box = self._previous
            predicted = np.add(previous_box, landmark_box) - previous_landmark_box
            matched, correlation = previous_template.search_box(
                region, OrientedBox(*predicted.tolist())
            )
            if _has_drifted(matched, landmark_box):
                self.reset_count += 1
                self._reference = face
                box = landmark_box = face.pose
            else:
                box = matched
                template = previous_template if correlation >= CLOSE_MATCH else None
        self._previous = template or Template(region, box), box, landmark_box
        return cv2.GaussianBlur(frame.extract_patch(box, MHH_CROP_PIXELS), (7, 7), _BLUR_SIGMA)


def _align_box(reference: Face, face: Face) -> OrientedBox:
    """Map the box of `reference` by the least-squares similarity from its landmarks to `face`."""
    source, target = _get_rigid_points(reference), _get_rigid_points(face)
    source_mean, target_mean = (sum(x.tolist()) / len(x) for x in (source, target))
    centred = source - source_mean
    factor = complex(np.vdot(centred, target) / np.vdot(centred, centred))
    x, y, size, roll = reference.pose
    centre = target_mean + factor * (complex(x, y) - source_mean)
    rotation = math.degrees(cmath.phase(factor))
    return OrientedBox(centre.real, centre.imag, size * abs(factor), roll + rotation)


def _get_rigid_points(face: Face) -> Array:
    """Return the rigid landmarks as complex numbers, x + iy."""
    return np.asarray(face.landmarks.take(_RIGID_LANDMARKS, axis=0).dot(_TO_COMPLEX))


def _has_drifted(box: OrientedBox, landmark_box: OrientedBox) -> bool:
    return (
        box.get_distance(landmark_box) > _MAX_OFFSET
        or abs(box.size / landmark_box.size - 1) > _MAX_SIZE_CHANGE
        or abs(box.roll - landmark_box.roll) > _MAX_ROLL_DEGREES
    )
