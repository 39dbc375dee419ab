"""Writing a study's files from its stored analyses."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path, PurePath, PureWindowsPath

from pydantic import ValidationError

from mien.core.context import Context
from mien.core.errors import MienError
from mien.core.spool import SpooledAnalysis
from mien.exports import Json
from mien.exports.elan import format_eaf, get_tiers
from mien.exports.openface import iter_openface_csv
from mien.exports.subtitles import Cue
from mien.studies.figure import draw_group_figure
from mien.studies.frames import RecordingScanner, Records, require_frames
from mien.studies.groups import compute_group_course
from mien.studies.kinds import RECORDING_TABLES, RecordingTable
from mien.studies.manifest import RESULT_FILE, PlannedLine, Recording, StudyPlan
from mien.studies.schema import (
    TIME_COURSE_FILE,
    GroupSelection,
    StudyMeasure,
    StudyOptions,
    StudyResult,
)
from mien.studies.store import AnalysisStore, get_versions
from mien.studies.summary import LineOutcome, summarize_lines
from mien.studies.tables import Column, TableWriter, encode_csv, protect_number

_TIME_COURSE_KEYS = (
    Column("line", "int64", "The record's number in summary.csv, from 1."),
    Column("subject", "string", "The subject, or the recording where the manifest names none."),
    Column("event", "string", "The event."),
    Column("time", "double", "The start of the bin, from the event's onset.", "seconds"),
    Column("valid_fraction", "double", "The fraction of the bin's frames that count.", "0 to 1"),
)
# Beyond this many events, those with a single subject get no figure of their own.
_MAX_SINGLE_SUBJECT_FIGURES = 20
_MAX_STEM_LENGTH = 50


class ReportWriter:
    """Writes every file of the study `plan` to `directory`, reading each analysis once.

    Each recording must have an analysis in `store`, or an `error` on all of its lines.
    """

    def __init__(
        self, plan: StudyPlan, options: StudyOptions, store: AnalysisStore, directory: Path
    ) -> None:
        self._plan, self._options, self._store = plan, options, store
        self._directory = directory
        self._outcomes: dict[PlannedLine, LineOutcome] = {}
        self._line_numbers = {line: number for number, line in enumerate(plan.lines, 1)}
        self._warnings: list[str] = []
        self._used_paths: set[str] = set()
        self._provenance: dict[str, dict[str, None]] = {"model": {}, "detector": {}}
        self._columns = self._merge_columns()
        measures = (column for column in self._columns if column.is_measure)
        # The scores come first, as a figure shows the first measures by default.
        self._measures = sorted(measures, key=lambda column: column.unit != "probability")

    def write_report(self, context: Context) -> StudyResult:
        """Return the result, which is also saved. `context` gets the progress, and may cancel."""
        self._delete_previous_figures()
        course_columns = [*_TIME_COURSE_KEYS, *self._measures]
        with ExitStack() as stack:
            frames = stack.enter_context(TableWriter(self._directory / "frames", self._columns))
            course = stack.enter_context(
                TableWriter(self._directory / "timecourse", course_columns)
            )
            for index, (recording, analysis, table) in enumerate(self._iter_analyses()):

                def write_frames(records: Records, index: int = index) -> None:
                    frames.write_records(records)
                    context.report_progress(0.8 * index / len(self._plan.recordings))

                scanner = self._create_scanner(recording, table)
                scanner.scan_rows(analysis.iter_rows(), recording.name, write_frames)
                self._collect_lines(scanner, table, course)
                self._write_exports(recording, analysis, context.is_trusted)
        summary = summarize_lines(self._plan, self._outcomes, self._measures)
        header = [column.name for column in summary.columns]
        records = (map(protect_number, record.values()) for record in summary.records)
        (self._directory / "summary.csv").write_bytes(encode_csv([header, *records]))
        self._write_dictionary(
            {"summary": summary.columns, "timecourse": course_columns, "frames": self._columns}
        )
        subjects_by_event = self._list_subjects_by_event()
        result = StudyResult(
            analysis=self._plan.kind,
            columns=header,
            manifest_columns=summary.manifest_columns,
            summary=summary.records,
            lines=[planned.line for planned in self._plan.lines],
            measures=[StudyMeasure.model_validate(x, from_attributes=True) for x in self._measures],
            events=list(subjects_by_event),
            figures={},
            options=self._options.get_summary_options()
            | self._plan.default_options.model_dump(
                mode="json", include=set(StudyOptions.model_fields)
            ),
            models=list(self._provenance["model"]),
            detectors=list(self._provenance["detector"]),
            versions=get_versions(),
            warnings=[*self._warnings, *summary.warnings],
        )
        self._draw_figures(result, subjects_by_event, context)
        (self._directory / RESULT_FILE).write_text(result.model_dump_json(indent=1), "utf-8")
        return result

    def _iter_analyses(self) -> Iterator[tuple[Recording, SpooledAnalysis, RecordingTable]]:
        for recording in filter(self._store.has_analysis, self._plan.recordings):
            job_id = self._store.get_job_id(recording)
            for planned in recording.lines:
                planned.line.job = job_id
            try:
                analysis = self._store.load_analysis(recording)
            except MienError as error:
                recording.fail_lines(error)
            else:
                table_type = RECORDING_TABLES[self._plan.kind]
                yield recording, analysis, table_type(analysis.result, self._options.min_quality)

    def _merge_columns(self) -> list[Column]:
        columns: dict[str, Column] = {}
        mixed = set()
        for _, _, table in self._iter_analyses():
            for column in table.columns:
                if columns.setdefault(column.name, column).unit != column.unit:
                    mixed.add(column.name)
        if mixed:
            self._warnings.append(
                f"The recordings differ in the unit of {', '.join(sorted(mixed))}. Do not average "
                "these across recordings."
            )
        merged = [replace(x, unit="mixed") if x.name in mixed else x for x in columns.values()]
        return merged or [Column("file", "string", "No recording could be analysed.")]

    def _create_scanner(self, recording: Recording, table: RecordingTable) -> RecordingScanner:
        result = table.result
        scanner = RecordingScanner(table, self._columns, [x.name for x in self._measures])
        notes = [*result["warnings"], result.get("reason")]
        for planned in (planned for planned in recording.lines if not planned.error):
            try:
                notes.append(planned.row.check_span(result["duration"]))
                scanner.add_line(planned, self._options.bin_seconds)
            except MienError as error:
                planned.error = error.message
        if len({x.track for line, x in scanner.statistics.items() if line.track is None}) > 1:
            notes.append("Its events describe different tracks. Check the column track.")
        self._warnings += [f"{recording.name}: {note}" for note in notes if note]
        for key, values in self._provenance.items():
            if result[key]:
                values[result[key]] = None
        return scanner

    def _collect_lines(
        self, scanner: RecordingScanner, table: RecordingTable, course: TableWriter
    ) -> None:
        units_by_name = {column.name: column.unit for column in table.columns}
        units = tuple(units_by_name.get(measure.name) for measure in self._measures)
        for planned, statistics in scanner.statistics.items():
            try:
                require_frames(planned, statistics)
            except MienError as error:
                planned.error = error.message
                continue
            self._outcomes[planned] = LineOutcome(statistics, units)
            keys = [self._line_numbers[planned], planned.line.subject, planned.line.event]
            course.write_records([keys + values for values in statistics.pop_bins()])

    def _write_exports(
        self, recording: Recording, analysis: SpooledAnalysis, is_local: bool
    ) -> None:
        result: Json = analysis.result
        stem = str(PureWindowsPath(recording.name)).removesuffix(PurePath(recording.name).suffix)
        events = [
            Cue(x.line.start, x.line.end or result["duration"], x.line.event)
            for x in recording.lines
            if not x.error
        ]
        tiers = {"events": events, **get_tiers(self._plan.kind, result)}
        target = self._reserve_path("elan", stem, ".eaf")
        video = next(iter(recording.inputs.values()))
        media_path = os.path.relpath(video, target.parent) if is_local else video.name
        target.write_bytes(format_eaf(tiers, PurePath(media_path)))
        if self._plan.kind == "emotion":
            with self._reserve_path("openface", stem, ".csv").open("w", newline="") as file:
                file.writelines(iter_openface_csv(analysis.iter_rows(), result["channels"]))

    def _write_dictionary(self, tables: dict[str, Sequence[Column]]) -> None:
        records = [
            (table, column.name, column.type, _describe_unit(column.unit), column.description)
            for table, columns in tables.items()
            for column in columns
        ]
        header = ("table", "column", "type", "unit", "description")
        (self._directory / "dictionary.csv").write_bytes(encode_csv([header, *records]))

    def _list_subjects_by_event(self) -> dict[str, set[str]]:
        subjects: dict[str, set[str]] = {}
        for planned in self._plan.lines:
            if planned in self._outcomes and self._outcomes[planned].statistics.valid_count:
                subjects.setdefault(planned.line.event, set()).add(planned.line.subject)
        return subjects

    def _draw_figures(
        self, result: StudyResult, subjects_by_event: dict[str, set[str]], context: Context
    ) -> None:
        min_subject_count = 1 if len(subjects_by_event) <= _MAX_SINGLE_SUBJECT_FIGURES else 2
        events = [name for name, x in subjects_by_event.items() if len(x) >= min_subject_count]
        if skipped_count := len(subjects_by_event) - len(events):
            result.warnings.append(f"{skipped_count} events have one subject and no group figure.")
        for index, event in enumerate(events):
            context.report_progress(0.8 + 0.2 * index / len(events))
            selection = GroupSelection(event=event)
            course = compute_group_course(result, self._directory / TIME_COURSE_FILE, selection)
            target = self._reserve_path("figures", event, ".png")
            draw_group_figure(course, result.measures, target)
            result.figures[event] = target.relative_to(self._directory).as_posix()

    def _delete_previous_figures(self) -> None:
        """Delete the figures that an earlier run listed, as their events may be gone."""
        with suppress(OSError, ValidationError):
            previous = StudyResult.model_validate_json((self._directory / RESULT_FILE).read_bytes())
            for name in previous.figures.values():
                (self._directory / "figures" / PurePath(name).name).unlink(missing_ok=True)

    def _reserve_path(self, subdirectory: str, text: str, suffix: str) -> Path:
        """Return an unused path that is named after the user's `text`, on any file system."""
        encoding = sys.getfilesystemencoding()
        text = text.encode(encoding, "replace").decode(encoding)
        stem = re.sub(r"[^\w-]+", "_", text)[-_MAX_STEM_LENGTH:].strip("_") or "unnamed"
        name, number = f"{subdirectory}/{stem}{suffix}", 1
        while name.casefold() in self._used_paths:
            number += 1
            name = f"{subdirectory}/{stem}-{number}{suffix}"
        self._used_paths.add(name.casefold())
        (self._directory / subdirectory).mkdir(exist_ok=True)
        return self._directory / name


def _describe_unit(unit: str | None) -> str | None:
    """A spreadsheet would take a range such as "-1 to 1" for a formula."""
    return f"from {unit}" if unit and " to " in unit else unit
