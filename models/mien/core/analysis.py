"""The base class of a result that holds its own rows."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import PrivateAttr

from mien.core.schema import Record

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True)
class _Source:
    """Never compared: the analyses of two copies of a file are equal."""

    file_name: str = field(default="", compare=False)


class Analysis(Record):
    """A subclass has the fields of a result, and its rows in `frames`."""

    kind: ClassVar[str]
    _source: _Source = PrivateAttr(_Source())

    def set_source(self, source: Any) -> Self:
        """Remember the name of `source`, if it is a path, for `to_dataframe`. Returns `self`."""
        if isinstance(source, str) or hasattr(source, "__fspath__"):
            self._source = _Source(Path(source).name)
        return self

    def to_dataframe(self) -> pandas.DataFrame:
        """Return the rows with the columns of the CSV export.

        Raises `MienError` (`missing_package`) without pandas.
        """
        from mien.exports.dataframes import convert_analysis

        return convert_analysis(self.kind, self.model_dump(mode="json"), self._source.file_name)
