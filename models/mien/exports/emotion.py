"""Exports of an emotion result."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

from mien.emotion.channels import get_csv_columns, get_csv_values
from mien.emotion.schema import EMOTIONS
from mien.exports.emotion_plot import draw_timeline
from mien.exports.exporter import Exporter, Json
from mien.exports.subtitles import Cue
from mien.exports.track_edits import TrackEdits

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class EmotionExporter(Exporter):
    """One record per face per frame, one cue per segment, and panels for each track."""

    nullable_dtypes: ClassVar[Mapping[str, str]] = {"track": "Int64", "quality_flags": "string"}

    def __init__(self, channels: Iterable[str] = (), edits: TrackEdits | None = None) -> None:
        self._channels, self._edits = tuple(channels), edits or TrackEdits()
        self._has_edits = bool(self._edits.names or self._edits.merges)

    def select_channels(self, source: Mapping[str, Any]) -> Self:
        return type(self)(source.get("channels", ()), self._edits)

    def apply_track_edits(self, edits: TrackEdits) -> Self:
        return type(self)(self._channels, edits)

    def get_labels(self, result: Json | None, rows: Iterable[Json] = ()) -> Sequence[str]:
        if result is not None:
            return list(result["labels"])
        return next((list(face["scores"]) for row in rows for face in row["faces"]), EMOTIONS)

    def get_columns(self, labels: Sequence[str]) -> list[str]:
        columns = ["file", "frame", "time", *get_csv_columns(labels, self._channels)]
        return [*columns, "person_name"] if self._has_edits else columns

    def iter_records(
        self, rows: Iterable[Json], file_name: str, labels: Sequence[str]
    ) -> Iterator[list[Any]]:
        missing_face = [None] * (len(get_csv_columns(labels, self._channels)) + self._has_edits)
        for row in rows:
            faces = [get_csv_values(face, labels, self._channels) for face in row["faces"]]
            if self._has_edits:
                faces = [[*values, self._edits.get_name(values[0])] for values in faces]
            for values in faces or [missing_face]:
                yield [file_name, row["frame"], row["time"], *values]

    def get_cues(self, result: Json) -> list[Cue]:
        return [
            Cue(x["start"], x["end"], f"{name}: {x['label']} ({x['score']:.2f})")
            for track in result["faces"]
            for name in [self._edits.get_name(track["track"])]
            for x in track["segments"]
        ]

    def draw_panels(self, figure: Figure, result: Json, rows: Iterable[Json]) -> None:
        faces = self._edits.merge_tracks(result["faces"])
        draw_timeline(figure, result | {"faces": faces}, rows, self._edits.merges)
