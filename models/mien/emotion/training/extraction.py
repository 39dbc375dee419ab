"""Feature extraction from labelled clips, in parallel and through the feature cache."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from mien.core.context import Context
from mien.core.errors import MienError
from mien.emotion.dynamic.model import compute_fingerprints
from mien.emotion.dynamic.schema import MAX_SIDE_PIXELS, FeatureRecipe, ViewName
from mien.emotion.dynamic.scorer import load_recipe_detector, measure_rate
from mien.emotion.dynamic.views import ViewAccumulator, ViewExtractor, Views
from mien.emotion.regions import create_tracker
from mien.emotion.training.dataset import Clip, Dataset
from mien.emotion.training.schema import EmotionTrainingOptions
from mien.faces.detector import get_detector_kind
from mien.io.feature_cache import NamedArrays, compute_content_digest, extract_with_cache
from mien.io.video import VideoReader
from mien.networks.face import FACE_NETWORK_NAME, FACE_WEIGHTS

_MAX_DEFAULT_RATE, _MAX_DEFAULT_SIZE = 30, 240
_MAX_PROBED_CLIPS = 30
_MIN_STEP_COUNT = 4
# Calibration windows end at these multiples of the window length. The first represents the start
# of a track, where the window is not yet full.
_CALIBRATION_WINDOW_ENDS = (0.5, 1, 2, 6)


class _VideoFormat(NamedTuple):
    rate: float
    width: int
    height: int


@dataclass(frozen=True)
class ExtractedClip:
    """A clip's features per resolution level: row 0 is the whole clip, further rows are windows."""

    clip: Clip
    arrays: NamedArrays

    @property
    def fingerprint(self) -> int:
        return int(self.arrays["fingerprint"][0])

    def get_step_counts(self, level_index: int) -> NDArray[np.int64]:
        """Return the number of steps behind each row: (rows,)."""
        return self.arrays[f"steps {level_index}"]

    def get_views(self, level_index: int) -> dict[ViewName, NDArray[np.float32]]:
        """Return each extracted view: (rows, features)."""
        views = ((name, self.arrays.get(f"{name} {level_index}")) for name in get_args(ViewName))
        return {name: rows.astype(np.float32) for name, rows in views if rows is not None}


def choose_recipe(
    dataset: Dataset, options: EmotionTrainingOptions, context: Context
) -> FeatureRecipe:
    """Return the recipe for `options`. Rate and size default to the clips' 10th percentile."""
    clips, stride = dataset.clips, math.ceil(len(dataset.clips) / _MAX_PROBED_CLIPS)
    interleaved = (clip for offset in range(stride) for clip in clips[offset::stride])
    probed = filter(None, (_probe_format(clip.path, context) for clip in interleaved))
    fallback = _VideoFormat(_MAX_DEFAULT_RATE, _MAX_DEFAULT_SIZE, _MAX_DEFAULT_SIZE)
    formats = list(islice(probed, _MAX_PROBED_CLIPS)) or [fallback]
    rank = len(formats) // 10
    rate = sorted(formats)[rank].rate
    _, width, height = sorted(formats, key=lambda video: video.width * video.height)[rank]
    scale = (options.size or min(width, height, _MAX_DEFAULT_SIZE)) / min(width, height)
    uses_faces = options.region == "face"
    return FeatureRecipe(
        region=options.region,
        rate=options.rate or min(max(round(2 * rate) / 2, 1), _MAX_DEFAULT_RATE),
        width=min(max(round(width * scale), 3), MAX_SIDE_PIXELS),
        height=min(max(round(height * scale), 3), MAX_SIDE_PIXELS),
        window=options.window,
        threshold=options.threshold,
        detector=get_detector_kind(context.settings) if uses_faces else None,
        network=FACE_NETWORK_NAME if uses_faces and not options.paper else None,
    )


def extract_clips(dataset: Dataset, recipe: FeatureRecipe, context: Context) -> list[ExtractedClip]:
    """Extract features at every resolution level. Failed clips go to `dataset.skipped`."""
    results = extract_with_cache(
        partial(_extract_clip, recipe),
        dataset.clips,
        context,
        get_paths=lambda clip: [clip.path],
        get_parameter_key=lambda _: f"{FACE_NETWORK_NAME} {recipe.model_dump_json()}",
    )
    extracted_clips = []
    for clip, result in zip(dataset.clips, results, strict=True):
        if isinstance(result, MienError):
            dataset.skip_clip(clip.name, result)
        else:
            extracted_clips.append(ExtractedClip(clip, result))
    return extracted_clips


def compute_clip_fingerprint(path: Path) -> NDArray[np.uint64]:
    """Return a (1,) digest of the file's content."""
    return compute_fingerprints([compute_content_digest(path)])


def _probe_format(path: Path, context: Context) -> _VideoFormat | None:
    """Return None for a file that is unreadable or has a single frame."""
    context.report_progress(0)
    try:
        with VideoReader(path, context.settings) as video:
            rate, _ = measure_rate(video.iter_frames())
    except MienError:
        return None
    return _VideoFormat(rate, video.width, video.height) if rate < math.inf else None


def _extract_clip(recipe: FeatureRecipe, clip: Clip, context: Context) -> NamedArrays:
    detector = load_recipe_detector(recipe, context.settings)
    recipes = [recipe, *recipe.derive_coarser_recipes()]
    extractor = ViewExtractor(recipes, FACE_WEIGHTS if recipe.network else None)
    windows: defaultdict[ViewAccumulator, list[tuple[int, Views]]] = defaultdict(list)
    prominence: Counter[int] = Counter()
    tracker = create_tracker(detector)
    with VideoReader(clip.path, context.settings) as video:
        for frame in video.iter_frames(progress=context.report_progress):
            faces = tracker.track_frame(frame)
            extractor.add_frame(frame, faces)
            for face in faces:
                prominence[face.track] += face.box_xywh[2]
                for accumulator in extractor.accumulators[face.track]:
                    _append_window_if_due(accumulator, windows[accumulator])
    if not prominence:
        raise MienError("no_face", "No face was detected. For gestures, set region to frame.")
    accumulators = extractor.accumulators[prominence.most_common(1)[0][0]]
    if accumulators[0].step_count < _MIN_STEP_COUNT or not accumulators[-1].step_count:
        subject = "The face is visible for" if detector else "The clip has"
        raise MienError("too_short", f"{subject} under {_MIN_STEP_COUNT + 1} frames.")
    arrays: NamedArrays = {"fingerprint": compute_clip_fingerprint(clip.path)}
    for level_index, accumulator in enumerate(accumulators):
        whole_clip = accumulator.step_count, accumulator.compute_track_views()
        step_counts, rows = zip(whole_clip, *windows[accumulator], strict=True)
        arrays[f"steps {level_index}"] = np.array(step_counts)
        for name in rows[0]:
            arrays[f"{name} {level_index}"] = np.array([row[name] for row in rows], np.float16)
    return arrays


def _append_window_if_due(accumulator: ViewAccumulator, windows: list[tuple[int, Views]]) -> None:
    if len(windows) == len(_CALIBRATION_WINDOW_ENDS) or not accumulator.window_step_count:
        return
    end_step = _CALIBRATION_WINDOW_ENDS[len(windows)] * accumulator.recipe.window_step_count
    if accumulator.step_count >= end_step:
        windows.append((accumulator.window_step_count, accumulator.compute_window_views()))
