"""Tables that are written as CSV and as Parquet, a batch at a time."""

import re
from collections import UserString
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import pyarrow as pa
import pyarrow.parquet as pq

from mien.exports import format_csv

type ColumnType = Literal["string", "bool", "int64", "double"]

_CELLS_PER_ROW_GROUP = 500_000
_SIGNED_NUMBER = re.compile(r"[+-][0-9]*[.,]?[0-9]+([eE][+-]?[0-9]+)?%?")


@dataclass(frozen=True)
class Column:
    """A column of a table, with its entry in the data dictionary."""

    name: str
    type: ColumnType
    description: str
    unit: str | None = None
    is_measure: bool = False


class TableWriter:
    """Writes `stem`.csv and `stem`.parquet in flat memory. Use it as a context manager."""

    def __init__(self, stem: Path, columns: Sequence[Column]) -> None:
        self._schema = pa.schema([(x.name, pa.type_for_alias(x.type)) for x in columns])
        self._pending: list[Sequence[Any]] = []
        with ExitStack() as stack:
            self._csv = stack.enter_context(stem.with_suffix(".csv").open("wb"))
            self._parquet = stack.enter_context(
                pq.ParquetWriter(stem.with_suffix(".parquet"), self._schema, compression="zstd")
            )
            self._stack = stack.pop_all()
        self._csv.write(encode_csv([self._schema.names]))

    def write_records(self, records: Sequence[Sequence[Any]]) -> None:
        self._csv.write(encode_csv(records))
        self._pending += records
        if len(self._pending) * len(self._schema) >= _CELLS_PER_ROW_GROUP:
            self._flush_records()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        with self._stack:
            if error_type is None:
                self._flush_records()

    def _flush_records(self) -> None:
        if self._pending:
            arrays = [
                pa.array(values, field.type, from_pandas=False)
                for values, field in zip(
                    zip(*self._pending, strict=True), self._schema, strict=True
                )
            ]
            self._parquet.write_batch(pa.RecordBatch.from_arrays(arrays, schema=self._schema))
            self._pending.clear()


def encode_csv(records: Iterable[Iterable[Any]]) -> bytes:
    return format_csv(records).encode(errors="replace")


def protect_number(cell: Any) -> Any:
    """Keep `format_csv` from escaping a number that the user typed, such as -1, as a formula."""
    return UserString(cell) if isinstance(cell, str) and _SIGNED_NUMBER.fullmatch(cell) else cell
