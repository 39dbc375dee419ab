"""Options, rows and results of the stress pipeline, and of training its models."""

import re
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from mien.core.analysis import Analysis
from mien.core.schema import Options, Record
from mien.core.spans import format_span, parse_signed_time, parse_spans
from mien.emotion.channels import HeadPose
from mien.io.schema import VideoOptions
from mien.io.thermal.schema import ThermalOptions, Unit
from mien.signals.schema import RateWindow
from mien.stress.regions import normalize_regions

FEATURES_FILE = "features.mien"
ANNOTATED_FILE = "annotated.mp4"

Box = tuple[int, int, int, int]
Stream = Literal["rgb", "thermal"]
Method = Literal["baseline", "calibrated", "model"]
Normalisation = Literal["none", "face", "baseline"]
# A reason's position is its code in stored feature files, so new reasons must be appended.
DropReason = Literal[
    "no_thermal_frame",
    "no_rgb_face",
    "no_thermal_face",
    "shutter",
    "off_palette",
    "saturated",
    "rgb_quality",
    "thermal_quality",
    "no_verdict",
    "nose_not_located",
    "unmatched_pose",
    "tone_curve",
    "defective_pixels",
]


class RescoreOptions(Options):
    """Options for scoring a recording's features. Spans are in seconds on the RGB clock."""

    baseline: list[str] = Field([])
    """When the person was at rest, such as `0-30`. By default the start of the recording."""
    calm: list[str] = Field([])
    """Spans known to be calm, such as `0-60,200-260`. With `stressed`, they calibrate two SVMs."""
    stressed: list[str] = Field([])
    """Spans known to be stressed, such as `90-150`."""
    model: str | None = None
    """A trained stress model to use."""
    threshold: float | None = Field(None, gt=0)
    """The nose cooling that the baseline method labels stressed: in degrees C (0.4 by default), or
    for relative input as a fraction of the contrast between face and background (0.04)."""

    @field_validator("baseline", "calm", "stressed", mode="before")
    @classmethod
    def _normalize_spans(cls, value: Any) -> list[str]:
        return [format_span(span) for span in parse_spans(value)]

    @model_validator(mode="after")
    def _validate_method_options(self) -> Self:
        if bool(self.calm) != bool(self.stressed):
            raise ValueError(
                "calibration needs both calm and stressed spans; to mark only a rest span, "
                "use baseline"
            )
        if self.calm and (self.model or self.baseline):
            raise ValueError("calm and stressed spans cannot be combined with model or baseline")
        if self.threshold and self.method != "baseline":
            raise ValueError("threshold belongs to the baseline method, not to a model or spans")
        for calm in parse_spans(self.calm):
            for stressed in parse_spans(self.stressed):
                if calm[0] < stressed[1] and stressed[0] < calm[1]:
                    raise ValueError(
                        f"calm {format_span(calm)} and stressed {format_span(stressed)} overlap"
                    )
        return self

    @property
    def method(self) -> Method:
        return "model" if self.model else "calibrated" if self.calm else "baseline"


class PairOptions(VideoOptions, ThermalOptions):
    """Options for reading and aligning the two recordings."""

    thermal_offset: float | Literal["auto"] = 0.0
    """Seconds to add to thermal time to get RGB time, or `auto` to estimate it from head motion."""
    thermal_box: str | None = None
    """`x,y,width,height` of the face, forehead to chin, in the first thermal frame after
    rotation. By default the face is found."""

    @field_validator("thermal_offset", mode="before")
    @classmethod
    def _parse_thermal_offset(cls, offset: Any) -> Any:
        if not isinstance(offset, str):
            return offset
        if offset.strip().lower() == "auto":
            return "auto"
        try:
            return parse_signed_time(offset)
        except ValueError:
            raise ValueError(
                f"must be seconds, such as 2.5 or -1:30, or auto, not {offset!r}"
            ) from None

    @field_validator("thermal_box", mode="before")
    @classmethod
    def _normalize_thermal_box(cls, box: Any) -> str | None:
        if box is None:
            return None
        parts = re.split(r"[\s,;]+", box.strip("()[] ")) if isinstance(box, str) else box
        try:
            x, y, width, height = (round(float(part)) for part in parts)
        except TypeError, ValueError, OverflowError:
            raise ValueError(f"must be four numbers, x,y,width,height, not {box!r}") from None
        if min(x, y) < 0 or min(width, height) < 12:
            raise ValueError(
                f"must lie in the image and be at least 12 pixels wide and high, not {box!r}"
            )
        return f"{x},{y},{width},{height}"


class StressOptions(RescoreOptions, PairOptions):
    annotate: bool = False
    """Also make an MP4 of the two streams with the regions drawn in. It shows faces."""
    regions: list[str] = Field([])
    """More skin regions to measure, each an ellipse `name:x,y,width,height` in face widths from
    the nose tip, with y down, such as `chin:0,0.42,0.2,0.12`."""

    @field_validator("regions", mode="before")
    @classmethod
    def _normalize_regions(cls, value: Any) -> list[str]:
        return normalize_regions(value)


class StressRow(Record):
    """One RGB frame and the thermal frame nearest to it in time, or one thermal frame alone."""

    frame: int
    """The frame's index in the source, from 0."""
    time: float
    """Seconds from the first frame."""
    rgb_score: float | None
    thermal_score: float | None
    """Each stream's score after the filters, from -1 to 1. Null if the stream was not used."""
    score: float | None
    """The fused score from -1 to 1; higher is more stressed."""
    stressed: bool | None
    """Whether the score is above 0."""
    dropped: DropReason | None
    """Why the frame has no scores, or null when it has them."""
    fitted: bool
    """True in the rest span or the calibration spans. Such a row proves nothing about accuracy."""
    nose: float | None
    forehead: float | None
    """The interquartile mean of each region, in the result's `thermal_unit`."""
    box: Box | None
    """The RGB face: x, y, width and height in pixels of the image as displayed."""
    thermal_frame: int | None
    thermal_box: Box | None
    """The thermal face, in pixels of the thermal image after rotation."""
    periorbital: float | None = None
    """The inner corners of the eyes, in the result's `thermal_unit`."""
    perinasal: float | None = None
    """The skin between the nose and the upper lip."""
    cheek: float | None = None
    """Both cheeks."""
    regions: dict[str, float | None] = Field({})
    """The regions that the option `regions` names."""
    head_pose: HeadPose | None = None
    """From the RGB face. With a thermal recording alone it is approximate, and yaw and pitch are
    relative to the face in the first seconds."""
    head_motion: float | None = None
    """The speed of the nose in the thermal image, in face widths per second."""
    pulse: float | None = None
    """Beats per minute, from the window centred nearest to this row."""
    pulse_change: float | None = None
    """`pulse` minus the result's `rest_pulse`."""
    breathing: float | None = None
    """Breaths per minute, from the window centred nearest to this row."""
    breathing_change: float | None = None
    """`breathing` minus the result's `rest_breathing`."""


class Episode(Record):
    """An interval with at least 4 s of stressed rows."""

    start: float
    end: float
    peak: float
    """Its highest score."""


class Offset(Record):
    seconds: float
    """The value added to thermal time to get RGB time."""
    estimated: bool
    """True when it was estimated from head motion."""
    confidence: float | None = None
    """With `auto`, from 0 to 1. Under 0.5 the estimate is not used and the offset is 0."""


class Marker(Record):
    """The baseline method's reference values."""

    rest_difference: float
    """Nose minus forehead during the rest span, in the result's `thermal_unit`."""
    rest_variation: float
    """The standard deviation of that difference, after the filters."""
    threshold: float
    """The cooling at which the thermal score crosses 0, in the unit of the option `threshold`:
    degrees C, or for relative input a fraction of the contrast between face and background."""
    peak_cooling: float
    """The largest cooling, in the unit of `threshold`."""


class StreamCheck(Record):
    """How well one stream separates the calibration spans."""

    accuracy: float
    """Balanced accuracy on held-out blocks of time, calm against stressed."""
    control_accuracy: float
    """The same for early calm against late calm."""
    separation: float
    """The distance between the calm and stressed spans, as a multiple of the control's distance."""
    weight: float
    """Its weight in the fusion; 0 when it does no better than the control."""


class Validation(Record):
    """Each is null if it has too few usable frames in the calibration spans."""

    rgb: StreamCheck | None = None
    thermal: StreamCheck
    pulse: StreamCheck | None = None
    breathing: StreamCheck | None = None


class StressResult(Record):
    label: Literal["stressed", "calm"] | None
    """`stressed` when the recording contains an episode. Null when inconclusive; see `reason`."""
    reason: str | None
    """Why the label is null."""
    method: Method
    method_note: str
    """A description of the method and its limitations."""
    stressed_fraction: float | None
    """The fraction of scored rows that are stressed."""
    episodes: list[Episode]
    thermal_unit: Unit
    baseline: list[tuple[float, float]]
    calm: list[tuple[float, float]]
    stressed: list[tuple[float, float]]
    """The spans that the method used, each as start and end."""
    marker: Marker | None
    validation: Validation | None
    """The calibrated method's check on held-out blocks of time."""
    offset: Offset
    frames_decoded: int
    """The number of rows: RGB frames, or thermal frames if there is no RGB video."""
    thermal_frames_decoded: int
    frames_scored: int
    frames_dropped: int
    drop_reasons: dict[str, int]
    duration: float
    """The time that the rows span, in seconds."""
    width: int | None
    height: int | None
    """The size of the RGB image as displayed, which `box` refers to. Null without RGB video."""
    thermal_width: int
    thermal_height: int
    thermal_format: str
    palette: str | None
    """The false-colour palette that was inverted, if any."""
    model: str | None
    detector: str | None
    warnings: list[str]
    streams: list[Stream] = Field(["rgb", "thermal"])
    """The recordings that were given."""
    coverage: float | None = None
    """The scored fraction of the longer recording's duration. `calm` requires at least 0.5."""
    regions: list[str] = Field([])
    """The names in each row's `regions`."""
    pulse: list[RateWindow] = Field([])
    """Beats per minute, from the RGB video."""
    rest_pulse: float | None = None
    """The median pulse in the rest or calm spans."""
    breathing: list[RateWindow] = Field([])
    """Breaths per minute, from the nostrils in the thermal recording."""
    rest_breathing: float | None = None
    """The median breathing rate in the rest or calm spans."""


class StressAnalysis(StressResult, Analysis):
    """A result with its rows."""

    kind = "stress"
    frames: list[StressRow]


class StressTrainingOptions(PairOptions):
    """A manifest's column of the same name overrides a reading option for its row."""

    paper: bool = False
    """Use the paper's gates and features as published, with none of Mien's changes."""
    normalisation: Normalisation | None = None
    """The reference for features: `baseline` (the person's rest span; the default
    where every recording has one),
    `face` (the mean of the face in that frame) or `none` (as in the paper)."""

    @model_validator(mode="after")
    def _validate_paper_normalisation(self) -> Self:
        if self.paper and self.normalisation not in (None, "none"):
            raise ValueError(f"paper requires normalisation none, not {self.normalisation!r}")
        return self


class StressEvaluationOptions(StressTrainingOptions):
    model: str | None = None
    """Score this trained model on the data, in place of training new ones."""

    @model_validator(mode="after")
    def _reject_training_options_with_model(self) -> Self:
        if self.model and (self.paper or self.normalisation):
            raise ValueError("paper and normalisation are for training: a model has its own")
        return self


class StageAccuracy(Record):
    """One stream's fraction of correctly labelled frames, after each step."""

    raw: float
    median: float
    mean: float


class AccuracyTable(Record):
    """The paper's Table 1."""

    rgb: StageAccuracy | None
    """Null if no counted frame has RGB features."""
    thermal: StageAccuracy
    fused: float
    frames: int
    majority: float
    """The accuracy of always predicting the majority label."""
    confusion: list[list[int]]
    """Fused frame counts: a row per true label, a column per prediction, in `labels` order."""
    optimistic: bool
    """True when the same people are on both sides of the split."""
    note: str


class SkippedRecording(Record):
    rgb: str
    """The RGB video, or without one the thermal recording."""
    reason: str


class StressReport(Record):
    """The accuracy of the paper's SVMs on a labelled study."""

    kind: Literal["stress"] = "stress"
    labels: tuple[str, str] = ("calm", "stressed")
    unseen_people: AccuracyTable | None
    """Null with fewer than two subjects."""
    paper_split: AccuracyTable | None
    """The paper's 60/40 split of frames. Null when an existing model was scored."""
    recordings: int
    subjects: int
    paper: bool
    normalisation: Normalisation
    thermal_unit: Unit
    skipped: list[SkippedRecording]
    warnings: list[str]
