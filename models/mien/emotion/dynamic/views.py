"""Streaming extraction of each track's views (feature vectors).

A step is the transition between two consecutive samples at a recipe's frame rate.
"""

import math
from collections import deque
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from mien.emotion.dynamic.network_views import compute_network_view
from mien.emotion.dynamic.sampling import FrameSample, ScaledFrameCache, TrackSampler
from mien.emotion.dynamic.schema import RATE_TOLERANCE, FeatureRecipe, ViewName
from mien.emotion.dynamic.stabilization import MHH_CROP_PIXELS
from mien.faces import Face
from mien.features.lbp import classify_changes
from mien.features.motion import EOH_PIXELS, MAX_RUN_LENGTH, MotionRunCounter, accumulate_runs, eoh
from mien.io.video import Frame

Views = dict[ViewName, NDArray[np.float64]]
_Step = dict[ViewName, NDArray[np.float32]]

# Motion is not measured across a longer absence of a track.
_MAX_GAP_SECONDS = 1.05


class ViewAccumulator:
    """The views of one track under one recipe, over all steps and over a sliding window.

    A step's LBP changes, completed motion runs and network values are additive, so the window is
    updated by adding the newest step and subtracting the oldest.
    """

    def __init__(self, recipe: FeatureRecipe, keep_mhh_images: bool, resample: bool) -> None:
        self.step_count = 0
        shape = MAX_RUN_LENGTH, MHH_CROP_PIXELS, MHH_CROP_PIXELS
        self.mhh_images = np.zeros(shape, np.int32) if keep_mhh_images else None
        self.recipe, self._resample = recipe, resample
        self._total_sums: Views = {}
        self.reset_window()

    def reset_window(self) -> None:
        """Discard all state except the totals, when the track has been absent for too long."""
        self._last_sample: FrameSample | None = None
        self._last_histogram: NDArray[np.float64] | None = None
        self._run_counter: MotionRunCounter | None = None
        self._next_step_time = -math.inf
        self._window_steps: deque[_Step] = deque()
        self._window_sums: Views = {}

    @property
    def window_step_count(self) -> int:
        return len(self._window_steps)

    def compute_track_views(self) -> Views:
        return _compute_views(self._total_sums, self.step_count)

    def compute_window_views(self) -> Views:
        return _compute_views(self._window_sums, self.window_step_count)

    def add_frame(
        self, time: float, gap: float, take_sample: Callable[[FeatureRecipe], FrameSample]
    ) -> None:
        """Add the steps due at a frame at `time` seconds, `gap` seconds after the previous one."""
        period = 1 / self.recipe.rate
        if self._resample and time + min(gap, period) / 2 < self._next_step_time:
            return
        previous, sample = self._last_sample, take_sample(self.recipe)
        if previous is None or previous.reset_count != sample.reset_count:
            self._last_histogram = sample.histogram
            if sample.mhh_crop is not None:
                self._run_counter = MotionRunCounter(sample.mhh_crop, self.recipe.threshold)
            self._next_step_time = time + period
        elif self._resample and gap > RATE_TOLERANCE * period:
            while self._next_step_time < time + period / 4:
                self._add_step(previous.interpolate(sample, self._next_step_time))
                self._next_step_time += period
        else:
            self._add_step(sample)
            self._next_step_time = max(self._next_step_time + period, time + period / 2)
        self._last_sample = sample

    def _add_step(self, sample: FrameSample) -> None:
        step = self._measure_step(sample)
        self.step_count += 1
        self._window_steps.append(step)
        for sums in (self._total_sums, self._window_sums):
            for name, values in step.items():
                if name not in sums:
                    sums[name] = np.zeros(values.shape)
                sums[name] += values
        if len(self._window_steps) > self.recipe.window_step_count:
            for name, values in self._window_steps.popleft().items():
                self._window_sums[name] -= values

    def _measure_step(self, sample: FrameSample) -> _Step:
        step: _Step = {}
        if sample.histogram is not None and self._last_histogram is not None:
            changes = classify_changes(self._last_histogram, sample.histogram, self.recipe.delta)
            step["lbp_mcf"] = changes.ravel().astype(np.float32)
            self._last_histogram = sample.histogram
        if sample.mhh_crop is not None and self._run_counter:
            completed_runs = self._run_counter.add_frame(sample.mhh_crop)
            step["mhh_eoh"] = np.zeros((MAX_RUN_LENGTH, EOH_PIXELS, EOH_PIXELS), np.float32)
            accumulate_runs(completed_runs, step["mhh_eoh"])
            if self.mhh_images is not None:
                accumulate_runs(completed_runs, self.mhh_images)
        return step | sample.network_values


class ViewExtractor:
    """Accumulates the views of every track under each of several recipes.

    Parameters
    ----------
    recipes : sequence of FeatureRecipe
    network : bytes, optional
        The ONNX network for `NETWORK_VIEWS`. None omits those views.
    view_names : collection of str
        The views to compute. By default all.
    keep_mhh_images : bool
        Also accumulate the (5, 200, 200) MHH images.
    resample : bool
        If False, every frame is one step, and the recipes' rates are ignored.

    Attributes
    ----------
    accumulators : dict
        For each track id, one `ViewAccumulator` per recipe.
    """

    def __init__(
        self,
        recipes: Sequence[FeatureRecipe],
        network: bytes | None = None,
        *,
        view_names: Collection[ViewName] = get_args(ViewName),
        keep_mhh_images: bool = False,
        resample: bool = True,
    ) -> None:
        self.accumulators: dict[int, list[ViewAccumulator]] = {}
        self._accumulator_factories = [
            partial(ViewAccumulator, recipe, keep_mhh_images, resample) for recipe in recipes
        ]
        self._create_sampler = partial(TrackSampler, view_names, network)
        self._active_tracks: dict[int, tuple[float, TrackSampler]] = {}

    def add_frame(self, frame: Frame, faces: list[Face]) -> None:
        """Update the tracks of `faces`. Frames must arrive in time order."""
        for track, (last_time, _) in list(self._active_tracks.items()):
            if frame.time - last_time > _MAX_GAP_SECONDS:
                del self._active_tracks[track]
                for accumulator in self.accumulators[track]:
                    accumulator.reset_window()
        cache = ScaledFrameCache(frame)
        for face in faces:
            track = face.track
            if track not in self.accumulators:
                self.accumulators[track] = [create() for create in self._accumulator_factories]
            last_time, sampler = self._active_tracks.get(track) or (0, self._create_sampler())
            self._active_tracks[track] = frame.time, sampler
            take_sample = partial(sampler.take_sample, cache, face)
            for accumulator in self.accumulators[track]:
                accumulator.add_frame(frame.time, frame.time - last_time, take_sample)


def _compute_views(sums: Views, step_count: int) -> Views:
    return {name: _compute_view(name, values, step_count) for name, values in sums.items()}


def _compute_view(
    name: ViewName, sums: NDArray[np.float64], step_count: int
) -> NDArray[np.float64]:
    if name == "mhh_eoh":
        return eoh(sums)
    means = sums / step_count
    return means if name == "lbp_mcf" else compute_network_view(name, means)
