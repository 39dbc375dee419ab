"""Tables as pandas DataFrames. pandas is optional, and is imported on first use."""

from collections.abc import Iterable, Mapping, Sequence
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from mien.core.errors import MienError
from mien.exports.emotion import EmotionExporter
from mien.exports.exporter import Exporter, Json
from mien.exports.stress import StressExporter

if TYPE_CHECKING:
    import pandas


def import_pandas() -> ModuleType:
    """Return the pandas module, or raise `MienError` (`missing_package`)."""
    try:
        return import_module("pandas")
    except ImportError:
        message = "A DataFrame needs pandas: pip install pandas."
        raise MienError("missing_package", message) from None


def create_dataframe(
    records: Iterable[Sequence[Any]], columns: Sequence[str], dtypes: Mapping[str, str]
) -> pandas.DataFrame:
    """Return `records` as a DataFrame. Raises `MienError` (`missing_package`) without pandas."""
    table = import_pandas().DataFrame(records, columns=columns)
    # A column without any value would hold None objects, where `read_csv` gives float NaN.
    empty_dtypes = {name: "float64" for name, column in table.items() if column.isna().all()}
    declared_dtypes = {name: dtype for name, dtype in dtypes.items() if name in columns}
    return table.astype(empty_dtypes | declared_dtypes)


def convert_rows(
    exporter: Exporter, result: Json, rows: Iterable[Json], file_name: str
) -> pandas.DataFrame:
    """Return the `rows` of `result`, both as parsed JSON, with the columns of the CSV export."""
    exporter = exporter.select_channels(result)
    labels = exporter.get_labels(result)
    records = exporter.iter_records(rows, file_name, labels)
    return create_dataframe(records, exporter.get_columns(labels), exporter.nullable_dtypes)


def convert_analysis(kind: str, analysis: Json, file_name: str) -> pandas.DataFrame:
    """As `convert_rows`, for an emotion or stress result that has its rows under `frames`."""
    exporter = EmotionExporter() if kind == "emotion" else StressExporter()
    return convert_rows(exporter, analysis, analysis["frames"], file_name)
