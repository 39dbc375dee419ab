"""A recording's segments on the cores of this machine."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from multiprocessing import current_process
from pathlib import Path
from tempfile import TemporaryDirectory

from mien.core.context import Context
from mien.core.parallel import iter_in_processes
from mien.core.spool import SpooledAnalysis, spool_analysis
from mien.emotion.schema import EmotionOptions, EmotionResult, EmotionRow
from mien.emotion.segments.analysis import run_segment
from mien.emotion.segments.joining import join_tracks, renumber_rows
from mien.emotion.segments.schema import (
    SUMMARY_FILE,
    TRACKS_FILE,
    SegmentOptions,
    SegmentResult,
    TrackNumbers,
)
from mien.emotion.segments.summaries import combine_segments


def run_segments(
    path: Path, segments: Sequence[SegmentOptions], options: EmotionOptions, context: Context
) -> EmotionResult:
    """Analyse `segments` in up to `context.thread_count` processes, and emit rows in order."""
    if current_process().daemon:  # Such as a member of a multiprocessing pool: it has no children.
        context = replace(context, thread_count=1)
    results: list[SegmentResult] = []
    numbers: list[TrackNumbers] = []
    with TemporaryDirectory(prefix="mien-") as name:
        directories = [Path(name, str(index)) for index in range(len(segments))]
        items = list(zip(segments, directories, strict=True))
        with closing(iter_in_processes(partial(_spool_segment, path), items, context)) as analyses:
            for analysis in analyses:
                results.append(SegmentResult.model_validate(analysis.result))
                numbers.append(join_tracks(numbers, lambda x: directories[x] / TRACKS_FILE))
                for line in renumber_rows(analysis.iter_row_lines(), numbers[-1]):
                    context.emit_row(EmotionRow.model_validate_json(line))
                analysis.delete_rows()
        return combine_segments(
            results, numbers, lambda x: directories[x] / SUMMARY_FILE, options, context
        )


def _spool_segment(
    path: Path, item: tuple[SegmentOptions, Path], context: Context
) -> SpooledAnalysis:
    options, directory = item
    directory.mkdir()
    return spool_analysis(partial(run_segment, path, options), context, directory)
