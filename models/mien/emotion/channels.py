"""The channels: everything that is measured on one face in one frame.

A channel is declared here and nowhere else: an entry in `_DECLARATIONS`, and the fields of
`FaceScores` that it fills. The option `channels`, rows, CSV columns, plots and the OpenAPI schema
follow. The API imports this module, so an analyzer imports numerical code when it is created.
"""

from collections.abc import Collection, Mapping, Sequence
from functools import cache
from itertools import chain
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field, SkipValidation

from mien.core.errors import MienError
from mien.core.mesh import ACTION_UNITS, BLENDSHAPES, LANDMARK_COUNT, QualityFlag
from mien.core.schema import Record
from mien.emotion.declaration import Analyzer, Channel, ChannelField, TrackAnalyzer
from mien.signals.schema import STEP_SECONDS, WINDOW_SECONDS

if TYPE_CHECKING:
    from mien.emotion.schema import EmotionOptions

# The columns that precede a face's own in a CSV export.
_FRAME_COLUMNS = ("file", "frame", "time")
_LANDMARK_COLUMNS = tuple(
    f"landmark_{index}_{axis}" for index in range(LANDMARK_COUNT) for axis in "xyz"
)


def _create_box_analyzer(labels: Sequence[str], options: EmotionOptions) -> Analyzer:
    return lambda frame: [{"box": observed.face.box_xywh} for observed in frame.faces]


def _create_expression_analyzer(labels: Sequence[str], options: EmotionOptions) -> Analyzer:
    from mien.emotion.expression import ExpressionAnalyzer

    return ExpressionAnalyzer(labels)


def _create_affect_analyzer(labels: Sequence[str], options: EmotionOptions) -> Analyzer:
    from mien.emotion.expression import AffectAnalyzer

    return AffectAnalyzer(options.has_trained_model)


def _create_head_pose_analyzer(labels: Sequence[str], options: EmotionOptions) -> Analyzer:
    from mien.emotion.face_fields import HeadPoseAnalyzer

    return HeadPoseAnalyzer()


def _create_blink_analyzer() -> TrackAnalyzer:
    from mien.emotion.face_fields import BlinkAnalyzer

    return BlinkAnalyzer()


def _create_pulse_analyzer() -> TrackAnalyzer:
    from mien.emotion.pulse import PulseAnalyzer

    return PulseAnalyzer()


def _declare_mesh_channel(name: str, always_on: bool = False) -> Channel:
    """A stateless channel, whose fields `FIELD_GETTERS[name]` reads from a face's measurements."""

    def create_analyzer(labels: Sequence[str], options: EmotionOptions) -> Analyzer:
        from mien.emotion.face_fields import FIELD_GETTERS

        get_fields = FIELD_GETTERS[name]
        return lambda frame: [
            get_fields(face.measurements) if face.measurements else {} for face in frame.faces
        ]

    return Channel(name, create_analyzer, always_on=always_on)


_DECLARATIONS = (
    BOX := Channel("box", _create_box_analyzer),
    HEAD_POSE := Channel("head_pose", _create_head_pose_analyzer),
    QUALITY := _declare_mesh_channel("quality", always_on=True),
    Channel("blinks", create_track_analyzer=_create_blink_analyzer),
    LANDMARKS := _declare_mesh_channel("landmarks"),
    BLENDSHAPE := _declare_mesh_channel("blendshapes"),
    ACTION_UNIT := _declare_mesh_channel("action_units"),
    GAZE := _declare_mesh_channel("gaze"),
    PULSE := Channel(
        "pulse",
        create_track_analyzer=_create_pulse_analyzer,
        always_on=False,
        warm_up_seconds=WINDOW_SECONDS + 2 * STEP_SECONDS,
    ),
    EXPRESSION := Channel("expression", _create_expression_analyzer),
    AFFECT := Channel("affect", _create_affect_analyzer),
)
CHANNELS = {channel.name: channel for channel in _DECLARATIONS}
"""By name, in the order in which their analyzers run."""
OPTIONAL_CHANNELS = tuple(name for name, channel in CHANNELS.items() if not channel.always_on)


def _create_optional_field() -> Any:
    """A field that is None, and absent from JSON, unless its channel was requested."""
    return Field(None, exclude_if=lambda value: value is None)


class HeadPose(Record):
    """The head's rotation in degrees, relative to facing the camera."""

    yaw: float
    """Positive toward the image's right."""
    pitch: float
    """Positive up."""
    roll: float
    """Positive clockwise in the image."""


class Gaze(Record):
    """The line of sight in degrees, relative to a look into the camera."""

    yaw: float
    """Positive toward the image's right."""
    pitch: float
    """Positive up."""


class FaceScores(Record):
    """One face in one frame."""

    track: int
    """The track's number, constant for as long as the face is tracked."""
    box: Annotated[
        tuple[int, int, int, int], ChannelField(BOX, "pixels", ("x", "y", "width", "height"))
    ]
    """x, y, width and height in pixels of the displayed image."""
    label: Annotated[str, ChannelField(EXPRESSION)]
    """The track's smoothed label. It changes only when another label has a sustained lead."""
    scores: Annotated[dict[str, float], ChannelField(EXPRESSION, "probability", "labels")]
    """The probability of each label, from this frame."""
    head_pose: Annotated[
        HeadPose | None,
        ChannelField(HEAD_POSE, "degrees", ("head_yaw", "head_pitch", "head_roll"), "lines"),
    ] = None
    """Null for a model of whole frames, and in rows from release 0.1."""
    quality: Annotated[float | None, ChannelField(QUALITY, "0 to 1")] = None
    """How well the face can be read. It is under 0.5 exactly when `quality_flags` has an entry."""
    quality_flags: Annotated[list[QualityFlag], ChannelField(QUALITY, columns="words")] = Field(
        default_factory=list
    )
    """Why `quality` is low."""
    valence: Annotated[float | None, ChannelField(AFFECT, "-1 to 1", plot="lines")] = None
    """How pleasant the expression looks: a fixed function of the scores and action units."""
    arousal: Annotated[float | None, ChannelField(AFFECT, "-1 to 1", plot="lines")] = None
    """How activated the expression looks: a fixed function of the scores and action units."""
    gaze: Annotated[
        Gaze | None, ChannelField(GAZE, "degrees", ("gaze_yaw", "gaze_pitch"), "lines")
    ] = _create_optional_field()
    """Where the eyes look, including the head's rotation."""
    pulse_bpm: Annotated[float | None, ChannelField(PULSE, "bpm", plot="lines")] = (
        _create_optional_field()
    )
    """The pulse in the latest complete window. Absent while the signal does not support a rate."""
    action_units: Annotated[
        SkipValidation[dict[str, float] | None],
        ChannelField(ACTION_UNIT, "0 to 1", ACTION_UNITS, "heatmap"),
    ] = _create_optional_field()
    """`AU01` to `AU45`, from blendshapes and geometry. They are not trained on FACS codes."""
    blendshapes: Annotated[
        SkipValidation[dict[str, float] | None],
        ChannelField(BLENDSHAPE, "0 to 1", BLENDSHAPES, "heatmap"),
    ] = _create_optional_field()
    """52 coefficients under MediaPipe's names."""
    landmarks: Annotated[
        SkipValidation[list[list[float]] | None],
        ChannelField(LANDMARKS, "pixels", _LANDMARK_COLUMNS),
    ] = _create_optional_field()
    """478 `[x, y, z]` in displayed pixels, in MediaPipe's order. z grows away from the camera."""


CHANNEL_FIELDS = {
    name: annotation
    for name, field in FaceScores.model_fields.items()
    for annotation in field.metadata
    if isinstance(annotation, ChannelField)
}


def parse_channels(value: Any) -> list[str]:
    """Convert comma-separated text, or a collection of it, to optional channels in their order.

    A channel that is always on is accepted and omitted. Raises `ValueError` for any other name.
    """
    items = value if isinstance(value, list | tuple | set | frozenset) else [value or ""]
    names = [name.strip() for item in items for name in str(item).split(",")]
    for name in names:
        if name and name not in CHANNELS:
            raise ValueError(
                f"{name!r} is not a channel; choose from {', '.join(OPTIONAL_CHANNELS)}"
            )
    return [name for name in OPTIONAL_CHANNELS if name in names]


def select_channels(requested: Collection[str] = ()) -> list[Channel]:
    """Return the channels that are always on, and those named in `requested`.

    Raises `MienError` (`invalid_option`) for an unknown name.
    """
    try:
        names = parse_channels(list(requested))
    except ValueError as error:
        raise MienError("invalid_option", f"channels: {error}.") from None
    return [channel for channel in CHANNELS.values() if channel.always_on or channel.name in names]


@cache
def select_fields(channels: tuple[str, ...] = ()) -> dict[str, ChannelField]:
    """Return the declarations, by field name, for the optional `channels` and those always on."""
    selected = select_channels(channels)
    return {name: field for name, field in CHANNEL_FIELDS.items() if field.channel in selected}


def get_field_columns(name: str) -> tuple[str, ...]:
    """Return the CSV columns of the field `name`, which must not have one per label."""
    columns = CHANNEL_FIELDS[name].columns
    return (name,) if isinstance(columns, str) else columns


def get_field_values(face: Mapping[str, Any], name: str) -> Collection[Any]:
    """Return the values under `get_field_columns(name)` for `face`, a `FaceScores` as JSON.

    A field that is null or absent, as in rows stored before its channel existed, gives None.
    """
    columns, value = CHANNEL_FIELDS[name].columns, face.get(name)
    if columns == "scalar":
        return (value,)
    if columns == "words":
        return (" ".join(value) if value else None,)
    if value is None:
        return (None,) * len(columns)
    if isinstance(value, dict):
        return value.values()
    return list(chain.from_iterable(value) if isinstance(value[0], list) else value)


def get_csv_columns(labels: Sequence[str], channels: tuple[str, ...] = ()) -> list[str]:
    """Return the names of a face's CSV columns, starting with `track`.

    `labels` are the model's, and `channels` names the optional channels to include. A label that
    equals another column's name gets the prefix `score_`.
    """
    fields = select_fields(channels)
    fixed_columns = {
        name: get_field_columns(name) for name, field in fields.items() if field.columns != "labels"
    }
    reserved = {*_FRAME_COLUMNS, "track"}.union(*fixed_columns.values())
    label_columns = [f"score_{label}" if label in reserved else label for label in labels]
    columns = ["track"]
    for name in fields:
        columns += fixed_columns.get(name, label_columns)
    return columns


def get_csv_values(
    face: Mapping[str, Any], labels: Sequence[str], channels: tuple[str, ...] = ()
) -> list[Any]:
    """Return the values under `get_csv_columns` for `face`, a `FaceScores` as JSON."""
    values = [face["track"]]
    for name, field in select_fields(channels).items():
        if field.columns == "labels":
            values += [face[name][label] for label in labels]
        else:
            values += get_field_values(face, name)
    return values
