"""Localisation of the nose and the forehead within a detected head."""

from itertools import product

import cv2
import numpy as np

from mien.core.arrays import Array
from mien.core.geometry import OrientedBox
from mien.faces.thermal.patch import (
    FACE_HEIGHT,
    FACE_PIXELS,
    NOSE_OFFSET,
    PATCH_X,
    PATCH_Y,
    FaceRegion,
    create_ellipse_mask,
)

NOSE_SIZE = (0.16, 0.16)
# The nose may be a few pixels wide, so it is sampled at and around its estimated position.
NOSE_CANDIDATE_OFFSETS = ((0.0, 0.0), (0.0, -0.08), (0.0, 0.08), (-0.06, 0.0), (0.06, 0.0))
# Covers the whole nose, so that nasal cooling affects neither tracking nor frame rejection.
NOSE_AREA_MASK = create_ellipse_mask(0, -0.03, 0.5, 0.6)
SKIN_MASK = create_ellipse_mask(0, -NOSE_OFFSET, 0.9, 0.9 * FACE_HEIGHT)
FOREHEAD_SIZE = (0.34, 0.14)
_NOSE_BELOW_GLASSES = 0.24


def measure_skin_contrast(patch: Array) -> tuple[float, float]:
    """Return the value of bare skin in a face patch, and its contrast with the background."""
    skin = float(np.percentile(patch[SKIN_MASK], 70))
    return skin, max(skin - float(np.percentile(patch, 10)), 1e-6)


def locate_nose(region: FaceRegion, head: OrientedBox) -> OrientedBox:
    """Return the pose of the face in `head`, centred on the nose and aligned with its roll."""
    glasses = _find_glasses(region, head)
    if glasses:
        pose = glasses.transform(0, _NOSE_BELOW_GLASSES)
        normalized = _extract_normalized_patch(region, pose)
        nose_score, prior = _compute_cheek_contrast(normalized), _create_gaussian_prior(0.06, 0.07)
    else:
        pose = _align_to_midline(region, head)
        normalized = _extract_normalized_patch(region, pose)
        # The inner corners of the eyes, above the nose, are the warmest skin of the face.
        eye_corners = (
            _shift_image(normalized, 0.07, 0.23) + _shift_image(normalized, -0.07, 0.23)
        ) / 2
        nose_score = _compute_cheek_contrast(normalized) + 0.6 * (
            eye_corners.clip(max=0.3) - normalized.clip(-0.4)
        )
        on_skin = (eye_corners > -0.15) & (normalized + _compute_cheek_contrast(normalized) > -0.45)
        nose_score, prior = nose_score * on_skin, _create_gaussian_prior(0.06, 0.22)
    # Where the nose has little contrast, the position prior dominates.
    best_index = np.argmax(prior * (0.06 + nose_score.clip(0, 0.6)) * (abs(PATCH_Y + 0.1) < 0.3))
    if nose_score.flat[best_index] > 0.06:
        distance = np.hypot(
            2 * (PATCH_X - PATCH_X.flat[best_index]), PATCH_Y - PATCH_Y.flat[best_index]
        )
        best_index = np.argmin(
            np.where(distance < 0.12, cv2.blur(normalized, (5, 5)) + 2 * distance**2, np.inf)
        )
    return pose.transform(float(PATCH_X.flat[best_index]), float(PATCH_Y.flat[best_index]))


def locate_forehead(patch: Array) -> float:
    """Return the y offset from the nose, in face widths, of the warmest uniform forehead skin."""
    _, contrast = measure_skin_contrast(patch)

    def score_offset(y_offset: float) -> float:
        skin = patch[create_ellipse_mask(0, y_offset, *np.multiply(FOREHEAD_SIZE, 1.3))]
        return float((skin.mean() - skin.std()) / contrast - 2.5 * (y_offset + 0.54) ** 2)

    return max((hundredths / 100 for hundredths in range(-76, -27, 2)), key=score_offset)


def _align_to_midline(region: FaceRegion, head: OrientedBox) -> OrientedBox:
    """Return `head` with the shift and roll that maximise the face's mirror symmetry."""

    def score_symmetry(adjustment: tuple[float, float]) -> float:
        patch = region.extract_patch(head.transform(adjustment[0], 0, roll=adjustment[1]))
        values, mirrored = patch[SKIN_MASK] - patch[SKIN_MASK].mean(), patch[:, ::-1][SKIN_MASK]
        correlation = values @ (mirrored - mirrored.mean()) / (values @ values + 1e-12)
        return float(correlation - 2 * adjustment[0] ** 2 - (adjustment[1] / 80) ** 2)

    shift, roll = max(product(np.linspace(-0.2, 0.2, 11), range(-24, 25, 6)), key=score_symmetry)
    refinements = product(shift + np.array([-0.02, 0, 0.02]), roll + np.array([-2, 0, 2]))
    shift, roll = max(refinements, key=score_symmetry)
    return head.transform(float(shift), 0, roll=float(roll))


def _extract_normalized_patch(region: FaceRegion, pose: OrientedBox) -> Array:
    """Return the smoothed face patch, scaled so that skin is 0 and the background is -1."""
    patch = region.extract_patch(pose)
    skin, contrast = measure_skin_contrast(patch)
    return cv2.GaussianBlur((patch - skin) / contrast, (0, 0), 0.04 * FACE_PIXELS)


def _compute_cheek_contrast(normalized: Array) -> Array:
    """Return how much cooler each pixel is than both sides: high for a nose, low for a mouth."""
    return np.asarray(
        np.minimum(_shift_image(normalized, 0.19, 0), _shift_image(normalized, -0.19, 0))
        - normalized
    )


def _find_glasses(region: FaceRegion, head: OrientedBox) -> OrientedBox | None:
    """Return the pose midway between two cold lenses with warm skin above and below, or None."""
    search_mask = (abs(PATCH_X) < 0.3) & (abs(PATCH_Y + 0.2) < 0.3)
    candidates = []
    for roll in range(-24, 25, 6):
        pose = head.transform(0, 0, roll=roll)
        normalized = _extract_normalized_patch(region, pose)
        lens_contrast = (
            np.minimum(_shift_image(normalized, 0, 0.2), _shift_image(normalized, 0, -0.2))
            - normalized
        )
        # The bridge is thinner than the lenses, which locates the midpoint.
        pair_contrast = np.min(
            [_shift_image(lens_contrast, x, 0) for x in (-0.21, -0.13, 0.13, 0.21)], axis=0
        )
        # Glasses pushed up on to the hair or a cap have no bare skin above them.
        has_skin_above = (
            np.minimum(_shift_image(normalized, 0.1, 0.22), _shift_image(normalized, -0.1, 0.22))
            > -0.25
        )
        score = np.where(
            search_mask & has_skin_above & (pair_contrast > 0.25),
            pair_contrast - 0.4 * lens_contrast.clip(0) - abs(roll) / 300,
            -1,
        )
        best_index = score.argmax()
        candidates.append(
            (
                score.flat[best_index],
                pose.transform(float(PATCH_X.flat[best_index]), float(PATCH_Y.flat[best_index])),
            )
        )
    score, pose = max(candidates)
    return pose if score > -1 else None


def _shift_image(image: Array, x_offset: float, y_offset: float) -> Array:
    return np.roll(
        image, (round(y_offset * FACE_PIXELS), round(x_offset * FACE_PIXELS)), axis=(0, 1)
    )


def _create_gaussian_prior(width: float, height: float) -> Array:
    return np.asarray(np.exp(-0.5 * ((PATCH_X / width) ** 2 + (PATCH_Y / height) ** 2)))
