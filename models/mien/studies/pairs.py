"""The table of `mien stress MANIFEST`: one record per pair of recordings, with its verdict."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from mien.core.context import Context
from mien.core.errors import MienError
from mien.core.spans import Span
from mien.core.spool import SpooledAnalysis
from mien.exports import Json, format_csv
from mien.stress.manifest import ManifestEntry
from mien.stress.schema import StressOptions
from mien.studies.manifest import FILE_COLUMNS, Recording, add_rest_spans
from mien.studies.runner import Analyzer, analyze_locally, analyze_recordings
from mien.studies.store import AnalysisStore

_MANIFEST_COLUMNS = ("rgb", "thermal", "subject")
PAIR_COLUMNS = (
    *_MANIFEST_COLUMNS, "label", "method", "stressed_fraction", "episodes", "first_episode",
    "peak_cooling", "thermal_unit", "frames_scored", "frames_dropped", "accuracy", "reason",
    "error",
)  # fmt: skip


def list_recording_paths(entries: Iterable[ManifestEntry]) -> list[Path]:
    """Return the path of every recording that `entries` name, whether or not it exists."""
    return [
        entry.rows[0].directory / entry.cells[name]
        for entry in entries
        for name in FILE_COLUMNS["stress"]
        if entry.cells[name]
    ]


def summarize_pair(
    entry: ManifestEntry,
    default_options: StressOptions,
    store: AnalysisStore,
    context: Context,
    analyze: Analyzer = analyze_locally,
) -> tuple[Json, SpooledAnalysis | None]:
    """Analyse `entry` unless `store` has it, and return its values of `PAIR_COLUMNS`.

    A manifest cell overrides the one of `default_options` with its name. After a `MienError`,
    `error` holds the message. The analysis is None if there is none; its warnings include those
    about the entry's spans.
    """
    record = dict.fromkeys(PAIR_COLUMNS) | {
        name: entry.cells.get(name) or None for name in _MANIFEST_COLUMNS
    }
    analysis = None
    try:
        spans = entry.parse_labelled_spans(strict=False)
        paths = zip(("rgb", "thermal", "colour_bar"), entry.resolve_files(), strict=True)
        inputs = {name: path for name, path in paths if path}
        values = entry.parse_options(default_options).model_dump(exclude_unset=True)
        options = StressOptions.parse(add_rest_spans(values, entry.rows))
        recording = Recording(entry.name, inputs, options)
        analyze_recordings([recording], store, context, analyze)
        if recording.error:
            raise recording.error
        analysis = store.load_analysis(recording)
        record |= _summarize_result(analysis.result)
        analysis.result["warnings"] += entry.check_spans(analysis.result["duration"])
        record["accuracy"] = compute_accuracy(analysis.iter_rows(), *spans)
    except MienError as error:
        record["error"] = error.message
    return record, analysis


def compute_accuracy(
    rows: Iterable[Json], calm_spans: Sequence[Span], stressed_spans: Sequence[Span]
) -> float | None:
    """Return the fraction of `rows` whose `stressed` field agrees with the labelled spans.

    Spans are in seconds and exclude their end. Rows that are dropped, were used for fitting or
    lie outside every span do not count. Returns None if no row counts.
    """
    matches = [
        row["stressed"] == expected
        for row in rows
        if not (row["dropped"] or row["fitted"])
        for expected, spans in ((False, calm_spans), (True, stressed_spans))
        if any(start <= row["time"] < end for start, end in spans)
    ]
    return round(sum(matches) / len(matches), 4) if matches else None


def format_pairs_csv(records: Iterable[Json]) -> str:
    """Return `records` as CSV text with a header."""
    values = ([record[name] for name in PAIR_COLUMNS] for record in records)
    return format_csv([PAIR_COLUMNS, *values])


def _summarize_result(result: Json) -> Json:
    episodes = result["episodes"]
    return {name: result[name] for name in PAIR_COLUMNS if name in result} | {
        "episodes": len(episodes) if result["label"] else None,
        "first_episode": episodes[0]["start"] if episodes else None,
        "peak_cooling": (result["marker"] or {}).get("peak_cooling"),
    }
