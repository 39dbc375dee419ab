"""Group time courses: the mean over subjects and its interval. A subject counts once."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow.parquet as pq
from scipy.special import stdtrit

from mien.core.arrays import Array
from mien.core.errors import MienError
from mien.io.spelling import normalize_name, unify_spellings
from mien.studies.schema import (
    BASELINE_EVENT,
    GroupSelection,
    GroupSeries,
    GroupTimeCourse,
    StudyResult,
    find_name,
)
from mien.studies.statistics import to_nullable_list

DEFAULT_MEASURE_COUNT = 16
_CONFIDENCE_LEVEL = 0.95


def compute_group_course(
    result: StudyResult, time_course: Path | IO[bytes], selection: GroupSelection
) -> GroupTimeCourse:
    """Average the lines of one event within each subject, then over the subjects of each group.

    `time_course` is the study's timecourse.parquet. Raises `MienError` (`invalid_option`) if
    `selection` names an event, a column or a measure that `result` does not have.
    """
    if not result.events:
        raise MienError("invalid_option", "event: no line of the study has a valid frame.")
    stimuli = [event for event in result.events if normalize_name(event) != BASELINE_EVENT]
    event = find_name("event", selection.event or (stimuli or result.events)[0], result.events)
    split_by = selection.split_by or result.options["split_by"]
    split_by = split_by and find_name("split_by", split_by, result.manifest_columns)
    all_measures = [measure.name for measure in result.measures]
    requested = [name for text in selection.measures for name in _split_names(text, all_measures)]
    measures = list(dict.fromkeys(find_name("measures", x, all_measures) for x in requested))
    measures = measures or all_measures[:DEFAULT_MEASURE_COUNT]
    bin_seconds = result.options["bin_seconds"]

    indices = [index for index, line in enumerate(result.lines) if line.event == event]
    courses = _read_line_courses(time_course, indices, measures, bin_seconds)
    bin_count = max(map(len, courses.values()), default=0)
    cells = (str(result.summary[index][split_by] or "") if split_by else "" for index in courses)
    members: dict[str, dict[str, list[Array]]] = defaultdict(lambda: defaultdict(list))
    for (index, course), group in zip(courses.items(), unify_spellings(cells), strict=True):
        if selection.relative:
            course = course - _get_baseline_means(result, index, measures)
        padded = np.pad(course, [(0, bin_count - len(course)), (0, 0)], constant_values=np.nan)
        members[group][result.lines[index].subject].append(padded)
    series = [
        item
        for group, lines_by_subject in members.items()
        for item in _summarize_group(group if split_by else None, lines_by_subject, measures)
    ]
    return GroupTimeCourse(
        event=event,
        split_by=split_by,
        relative=selection.relative,
        bin_seconds=bin_seconds,
        times=to_nullable_list(np.arange(bin_count) * bin_seconds),
        series=sorted(series, key=lambda item: measures.index(item.measure)),
    )


def _split_names(text: str, names: Sequence[str]) -> list[str]:
    return [text] if text in names else [x.strip() for x in text.split(",") if x.strip()]


def _read_line_courses(
    source: Path | IO[bytes], indices: Sequence[int], measures: Sequence[str], bin_seconds: float
) -> dict[int, Array]:
    """Return an array of shape (bin_count, measure_count) for each of the lines that has bins."""
    blocks = []
    with pq.ParquetFile(source) as file:
        names = ["line", "time", *measures]
        for batch in file.iter_batches(columns=names, use_threads=False):
            block = np.column_stack([batch[x].to_numpy(zero_copy_only=False) for x in names])
            blocks.append(block[np.isin(block[:, 0] - 1, indices)])
    table = np.concatenate(blocks)
    courses = {}
    # The records of one line are consecutive.
    for records in np.split(table, np.flatnonzero(np.diff(table[:, 0])) + 1):
        bins = np.rint(records[:, 1] / bin_seconds).astype(int)
        course = np.full((bins.max() + 1, len(measures)), np.nan)
        course[bins] = records[:, 2:]
        courses[int(records[0, 0]) - 1] = course
    return dict(sorted(courses.items()))


def _get_baseline_means(result: StudyResult, index: int, measures: Sequence[str]) -> Array:
    record = result.summary[index]
    means, changes = (
        np.array([record[f"{name}_{statistic}"] for name in measures], float)
        for statistic in ("mean", "change")
    )
    return np.asarray(means - changes)


def _summarize_group(
    group: str | None, lines_by_subject: dict[str, list[Array]], measures: Sequence[str]
) -> list[GroupSeries]:
    subjects = np.array([_compute_mean(np.array(lines)) for lines in lines_by_subject.values()])
    mean, count = _compute_mean(subjects), np.isfinite(subjects).sum(axis=0)
    degrees_of_freedom = np.where(count > 1, count - 1, np.nan)
    standard_error = np.sqrt(_compute_mean((subjects - mean) ** 2) / degrees_of_freedom)
    half_width = stdtrit(degrees_of_freedom, (1 + _CONFIDENCE_LEVEL) / 2) * standard_error
    return [
        GroupSeries(
            measure=measure,
            group=group,
            mean=to_nullable_list(mean[:, index]),
            lower=to_nullable_list((mean - half_width)[:, index]),
            upper=to_nullable_list((mean + half_width)[:, index]),
            subject_count=count[:, index].tolist(),
            subjects=dict(
                zip(lines_by_subject, to_nullable_list(subjects[..., index]), strict=True)
            ),
        )
        for index, measure in enumerate(measures)
    ]


def _compute_mean(values: Array) -> Array:
    """As `np.nanmean` over the first axis, without its warning for an empty slice."""
    count = np.isfinite(values).sum(axis=0)
    mean: Array = np.nansum(values, axis=0) / np.where(count, count, np.nan)
    return mean
