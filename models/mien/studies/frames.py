"""One pass over a recording's rows, for the frames table and the statistics of its lines."""

from collections.abc import Callable, Iterable, Sequence
from itertools import batched
from operator import itemgetter
from typing import Any

import numpy as np

from mien.core.errors import MienError
from mien.exports import Json
from mien.studies.kinds import RecordingTable
from mien.studies.manifest import PlannedLine
from mien.studies.statistics import EventStatistics
from mien.studies.tables import Column

type Records = list[list[Any]]

_CELLS_PER_BATCH = 50_000


class RecordingScanner:
    """Converts the rows of `table` to the study's `columns`, of which `measures` are summarised."""

    def __init__(
        self, table: RecordingTable, columns: Sequence[Column], measures: Sequence[str]
    ) -> None:
        self.statistics: dict[PlannedLine, EventStatistics] = {}
        self._table = table
        self._measures = measures
        self._names = [column.name for column in columns]

    def add_line(self, planned: PlannedLine, bin_seconds: float) -> None:
        """Start the statistics of a line. Raises `MienError` if its track does not exist."""
        line, result = planned.line, self._table.result
        tracks = [track["track"] for track in result.get("faces", ())]
        if planned.track is not None and planned.track not in tracks:
            listed = ", ".join(map(str, tracks[:20])) or "none"
            raise planned.row.create_error(f"there is no track {planned.track}. Tracks: {listed}")
        track = planned.track
        if track is None:
            track = self._table.select_track(line.start, line.end)
        self.statistics[planned] = EventStatistics(
            line.start, line.end, bin_seconds, len(self._measures), track
        )

    def scan_rows(
        self, rows: Iterable[Json], file_name: str, write_records: Callable[[Records], None]
    ) -> None:
        """Update the statistics of all lines, and pass each batch of records to `write_records`."""
        indices = [self._table.indices.get(name) for name in self._names]
        is_aligned = list(self._table.indices) == self._names
        for batch in batched(rows, _CELLS_PER_BATCH // len(indices) + 1, strict=False):
            records = list(self._table.iter_records(batch, file_name))
            if not is_aligned:  # Stress recordings may differ in their own regions.
                records = [[None if i is None else x[i] for i in indices] for x in records]
            write_records(records)
            self._add_records(records)

    def _add_records(self, records: Records) -> None:
        track_column = "track" if "track" in self._names else "frame"
        names = ["frame", "time", "valid", track_column, *self._measures]
        get_values = itemgetter(*map(self._names.index, names))
        table = np.array(list(map(get_values, records)), float)
        # A frame has one record for each of its faces.
        _, first_indices, positions = np.unique(table[:, 0], return_index=True, return_inverse=True)
        times = table[first_indices, 1]
        for track in {statistics.track for statistics in self.statistics.values()}:
            is_selected = table[:, 2] == 1
            if track is not None:
                is_selected &= table[:, 3] == track
            is_valid = np.zeros(len(times), bool)
            values = np.full((len(times), len(self._measures)), np.nan)
            is_valid[positions[is_selected]] = True
            values[positions[is_selected]] = table[is_selected, 4:]
            for statistics in self.statistics.values():
                if statistics.track == track:
                    statistics.add_frames(times, is_valid, values)


def require_frames(planned: PlannedLine, statistics: EventStatistics) -> None:
    """Raise `MienError` (`invalid_manifest`) if the line's span contains no frame."""
    if not statistics.frame_count:
        raise MienError(
            "invalid_manifest", f"Line {planned.row.line}: no analysed frame lies in its span."
        )
