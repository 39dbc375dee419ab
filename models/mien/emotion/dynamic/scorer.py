"""Pipeline stages that use the dynamic features: trained-model scores and the `features` option."""

import math
from collections import deque
from collections.abc import Iterator
from itertools import chain, islice, pairwise

import numpy as np

from mien.core.errors import MienError
from mien.core.settings import LibrarySettings
from mien.emotion.dynamic.model import EmotionModel
from mien.emotion.dynamic.schema import MAX_SIDE_PIXELS, FeatureRecipe
from mien.emotion.dynamic.views import ViewAccumulator, ViewExtractor
from mien.emotion.pooling import Scores
from mien.emotion.regions import get_whole_frame_region
from mien.emotion.schema import ClipFeatures
from mien.emotion.scoring import SourceInfo
from mien.faces import Detector, Face, load_detector
from mien.faces.detector import get_detector_kind
from mien.features.defaults import MHH_THRESHOLD
from mien.io.video import Frame
from mien.io.video.reader import get_max_buffered_frames

_RATE_PROBE_FRAMES = 16
# A longer interval than this multiple of the median is a dropped frame.
_DROPPED_FRAME_FACTOR = 1.75
# A frame's scores are delayed by half a window, so that the window is centred, up to this limit.
_MAX_LOOKAHEAD_SECONDS = 0.5


def load_recipe_detector(recipe: FeatureRecipe, settings: LibrarySettings) -> Detector | None:
    """Load the detector that `recipe` names, or None for a whole-frame recipe.

    If that detector is not installed, the shipped one is used: the landmarks frame every crop, so
    the detector only decides which faces are found.
    """
    if recipe.detector is None:
        return None
    if recipe.detector == get_detector_kind(settings):
        return load_detector(settings)
    try:
        return load_detector(settings.model_copy(update={"detector": recipe.detector}))
    except MienError:
        return load_detector(settings.model_copy(update={"detector": "auto"}))


def measure_rate(frames: Iterator[Frame]) -> tuple[float, Iterator[Frame]]:
    """Measure the frame rate from the first timestamps, because container headers can be wrong.

    Returns
    -------
    rate : float
        Frames per second; infinite if there are fewer than two frames.
    frames : iterator of Frame
        All frames, including those consumed here.
    """
    head = deque(islice(frames, 1))
    if head:
        head += islice(frames, min(get_max_buffered_frames(head[0]), _RATE_PROBE_FRAMES) - 1)
    gaps = sorted(later.time - earlier.time for earlier, later in pairwise(head))
    regular_gaps = [gap for gap in gaps if gap <= _DROPPED_FRAME_FACTOR * gaps[len(gaps) // 2]]
    rate = len(regular_gaps) / sum(regular_gaps) if any(regular_gaps) else math.inf
    return rate, chain((head.popleft() for _ in range(len(head))), frames)


class ModelScorer:
    """Scores each frame by the window around it, and each track by all of its frames.

    `rate` is the source's frame rate. If that or the frame size is below every level of `model`,
    a warning is appended to `source.warnings`.
    """

    def __init__(self, name: str, model: EmotionModel, source: SourceInfo, rate: float) -> None:
        self.name, self.labels = name, model.labels
        pixel_count = source.width * source.height
        self._level = model.select_level(rate, pixel_count)
        recipe = self.recipe = self._level.recipe
        rate_deficit, size_deficit = self._level.compute_deficits(rate, pixel_count)
        if max(rate_deficit, size_deficit) > 1:
            size = f"{recipe.width}x{recipe.height} pixels"
            required = f"{recipe.rate:g} fps" if rate_deficit > 1 else size
            source.warnings.append(
                f"The video has less than the {required} that this model requires, so its scores "
                "are unreliable."
            )
        self._extractor = ViewExtractor(
            [recipe], model.network, view_names=model.hyperparameters.views
        )
        self._lookahead = min(recipe.window / 2, _MAX_LOOKAHEAD_SECONDS)
        self._pending_frames: deque[tuple[float, list[int]]] = deque()
        self._cached_scores: dict[int, tuple[int, Scores]] = {}
        self._uniform_scores: Scores = np.full(len(self.labels), 1 / len(self.labels))

    def score_frame(self, frame: Frame, faces: list[Face]) -> list[list[Scores]]:
        """Add a frame, and return each face's scores for the frames whose window is complete."""
        scores, pending = [], self._pending_frames
        while pending and pending[0][0] + self._lookahead < frame.time:
            scores.append(self._score_oldest_frame())
        self._extractor.add_frame(frame, faces)
        pending.append((frame.time, [face.track for face in faces]))
        return scores

    def flush(self) -> list[list[Scores]]:
        """Return the scores of all pending frames."""
        return [self._score_oldest_frame() for _ in range(len(self._pending_frames))]

    def get_track_scores(self, track: int) -> Scores:
        """Return the probabilities for the whole track; uniform if it has no step."""
        accumulator, level = self._get_accumulator(track), self._level
        if not accumulator.step_count:
            return self._uniform_scores
        views = accumulator.compute_track_views()
        return level.compute_scores(views, accumulator.step_count, level.clip_calibration)

    def can_score_track(self, track: int) -> bool:
        """Return whether the track has at least one step of motion."""
        return self._get_accumulator(track).step_count > 0

    def _get_accumulator(self, track: int) -> ViewAccumulator:
        return self._extractor.accumulators[track][0]

    def _score_oldest_frame(self) -> list[Scores]:
        _, tracks = self._pending_frames.popleft()
        return [self._score_window(track) for track in tracks]

    def _score_window(self, track: int) -> Scores:
        accumulator, level = self._get_accumulator(track), self._level
        cached_step_count, scores = self._cached_scores.get(track, (0, self._uniform_scores))
        if cached_step_count != accumulator.step_count and accumulator.window_step_count:
            scores = level.compute_scores(
                accumulator.compute_window_views(),
                accumulator.window_step_count,
                level.window_calibration,
            )
            self._cached_scores[track] = accumulator.step_count, scores
        return scores


class FeatureCollector:
    """Collects a clip's features under `recipe`, or if that is None at its own size and rate."""

    def __init__(self, source: SourceInfo, recipe: FeatureRecipe | None) -> None:
        self._rate = recipe.rate if recipe else None
        self._recipe = recipe or _make_native_recipe(source.width, source.height)
        self._face_extractor, self._frame_extractor = (
            ViewExtractor([variant], keep_mhh_images=True, resample=recipe is not None)
            for variant in (self._recipe, self._recipe.model_copy(update={"region": "frame"}))
        )

    def add_frame(self, frame: Frame, faces: list[Face]) -> None:
        self._frame_extractor.add_frame(frame, [get_whole_frame_region(frame)])
        if self._recipe.region == "face":
            self._face_extractor.add_frame(frame, faces)

    def compute_features(self, main_track: int | None) -> ClipFeatures | None:
        """Return the features, with MHH of `main_track` or else the frame. None for one frame."""
        candidates = self._frame_extractor.accumulators.get(0, [])
        if main_track is not None:
            candidates = self._face_extractor.accumulators.get(main_track, []) + candidates
        accumulators = [accumulator for accumulator in candidates if accumulator.step_count]
        if not accumulators:
            return None
        mhh_source, lbp_source = accumulators[0], accumulators[-1]
        assert mhh_source.mhh_images is not None
        return ClipFeatures(
            region="frame" if mhh_source is lbp_source else "face",
            rate=self._rate,
            lbp_mcf=lbp_source.compute_track_views()["lbp_mcf"].round(6).tolist(),
            mhh_eoh=mhh_source.compute_track_views()["mhh_eoh"].round(6).tolist(),
            mhh=mhh_source.mhh_images.tolist(),
        )


def _make_native_recipe(width: int, height: int) -> FeatureRecipe:
    """Return a recipe for an extractor that does not resample, and so ignores `rate`."""
    return FeatureRecipe(
        region="face",
        rate=1,
        width=min(max(width, 3), MAX_SIDE_PIXELS),
        height=min(max(height, 3), MAX_SIDE_PIXELS),
        window=1,
        threshold=MHH_THRESHOLD,
        detector=None,
        network=None,
    )
