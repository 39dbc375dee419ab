"""Frames from any source to rows: detect, track, score, and analyse each channel."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

from av.video.reformatter import VideoReformatter
from numpy.typing import ArrayLike

from mien.core.context import Context
from mien.core.errors import MienError
from mien.core.settings import DEFAULT_MODEL
from mien.emotion.baseline import BaselineEstimator
from mien.emotion.declaration import ObservedFace, ScoredFrame
from mien.emotion.pooling import Scores
from mien.emotion.regions import TrackedFrame, create_tracker, track_in_batches
from mien.emotion.rows import RowBuilder, RowSummary
from mien.emotion.salience import select_main_track
from mien.emotion.schema import AUTO_BASELINE, EmotionOptions, EmotionResult, EmotionRow
from mien.emotion.scoring import NetworkScorer, Scorer, SourceInfo
from mien.faces import Detector, FaceTracker, load_detector
from mien.faces.appearance import Appearance
from mien.io.video import Frame
from mien.io.video.reader import check_frame_size

if TYPE_CHECKING:
    from mien.emotion.dynamic.model import EmotionModel
    from mien.emotion.dynamic.scorer import FeatureCollector

FILE_OPTIONS = frozenset(
    {"sample_fps", "start", "end", "annotate", "fps", "rotation", "segment_seconds"}
)
"""The options that the loop over a file applies. A session scores every frame it is given."""

_SINGLE_FRAME_WARNING = (
    "Trained models and features measure motion, which takes more than one frame."
)


class _PendingFrame(NamedTuple):
    """A tracked frame that waits for its scores. It holds no reference to the pixels."""

    frame_index: int
    time: float
    faces: list[ObservedFace]
    needs_row: bool


class EmotionSession:
    """Scores the faces in a sequence of frames, such as a camera's.

    Call `process` for each image and, for a summary of the tracks, `finish` at the end. A source
    that tolerates latency calls `start`, `submit` and `flush` instead of `process`, so that a
    trained model can look ahead. A session serves one source and is not thread-safe.

    Parameters
    ----------
    context
        The settings and the pinned model file. By default the `MIEN_*` variables are read.
    **options
        The fields of `EmotionOptions`, such as `model` and `channels`, except `sample_fps`,
        `start`, `end`, `annotate`, `fps`, `rotation` and `segment_seconds`, which apply to files.

    Raises
    ------
    MienError
        For an invalid option, or a model or detector that cannot be loaded.

    Examples
    --------
    >>> session = EmotionSession()
    >>> row = session.process(image, time=0.0)
    >>> [face.label for face in row.faces]
    ['happiness']
    """

    def __init__(self, context: Context | None = None, /, **options: Any) -> None:
        self._options = EmotionOptions.parse(options)
        if file_options := self._options.model_dump(
            include=set(FILE_OPTIONS), exclude_defaults=True
        ):
            raise MienError(
                "invalid_option",
                f"{', '.join(file_options)}: only for files (analyze_emotion). A session scores "
                "every frame that it is given.",
            )
        context = context or Context()
        self._settings = context.settings
        self._model, self._detector = _load_model_and_detector(self._options.model, context)
        self._tracker = create_tracker(self._detector, self._options.max_faces)
        self.baseline = BaselineEstimator(self._options.baseline)
        self._reformatter = VideoReformatter()
        self._source: SourceInfo | None = None
        self._collector: FeatureCollector | None = None
        self._pending_frames: deque[_PendingFrame] = deque()
        self._frame_count = 0
        self._first_time = self._last_time = self._last_interval = 0.0
        self._result: EmotionResult | None = None

    @property
    def detector(self) -> Detector | None:
        """The face detector. A model of whole frames has none."""
        return self._detector

    @property
    def has_trained_model(self) -> bool:
        """Whether the scores come from a trained model, which depends on the frame rate."""
        return self._model is not None

    def process(self, image: ArrayLike, time: float) -> EmotionRow:
        """Score one image and return its row, without waiting for later frames.

        Parameters
        ----------
        image : (height, width, 3) uint8 array
            An RGB image. Its size may change between calls, and its buffer may be reused.
        time
            The timestamp in seconds, on any clock. It must not be less than the previous one.

        Returns
        -------
        EmotionRow
            `frame` counts the images from 0, and boxes are in the pixels of `image`.

        Raises
        ------
        MienError
            `invalid_image`, `too_many_pixels`, `invalid_time` or `session_finished`. The session
            is unchanged.
        """
        if not isinstance(time, Real) or not math.isfinite(time):
            raise MienError("invalid_time", f"time must be a finite number, not {time!r}.")
        frame = Frame.from_array(image, self._frame_count, float(time), self._reformatter)
        check_frame_size(frame.width, frame.height, self._settings, "image")
        return self.process_frame(frame)

    def process_frame(self, frame: Frame) -> EmotionRow:
        """As `process`, for a decoded frame with its own index and time."""
        return (self.submit(frame) + self.flush())[-1]

    def start_baseline(self) -> None:
        """Take the images from now until `end_baseline` as each person's rest face.

        This replaces any earlier baseline. Rows that were already returned do not change.
        Raises `MienError` (`invalid_option`) if the session has a trained model.
        """
        EmotionOptions.parse({"model": self._options.model, "baseline": AUTO_BASELINE})
        self.baseline.start_recording()

    def end_baseline(self) -> None:
        """End the span that `start_baseline` began. Without one, this does nothing."""
        self.baseline.stop_recording()

    def start(self, source: SourceInfo) -> None:
        """Describe the source before its first frame. By default that frame's size is used."""
        if self._source is not None:
            raise RuntimeError("start must be called once, before the first frame.")
        self._source = source
        self._scorer: Scorer = NetworkScorer()
        self._model_rate = 0.0
        if self._model or self._options.features:
            from mien.emotion.dynamic.scorer import FeatureCollector, ModelScorer

            recipe = None
            if self._model:
                name = str(self._options.model)
                self._scorer = scorer = ModelScorer(name, self._model, source, source.frame_rate)
                recipe, self._model_rate = scorer.recipe, scorer.recipe.rate
            if self._options.features:
                self._collector = FeatureCollector(source, recipe)
        self._row_builder = RowBuilder(self._scorer.labels, self._options, self.baseline)

    def submit(self, frame: Frame) -> list[EmotionRow]:
        """Add a frame, and return the rows that are complete, which may be of earlier frames.

        Raises `MienError` as `process` does.
        """
        self._check_frame(frame)
        (tracked,) = self.track_frames([frame])
        return self.submit_tracked(tracked)

    def track_frames(self, frames: Iterable[Frame]) -> Iterator[TrackedFrame]:
        """Read a batch of `frames` ahead, which is faster, and yield each for `submit_tracked`."""
        return track_in_batches(self._tracker, frames)

    def submit_tracked(self, tracked: TrackedFrame, needs_row: bool = True) -> list[EmotionRow]:
        """As `submit`. With `needs_row=False`, the frame only adds to the tracks' signals."""
        frame, faces, measurements = tracked
        self._check_frame(frame)
        self._advance_clock(frame.time)
        if self._source is None:
            self.start(SourceInfo(frame.width, frame.height))
        assert self._source is not None
        if self._frame_count == 1:
            origin = self._source.time_origin
            self.baseline.time_origin = frame.time if origin is None else origin
        observed = self._row_builder.observe_faces(frame, faces, measurements)
        self._pending_frames.append(_PendingFrame(frame.index, frame.time, observed, needs_row))
        if self._collector:
            self._collector.add_frame(frame, faces)
        return self._build_rows(self._scorer.score_frame(frame, faces))

    def flush(self) -> list[EmotionRow]:
        """Return the rows of all submitted frames that have none yet."""
        if self._source is None:
            return []
        return self._build_rows(self._scorer.flush())

    def finish(self, end_time: float | None = None) -> EmotionResult:
        """End the session and summarise its tracks. Later calls return the same result.

        Parameters
        ----------
        end_time
            When the last frame ends, in seconds. By default it lasts as long as the one before.

        Raises
        ------
        MienError
            `no_frames` if no frame was processed; `invalid_time` if `end_time` precedes the last.
        """
        if self._result is None:
            if not self._frame_count:
                raise MienError("no_frames", "The session has processed no frame.")
            if end_time is None:
                end_time = self._last_time + self._last_interval
            self._check_time("end_time", end_time)
            self.flush()
            self._row_builder.summary.close_tracks(end_time)
            self._result = self._build_result(end_time - self._first_time)
        return self._result

    def clear_summary(self) -> None:
        """Exclude the frames so far from the result, as a segment does after its warm-up."""
        self._row_builder.clear_summary()

    def get_summary(self) -> RowSummary:
        """Return the state of the rows so far, for merging with that of other segments."""
        return self._row_builder.summary

    def get_appearances(self) -> dict[int, list[Appearance]]:
        """Return the views of each track, which match it to the tracks of other segments."""
        return self._tracker.get_appearances() if isinstance(self._tracker, FaceTracker) else {}

    def finish_summary(
        self, source: SourceInfo, summary: RowSummary, duration: float
    ) -> EmotionResult:
        """End a session without frames, with the merged `summary` of `duration` seconds."""
        self.start(source)
        self._row_builder.summary = summary
        self._result = self._build_result(duration)
        return self._result

    def _check_frame(self, frame: Frame) -> None:
        if self._result is not None:
            raise MienError("session_finished", "The session is finished; create a new one.")
        if self._frame_count:
            self._check_time("time", frame.time)

    def _check_time(self, parameter: str, time: float) -> None:
        if not time >= self._last_time:
            raise MienError(
                "invalid_time",
                f"{parameter} is {time} s, before the previous frame's {self._last_time} s.",
            )

    def _advance_clock(self, time: float) -> None:
        if not self._frame_count:
            self._first_time = self._last_time = time
        self._last_time, self._last_interval = time, time - self._last_time
        self._frame_count += 1

    def _build_rows(self, scores_by_frame: list[list[Scores]]) -> list[EmotionRow]:
        rows = []
        for scores in scores_by_frame:
            index, time, faces, needs_row = self._pending_frames.popleft()
            if needs_row:
                rows.append(self._row_builder.build_row(index, ScoredFrame(time, faces, scores)))
        return rows

    def _build_result(self, duration: float) -> EmotionResult:
        assert self._source is not None
        scorer, summaries = self._scorer, self._row_builder.summary.tracks
        tracks = {
            number: self._row_builder.build_track(number, scorer.get_track_scores(number))
            for number in sorted(summaries)
        }
        main_number = select_main_track(
            {n: summaries[n].salience for n in tracks if scorer.can_score_track(n)}
        )
        main_track = None if main_number is None else tracks[main_number]
        features = self._collector.compute_features(main_number) if self._collector else None
        warnings = self._source.warnings + self._get_frame_rate_warnings(self._source)
        if (tracks and not main_track) or (self._collector and not features):
            warnings.append(_SINGLE_FRAME_WARNING)
        warnings += self.baseline.get_warnings(main_number)
        face_row_count = self._row_builder.summary.rows_with_face_count
        return EmotionResult(
            label=main_track.label if main_track else None,
            scores=main_track.scores if main_track else {},
            mean_scores=main_track.mean_scores if main_track else {},
            uncertain=main_track.uncertain if main_track else False,
            main_track=main_number,
            faces=list(tracks.values()),
            frames_decoded=self._frame_count,
            frames_scored=self._row_builder.summary.row_count,
            frames_with_face=face_row_count if self._detector else 0,
            duration=round(duration, 4),
            width=self._source.width,
            height=self._source.height,
            labels=list(scorer.labels),
            model=scorer.name,
            detector=self._detector.name if self._detector else "none",
            channels=self._options.channels,
            warnings=warnings,
            features=features,
        )

    def _get_frame_rate_warnings(self, source: SourceInfo) -> list[str]:
        """Without a known frame rate, a trained model runs at its highest; report a shortfall."""
        elapsed = self._last_time - self._first_time
        frame_rate = (self._frame_count - 1) / elapsed if elapsed else math.inf
        if math.isfinite(source.frame_rate) or frame_rate >= 0.9 * self._model_rate:
            return []
        return [
            f"Frames arrived at {frame_rate:.3g} fps, but the model was applied at "
            f"{self._model_rate:g} fps: its scores are unreliable."
        ]


def _load_model_and_detector(
    model_name: str | None, context: Context
) -> tuple[EmotionModel | None, Detector | None]:
    """The default network has no `EmotionModel`, and a model of whole frames has no detector."""
    if not model_name or model_name == DEFAULT_MODEL:
        return None, load_detector(context.settings)
    # Imported here, because the default network needs neither the features nor the model store.
    from mien.emotion.dynamic.model import load_model
    from mien.emotion.dynamic.scorer import load_recipe_detector
    from mien.registry.store import locate_model

    model = load_model(locate_model(model_name, context))
    return model, load_recipe_detector(model.recipe, context.settings)
