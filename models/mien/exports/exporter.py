"""The interface through which one kind of result is exported."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import batched
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, ClassVar, Self

from mien.exports.plots import create_figure, save_figure
from mien.exports.subtitles import Cue, format_cues
from mien.exports.tables import format_csv
from mien.exports.track_edits import TrackEdits

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Json = dict[str, Any]

_CELLS_PER_CHUNK = 20_000


class Exporter(ABC):
    """Converts results and rows, given as parsed JSON, to CSV, WebVTT and plots.

    A subclass supplies the columns, cues and panels of one kind of result.
    """

    nullable_dtypes: ClassVar[Mapping[str, str]] = {}
    """pandas dtypes of the columns that a missing value would turn into floats or objects."""

    def select_channels(self, source: Mapping[str, Any]) -> Self:
        """Return an exporter with the columns of the channels in a result, or in job options."""
        return self

    def apply_track_edits(self, edits: TrackEdits) -> Self:
        """Return an exporter that shows the user's names and merges of tracks."""
        return self

    def get_labels(self, result: Json | None, rows: Iterable[Json] = ()) -> Sequence[str]:
        """Return the labels that have a score column.

        `rows` is read only if `result` is None, as it is for a failed or cancelled job.
        """
        return ()

    @abstractmethod
    def get_columns(self, labels: Sequence[str]) -> list[str]:
        """Return the column names of the table of rows."""

    @abstractmethod
    def iter_records(
        self, rows: Iterable[Json], file_name: str, labels: Sequence[str]
    ) -> Iterator[list[Any]]:
        """Yield the table's records in the order of `get_columns`. A missing value is None."""

    @abstractmethod
    def get_cues(self, result: Json) -> list[Cue]:
        """Return the labelled time intervals of `result`, in any order."""

    @abstractmethod
    def draw_panels(self, figure: Figure, result: Json, rows: Iterable[Json]) -> None:
        """Draw the timeline on `figure`. Each panel's label becomes its title."""

    def iter_csv(
        self, rows: Iterable[Json], file_name: str, labels: Sequence[str], *, header: bool = True
    ) -> Iterator[str]:
        """Yield the CSV text in chunks of whole lines. `file_name` fills the `file` column."""
        columns = self.get_columns(labels)
        if header:
            yield format_csv([columns])
        records = self.iter_records(rows, file_name, labels)
        chunk_length = _CELLS_PER_CHUNK // len(columns) + 1
        yield from map(format_csv, batched(records, chunk_length, strict=False))

    def format_webvtt(self, result: Json) -> str:
        """Return the segments or episodes of `result` as a WebVTT document."""
        return format_cues(self.get_cues(result))

    def write_plot(
        self, result: Json, rows: Iterable[Json], target: Path | IO[bytes], file_format: str = "png"
    ) -> None:
        """Write the timeline to `target`. `file_format` is `png` or `svg`."""
        figure = create_figure()
        self.draw_panels(figure, result, rows)
        save_figure(figure, target, file_format)
