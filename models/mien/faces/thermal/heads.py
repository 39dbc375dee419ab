"""Head detection in a thermal frame, by matching a warm ellipse on a cooler background.

Detectors trained on photographs perform poorly here, and the hottest object is often a cup or a
blackbody reference.
"""

from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from mien.core.arrays import Array
from mien.core.geometry import OrientedBox
from mien.faces.thermal.defects import repair_defective_pixels
from mien.faces.thermal.patch import (
    FACE_HEIGHT,
    NOSE_OFFSET,
    PATCH_X,
    PATCH_Y,
    FaceRegion,
    create_ellipse_mask,
)
from mien.io.thermal.frame import ThermalFrame

MIN_FACE_PIXELS = 17
_KERNEL_FACE_PIXELS = 12
_SCALE_FACTOR = 1.12
_MIN_SCORE = 0.8

_X, _Y = np.meshgrid(
    np.arange(-9, 10) / _KERNEL_FACE_PIXELS, np.arange(-11, 12) / _KERNEL_FACE_PIXELS
)
_RADIUS = 2 * np.hypot(_X, _Y / FACE_HEIGHT)
_ELLIPSE_COVERAGE = np.clip(0.5 + (1 - _RADIUS) * _KERNEL_FACE_PIXELS / 2, 0, 1)
# The neck and shoulders are warm too, so the bottom of the surround is excluded.
_KERNEL_SUPPORT = ((_RADIUS < 1) | ((_RADIUS < 1.5) & (_Y < 0.4))).astype(np.float32)
_MEAN_KERNEL = _KERNEL_SUPPORT / _KERNEL_SUPPORT.sum()
_ELLIPSE_KERNEL = _KERNEL_SUPPORT * (_ELLIPSE_COVERAGE - (_ELLIPSE_COVERAGE * _MEAN_KERNEL).sum())
_ELLIPSE_KERNEL = (
    _ELLIPSE_KERNEL / np.sqrt((_ELLIPSE_KERNEL**2).sum() * _KERNEL_SUPPORT.sum())
).astype(np.float32)

_FACE_MASK = create_ellipse_mask(0, -NOSE_OFFSET, 0.9, 0.9 * FACE_HEIGHT)
_CORE_MASK = create_ellipse_mask(0, -NOSE_OFFSET, 0.6, 0.6 * FACE_HEIGHT)
_BACKGROUND_MASK = ~create_ellipse_mask(0, -NOSE_OFFSET, 1.12, 1.12 * FACE_HEIGHT) & (
    PATCH_Y < 0.15
)
_SIDE_MASKS = [_BACKGROUND_MASK & (PATCH_Y > -0.6) & (side * PATCH_X > 0) for side in (-1, 1)]
_TOP_MASK = _BACKGROUND_MASK & (PATCH_Y < -0.6) & (abs(PATCH_X) < 0.4)
_NECK_MASK = (PATCH_Y > 0.55) & (abs(PATCH_X) < 0.3)
_GLASSES_CLOSING_KERNEL = np.ones((15, 1), np.uint8)
_QUADRATIC_BASIS = np.linalg.qr(
    np.stack(
        [(PATCH_X**i * PATCH_Y**j)[_CORE_MASK] for i in range(3) for j in range(3 - i)], axis=1
    )
)[0]


class HeadDetection(NamedTuple):
    pose: OrientedBox
    """Centred on the nose position of an average face."""
    score: float
    """The correlation with a warm ellipse, from -1 to 1."""


def detect_heads(frame: ThermalFrame) -> list[HeadDetection]:
    """Return the heads in `frame`, ordered by size and score, the most probable subject first."""
    stride = max(max(frame.width, frame.height) // 200, 1)
    values = repair_defective_pixels(frame.convert_region(*[slice(None, None, stride)] * 2).values)[
        0
    ]
    cold, upper_quartile, *upper_percentiles = np.percentile(
        values[::2, ::2], [2, 75, 99.5, 94, 86]
    ).tolist()
    # An object much hotter than skin lowers the score of a nearby head, so also clip below it.
    ceilings = upper_percentiles[:1] + [
        low for high, low in pairwise(upper_percentiles) if high - cold > 3 * (low - cold)
    ]
    candidates = []
    for ceiling in [ceiling for ceiling in ceilings if ceiling > cold]:
        image = ((values - cold) / (ceiling - cold)).clip(0, 1).astype(np.float32)
        width = max(MIN_FACE_PIXELS / stride, max(image.shape) / 16)
        while width < 0.95 * min(image.shape):
            candidates += _match_ellipses(image, width, stride)
            width *= _SCALE_FACTOR
    heads: list[HeadDetection] = []
    for head in sorted(candidates, key=lambda head: -head.score * head.pose.size**0.05)[:40]:
        is_distinct = all(head.pose.get_distance(other.pose) > 0.9 for other in heads)
        if is_distinct and _is_head(frame, head.pose, upper_quartile):
            heads.append(head._replace(pose=_shrink_to_cheeks(frame, head.pose)))
    return sorted(heads, key=lambda head: -(head.score**2) * head.pose.size)


def _match_ellipses(image: Array, width: float, stride: int) -> list[HeadDetection]:
    """Return the local maxima of the correlation with an ellipse of `width` pixels."""
    size = (
        round(image.shape[1] * _KERNEL_FACE_PIXELS / width),
        round(image.shape[0] * _KERNEL_FACE_PIXELS / width),
    )
    resized = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    # Glasses are at room temperature. A vertical closing fills them and preserves the outline.
    resized = cv2.morphologyEx(resized, cv2.MORPH_CLOSE, np.ones((5, 1), np.uint8))
    # A cold row of padding lets a head match when the top of the frame crops it.
    resized = np.vstack([np.zeros_like(resized[:1]), resized])
    mean, mean_square, response = (
        cv2.filter2D(layer, -1, kernel, borderType=cv2.BORDER_REPLICATE)[1:]
        for layer, kernel in (
            (resized, _MEAN_KERNEL),
            (resized * resized, _MEAN_KERNEL),
            (resized, _ELLIPSE_KERNEL),
        )
    )
    score = response / np.sqrt(np.maximum(mean_square - mean * mean, 0.002))
    score[: round(_KERNEL_FACE_PIXELS * FACE_HEIGHT / 2)] -= 0.05
    # At low resolution, folds in clothing also match, so small candidates need a higher score.
    min_score = _MIN_SCORE + 0.07 * (width * stride < 1.4 * MIN_FACE_PIXELS)
    peaks = np.argwhere(
        (score > min_score) & (score == cv2.dilate(score, np.ones((7, 7), np.uint8)))
    )
    x_scale, y_scale = stride * image.shape[1] / size[0], stride * image.shape[0] / size[1]
    return [
        HeadDetection(
            OrientedBox((x + 0.5) * x_scale, (y + 0.5) * y_scale, width * stride).transform(
                0, NOSE_OFFSET
            ),
            float(score[y, x]),
        )
        for y, x in peaks.tolist()
    ]


def _is_head(frame: ThermalFrame, pose: OrientedBox, upper_quartile: float) -> bool:
    """Return whether a candidate has the contrast, texture and outline of a head."""
    margin = 0.4 * pose.size
    if not (margin < pose.x < frame.width - margin and pose.y < frame.height - margin):
        return False
    patch = cv2.GaussianBlur(FaceRegion(frame, pose).extract_patch(pose), (0, 0), 1.2)
    skin, warmest = np.percentile(patch[_FACE_MASK], [70, 98]).tolist()
    is_crown_visible = pose.y > pose.size
    backgrounds = [
        float(np.median(patch[mask])) for mask in [*_SIDE_MASKS, _TOP_MASK][: 2 + is_crown_visible]
    ]
    contrast = skin - min(backgrounds)
    has_contrast = skin > upper_quartile and skin - max(backgrounds) > 0.55 * abs(contrast)
    if not has_contrast or warmest - skin > 0.55 * contrast:
        return False
    core = (patch[_CORE_MASK] - skin) / contrast
    texture = (core - _QUADRATIC_BASIS @ (_QUADRATIC_BASIS.T @ core)).std()
    has_neck = np.percentile(patch[_NECK_MASK], 70) - min(backgrounds) > 0.2 * contrast
    outline = _find_largest_component(patch > warmest - (warmest - min(backgrounds)) / 2)
    widths = outline.sum(axis=1)[outline.any(axis=1)]
    max_width = widths[: max(len(widths) * 2 // 3, 1)].max()
    is_tall, is_domed = len(widths) > 1.15 * max_width, widths[max_width // 10] < 0.8 * max_width
    # Discs, cups and screens are smooth inside. A low-texture face needs a head's outline.
    if is_tall:
        return bool(texture > (0.01 if is_domed else 0.06 if has_neck else np.inf))
    interior = cv2.erode(outline, np.ones((13, 13), np.uint8)) > 0
    return bool(has_neck and interior.sum() > 50 and patch[interior].std() > 0.12 * contrast)


def _shrink_to_cheeks(frame: ThermalFrame, pose: OrientedBox) -> OrientedBox:
    """Shrink an ellipse that includes a collar or a neighbour to the cheeks; its top is fixed."""
    patch = cv2.morphologyEx(
        FaceRegion(frame, pose).extract_patch(pose), cv2.MORPH_CLOSE, _GLASSES_CLOSING_KERNEL
    )
    profile = np.percentile(patch[abs(PATCH_Y[:, 0] + 0.28) < 0.2], 30, axis=0)
    cold = profile < (np.median(profile[abs(PATCH_X[0]) < 0.2]) + profile.min()) / 2
    left = PATCH_X[0][cold & (PATCH_X[0] < -0.2)].max(initial=-0.6)
    right = PATCH_X[0][cold & (PATCH_X[0] > 0.2)].min(initial=0.6)
    scale = float(right - left) / 0.92
    if not 0.6 < scale < 0.88:
        return pose
    return pose.transform(
        float(left + right) / 2, (scale - 1) * (NOSE_OFFSET + FACE_HEIGHT / 2), scale
    )


def _find_largest_component(mask: Array) -> Array:
    """Return the largest connected component of a mask, after closing the gaps left by glasses."""
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(
        cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_CLOSE, _GLASSES_CLOSING_KERNEL)
    )
    return np.asarray(labels == 1 + statistics[1:, cv2.CC_STAT_AREA].argmax(), np.uint8)
