"""Per-frame inputs of the dynamic features, computed only for frames that a step uses."""

import math
from collections.abc import Collection
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from mien.core.arrays import Image
from mien.emotion.dynamic.network_views import NetworkValues, read_network_values
from mien.emotion.dynamic.schema import FeatureRecipe, ViewName
from mien.emotion.dynamic.stabilization import MHH_CROP_PIXELS, CropStabilizer
from mien.faces import Face
from mien.features.lbp import lbp_histogram
from mien.io.video import Frame

# Expression changes slowly, and a stored network costs more than all other features together.
_NETWORK_SAMPLES_PER_SECOND = 8


class FrameSample(NamedTuple):
    """The feature inputs of one track in one frame."""

    time: float
    histogram: NDArray[np.float64] | None
    """(256,) LBP counts of the whole frame. None if `lbp_mcf` is not used."""
    mhh_crop: Image | None
    """uint8 (200, 200). None if `mhh_eoh` is not used."""
    network_values: NetworkValues
    """Empty if no view of the network is used."""
    reset_count: int
    """Two samples' crops are aligned only if they have the same value."""

    def interpolate(self, later: FrameSample, time: float) -> FrameSample:
        """Return the linear interpolation between this sample and `later`, at `time` seconds."""
        fraction = min((time - self.time) / (later.time - self.time), 1)
        histogram, crop = later.histogram, later.mhh_crop
        # LBP is not linear in the pixels, so the histograms themselves are interpolated.
        if histogram is not None and self.histogram is not None:
            histogram = self.histogram + fraction * (histogram - self.histogram)
        if crop is not None and self.mhh_crop is not None:
            crop = cv2.addWeighted(self.mhh_crop, 1 - fraction, crop, fraction, 0)
        return later._replace(histogram=histogram, mhh_crop=crop)


class ScaledFrameCache:
    """One frame's grey images and LBP histograms by size, shared by all of its faces."""

    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        self._by_pixel_count: dict[int, tuple[Image, NDArray[np.float64]]] = {}

    def get_scaled(self, recipe: FeatureRecipe) -> tuple[Image, NDArray[np.float64]]:
        """Return the grey frame with the pixel count of `recipe`, and its LBP histogram."""
        frame, pixel_count = self.frame, recipe.width * recipe.height
        if pixel_count not in self._by_pixel_count:
            scale = math.sqrt(pixel_count / (frame.width * frame.height))
            size = max(round(frame.width * scale), 3), max(round(frame.height * scale), 3)
            grey = frame.to_grey(size)
            self._by_pixel_count[pixel_count] = grey, lbp_histogram(grey).astype(np.float64)
        return self._by_pixel_count[pixel_count]


class TrackSampler:
    """Takes samples of one track, for `view_names`. `network` computes the network's views."""

    def __init__(self, view_names: Collection[ViewName], network: bytes | None) -> None:
        self._view_names, self._network, self._stabilizer = view_names, network, CropStabilizer()
        self._crop, self._crop_frame_index = np.zeros(0, np.uint8), -1
        self._network_values: NetworkValues = {}
        self._network_time = -math.inf

    def take_sample(
        self, cache: ScaledFrameCache, face: Face, recipe: FeatureRecipe
    ) -> FrameSample:
        frame = cache.frame
        histogram = cache.get_scaled(recipe)[1] if "lbp_mcf" in self._view_names else None
        crop = self._get_crop(cache, face, recipe) if "mhh_eoh" in self._view_names else None
        if self._network and frame.time - self._network_time >= 1 / _NETWORK_SAMPLES_PER_SECOND:
            values = read_network_values(self._network, frame, face)
            self._network_values = {
                name: x for name, x in values.items() if name in self._view_names
            }
            self._network_time = frame.time
        reset_count = self._stabilizer.reset_count
        return FrameSample(frame.time, histogram, crop, self._network_values, reset_count)

    def _get_crop(self, cache: ScaledFrameCache, face: Face, recipe: FeatureRecipe) -> Image:
        if recipe.region == "frame":
            return _resize_for_mhh(cache.get_scaled(recipe)[0])
        if self._crop_frame_index != cache.frame.index:
            self._crop = self._stabilizer.extract_crop(cache.frame, face)
            self._crop_frame_index = cache.frame.index
        return self._crop


def _resize_for_mhh(grey: Image) -> Image:
    if max(grey.shape) > 2 * MHH_CROP_PIXELS:
        # Bilinear downscaling aliases beyond a factor of 2, and area scaling is fast only at 2.
        grey = cv2.resize(grey, (2 * MHH_CROP_PIXELS, 2 * MHH_CROP_PIXELS))
    return cv2.resize(grey, (MHH_CROP_PIXELS, MHH_CROP_PIXELS))
