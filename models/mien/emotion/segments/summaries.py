"""The segments' track summaries: their files, and the recording's result from all of them."""

import pickle
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from mien.core.context import Context
from mien.core.errors import MienError
from mien.emotion.feeding import create_session
from mien.emotion.rows import RowSummary
from mien.emotion.schema import EmotionOptions, EmotionResult
from mien.emotion.scoring import SourceInfo
from mien.emotion.segments.schema import SegmentResult, TrackNumbers

_STATE_PACKAGES = ("mien.emotion.", "mien.faces.analyzers.", "mien.signals.")
_LIBRARY_GLOBALS = frozenset({
    ("collections", "deque"),
    ("numpy", "dtype"),
    ("numpy", "ndarray"),
    ("numpy._core.multiarray", "_reconstruct"),
    ("numpy._core.multiarray", "scalar"),
    ("numpy._core.numeric", "_frombuffer"),
})  # fmt: skip


class _SummaryUnpickler(pickle.Unpickler):
    """Resolves only arrays and the analyzers' own classes. Only workers write these files."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) in _LIBRARY_GLOBALS:
            return super().find_class(module, name)
        if module.startswith(_STATE_PACKAGES) and name.isidentifier():
            value = super().find_class(module, name)
            if isinstance(value, type) and value.__module__ == module:
                return value
        raise pickle.UnpicklingError(f"{module}.{name} is not allowed in a summary.")


def save_summary(summary: RowSummary, path: Path) -> None:
    path.write_bytes(pickle.dumps(summary))


def load_summary(path: Path) -> RowSummary:
    """Read a file of `save_summary`. Raises `MienError` (`newer_format`) for any other file."""
    try:
        with path.open("rb") as file:
            summary: RowSummary = _SummaryUnpickler(file).load()
    except (pickle.UnpicklingError, AttributeError, ImportError, EOFError) as error:
        raise MienError(
            "newer_format",
            f"A segment's summary cannot be read ({error}). Give all workers the same release, "
            "and submit the job again.",
        ) from None
    return summary


def combine_segments(
    results: Sequence[SegmentResult],
    numbers: Sequence[TrackNumbers],
    get_summary_file: Callable[[int], Path],
    options: EmotionOptions,
    context: Context,
) -> EmotionResult:
    """Return the recording's result.

    Parameters
    ----------
    results, numbers
        Each segment's result, and its track numbers from `join_tracks`.
    get_summary_file
        Returns the `SUMMARY_FILE` of the segment with a given index.
    options, context
        Those of the recording.
    """
    first, last = results[0], results[-1]
    summary = RowSummary()
    for index in range(len(results)):
        later = load_summary(get_summary_file(index))
        # A row lasts until the next one, which a later segment has.
        row_times = (result.first_row_time for result in results[index + 1 :])
        later.close_tracks(next((time for time in row_times if time is not None), last.end_time))
        summary.add_summary(later, numbers[index])
        context.report_progress(1)
    # Each segment detects a rotation by itself, and reports it with its own time.
    warnings: dict[str, str] = {}
    for warning in (warning for result in results for warning in result.warnings):
        warnings.setdefault(re.sub(r"\d+\.\d+ s\b", "", warning), warning)
    source = SourceInfo(first.width, first.height, list(warnings.values()), time_origin=0)
    result = create_session(options, context).finish_summary(source, summary, last.end_time)
    return result.model_copy(
        update={
            "frames_decoded": last.frames_decoded,
            "model": first.network_name,
            "detector": first.detector_name,
        }
    )
