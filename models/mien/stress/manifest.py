"""Stress study manifests: recording pairs, each with its options and labelled spans."""

from dataclasses import dataclass, field
from pathlib import Path

from mien.core.errors import MienError
from mien.core.schema import Options
from mien.core.spans import Span, parse_spans
from mien.io.manifest import ManifestRow, find_manifest, read_manifest
from mien.io.manifest_columns import SPAN_ALIASES, SUBJECT_ALIASES
from mien.io.spelling import unify_spellings
from mien.io.thermal.colour_bar import has_colour_bar_suffix
from mien.stress.schema import StressOptions

ALIASES = {
    "video": "rgb", "rgb_video": "rgb", "thermal_video": "thermal", "condition": "label",
    **SUBJECT_ALIASES, **SPAN_ALIASES,
}  # fmt: skip
"""Alternative column names, mapped to the standard ones."""
OPTIONAL_COLUMNS = ("rgb", "subject", "label", "start", "end", *StressOptions.model_fields)
_CALM_LABELS = (
    "calm", "rest", "relaxed", "unstressed", "not stressed", "no stress", "no", "false", "0",
)  # fmt: skip
_STRESSED_LABELS = ("stressed", "stress", "yes", "true", "1")
_IS_STRESSED = dict.fromkeys(_CALM_LABELS, False) | dict.fromkeys(_STRESSED_LABELS, True)


@dataclass
class ManifestEntry:
    """One recording pair, merged from all manifest rows that name it."""

    rows: list[ManifestRow] = field(default_factory=list)
    cells: dict[str, str] = field(default_factory=dict)
    """The pair's files, subject and options. A value in one row applies to all of its rows."""

    @property
    def name(self) -> str:
        """The RGB video as the manifest names it, or without one the thermal recording."""
        return self.cells["rgb"] or self.cells["thermal"]

    def resolve_files(self) -> tuple[Path | None, Path, Path | None]:
        """Return the RGB video or None, the thermal recording, and the colour bar or None.

        Raises `MienError` (`not_found`, `invalid_manifest`) for a missing or forbidden path.
        """
        row = next((row for row in self.rows if "palette" in row.cells), self.rows[0])
        has_colour_bar = has_colour_bar_suffix(row.cells.get("palette", ""))
        return (
            row.resolve_path("rgb") if self.cells["rgb"] else None,
            row.resolve_path("thermal"),
            row.resolve_path("palette") if has_colour_bar else None,
        )

    def parse_options(
        self, defaults: Options, allowed: type[Options] = StressOptions
    ) -> StressOptions:
        """Return `defaults` overridden by the entry's cells, limited to the fields of `allowed`.

        Raises `MienError` (`invalid_option`) with the manifest's line number.
        """
        values = {**defaults.model_dump(exclude_defaults=True), **self.cells}
        try:
            return StressOptions.parse(
                {name: value for name, value in values.items() if name in allowed.model_fields}
            )
        except MienError as error:
            raise MienError(error.code, f"Line {self.rows[0].line}: {error}") from None

    def parse_labelled_spans(self, strict: bool) -> tuple[list[Span], list[Span]]:
        """Return the calm spans and the stressed spans, in seconds.

        Raises `MienError` (`invalid_manifest`) for any other label, or if a calm span overlaps a
        stressed one. An entry without any label is an error only if `strict` is true.
        """
        spans: dict[bool, list[Span]] = {False: [], True: []}
        if not strict and not any("label" in row.cells for row in self.rows):
            return [], []
        for row in self.rows:
            stressed = _IS_STRESSED[row.parse_choice("label", _IS_STRESSED)]
            start, end = span = row.parse_span()
            if any(start < other[1] and other[0] < end for other in spans[not stressed]):
                raise row.create_error("its span overlaps one with the other label")
            spans[stressed].append(span)
        return parse_spans(spans[False]), parse_spans(spans[True])

    def check_spans(self, duration: float) -> list[str]:
        """Return a warning for each span that ends after a recording of `duration` seconds.

        Raises `MienError` (`invalid_manifest`) if a span starts after the recording.
        """
        return [warning for row in self.rows if (warning := row.check_span(duration))]


def read_entries(
    data: Path, required: tuple[str, ...] = ("thermal",), root: Path | None = None
) -> list[ManifestEntry]:
    """Read a manifest and merge its rows by recording pair.

    Parameters
    ----------
    data
        A manifest, or a directory that contains one.
    required
        Columns that the manifest must have.
    root
        If given, every path in the manifest must lie inside this directory.

    Raises
    ------
    MienError
        `no_manifest` or `invalid_manifest`.
    """
    manifest = find_manifest(data, required, aliases=ALIASES)
    if manifest is None:
        raise MienError(
            "no_manifest",
            f"The data contains no CSV or XLSX manifest with the columns {', '.join(required)}.",
        )
    rows = read_manifest(manifest, required, optional=OPTIONAL_COLUMNS, aliases=ALIASES, root=root)
    if not rows:
        raise MienError("invalid_manifest", "The manifest lists no recording.")
    subjects = unify_spellings(row.cells.get("subject", "") for row in rows)
    entries_by_files: dict[tuple[str, ...], list[ManifestEntry]] = {}
    for row, subject in zip(rows, subjects, strict=True):
        cells = {
            name: value for name, value in row.cells.items() if name in StressOptions.model_fields
        }
        cells |= {"subject": subject} if subject else {}
        files = {name: row.cells.get(name, "") for name in ("rgb", "thermal")}
        entries = entries_by_files.setdefault(tuple(files.values()), [])
        entry = next((entry for entry in entries if _is_compatible(entry, cells)), None)
        if entry is None:
            entries.append(entry := ManifestEntry())
        entry.rows.append(row)
        entry.cells |= cells | files
    return [entry for entries in entries_by_files.values() for entry in entries]


def check_subjects(entries: list[ManifestEntry]) -> None:
    """Raise `MienError` (`invalid_manifest`) unless subjects can define person-independent folds.

    Either all entries have a subject or none has, and each recording has one subject.
    """
    if not any("subject" in entry.cells for entry in entries):
        return
    subjects_by_video: dict[str, str] = {}
    for entry in entries:
        subject, video = entry.cells.get("subject"), entry.name
        if subject is None:
            raise entry.rows[0].create_error(
                f"{video!r} has no subject, although other recordings have one. Fill in the cell"
            )
        if video and subjects_by_video.setdefault(video, subject) != subject:
            raise entry.rows[0].create_error(
                f"{video!r} has the subject {subject!r}, but {subjects_by_video[video]!r} on an "
                "earlier line"
            )


def _is_compatible(entry: ManifestEntry, cells: dict[str, str]) -> bool:
    return all(entry.cells.get(name, value) == value for name, value in cells.items())
