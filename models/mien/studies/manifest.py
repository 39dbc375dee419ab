"""From a manifest or a directory to the lines of a study and the recordings that they need."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath
from typing import Any

from mien.core.errors import MienError
from mien.core.schema import Options
from mien.core.spans import parse_time
from mien.io.manifest import (
    OPEN_END,
    ManifestRow,
    find_manifest,
    read_manifest,
    skip_wrapper_directories,
)
from mien.io.manifest_columns import SPAN_ALIASES, SUBJECT_ALIASES
from mien.io.spelling import normalize_name, unify_spellings
from mien.io.thermal.colour_bar import has_colour_bar_suffix
from mien.io.urls import redact_urls_in_text
from mien.stress.schema import StressOptions
from mien.studies.schema import ANALYSIS_OPTIONS, BASELINE_EVENT, StudyKind, StudyLine
from mien.studies.urls import separate_urls

type PathResolver = Callable[[ManifestRow, str], Path]
"""Returns the file that a row names in a column, or raises `MienError`."""

type _LineGroup = tuple[dict[str, Path], dict[str, str], list[PlannedLine]]

RESULT_FILE = "study.json"
MAX_LINE_COUNT = 20_000
DEFAULT_EVENT = "recording"
FILE_COLUMNS: Mapping[StudyKind, tuple[str, ...]] = {
    "stress": ("rgb", "thermal"),
    "emotion": ("video",),
}
"""The last column of each kind is required, and identifies the kind."""

_ALIASES: Mapping[StudyKind, Mapping[str, str]] = {
    "stress": {
        **dict.fromkeys(["video", "rgb_video", "rgb_url", "video_url"], "rgb"),
        **dict.fromkeys(["thermal_video", "thermal_url"], "thermal"),
    },
    "emotion": {
        **dict.fromkeys(["file", "filename", "path", "video_file", "clip", "recording"], "video"),
        "video_url": "video",
        "offset": "end",
    },
}
_OPTION_COLUMNS: Mapping[StudyKind, Sequence[str]] = {
    "stress": [name for name in StressOptions.model_fields if name != "annotate"],
    "emotion": [x for x in ("rotation", "fps") if x in ANALYSIS_OPTIONS["emotion"].model_fields],
}
# Manifests often have several of these, so only the first that is present stands for `event`.
_EVENT_COLUMNS = ("event", "stimulus", "condition", "trial_type")


@dataclass(eq=False)
class Recording:
    """One analysis: a video or a stress pair, with its options."""

    name: str
    inputs: dict[str, Path]
    """The files, by the name of the task's input."""
    options: Options
    lines: list[PlannedLine] = field(default_factory=list)
    error: MienError | None = None

    def fail_lines(self, error: MienError) -> None:
        self.error = error
        for line in self.lines:
            line.error = line.error or error.message


@dataclass(eq=False)
class PlannedLine:
    row: ManifestRow
    line: StudyLine
    track: int | None = None
    error: str | None = None

    @property
    def is_baseline(self) -> bool:
        return normalize_name(self.line.event) == BASELINE_EVENT


@dataclass(frozen=True)
class StudyPlan:
    kind: StudyKind
    lines: list[PlannedLine]
    recordings: list[Recording]
    default_options: Options

    @property
    def columns(self) -> list[str]:
        """The manifest's columns: known ones under their standard names, the others as typed."""
        return list(self.lines[0].row.original_cells)


def find_study_manifest(source: Path) -> Path | None:
    """Return `source` if it is a file, otherwise the manifest in that directory, or None."""
    if not source.exists():
        raise MienError("not_found", f"There is no manifest or directory {source.name!r}.")
    manifests = (
        find_manifest(source, x[-1:], aliases=_ALIASES[k]) for k, x in FILE_COLUMNS.items()
    )
    return next(filter(None, manifests), None)


def read_study_rows(manifest: Path) -> tuple[StudyKind, list[ManifestRow]]:
    """Return the kind of study that the columns of `manifest` select, and its rows."""
    try:
        return "stress", _read_rows(manifest, "stress")
    except MienError as error:
        if error.code != "no_manifest":
            raise MienError(error.code, redact_urls_in_text(error.message)) from None
    try:
        rows = _read_rows(manifest, "emotion")
    except MienError as error:
        hint = " A stress study needs thermal instead." if error.code == "no_manifest" else ""
        raise MienError(error.code, redact_urls_in_text(error.message) + hint) from None
    return "emotion", rows


def list_directory_rows(directory: Path) -> list[ManifestRow]:
    """Return one row for each video or image under `directory`."""
    from mien.io.video.suffixes import find_media_files

    directory = skip_wrapper_directories(directory).absolute()
    # The figures of an earlier run are images, but not recordings.
    outputs = {path.parent for path in directory.rglob(RESULT_FILE)} - {directory}
    paths = (path for path in find_media_files(directory) if outputs.isdisjoint(path.parents))
    return create_file_rows((path.relative_to(directory) for path in paths), directory)


def create_file_rows(names: Iterable[PurePath], directory: Path) -> list[ManifestRow]:
    """Return the rows of a study without a manifest: each file is one subject with one event."""
    rows = []
    for number, name in enumerate(names, 1):
        subject = name.with_suffix("").as_posix()
        cells = {"video": name.as_posix(), "subject": subject, "event": DEFAULT_EVENT}
        rows.append(ManifestRow(number, cells, directory, None, cells))
    if not rows:
        raise MienError("no_input", "The study has no manifest, video or image.")
    return rows


def plan_study(
    kind: StudyKind,
    rows: Sequence[ManifestRow],
    options: Mapping[str, Any],
    resolve_path: PathResolver = ManifestRow.resolve_path,
) -> StudyPlan:
    """Parse a study's rows and group them by recording. No recording is opened.

    `options` are the analysis options; a cell of the same name overrides one for its recording.
    Raises `MienError` if `options` or the number of rows is invalid. An invalid row is not
    raised, but becomes a line with an `error`.
    """
    if not 0 < len(rows) <= MAX_LINE_COUNT:
        raise MienError(
            "invalid_manifest", f"A study needs 1 to {MAX_LINE_COUNT:,} lines, got {len(rows):,}."
        )
    default_options = ANALYSIS_OPTIONS[kind].parse(dict(options))
    lines = _create_lines(rows, kind)
    recordings = []
    for inputs, cells, members in _group_lines(lines, kind, resolve_path):
        values = {**options, **cells}
        if kind == "stress":
            values = add_rest_spans(values, (line.row for line in members))
        try:
            parsed = ANALYSIS_OPTIONS[kind].parse(values)
        except MienError as error:
            for line in members:
                line.error = line.error or f"Line {members[0].row.line}: {error}"
        else:
            recordings.append(Recording(members[0].line.file, inputs, parsed, members))
    return StudyPlan(kind, lines, recordings, default_options)


def list_file_columns(row: ManifestRow, kind: StudyKind) -> list[str]:
    """Return the columns in which `row` must name a file."""
    *optional, required = FILE_COLUMNS[kind]
    has_colour_bar = kind == "stress" and (
        "palette" in row.urls or has_colour_bar_suffix(row.cells.get("palette", ""))
    )
    present = [name for name in optional if name in row.cells]
    return [*present, required, *(["palette"] if has_colour_bar else [])]


def _read_rows(manifest: Path, kind: StudyKind) -> list[ManifestRow]:
    optional = [*FILE_COLUMNS[kind], "subject", "event", "start", "end", *_OPTION_COLUMNS[kind]]
    rows = read_manifest(
        manifest,
        FILE_COLUMNS[kind][-1:],
        optional=[*optional, "track"] if kind == "emotion" else optional,
        aliases={**SUBJECT_ALIASES, **SPAN_ALIASES, **_ALIASES[kind]},
    )
    url_columns = [*FILE_COLUMNS[kind], *(["palette"] if kind == "stress" else [])]
    rows = [separate_urls(row, url_columns) for row in rows]
    headers = {normalize_name(name): name for row in rows[:1] for name in row.original_cells}
    name = next((name for name in _EVENT_COLUMNS if name in headers), "event")
    if name == "event":
        return rows
    # The user's column stays, so that a figure can be split by its name.
    return [
        replace(
            row,
            cells=row.cells | ({"event": row.cells[name]} if name in row.cells else {}),
            original_cells=row.original_cells | {"event": row.cells.get(name, "")},
        )
        for row in rows
    ]


def _create_lines(rows: Sequence[ManifestRow], kind: StudyKind) -> list[PlannedLine]:
    files = [next(filter(None, map(row.cells.get, FILE_COLUMNS[kind])), "") for row in rows]
    pairs = list(zip(files, rows, strict=True))
    # The subject that one line of a recording names also holds for its lines that name none.
    named = {file: row.cells["subject"] for file, row in pairs if "subject" in row.cells}
    subjects = unify_spellings(x.cells.get("subject") or named.get(file, file) for file, x in pairs)
    events = unify_spellings(row.cells.get("event", DEFAULT_EVENT) for row in rows)
    lines = []
    for (file, row), subject, event in zip(pairs, subjects, events, strict=True):
        line = StudyLine(file=file, subject=subject, event=event, start=0, end=None)
        lines.append(planned := PlannedLine(row, line))
        try:
            line.start, line.end = _parse_span(row)
            planned.track = _parse_track(row) if kind == "emotion" else None
        except MienError as error:
            planned.error = error.message
    return lines


def _parse_span(row: ManifestRow) -> tuple[float, float | None]:
    start, end = row.parse_span()
    if end == OPEN_END and {"start", "duration"} <= row.cells.keys():
        try:
            return start, round(start + parse_time(row.cells["duration"]), 6)
        except ValueError as error:
            raise row.create_error(f"duration {error}") from None
    return start, None if end == OPEN_END else end


def _parse_track(row: ManifestRow) -> int | None:
    text = row.cells.get("track")
    if text and not (text.isdecimal() and len(text) < 10):
        raise row.create_error(f"track {text!r} must be the number of a face's track")
    return int(text) if text else None


def _group_lines(
    lines: Sequence[PlannedLine], kind: StudyKind, resolve_path: PathResolver
) -> Iterable[_LineGroup]:
    """Yield the inputs, option cells and lines of each recording.

    Lines with the same files belong to one recording, unless their option cells conflict.
    """
    groups: dict[tuple[Path | None, ...], list[_LineGroup]] = {}
    for line in lines:
        row = line.row
        try:
            inputs = {name: resolve_path(row, name) for name in list_file_columns(row, kind)}
        except MienError as error:
            line.error = error.message
            continue
        cells = {name: row.cells[name] for name in _OPTION_COLUMNS[kind] if name in row.cells}
        candidates = groups.setdefault(tuple(map(inputs.get, FILE_COLUMNS[kind])), [])
        group = next((x for x in candidates if cells | x[1] == x[1] | cells), None)
        if group is None:
            candidates.append(group := ({}, {}, []))
        group[0].update(inputs)
        group[1].update(cells)
        group[2].append(line)
    for inputs, cells, members in (x for candidates in groups.values() for x in candidates):
        if "palette" in inputs:
            inputs["colour_bar"] = inputs.pop("palette")
            del cells["palette"]
        yield inputs, cells, members


def add_rest_spans(options: dict[str, Any], rows: Iterable[ManifestRow]) -> dict[str, Any]:
    """Make a stress recording's baseline events its rest spans, unless `options` set a method."""
    spans = []
    for row in rows:
        if normalize_name(row.cells.get("event", "")) == BASELINE_EVENT:
            with suppress(MienError):  # An invalid span fails its own line.
                spans.append(_parse_span(row))
    spans = [(start, end) for start, end in spans if end]
    if spans and not any(map(options.get, ("baseline", "calm", "model"))):
        return options | {"baseline": spans}
    return options
