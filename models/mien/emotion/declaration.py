"""The types with which a channel is declared, and the interfaces of its analyzers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, Self

from pydantic import GetJsonSchemaHandler
from pydantic_core import CoreSchema

if TYPE_CHECKING:
    from mien.emotion.pooling import Scores
    from mien.emotion.schema import EmotionOptions
    from mien.emotion.speech import SpeechSample
    from mien.faces import Face
    from mien.faces.analyzers import FaceMeasurements
    from mien.io.video import Frame

type Fields = dict[str, Any]


class ObservedFace(NamedTuple):
    """One face in one frame, without the frame's pixels."""

    face: Face
    measurements: FaceMeasurements | None
    """None for a region without landmarks, such as a whole frame."""
    fields: Fields
    """The row fields of the channels that have already run."""
    speech: SpeechSample | None = None
    """None for a trained model, which does not use it."""


class ScoredFrame(NamedTuple):
    """The input of an `Analyzer`."""

    time: float
    """The frame's timestamp in seconds."""
    faces: list[ObservedFace]
    scores: list[Scores]
    """For each face, (n_labels,) unrounded probabilities."""


type Analyzer = Callable[[ScoredFrame], list[Fields]]
"""Takes every row's frame in order, and returns fields for each face. They replace earlier ones."""


class TrackAnalyzer(Protocol):
    """The state of one channel for one track. It sees pixels, and also frames that get no row."""

    def add_frame(self, frame: Frame, measurements: FaceMeasurements, /) -> Fields:
        """Add the track's next frame, without keeping it, and return row fields for its face."""

    def merge(self, later: Self, /) -> Self:
        """Return the state of both time ranges, and change neither operand."""

    def get_track_fields(self) -> Fields:
        """Return the channel's fields of `Track`."""


@dataclass(frozen=True)
class Channel:
    """A group of fields, and the analyzers that compute them."""

    name: str
    create_analyzer: Callable[[Sequence[str], EmotionOptions], Analyzer] | None = None
    """Takes the model's labels and the options. It is called once per session."""
    create_track_analyzer: Callable[[], TrackAnalyzer] | None = None
    """It is called once per track. All track analyzers run before the other analyzers."""
    always_on: bool = True
    """False if the channel is computed only when the option `channels` names it."""
    warm_up_seconds: float = 0
    """How much of a track must precede a row for its fields to be complete. A segment decodes that
    much before its first row, so the track analyzer's `merge` must then accept an overlap."""


@dataclass(frozen=True)
class ChannelField:
    """The annotation that assigns a field of `FaceScores` to a channel."""

    channel: Channel
    unit: str | None = None
    columns: tuple[str, ...] | Literal["scalar", "words", "labels"] = "scalar"
    """The CSV columns: one named after the field, the same for a list of strings that are joined
    by spaces, one per label, or one per component.

    Components are a mapping's values, a sequence's items, or the items of its items, in order.
    """
    plot: Literal["lines", "heatmap"] | None = None
    """How the timeline draws the columns. Lines of one channel share a panel."""

    def __get_pydantic_json_schema__(
        self, core_schema: CoreSchema, handler: GetJsonSchemaHandler
    ) -> dict[str, Any]:
        unit = {"x-unit": self.unit} if self.unit else {}
        return {**handler(core_schema), "x-channel": self.channel.name, **unit}
