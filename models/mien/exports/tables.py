"""CSV formatting that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable
from typing import Any

_FORMULA_PREFIXES = ("=", "+", "-", "@")


def format_csv(records: Iterable[Iterable[Any]]) -> str:
    """Return `records` as CSV text. None becomes an empty cell, and formulas are escaped."""
    text = io.StringIO()
    csv.writer(text).writerows(
        [_escape_formula(cell) if isinstance(cell, str) else cell for cell in record]
        for record in records
    )
    return text.getvalue()


def _escape_formula(cell: str) -> str:
    return f"'{cell}" if cell.lstrip().startswith(_FORMULA_PREFIXES) else cell
