"""Parsing of manifests: tables of recordings, as CSV in any spreadsheet dialect or as XLSX."""

import csv
import io
import math
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from mien.core.errors import MienError
from mien.core.spans import Span, parse_spans, parse_time
from mien.io.archive import is_system_file
from mien.io.manifest_columns import Column, check_columns, parse_header
from mien.io.manifest_rows import Line, parse_rows
from mien.io.spelling import find_nearest_name, normalize_name, unify_spellings

__all__ = [
    "MANIFEST_SUFFIXES", "OPEN_END", "ManifestRow", "find_manifest", "list_visible_entries",
    "normalize_name", "read_manifest", "skip_wrapper_directories", "unify_spellings",
]  # fmt: skip

MAX_MANIFEST_BYTES = 64 * 2**20
MANIFEST_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm")
OPEN_END = math.nextafter(1e9, 0)
"""The end of a span whose `end` cell is empty, in seconds."""
_DELIMITERS = ",;\t|"
_MAX_HEADER_SEARCH_ROWS = 50
_MAX_COLUMNS = 2000
_MAX_SUGGESTION_CANDIDATES = 500
# Spans are typed in whole seconds, and recordings end between them.
_END_TOLERANCE_SECONDS = 1.0


@dataclass(frozen=True)
class ManifestRow:
    """One data row of a manifest, with its 1-based line number."""

    line: int
    cells: dict[str, str]
    """The non-empty cells, stripped, by column name in snake_case. In known columns, numbers have
    a decimal point and times are in seconds or `m:ss`."""
    directory: Path
    """The base directory of relative paths."""
    root: Path | None
    """The directory that paths must stay inside, for an upload."""
    original_cells: dict[str, str] = field(default_factory=dict)
    """All cells in column order, empty ones included. Known columns are as in `cells`; the user's
    own columns have their header and their value as typed."""
    urls: dict[str, str] = field(default_factory=dict, repr=False)
    """By column, the URLs that the caller has redacted in the cells. They may hold credentials."""

    def create_error(self, reason: str) -> MienError:
        """Return an `invalid_manifest` error with the line number and `reason`."""
        return MienError("invalid_manifest", f"Line {self.line}: {reason}.")

    def resolve_path(self, column: str) -> Path:
        """Return the existing file or directory that the cell in `column` names.

        Raises `MienError`: `invalid_manifest` if the cell is empty or its path leaves `root`,
        `not_found` if the path does not exist.
        """
        if column not in self.cells:
            raise MienError("invalid_manifest", f"Line {self.line} has no {column}.")
        text = self.cells[column]
        if column in self.urls:
            raise self.create_error(f"{column} is a URL, which only a service downloads (--server)")
        path = Path(os.path.normpath(self.directory / text.replace("\\", "/")))
        if self.root is not None and not path.is_relative_to(self.root):
            raise self.create_error(
                f"{text!r} is outside the zip. Use paths relative to the manifest"
            )
        existing_path = _find_existing_path(path)
        if existing_path is None:
            nearest = _find_nearest_sibling(path)
            hint = f" The nearest name is {nearest!r}." if nearest else ""
            raise MienError("not_found", f"Line {self.line}: there is no file {text!r}.{hint}")
        return existing_path

    def parse_choice(self, column: str, choices: Collection[str]) -> str:
        """Return the one of `choices` in `column`, ignoring letter case, hyphens and underscores.

        Raises `MienError` (`invalid_manifest`) with the line, the value and the nearest choice.
        """
        text = self.cells.get(column, "")
        for choice in choices:
            if len({re.sub("[-_]", " ", normalize_name(name)) for name in (text, choice)}) == 1:
                return choice
        nearest = find_nearest_name(text, choices, 0.3)
        hint = f"; the nearest is {nearest!r}" if nearest else ""
        raise self.create_error(
            f"the {column} {text!r} is not a valid value{hint}. Use one of: {', '.join(choices)}"
        )

    def parse_span(self) -> Span:
        """Return `start` and `end` in seconds, by default 0 and `OPEN_END`.

        Raises `MienError` (`invalid_manifest`) for an invalid time or an empty span.
        """
        times = {"start": 0.0, "end": OPEN_END}
        for column in [name for name in times if name in self.cells]:
            try:
                times[column] = parse_time(self.cells[column])
            except ValueError as error:
                raise self.create_error(f"{column} {error}") from None
        try:
            return parse_spans((times["start"], times["end"]))[0]
        except ValueError as error:
            raise self.create_error(str(error)) from None

    def check_span(self, duration: float) -> str | None:
        """Compare the span with a recording of `duration` seconds.

        Returns a warning if the span ends after the recording. Raises `MienError`
        (`invalid_manifest`) if it starts after it.
        """
        start, end = self.parse_span()
        limit = f"is past the end of the recording, at {duration:g} s"
        if start > 0 and start >= duration:
            raise self.create_error(
                f"start {self.cells['start']!r} ({start:g} s) {limit}. Correct or delete the line"
            )
        if duration + _END_TOLERANCE_SECONDS < end < OPEN_END:
            return f"Line {self.line}: end {self.cells['end']!r} ({end:g} s) {limit}."
        return None


def read_manifest(
    path: Path,
    required: Sequence[str],
    *,
    optional: Collection[str] = (),
    aliases: Mapping[str, str] | None = None,
    root: Path | None = None,
) -> list[ManifestRow]:
    """Read the rows below the first line that names all `required` columns.

    Empty rows, repeated headers, a units row and totals rows are not returned.

    Parameters
    ----------
    path : Path
        An XLSX workbook, or a UTF-8 table delimited by commas, semicolons, tabs or vertical bars.
    required : sequence of str
        Column names in snake_case.
    optional : collection of str
        The other columns that the caller reads. A misspelling of an absent one is an error.
    aliases : mapping, optional
        Alternative column names, mapped to the standard ones.
    root : Path, optional
        The directory that paths must stay inside. Required for an uploaded manifest.

    Raises
    ------
    MienError
        `no_manifest` if there is no such header, `invalid_manifest` or `not_found` otherwise.
    """
    aliases = aliases or {}
    known = [*required, *optional, *aliases.values()]
    try:
        header_line, columns, lines = _find_table(path, required, known, aliases)
        check_columns(columns, known, aliases, header_line)
        directory, root = path.absolute().parent, root and root.absolute()
        return [
            ManifestRow(line, cells, directory, root, original_cells)
            for line, cells, original_cells in parse_rows(columns, lines)
        ]
    except csv.Error as error:
        raise MienError(
            "invalid_manifest", f"The manifest is not valid CSV: {error}. Check its quotes."
        ) from None


def find_manifest(
    data: Path, required: Sequence[str], *, aliases: Mapping[str, str] | None = None
) -> Path | None:
    """Return `data` if it is a file, otherwise the manifest in that directory, or None.

    A table named `manifest` takes precedence over others with the `required` columns. Raises
    `MienError` (`invalid_manifest`) if several match.
    """
    if data.is_file():
        return data
    tables = [
        path
        for path in list_visible_entries(skip_wrapper_directories(data))
        if path.suffix.lower() in MANIFEST_SUFFIXES and path.is_file()
    ]
    matches = [path for path in tables if path.stem.lower() == "manifest"]
    if not matches:
        matches = [path for path in tables if _has_columns(path, required, aliases)]
    if len(matches) > 1:
        names = ", ".join(path.name for path in matches)
        raise MienError(
            "invalid_manifest",
            f"There are several manifests ({names}). Name exactly one manifest.csv or "
            "manifest.xlsx.",
        )
    return matches[0] if matches else None


def list_visible_entries(directory: Path) -> list[Path]:
    """Return the sorted entries of a directory, excluding system files."""
    return sorted(path for path in directory.iterdir() if not is_system_file(Path(path.name)))


def skip_wrapper_directories(directory: Path) -> Path:
    """Descend while a subdirectory is the only entry, as when a whole directory was zipped."""
    while len(entries := list_visible_entries(directory)) == 1 and entries[0].is_dir():
        directory = entries[0]
    return directory


def _find_table(
    path: Path, required: Sequence[str], known: Sequence[str], aliases: Mapping[str, str]
) -> tuple[int, list[Column], list[Line]]:
    """Return the header's line number, its columns and the lines below it."""
    tables: dict[str, tuple[int, list[Column], list[Line]]] = {}
    best_count, hint = 0, ""
    for sheet_name, lines in _iter_candidate_tables(path):
        for line, cells in islice(lines, _MAX_HEADER_SEARCH_ROWS):
            columns = parse_header(cells[:_MAX_COLUMNS], known, aliases)
            missing = [name for name in required if name not in {item.name for item in columns}]
            if not missing:
                tables[sheet_name] = (line, columns, list(lines))
                break
            if (known_count := sum(column.is_known for column in columns)) > best_count:
                headers = (column.header for column in columns if not column.is_known)
                nearest = find_nearest_name(missing[0], headers, 0.6)
                best_count, hint = known_count, f" Line {line} has no column {missing[0]!r}"
                hint += f"; rename {nearest!r} if it is that column." if nearest else "."
        if "" in tables:
            break
    if not tables:
        raise MienError(
            "no_manifest",
            f"The manifest needs a header row with the columns {', '.join(required)}.{hint}",
        )
    names = [name for name in tables if normalize_name(name) == "manifest"] or list(tables)
    if len(names) > 1:
        raise MienError(
            "invalid_manifest",
            f"Several worksheets are manifests ({', '.join(names)}). Merge them, or name the one "
            "to read 'manifest'.",
        )
    return tables[names[0]]


def _iter_candidate_tables(path: Path) -> Iterator[tuple[str, Iterator[Line]]]:
    """Yield each worksheet with its name, or the text once per delimiter with an empty name."""
    data = _read_bytes(path)
    if data.startswith(b"PK\3\4"):
        from mien.io.spreadsheet import read_worksheets

        for name, rows in read_worksheets(data).items():
            yield name, enumerate(rows, 1)
        return
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise MienError(
            "invalid_manifest",
            'The manifest is not UTF-8 text. Save it as "CSV UTF-8" or as .xlsx.',
        ) from None
    for delimiter in _DELIMITERS:
        yield "", _iter_csv_lines(text, delimiter)


def _iter_csv_lines(text: str, delimiter: str) -> Iterator[Line]:
    stream = io.StringIO(text, newline=None)
    reader, line = csv.reader(stream, delimiter=delimiter, skipinitialspace=True), 1
    for cells in reader:
        yield line, cells
        line = reader.line_num + 1


def _read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_MANIFEST_BYTES:
            raise MienError(
                "invalid_manifest", f"The manifest is over {MAX_MANIFEST_BYTES >> 20} MiB."
            )
        return path.read_bytes()
    except OSError as error:
        raise MienError("not_found", f"The manifest cannot be read: {error.strerror}.") from None


def _has_columns(path: Path, required: Sequence[str], aliases: Mapping[str, str] | None) -> bool:
    try:
        read_manifest(path, required, aliases=aliases)
    except MienError as error:
        return error.code != "no_manifest"
    return True


def _find_nearest_sibling(path: Path) -> str | None:
    with suppress(OSError, ValueError):
        entries = islice(path.parent.iterdir(), _MAX_SUGGESTION_CANDIDATES)
        return find_nearest_name(path.name, (entry.name for entry in entries), 0.7)
    return None


def _find_existing_path(path: Path) -> Path | None:
    """Return `path` if it exists, else its unique case-insensitive match, as on Windows."""
    try:
        if path.exists():
            return path
        parent = _find_existing_path(path.parent) if path.parent != path else None
        entries = parent.iterdir() if parent else ()
        matches = [
            entry for entry in entries if normalize_name(entry.name) == normalize_name(path.name)
        ]
    except OSError, ValueError, RecursionError:
        return None
    return matches[0] if len(matches) == 1 else None
