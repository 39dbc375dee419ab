"""A manifest's columns: standard names, aliases, misspellings, and the units of numbers."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from mien.core.errors import MienError
from mien.io.spelling import is_misspelling, normalize_name

SUBJECT_ALIASES = dict.fromkeys(
    [
        "person", "actor", "participant", "subject_id", "participant_id", "person_id", "actor_id",
        "subj", "pid",
    ],
    "subject",
)  # fmt: skip
"""Alternative names of the column `subject`, for every kind of manifest."""
SPAN_ALIASES = {
    **dict.fromkeys(["start_time", "onset", "begin"], "start"),
    **dict.fromkeys(["end_time", "stop", "stop_time"], "end"),
}
"""Alternative names of the columns `start` and `end`."""
TIME_COLUMNS = ("start", "end", "thermal_offset")
NUMERIC_COLUMNS = (*TIME_COLUMNS, "thermal_fps", "threshold", "fps", "sample_fps")
SECONDS_PER_UNIT = {
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds", "mm:ss", "m:ss", "hh:mm:ss"], 1.0),
    **dict.fromkeys(["ms", "msec", "millisecond", "milliseconds"], 0.001),
    **dict.fromkeys(["min", "mins", "minute", "minutes"], 60.0),
    **dict.fromkeys(["h", "hour", "hours"], 3600.0),
}
UNITS = {*SECONDS_PER_UNIT, "hz", "fps", "frame", "frames", "deg", "degrees", "°", "°c", "px"}
# Ordinary column names that are one edit from a standard one.
_UNRELATED_NAMES = ("mode", "call", "stars", "env", "eng", "step", "shop", "fill", "being")


class Column(NamedTuple):
    name: str
    """The standard name of a known column, otherwise the header in snake_case."""
    header: str
    """The header as typed."""
    is_known: bool
    unit: str = ""
    """The unit that the header or a units row states, in lower case."""


def parse_header(
    cells: Sequence[str], known: Collection[str], aliases: Mapping[str, str]
) -> list[Column]:
    """Return one column per header cell. An alias applies only if its standard column is absent."""
    names_by_key = {_get_key(name): name for name in (*aliases, *aliases.values(), *known)}
    columns = [_parse_column(cell.strip(), names_by_key) for cell in cells]
    # Beside `rgb` and `start`, the columns `rgb_fps` and `start_frame` are the user's own.
    exact_names = {aliases.get(column.name, column.name) for column in columns if not column.unit}
    columns = [
        _create_unknown_column(column.header)
        if column.unit and aliases.get(column.name, column.name) in exact_names
        else column
        for column in columns
    ]
    names = {column.name for column in columns}
    return [
        column._replace(is_known=False)
        if aliases.get(column.name) in names
        else column._replace(name=aliases.get(column.name, column.name))
        for column in columns
    ]


def check_columns(
    columns: Sequence[Column], known: Collection[str], aliases: Mapping[str, str], line: int
) -> None:
    """Raise `MienError` (`invalid_manifest`) for a duplicate or misspelled column."""
    headers: dict[str, str] = {}
    for column in columns:
        if column.name in headers and column.name:
            raise MienError(
                "invalid_manifest",
                f"Line {line}: the manifest has two {column.name!r} columns "
                f"({headers[column.name]!r} and {column.header!r}). Rename or delete one.",
            )
        headers[column.name] = column.header
    for column in columns:
        if name := find_intended_name(column, headers, known, aliases):
            raise MienError(
                "invalid_manifest",
                f"Line {line}: the column {column.header!r} is unknown; the nearest valid name is "
                f"{name!r}. Correct it, or give a column of your own a more distinct name.",
            )


def find_intended_name(
    column: Column, present: Collection[str], known: Collection[str], aliases: Mapping[str, str]
) -> str | None:
    """Return the absent standard column that the unknown `column` probably means, or None."""
    if column.is_known or column.name in _UNRELATED_NAMES:
        return None
    long_aliases = {alias: name for alias, name in aliases.items() if len(alias) > 4}
    for spelling, name in ({name: name for name in known} | long_aliases).items():
        if name not in present and (
            is_misspelling(_get_key(column.name), _get_key(spelling))
            or name == f"thermal_{column.name}"
        ):
            return name
    return None


def _parse_column(header: str, names_by_key: Mapping[str, str]) -> Column:
    text = normalize_name(header[:255])
    if name := names_by_key.get(_get_key(text)):
        return Column(name, header, True)
    match = re.fullmatch(r"(.+?) ?[(\[](?:in )?(.*)[)\]]", text) or re.fullmatch(
        rf"(.+?)(?:[ _]in)?[ _/,-]+({'|'.join(UNITS)})", text
    )
    if match and (name := names_by_key.get(_get_key(match[1]))):
        return Column(name, header, True, match[2].strip())
    return _create_unknown_column(header)


def _create_unknown_column(header: str) -> Column:
    return Column(re.sub(r"[ -]", "_", normalize_name(header)), header, False)


def _get_key(name: str) -> str:
    return re.sub(r"[\W_]", "", name)
