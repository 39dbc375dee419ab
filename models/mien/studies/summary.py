"""The summary table: one record per manifest line, with changes from each subject's baseline."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mien.core.arrays import Array
from mien.emotion.baseline import select_relative_label
from mien.emotion.schema import EMOTIONS
from mien.studies.manifest import PlannedLine, StudyPlan
from mien.studies.schema import STATISTICS, Cell
from mien.studies.statistics import EventStatistics, divide_or_nan, to_nullable_list
from mien.studies.tables import Column

_STATISTIC_DESCRIPTIONS = {
    "mean": "The mean of {} over the event's valid frames.",
    "peak": "The maximum of {} over the event's valid frames.",
    "change": "The mean of {}, minus its mean over the valid frames of the subject's baseline.",
}
_LINE_COLUMNS = (
    Column("valid_fraction", "double", "The fraction of the event's frames that count.", "0 to 1"),
    Column("error", "string", "Why the line has no values."),
    Column("frame_count", "int64", "The number of analysed frames with start <= time < end."),
)
_TRACK_COLUMN = Column("track", "int64", "The track of the face that the line describes.")
_RELATIVE_LABEL_COLUMN = Column(
    "relative_label",
    "string",
    "The label whose mean score rose most from the subject's baseline, or neutral.",
)


class LineOutcome(NamedTuple):
    statistics: EventStatistics
    units: tuple[str | None, ...]
    """The unit of each measure in the line's recording."""


class Summary(NamedTuple):
    columns: list[Column]
    manifest_columns: list[str]
    records: list[dict[str, Cell]]
    warnings: list[str]


def summarize_lines(
    plan: StudyPlan, outcomes: Mapping[PlannedLine, LineOutcome], measures: Sequence[Column]
) -> Summary:
    """Build the table. A line that is not in `outcomes` has only its cells and its error."""
    statistic_columns = [
        Column(f"{x.name}_{name}", "double", _STATISTIC_DESCRIPTIONS[name].format(x.name), x.unit)
        for x in measures
        for name in STATISTICS
    ]
    statistic_names = [column.name for column in statistic_columns]
    computed = [*_LINE_COLUMNS, *statistic_columns]
    has_baseline = any(planned.is_baseline for planned in plan.lines)
    has_relative_label = (
        has_baseline and tuple(x.name for x in measures[: len(EMOTIONS)]) == EMOTIONS
    )
    if has_relative_label:
        computed.insert(len(_LINE_COLUMNS), _RELATIVE_LABEL_COLUMN)
    names = _rename_colliding_columns(plan.columns, {column.name for column in computed})
    if plan.kind == "emotion" and "track" not in names:
        computed.insert(len(_LINE_COLUMNS), _TRACK_COLUMN)
    columns = [Column(name, "string", "From the manifest.") for name in names] + computed
    baselines: dict[str, list[LineOutcome]] = defaultdict(list)
    for planned, outcome in outcomes.items():
        if planned.is_baseline and outcome.statistics.valid_count:
            baselines[planned.line.subject].append(outcome)
    records = []
    for planned in plan.lines:
        record: dict[str, Cell] = dict.fromkeys(column.name for column in columns)
        cells = planned.row.original_cells.values()
        record |= {name: cell or None for name, cell in zip(names, cells, strict=True)}
        record["error"] = planned.error
        track = planned.track
        if planned in outcomes:
            statistics, track = outcomes[planned].statistics, outcomes[planned].statistics.track
            values = _compute_statistics(outcomes[planned], baselines[planned.line.subject])
            record |= zip(statistic_names, to_nullable_list(values.ravel()), strict=True)
            if has_relative_label:
                record["relative_label"] = _select_relative_label(values[: len(EMOTIONS)])
            record["valid_fraction"] = round(statistics.valid_count / statistics.frame_count, 6)
            record["frame_count"] = statistics.frame_count
        records.append(record | {"track": track} if plan.kind == "emotion" else record)
    warnings = []
    if has_baseline and (
        subjects := [repr(subject) for subject, lines in baselines.items() if not lines]
    ):
        warnings.append(f"No valid baseline frame, and so no change, for {', '.join(subjects)}.")
    return Summary(columns, names, records, warnings)


def _compute_statistics(outcome: LineOutcome, baselines: Sequence[LineOutcome]) -> Array:
    """Return an array of shape (measure_count, 3) in the order of `STATISTICS`."""
    statistics = outcome.statistics
    sums, counts = np.zeros_like(statistics.sums), np.zeros_like(statistics.counts)
    for baseline in baselines:
        # Degrees and relative thermal values cannot be subtracted from one another.
        has_same_unit = np.equal(np.array(baseline.units, object), np.array(outcome.units, object))
        sums += baseline.statistics.sums * has_same_unit
        counts += baseline.statistics.counts * has_same_unit
    means = divide_or_nan(statistics.sums, statistics.counts)
    return np.column_stack([means, statistics.peaks, means - divide_or_nan(sums, counts)])


def _select_relative_label(score_statistics: Array) -> str | None:
    """None if the event or the baseline has no valid frame."""
    means, _, changes = score_statistics.T
    return None if np.isnan(changes).any() else select_relative_label(means, means - changes)


def _rename_colliding_columns(names: Sequence[str], reserved: set[str]) -> list[str]:
    renamed = []
    for name in names:
        candidate = name
        while candidate in reserved or (candidate != name and candidate in names):
            candidate = f"manifest_{candidate}"
        renamed.append(candidate)
    return renamed
