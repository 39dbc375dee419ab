"""Options and results of a study. This module loads no numerical library."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from functools import reduce
from operator import or_
from typing import TYPE_CHECKING, Any, Literal, get_origin

from pydantic import Field, create_model, field_validator, model_validator

from mien.core.errors import MienError
from mien.core.schema import Options, Record
from mien.emotion.schema import EmotionOptions
from mien.exports.dataframes import create_dataframe
from mien.io.spelling import normalize_name
from mien.stress.schema import StressOptions

if TYPE_CHECKING:
    import pandas

StudyKind = Literal["emotion", "stress"]
Cell = str | int | float | None

STUDY_ARCHIVE = "study.zip"
ANALYSES_ARCHIVE = "analyses.zip"
TIME_COURSE_FILE = "timecourse.parquet"
MAX_GROUP_COUNT = 24
BASELINE_EVENT = "baseline"
STATISTICS = ("mean", "peak", "change")
ANALYSIS_OPTIONS: Mapping[StudyKind, type[Options]] = {
    "emotion": EmotionOptions,
    "stress": StressOptions,
}
# A study analyses whole recordings, so that its events can change, and keeps only rows and results.
_EXCLUDED_OPTIONS = ("start", "end", "features", "annotate")


class SummaryOptions(Options):
    """Options that can change without a second analysis."""

    bin_seconds: float = Field(0.5, ge=0.01, le=3600)
    """The width of the time course's bins, in seconds. 0.5 by default."""
    min_quality: float = Field(0.5, ge=0, le=1)
    """An emotion study counts only faces with at least this `quality`. 0.5 by default."""
    split_by: str | None = None
    """A manifest column. The figures show one mean for each of its values."""


class _StudyOptionsBase(SummaryOptions):
    def get_summary_options(self) -> dict[str, Any]:
        return self.model_dump(include=set(SummaryOptions.model_fields))

    def get_analysis_options(self) -> dict[str, Any]:
        """Return the options that were set for the analysis of each recording."""
        return self.model_dump(exclude_unset=True, exclude=set(SummaryOptions.model_fields))

    @model_validator(mode="before")
    @classmethod
    def _parse_analysis_options(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Parse with the first kind of analysis that has all of the given options."""
        given = {
            name: value
            for name, value in values.items()
            if name in cls.model_fields and name not in SummaryOptions.model_fields
        }
        errors = []
        for options_type in ANALYSIS_OPTIONS.values():
            if given.keys() <= options_type.model_fields.keys():
                try:
                    parsed = options_type.model_validate(given)
                except ValueError as error:
                    errors.append(error)
                else:
                    return values | parsed.model_dump(include=set(given))
        if errors:
            raise errors[0]
        raise ValueError(f"{', '.join(given)}: emotion and stress options cannot be combined")


def _merge_analysis_fields() -> dict[str, Any]:
    """Return the fields of all kinds of analysis, as `create_model` takes them."""
    fields = {}
    for name in dict.fromkeys(name for x in ANALYSIS_OPTIONS.values() for name in x.model_fields):
        if name in _EXCLUDED_OPTIONS:
            continue
        variants = {
            kind: options_type.model_fields[name]
            for kind, options_type in ANALYSIS_OPTIONS.items()
            if name in options_type.model_fields
        }
        annotations: list[Any] = [field.annotation for field in variants.values()]
        is_list = all(get_origin(annotation) is list for annotation in annotations)
        description = " ".join(f"{k.capitalize()}: {x.description}" for k, x in variants.items())
        fields[name] = (
            annotations[0] if is_list else reduce(or_, annotations),
            Field(next(iter(variants.values())).default, description=description),
        )
    return fields


if TYPE_CHECKING:
    StudyOptions = _StudyOptionsBase
else:
    StudyOptions = create_model(
        "StudyOptions",
        __base__=_StudyOptionsBase,
        __module__=__name__,
        __doc__="The summary options, and the options of the analysis that the manifest selects.",
        **_merge_analysis_fields(),
    )


class StudyMeasure(Record):
    """A column of the frame rows that the study summarises."""

    name: str
    unit: str | None
    description: str


class StudyLine(Record):
    """One event in one recording, as it was parsed from the manifest."""

    file: str
    """The video, or the first recording of a stress pair, as the manifest names it."""
    subject: str
    event: str
    start: float
    end: float | None
    """Seconds from the recording's first frame. Null for the end of the recording."""
    job: str | None = None
    """On the service, the id of the job that analysed the recording."""


class StudyResult(Record):
    analysis: StudyKind
    columns: list[str]
    """The columns of `summary`, in order."""
    manifest_columns: list[str]
    """The columns that come from the manifest. A figure can be split by any of them."""
    summary: list[dict[str, Cell]]
    """One record per manifest line, in the manifest's order. Manifest cells are text."""
    lines: list[StudyLine]
    """The parsed line of each record of `summary`."""
    measures: list[StudyMeasure]
    events: list[str]
    """The events that have data, in the order of their first line."""
    figures: dict[str, str]
    """The path of each event's figure among the study's files."""
    options: dict[str, Any]
    """The options in force, defaults included. Manifest cells override them per recording."""
    models: list[str]
    detectors: list[str]
    versions: dict[str, str]
    """The versions of Mien and its numerical libraries, and the SHA-256 of each network."""
    warnings: list[str]

    @property
    def integer_columns(self) -> tuple[str, ...]:
        return ("frame_count", "track") if self.analysis == "emotion" else ("frame_count",)

    def to_dataframe(self) -> pandas.DataFrame:
        """Return the summary table. Raises `MienError` (`missing_package`) without pandas."""
        text_columns = {*self.manifest_columns, "error", "relative_label"}
        dtypes = {name: "str" if name in text_columns else "float" for name in self.columns}
        dtypes |= dict.fromkeys(self.integer_columns, "Int64")
        records = ([record[name] for name in self.columns] for record in self.summary)
        return create_dataframe(records, self.columns, dtypes)


class GroupSelection(Options):
    """What a group time course or figure shows."""

    event: str | None = None
    """By default the first event that is not the baseline."""
    split_by: str | None = None
    """A manifest column, with one group for each of its values. By default the study's option."""
    measures: list[str] = Field([])
    """Comma-separated or repeated. By default the first 16 measures."""
    relative: bool = False
    """Subtract each subject's baseline mean."""

    @field_validator("measures", mode="before")
    @classmethod
    def _wrap_single_measure(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value


class GroupSeries(Record):
    """One measure of one group. Each list has one value per bin, and null where there is none."""

    measure: str
    group: str | None
    """The value of the column `split_by`, or null without a split."""
    mean: list[float | None]
    """The mean over subjects. A subject's repeated lines are averaged first."""
    lower: list[float | None]
    upper: list[float | None]
    """The 95% Student's t interval of the mean. Null with fewer than two subjects."""
    subject_count: list[int]
    subjects: dict[str, list[float | None]]


class GroupTimeCourse(Record):
    event: str
    split_by: str | None
    relative: bool
    bin_seconds: float
    times: list[float]
    """The start of each bin, in seconds from the event's onset."""
    series: list[GroupSeries]


def find_name(parameter: str, value: str, names: Sequence[str]) -> str:
    """Return the one of `names` that equals `value`, ignoring case. Raises `invalid_option`."""
    matches = [name for name in names if normalize_name(name) == normalize_name(value)]
    if matches:
        return value if value in matches else matches[0]
    nearest = ", ".join(map(repr, get_close_matches(value, names, 8, 0)))
    raise MienError("invalid_option", f"{parameter}: there is no {value!r}. Nearest: {nearest}.")


def check_group_count(split_by: str | None, group_count: int) -> None:
    """Raise `MienError` (`invalid_option`) if a figure cannot tell the groups apart."""
    if group_count > MAX_GROUP_COUNT:
        raise MienError(
            "invalid_option",
            f"split_by: {split_by!r} has {group_count} values, and a figure shows at most "
            f"{MAX_GROUP_COUNT} groups.",
        )
