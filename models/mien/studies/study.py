"""A finished study on disk."""

from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Literal

from pydantic import PrivateAttr

from mien.core.errors import MienError
from mien.exports.dataframes import import_pandas
from mien.studies.schema import TIME_COURSE_FILE, GroupSelection, GroupTimeCourse, StudyResult

if TYPE_CHECKING:
    import pandas


class Study(StudyResult):
    """A study's result, with access to its files."""

    _location: Path | TemporaryDirectory[str] = PrivateAttr()

    @classmethod
    def from_result(cls, result: StudyResult, location: Path | TemporaryDirectory[str]) -> Study:
        """A temporary `location` is deleted when the study is garbage-collected."""
        study = cls.model_construct(**dict(result))
        study._location = location.absolute() if isinstance(location, Path) else location
        return study

    @property
    def directory(self) -> Path:
        """The directory that holds summary.csv and the other files."""
        return self._location if isinstance(self._location, Path) else Path(self._location.name)

    def to_dataframe(
        self, table: Literal["summary", "timecourse", "frames"] = "summary"
    ) -> pandas.DataFrame:
        """Return one of the study's tables. Raises `MienError` (`missing_package`)."""
        if table == "summary":
            return super().to_dataframe()
        if table not in ("timecourse", "frames"):
            raise MienError(
                "invalid_option", f"table: must be summary, timecourse or frames, got {table!r}."
            )
        return import_pandas().read_parquet(self.directory / f"{table}.parquet")

    def compute_group_course(self, event: str | None = None, **selection: Any) -> GroupTimeCourse:
        """Return the numbers of a group figure. `selection` has the fields of `GroupSelection`."""
        from mien.studies.groups import compute_group_course

        parsed = GroupSelection.parse({"event": event, **selection})
        return compute_group_course(self, self.directory / TIME_COURSE_FILE, parsed)

    def draw_figure(
        self, target: str | PathLike[str], event: str | None = None, **selection: Any
    ) -> Path:
        """Save the figure of `compute_group_course` as `target`: a PNG, SVG or PDF file."""
        from mien.studies.figure import draw_group_figure

        path = Path(target)
        if path.suffix.lower() not in (".png", ".svg", ".pdf"):
            raise MienError(
                "invalid_option", f"target: must end in .png, .svg or .pdf, got {path.name!r}."
            )
        course = self.compute_group_course(event, **selection)
        draw_group_figure(course, self.measures, path, path.suffix.lower().removeprefix("."))
        return path
