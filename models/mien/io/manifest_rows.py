"""The lines below a manifest's header: recordings, as opposed to units and totals."""

import re
from collections.abc import Sequence

from mien.core.errors import MienError
from mien.io.manifest_columns import NUMERIC_COLUMNS, SECONDS_PER_UNIT, TIME_COLUMNS, UNITS, Column
from mien.io.spelling import normalize_name

type Line = tuple[int, list[str]]
"""A 1-based line number and its cells."""
type Cells = dict[str, str]

_PATH_COLUMNS = ("video", "rgb", "thermal")
_SUMMARY_PATTERN = re.compile(
    r"((grand|sub)[ -]?)?(totals?|sum|summe|gesamt|average|mean|median|count)( ?[:(=].*| [^./\\]*)?"
    r"|[^./\\]* total"
)
_PLACEHOLDER_PATTERN = re.compile(r"[-\u2013\u2014=:]*|units?|file|path|text|id|name|n/a")


def parse_rows(columns: Sequence[Column], lines: Sequence[Line]) -> list[tuple[int, Cells, Cells]]:
    """Return the line number, `cells` and `original_cells` of each `ManifestRow`.

    Raises `MienError` (`invalid_manifest`) for surplus cells, an ambiguous number or an unknown
    unit of time.
    """
    columns, records = list(columns), list[Line]()
    headers = [normalize_name(column.header) for column in columns]
    path_indices = [index for index, column in enumerate(columns) if column.name in _PATH_COLUMNS]
    for line, raw_cells in lines:
        cells = [cell.strip() for cell in raw_cells]
        if not any(cells):
            continue
        _check_delimiters(line, cells, columns)
        cells = cells[: len(columns)] + [""] * (len(columns) - len(cells))
        texts = [normalize_name(cell) for cell in cells]
        paths = [texts[index] for index in path_indices]
        if not records and _is_units_row(texts, paths):
            columns = [
                column._replace(unit=column.unit or _parse_unit(text))
                for column, text in zip(columns, texts, strict=True)
            ]
        elif texts != headers and not _is_summary_row(texts, paths):
            records.append((line, cells))
    for index, column in enumerate(columns):
        if not column.name and any(cells[index] for _, cells in records):
            columns[index] = Column(f"column_{index + 1}", f"column_{index + 1}", False)
    _normalize_numbers(columns, records)
    rows = []
    for line, cells in records:
        pairs = [pair for pair in zip(columns, cells, strict=True) if pair[0].name]
        rows.append(
            (
                line,
                {column.name: cell for column, cell in pairs if cell},
                {column.name if column.is_known else column.header: cell for column, cell in pairs},
            )
        )
    return rows


def _check_delimiters(line: int, cells: list[str], columns: Sequence[Column]) -> None:
    if any(cells[len(columns) :]):
        raise MienError(
            "invalid_manifest",
            f"Line {line} has more cells than the header. Name every column, and quote cells that "
            "contain the delimiter.",
        )
    # An unclosed quote absorbs the following lines into one cell.
    for column, cell in zip(columns, cells, strict=False):
        if re.search(rf"\n([^,;\t|\n]*[,;\t|]){{{max(len(columns) - 1, 1)}}}", cell):
            raise _create_line_error(
                line, f"the cell in {column.header!r} contains the following lines. Close its quote"
            )


def _parse_unit(text: str) -> str:
    unit = text.strip("()[] ").removeprefix("in ")
    return "" if _PLACEHOLDER_PATTERN.fullmatch(unit) else unit


def _is_units_row(texts: list[str], paths: list[str]) -> bool:
    def is_unit(text: str) -> bool:
        is_bracketed = re.fullmatch(r"\(.*\)|\[.*\]", text)
        return bool(is_bracketed) or _parse_unit(text) in ("", *UNITS)

    return all(map(is_unit, paths)) and (
        all(map(is_unit, texts)) or any(_parse_unit(text) in UNITS for text in texts)
    )


def _is_summary_row(texts: list[str], paths: list[str]) -> bool:
    """A totals row starts with a word such as `Total`, and has at most a count for a path."""
    first = next(text for text in texts if text)
    return bool(_SUMMARY_PATTERN.fullmatch(first)) and all(
        path == first or re.fullmatch(r"[-\d.,]*", path) for path in paths
    )


def _normalize_numbers(columns: Sequence[Column], records: Sequence[Line]) -> None:
    """Rewrite the numeric cells of `records` with a decimal point, and times in seconds."""
    indices = [
        index
        for index, column in enumerate(columns)
        if column.is_known and column.name in NUMERIC_COLUMNS
    ]
    # Locales with a decimal comma use the point as the thousands separator.
    has_comma = any("," in cells[index] for _, cells in records for index in indices)
    separators = ",." if has_comma else ","
    for line, cells in records:
        for index in indices:
            column, text = columns[index], cells[index].replace("\u2212", "-")
            if re.fullmatch(rf"-?[1-9]\d{{0,2}}[{separators}]\d{{3}}(,\d+)?", text):
                raise _create_line_error(
                    line,
                    f"{column.name} {text!r} could be thousands or decimals; write all numbers "
                    "with a decimal point and no other separator",
                )
            cells[index] = text.replace(",", ".")
            if column.name in TIME_COLUMNS:
                cells[index] = _convert_to_seconds(cells[index], column, line)


def _convert_to_seconds(text: str, column: Column, line: int) -> str:
    """Convert a number by its own unit or its column's. Other text is left to its parser."""
    match = re.fullmatch(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*([a-z]*)", text.lower())
    if match is None:
        return text
    unit = match[2] or column.unit or "s"
    if unit not in SECONDS_PER_UNIT:
        raise _create_line_error(
            line, f"{column.name} {text!r} is in {unit!r}. Give times in s, ms or min, or as 1:30"
        )
    if SECONDS_PER_UNIT[unit] == 1 and re.fullmatch(r"-?[\d.]+", text):
        return text
    return f"{float(match[1]) * SECONDS_PER_UNIT[unit]:.6f}".rstrip("0").rstrip(".")


def _create_line_error(line: int, reason: str) -> MienError:
    return MienError("invalid_manifest", f"Line {line}: {reason}.")
