"""Options, rows and results of the emotion pipeline."""

from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from mien.core.analysis import Analysis
from mien.core.schema import Record
from mien.core.settings import DEFAULT_MODEL
from mien.core.spans import OptionalSeconds, Seconds, format_span, parse_spans
from mien.emotion.channels import OPTIONAL_CHANNELS, parse_channels
from mien.emotion.channels import FaceScores as FaceScores
from mien.io.schema import VideoOptions
from mien.signals.schema import RateWindow

EMOTIONS = (
    "neutral", "happiness", "surprise", "sadness", "anger", "disgust", "fear", "contempt",
)  # fmt: skip
AUTO_BASELINE = "auto"


class EmotionOptions(VideoOptions):
    sample_fps: float | None = Field(None, gt=0)
    """Score at most this many frames per second. By default every frame is scored."""
    start: Seconds = Field(0, ge=0)
    """Seconds from the first frame at which to begin, such as `90` or `1:30`."""
    end: OptionalSeconds = Field(None, gt=0)
    """Seconds from the first frame at which to stop."""
    model: str | None = None
    """A trained model to use in place of the default network."""
    max_faces: int | None = Field(None, ge=1)
    """Report at most this many faces in a frame: the most prominent. By default all."""
    channels: list[str] = Field(
        [],
        description="Further measures for each face, comma-separated or repeated: "
        f"{', '.join(OPTIONAL_CHANNELS)}.",
    )
    baseline: list[str] = Field([])
    """When the person was at rest, such as `0-30`, or `auto` for each track's most neutral frames.
    Scores and action units are then relative to that face."""
    features: bool = False
    """Add the clip's LBP_MCF and MHH_EOH vectors and its five MHH images to the result."""
    annotate: bool = False
    """Also make an MP4 with the boxes and labels drawn in. It shows faces."""
    segment_seconds: float = Field(120, ge=10)
    """The length of the parts of a long video that are analysed in parallel. 120 by default."""

    @property
    def has_trained_model(self) -> bool:
        return bool(self.model) and self.model != DEFAULT_MODEL

    @field_validator("channels", mode="before")
    @classmethod
    def _normalize_channels(cls, value: Any) -> list[str]:
        return parse_channels(value)

    @field_validator("baseline", mode="before")
    @classmethod
    def _normalize_baseline(cls, value: Any) -> list[str]:
        items = value if isinstance(value, list | tuple) else [value]
        if [str(item).strip().lower() for item in items] == [AUTO_BASELINE]:
            return [AUTO_BASELINE]
        return [format_span(span) for span in parse_spans(value)]

    @model_validator(mode="after")
    def _check_baseline_model(self) -> Self:
        if self.baseline and self.has_trained_model:
            raise ValueError(f"baseline applies to the default network, not model={self.model!r}")
        return self

    @model_validator(mode="after")
    def _check_time_range(self) -> Self:
        if self.end is not None and self.end <= self.start:
            raise ValueError(f"end={self.end:g} must be later than start={self.start:g}")
        return self


class EmotionRow(Record):
    frame: int
    """The frame's index in the source, from 0."""
    time: float
    """Seconds from the first frame."""
    faces: list[FaceScores]


class Segment(Record):
    """A time span in which one track's rows have the same label."""

    start: float
    end: float
    label: str
    score: float
    """The label's mean probability over the span."""


class Track(Record):
    track: int
    label: str
    scores: dict[str, float]
    """The evidence for the label, pooled over the usable frames."""
    mean_scores: dict[str, float] = Field({})
    """The plain time average of the rows' scores. Use it to compare tracks or recordings."""
    uncertain: bool
    """True when the label's score is under 0.5, or too few frames are usable."""
    has_baseline: bool = False
    """Whether the scores and action units are relative to this person's rest face."""
    pooling: Literal["whole", "expression"] = "whole"
    """Whether the scores describe the whole track, or the clear expression in a neutral one."""
    frames: int
    """The number of rows that contain this face."""
    segments: list[Segment]
    blinks: list[float] | None = None
    """The time of each blink in seconds. Null without landmarks, or under about 7 fps."""
    pulse: list[RateWindow] | None = None
    """Beats per minute in sliding windows. Null without the channel `pulse`."""


class ClipFeatures(Record):
    """The features of Meng et al. (2011)."""

    region: Literal["face", "frame"]
    """What the MHH images show: the main face, or the whole frame where there is none."""
    rate: float | None
    """The frame rate at which a trained model read the clip. Null for every frame."""
    lbp_mcf: list[float]
    """768 values: for each of the 256 patterns, the fractions of rises, falls and ties."""
    mhh_eoh: list[float]
    """1,920 values: 384 for each MHH image."""
    mhh: list[list[list[int]]]
    """Five images of 200 rows and columns. The i-th counts each pixel's runs of i moving steps."""


class EmotionResult(Record):
    label: str | None
    """The main face's label, or null when no face was found."""
    scores: dict[str, float]
    """The main face's probability for each label. Empty without a face."""
    mean_scores: dict[str, float] = Field({})
    """The plain time average of the main face's scores. Use it to compare recordings."""
    uncertain: bool
    """True when the label's score is under 0.5, or too few frames are usable."""
    main_track: int | None
    """The track with the largest sum of box widths, where a live face precedes a motionless one."""
    faces: list[Track]
    frames_decoded: int
    frames_scored: int
    """The number of rows: the decoded frames that `sample_fps`, `start` and `end` select."""
    frames_with_face: int
    duration: float
    """Seconds from the first frame to the end of the last decoded one."""
    width: int
    height: int
    """The displayed size in pixels, which the boxes refer to."""
    labels: list[str]
    """The model's labels, in the order of the scores."""
    model: str
    """A trained model's name, or `mien-face-` and a digest of the shipped network."""
    detector: str
    """`mien-detector-` and a digest, `yunet` or `viola-jones`; `none` for a whole-frame model."""
    channels: list[str] = Field([])
    """The optional channels that were requested."""
    warnings: list[str]
    features: ClipFeatures | None = None
    """Present when the option `features` is set."""


class EmotionAnalysis(EmotionResult, Analysis):
    """A result with its rows."""

    kind = "emotion"
    frames: list[EmotionRow]
