"""A coarse description of a person within one recording. This is not face recognition.

It holds the colours of skin, hair and clothing, six proportions of the face, and the head's
brightness at 12x12 pixels. It depends on the lighting and the clothes, and no result contains it.
"""

import math
from weakref import WeakKeyDictionary

import cv2
import numpy as np
from numpy.typing import ArrayLike

from mien.core.arrays import Array, Image
from mien.core.geometry import OrientedBox
from mien.faces.face import Floats
from mien.io.video import Frame

Appearance = Floats
"""A flat vector of finite values. `tolist()` serialises it, and lists are accepted as input."""

SAME_PERSON_DISTANCE = 0.8
"""Below this result of `match_appearances`, two tracks are one person wherever they appear."""

_SKIN = (50, 280, 151, 5, 205, 425)
_BROWS_AND_BEARD = (105, 334, 107, 336, 164, 199, 118, 347, 168, 172, 397)
_HAIR_TOP, _HAIR_SIDES = (10, 67, 297, 54, 284), (127, 356, 58, 288, 234, 454)
_CHIN = 152
# In ROI sizes from the chin, along the image's axes, because the torso does not roll with the head.
_CLOTHING_OFFSETS = np.array(
    [[0, -0.4, 0.4, -0.25, 0.25, -0.6, 0.6, 0, -0.4, 0.4],
     [0.4, 0.3, 0.3, 0.55, 0.55, 0.55, 0.55, 0.8, 0.85, 0.85]]
).T  # fmt: skip
_REGIONS = (_SKIN, _BROWS_AND_BEARD, _HAIR_TOP, _HAIR_SIDES, (_CHIN,) * len(_CLOTHING_OFFSETS))
_REGION_SIZES = [len(region) for region in _REGIONS]
_REGION_STARTS = np.cumsum([0, *_REGION_SIZES[:-1]])
_SAMPLED_LANDMARKS = np.concatenate(_REGIONS)
# Hair is sampled outside the face's outline, at these multiples of the distance from the centre.
_RADIAL_FACTORS = np.repeat([1, 1, 1.4, 1.2, 1], _REGION_SIZES)[:, None]
# The ends of each measured distance. The first is the unit of the others.
_SEGMENTS = np.array(
    [(33, 263), (234, 454), (168, 2), (98, 327), (133, 362), (172, 397), (10, 168)]
)
_COLOUR_ROI_PIXELS, _PATTERN_PIXELS = 20, 12
# Each colour is the mean over these offsets, in ROI sizes, so that patterns do not alias.
_TAP_OFFSETS = np.mgrid[-0.06:0.06:3j, -0.06:0.06:3j].reshape(2, -1, 1).transpose(1, 2, 0)
# Added before the logarithm, so that noise in the shadows has little effect.
_BLACK_OFFSET = 20.0

_COLOURS = slice(1, 1 + 3 * len(_SAMPLED_LANDMARKS))
_SHAPE = slice(_COLOURS.stop, _COLOURS.stop + len(_SEGMENTS) - 1)
_PATTERN = slice(_SHAPE.stop, None)
# The upper quartile of each difference between two views of one person; by region for colours.
_BRIGHTNESS_SCALES = np.array([0.09, 0.08, 0.19, 0.14, 0.17])
_HUE_SCALES = np.array([0.035, 0.04, 0.055, 0.065, 0.08])
_SHAPE_SCALE, _PATTERN_SCALE = 0.03, 0.63
_PATTERN_WEIGHT = 0.3
_MAX_TERM = 5
# Smaller faces lose detail, and so resemble each other.
_DETAILED_ROI_PIXELS = 64
# In ROI sizes from the ROI's centre: the shoulders and the chest, with their outline.
_TORSO_OFFSETS = np.mgrid[-1.2:1.2:9j, 0.8:1.8:5j].reshape(2, -1).T
_MAX_TORSO_CHANGE = 0.19

# The faces of a frame share its conversions, by scale.
_colour_images: WeakKeyDictionary[Frame, dict[float, Image]] = WeakKeyDictionary()


class Torso:
    """The colours below a face, at fixed image coordinates. They persist while the head moves."""

    def __init__(self, frame: Frame, roi: OrientedBox) -> None:
        self.roi = roi
        self._points = roi[:2] + roi.size * _TORSO_OFFSETS
        self._colours = _sample_colours(frame, self._points, roi.size)

    def is_unchanged(self, frame: Frame) -> bool:
        """Return whether `frame` has the same colours there. False if most are out of view."""
        colours = _sample_colours(frame, self._points, self.roi.size)
        is_visible = (colours[:, 0] > 0) & (self._colours[:, 0] > 0)
        if is_visible.mean() < 0.3:
            return False
        differences = (colours - self._colours)[is_visible]
        change = np.linalg.norm(differences, axis=1).mean()
        return bool(change < _MAX_TORSO_CHANGE)


def measure_appearance(frame: Frame, roi: OrientedBox, landmarks: Floats) -> Appearance:
    """Describe the person whose face has `roi` and the (478, 3) `landmarks` in `frame`."""
    lengths = np.linalg.norm(landmarks[_SEGMENTS[:, 0]] - landmarks[_SEGMENTS[:, 1]], axis=1)
    shape = np.log(lengths[1:] + 1e-3) - math.log(lengths[0] + 1e-3)
    points = (landmarks[_SAMPLED_LANDMARKS, :2] - roi[:2]) * _RADIAL_FACTORS + roi[:2]
    points[-len(_CLOTHING_OFFSETS) :] += _CLOTHING_OFFSETS * roi.size
    colours = _sample_colours(frame, points, roi.size).ravel()
    return np.concatenate([[roi.size], colours, shape, _measure_pattern(frame, roi)], dtype="f4")


def compute_appearance_distances(appearance: Appearance, gallery: ArrayLike) -> Array:
    """Return the (n,) distances from `appearance` to each of the n appearances in `gallery`.

    Two views of one person are typically 0.6 apart, and two people in one setting about 2.
    """
    others = np.asarray(gallery)
    own_colours = appearance[_COLOURS].reshape(-1, 3)
    colours = others[:, _COLOURS].reshape(len(others), -1, 3)
    is_visible = (colours[..., 0] > 0) & (own_colours[:, 0] > 0)
    differences = (colours - own_colours) * is_visible[..., None]
    # Brows and beard count relative to the skin.
    skin, brows_and_beard = slice(*_REGION_STARTS[:2]), slice(*_REGION_STARTS[1:3])
    differences[:, brows_and_beard] -= differences[:, skin].mean(axis=1, keepdims=True)
    counts = np.add.reduceat(is_visible, _REGION_STARTS, axis=1, dtype=int)
    total = np.zeros(len(others))
    for errors, scales in (
        (np.abs(differences[..., 0]), _BRIGHTNESS_SCALES),
        (np.hypot(differences[..., 1], differences[..., 2]), _HUE_SCALES),
    ):
        means = np.add.reduceat(errors * is_visible, _REGION_STARTS, axis=1) / counts.clip(1)
        total += (np.minimum(means / scales, _MAX_TERM) ** 2).sum(axis=1)
    shape = np.abs(others[:, _SHAPE] - appearance[_SHAPE]).mean(axis=1) / _SHAPE_SCALE
    mean_square = (total + np.minimum(shape, _MAX_TERM) ** 2) / (2 * (counts > 0).sum(axis=1) + 1)
    pattern = ((others[:, _PATTERN] - appearance[_PATTERN]) ** 2).sum(axis=1) / _PATTERN_SCALE**2
    return np.asarray(np.sqrt((1 - _PATTERN_WEIGHT) * mean_square + _PATTERN_WEIGHT * pattern))


def match_appearances(first: ArrayLike, second: ArrayLike) -> float:
    """Return the distance between two tracks, for comparison with `SAME_PERSON_DISTANCE`.

    Parameters
    ----------
    first, second : (n, d) array or nested lists
        Each track's appearances, from `FaceTracker.get_appearances`.

    Returns
    -------
    float
        The smallest distance between their views, increased for small faces. Infinite if either
        track has no view.
    """
    views, gallery = np.asarray(first, np.float32), np.asarray(second, np.float32)
    if not views.size or not gallery.size:
        return math.inf
    smallest = math.inf
    for view in views:
        shortfall = _DETAILED_ROI_PIXELS / np.minimum(gallery[:, 0], view[0])
        distances = compute_appearance_distances(view, gallery) * np.sqrt(shortfall.clip(1))
        smallest = min(smallest, float(distances.min()))
    return smallest


def _sample_colours(frame: Frame, points: Array, roi_size: float) -> Array:
    """Return (n, 3): log brightness, log red/green and log blue/green. 0 outside the image."""
    # A power of two, so that the converter is rarely set up for a new size.
    scale = 2.0 ** min(round(math.log2(_COLOUR_ROI_PIXELS / roi_size)), 0)
    images = _colour_images.setdefault(frame, {})
    if scale not in images:
        images[scale] = frame.to_bgr(frame.get_scaled_size(scale))
    coordinates = ((points + roi_size * _TAP_OFFSETS) * scale - 0.5).astype(np.float32)
    x, y = coordinates[..., 0], coordinates[..., 1]
    pixels = cv2.remap(images[scale], x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    colours = np.log(pixels + _BLACK_OFFSET).mean(axis=0) @ [
        [1 / 3, 0, 1],
        [1 / 3, -1, -1],
        [1 / 3, 1, 0],
    ]
    is_inside = ((points >= 0) & (points <= (frame.width, frame.height))).all(axis=1)
    return np.asarray(colours * is_inside[:, None])


def _measure_pattern(frame: Frame, roi: OrientedBox) -> Array:
    """Return the head's local contrast as a unit vector. Folding it cancels side lighting."""
    head = np.log(
        frame.extract_patch(roi.transform(0, -0.15, 1.5), _PATTERN_PIXELS) + _BLACK_OFFSET
    )
    contrast = head - cv2.GaussianBlur(head, (0, 0), 2)
    folded = (contrast + contrast[:, ::-1])[:, : _PATTERN_PIXELS // 2].ravel()
    return np.asarray(folded / (np.linalg.norm(folded) + 1e-6))
