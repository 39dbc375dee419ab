"""Running an analysis with its rows spooled to disk, so that memory use stays constant."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic_core import from_json, to_json

from mien.core.context import Context

type Json = dict[str, Any]

_ROWS_FILE = "rows.jsonl"


@dataclass(frozen=True)
class SpooledAnalysis:
    """A finished analysis. Its rows can be read for as long as `directory` exists."""

    result: Json
    directory: Path
    """Holds the rows and the pipeline's output files."""

    def iter_row_lines(self) -> Iterator[bytes]:
        """Yield each row as one line of JSON."""
        with (self.directory / _ROWS_FILE).open("rb") as file:
            yield from file

    def iter_rows(self) -> Iterator[Json]:
        """Yield each row as parsed JSON."""
        return map(from_json, self.iter_row_lines())

    def delete_rows(self) -> None:
        (self.directory / _ROWS_FILE).unlink()


def spool_analysis(
    run: Callable[[Context], object], context: Context, directory: Path
) -> SpooledAnalysis:
    """Call `run` with a copy of `context` that writes rows and output files to `directory`."""
    with (directory / _ROWS_FILE).open("wb") as file:

        def write_row(row: object) -> None:
            file.write(to_json(row) + b"\n")

        result = run(replace(context, emit_row=write_row, output_directory=directory))
    return SpooledAnalysis(from_json(to_json(result)), directory)
