"""Reading the worksheets of an XLSX workbook as the text that their cells display."""

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree

import openpyxl
from openpyxl.utils import range_boundaries
from openpyxl.utils.exceptions import InvalidFileException

from mien.core.errors import MienError
from mien.io.archive import ZIP_ERRORS

MAX_WORKBOOK_BYTES = 32 * 2**20
"""The limit on a workbook's uncompressed XML."""
_MAX_CELLS = 4_000_000
_WORKBOOK_ERRORS = (
    *ZIP_ERRORS, InvalidFileException, LookupError, SyntaxError, TypeError, AttributeError,
)  # fmt: skip


def read_worksheets(data: bytes) -> dict[str, list[list[str]]]:
    """Return the rows of each visible worksheet in the XLSX file `data`, by worksheet name.

    Row n is at index n - 1. A vertically merged cell repeats in each of its rows. Links to other
    workbooks are not followed. Raises `MienError` (`invalid_manifest`) for a damaged or oversized
    workbook, or a formula without a stored result.
    """
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive, warnings.catch_warnings():
            _check_archive(archive)
            # openpyxl warns about each feature that it does not read, such as data validation.
            warnings.simplefilter("ignore")
            workbook = openpyxl.load_workbook(
                io.BytesIO(data), read_only=True, data_only=True, keep_links=False
            )
            budget = _CellBudget()
            return {
                sheet.title: _read_rows(sheet, archive, budget)
                for sheet in workbook.worksheets
                if sheet.sheet_state == "visible"
            }
    except _WORKBOOK_ERRORS:
        raise MienError(
            "invalid_manifest",
            'The manifest is damaged, or is not an XLSX workbook. Save it as .xlsx or "CSV UTF-8".',
        ) from None


class _CellBudget:
    """Bounds the work on a workbook, in which one reference can span billions of cells."""

    def __init__(self) -> None:
        self._remaining_count = _MAX_CELLS

    def consume(self, cell_count: int) -> None:
        self._remaining_count -= max(cell_count, 1)
        if self._remaining_count < 0:
            raise _create_size_error(f"{_MAX_CELLS:,} cells")


def _check_archive(archive: zipfile.ZipFile) -> None:
    members = archive.infolist()
    # zipfile does not bound the memory use of the other compression methods.
    if any(member.compress_type > zipfile.ZIP_DEFLATED for member in members):
        raise ValueError("unsupported compression method")
    if sum(member.file_size for member in members) > MAX_WORKBOOK_BYTES:
        raise _create_size_error(f"{MAX_WORKBOOK_BYTES >> 20} MiB when uncompressed")


def _create_size_error(limit: str) -> MienError:
    return MienError(
        "invalid_manifest",
        f'The manifest workbook exceeds {limit}. Save its table as "CSV UTF-8".',
    )


def _read_rows(sheet: Any, archive: zipfile.ZipFile, budget: _CellBudget) -> list[list[str]]:
    # Some writers store wrong dimensions, which would truncate the table.
    sheet.reset_dimensions()
    rows = []
    for cells in sheet.iter_rows():
        budget.consume(len(cells))
        rows.append([_format_cell(cell) for cell in cells])
    for reference in _iter_merged_ranges(archive, sheet):
        column, first_line, _, last_line = (bound or 1 for bound in range_boundaries(reference))
        merged_rows = rows[first_line - 1 : last_line]
        budget.consume(len(merged_rows) * column)
        for row in merged_rows:
            row.extend([""] * (column - len(row)))
            row[column - 1] = merged_rows[0][column - 1]
    return rows


def _iter_merged_ranges(archive: zipfile.ZipFile, sheet: Any) -> Iterator[str]:
    """Yield references such as `A2:A5`, and reject formulas that were never calculated.

    openpyxl's streaming mode reports neither, and its other mode allocates every merged cell.
    """
    with archive.open(sheet._worksheet_path) as stream:
        for _, element in ElementTree.iterparse(stream):
            tag = element.tag.rpartition("}")[2]
            if tag == "mergeCell":
                yield element.attrib["ref"]
            elif tag == "row":
                element.clear()
            elif (
                tag == "c"
                and element.get("t") != "str"
                and element.find("{*}f") is not None
                and not element.findtext("{*}v")
            ):
                raise MienError(
                    "invalid_manifest",
                    f"Cell {element.get('r')} of worksheet {sheet.title!r} is a formula without a "
                    "stored result. Open the manifest in a spreadsheet program and save it.",
                )


def _format_cell(cell: Any) -> str:
    value = cell.value
    if value is None or isinstance(value, str):
        return value or ""
    number_format = (cell.number_format or "").lower()
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
    if isinstance(value, datetime.timedelta):
        return _format_duration(value.total_seconds(), number_format)
    if isinstance(value, datetime.date):
        return str(value).removesuffix(" 00:00:00")
    if number_format.endswith("%"):
        return f"{100 * value:.15g}%"
    if padding := re.fullmatch(r"(0{1,30})(?:\.(0{1,15}))?", number_format):
        decimal_count = len(padding[2] or "")
        if round(value, decimal_count) == value:
            return f"{value:0{len(number_format)}.{decimal_count}f}"
    return str(value) if isinstance(value, int) else f"{value:.15g}"


def _format_duration(total_seconds: float, number_format: str) -> str:
    sign = "-" if total_seconds < 0 else ""
    minutes, seconds = divmod(round(abs(total_seconds), 3), 60)
    hours, minutes = divmod(int(minutes), 60)
    # A typed `1:30` is stored as 1 h 30 min with the format `h:mm`. It is returned as typed.
    if not seconds and "s" not in number_format:
        return f"{sign}{hours}:{minutes:02}"
    seconds_text = f"{seconds:06.3f}".rstrip("0").rstrip(".")
    if not hours and "h" not in number_format:
        return f"{sign}{minutes}:{seconds_text}"
    return f"{sign}{hours}:{minutes:02}:{seconds_text}"
