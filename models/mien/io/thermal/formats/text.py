"""Frames as tables of numbers, as camera software exports them to CSV or text files."""

import csv
import io
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from mien.core.arrays import Array
from mien.core.errors import MienError
from mien.io.thermal.formats.base import MIN_FRAME_SIDE, FormatReader
from mien.io.thermal.frame import LinearConverter, RawFrame
from mien.io.thermal.schema import SCALE_UNITS

_MAX_LINE_LENGTH = 2**20
_MAX_LINES_BETWEEN_ROWS = 10_000
_NUMBER_RUN_PATTERN = re.compile(rb"(?:\d[^\w\r\n]{1,6}(?:[CFK]\W{1,3})?[\d.eE+]{0,30}?){8}")
_NUMBER_PATTERN = re.compile(r"[-+]?\.?\d")
_UNIT_SUFFIX_PATTERN = re.compile(r"\s*[°\ufffd][CF]?")
_UNIT_PATTERN = re.compile(
    r"\W*(?:temp\w* ?)?units?\b.*?\b(?:deg)?(c|f|k|celsius|fahrenheit|kelvin)\W*$", re.IGNORECASE
)
_UNIT_NAMES = {"c": "celsius", "f": "fahrenheit", "k": "kelvin"}


@dataclass
class _Table:
    """Consecutive rows of numbers."""

    rows: list[Array] = field(default_factory=list)
    is_labelled: bool = False
    """Whether the last row starts with text, such as `Frame 1`."""
    is_double_spaced: bool = False


class TextReader(FormatReader):
    """Reads one frame, or several that empty or header lines separate."""

    format_name = "csv"

    @classmethod
    def matches_header(cls, header: bytes) -> bool:
        return b"\0" not in header and _NUMBER_RUN_PATTERN.search(header) is not None

    def read_frames(self) -> Iterator[RawFrame]:
        self._calibration: LinearConverter | None = None
        shape = None
        for table in self._iter_tables():
            if len(table.rows) < MIN_FRAME_SIDE and (table.is_labelled or shape is None):
                if shape is None and len(table.rows) > 1 and not table.is_labelled:
                    raise self._create_error(f"has only {len(table.rows)} rows in its first frame")
                continue
            pixels = _drop_pixel_indices(np.array(table.rows))
            if shape and len(pixels) < shape[0]:
                raise EOFError("the frame is truncated")
            shape = pixels.shape
            yield RawFrame(pixels, None, self._calibration)
        if shape is None:
            raise self._create_error("contains no table of numbers in UTF-8 text")

    def _iter_tables(self) -> Iterator[_Table]:
        table, skipped_count, previous_line = _Table(), 0, 0
        for line, text, is_complete in self._iter_lines():
            label, row = self._parse_line(text, line)
            is_empty = not text.strip(',;\t" ')
            if row is None:
                if match := _UNIT_PATTERN.match(text[:200]):
                    unit = _UNIT_NAMES[match[1][0].lower()]
                    self._calibration = LinearConverter(*SCALE_UNITS[unit])
                table.is_double_spaced |= is_empty and len(table.rows) == 1
                skipped_count += 1
                if skipped_count > _MAX_LINES_BETWEEN_ROWS:
                    break
                is_spacing = self.is_sequence_member or table.is_double_spaced
                if table.rows and not (
                    is_empty and is_spacing and (skipped_count == 1 or self.is_sequence_member)
                ):
                    yield table
                    table = _Table()
                continue
            if table.rows and label and (not table.is_labelled or "frame" in label.lower()):
                yield table
                table = _Table()
            if table.rows and len(row) != len(table.rows[-1]):
                if not is_complete and len(row) < len(table.rows[-1]):
                    raise EOFError("the last line is truncated")
                if len(table.rows) > 1 or not _is_index_sequence(table.rows[0][1:]):
                    raise self._create_error(
                        f"has {len(row)} values in line {line} and {len(table.rows[-1])} in line "
                        f"{previous_line}"
                    )
                table = _Table()
            table.rows.append(row)
            table.is_labelled, skipped_count, previous_line = bool(label), 0, line
            self.check_frame_size(len(row), len(table.rows))
        if table.rows:
            yield table

    def _iter_lines(self) -> Iterator[tuple[int, str, bool]]:
        """Yield each line's number, its text and whether a line break ends it."""
        file = self.open_file()
        # Only numbers are read, so the encoding of the header does not matter.
        with io.TextIOWrapper(file, "utf-8-sig", errors="replace") as stream:
            file_size = max(file.seek(0, io.SEEK_END), 1)
            file.seek(0)
            for line, text in enumerate(iter(partial(stream.readline, _MAX_LINE_LENGTH), ""), 1):
                self.progress_fraction = file.tell() / file_size
                yield line, text.rstrip("\n"), text.endswith("\n")

    def _parse_line(self, text: str, line: int) -> tuple[str, Array | None]:
        """Return a row's label and numbers. A header line has no numbers."""
        cells = _split_cells(_UNIT_SUFFIX_PATTERN.sub("", text).replace("\u2212", "-"))
        while cells and not cells[-1].strip():
            cells.pop()
        label = cells.pop(0).strip() if cells and not _is_number(cells[0]) else ""
        if len(cells) < MIN_FRAME_SIDE:
            return label, None
        if re.fullmatch(r"\d\d?(,\d\d?)*,0\d(,\d\d?)*,?", text):
            raise self._create_error(f"uses commas for both decimals and columns in line {line}")
        try:
            return label, np.array(cells, np.float32)
        except ValueError:
            invalid_cells = [cell for cell in cells if not _is_number(cell)]
        if sum(bool(_NUMBER_PATTERN.match(cell.strip())) for cell in cells) < len(cells) / 2:
            return label, None
        raise self._create_error(f"has {invalid_cells[0][:40]!r} for a number in line {line}")

    def _create_error(self, problem: str) -> MienError:
        return MienError(
            "undecodable",
            f"The thermal recording {problem}. Export each frame as a full table of numbers.",
        )


def _split_cells(text: str) -> list[str]:
    """Split a line at its delimiter, and replace decimal commas by points."""
    delimiter = next((candidate for candidate in ";\t|" if candidate in text), None)
    if delimiter is None:
        is_space_delimited = "," not in text or re.match(r"\s*(-?\d+(,\d+)? +){4}", text)
        if is_space_delimited:
            return text.replace(",", ".").split()
        delimiter = ","
    if '"' in text:
        cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
        return [cell.replace(",", ".") for cell in cells]
    return (text if delimiter == "," else text.replace(",", ".")).split(delimiter)


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True


def _is_index_sequence(values: Array) -> bool:
    return bool(math.isfinite(values[0]) and values[0] <= 2 and (np.diff(values) == 1).all())


def _drop_pixel_indices(table: Array) -> Array:
    """Remove a first row and a first column that number the pixels."""
    if len(table) > 2 and _is_index_sequence(table[0, 1:]):
        table = table[1:]
    return table[:, 1:] if len(table) > 2 and _is_index_sequence(table[:, 0]) else table
