"""The analysis of a file, whole or in segments."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from mien.core.context import Context
from mien.core.parallel import scale_progress
from mien.core.spans import parse_spans
from mien.emotion.feeding import (
    create_session,
    feed_session,
    get_read_start,
    needs_all_frames,
    open_video,
)
from mien.emotion.schema import (
    AUTO_BASELINE,
    EmotionAnalysis,
    EmotionOptions,
    EmotionResult,
    EmotionRow,
)
from mien.emotion.segments.local import run_segments
from mien.emotion.segments.planning import plan_segments
from mien.emotion.session import EmotionSession
from mien.io.sources import Source, get_source_name, materialize_source, name_inputs_in_errors


def analyze_emotion(
    path: Source, *, outputs: str | os.PathLike[str] | None = None, **options: Any
) -> EmotionAnalysis:
    """Score every face in a video or image file. A long video's segments run on all cores.

    Parameters
    ----------
    path
        A path, a binary file object or bytes, in a format that is detected from the content; or
        a uint8 RGB array, (height, width, 3) or (frames, height, width, 3). Several frames in an
        array, a zip or a directory need the option `fps`.
    outputs
        The directory for annotated.mp4. Required with `annotate=True`.
    **options
        The fields of `EmotionOptions`.

    Returns
    -------
    EmotionAnalysis
        The result, with its rows in `frames`.

    Raises
    ------
    MienError
        For a file, option or model that cannot be used.
    """
    rows: list[EmotionRow] = []
    context = Context(
        emit_row=rows.append, output_directory=None if outputs is None else Path(outputs)
    )
    parsed_options = EmotionOptions.parse(options)
    with (
        name_inputs_in_errors({"video": get_source_name(path)}),
        materialize_source(path, "video") as file_path,
    ):
        result = run_emotion(file_path, parsed_options, context, os.process_cpu_count())
    return EmotionAnalysis(**dict(result), frames=rows).set_source(path)


def run_emotion(
    path: Path, options: EmotionOptions, context: Context, process_count: int | None = None
) -> EmotionResult:
    """As `analyze_emotion`, but pass each row to `context` instead of keeping it in memory.

    `process_count` limits how many segments run at once. By default it is `context.thread_count`.
    """
    session = create_session(options, context)
    if options.baseline:
        split = 0.5 if options.baseline == [AUTO_BASELINE] else 0.2
        _measure_rest_faces(session, path, options, scale_progress(context, 0, split))
        context = scale_progress(context, split, 1)
    with open_video(path, options, context) as video:
        if not (segments := plan_segments(video, options, context)):
            feed_session(session, video, options, context)
    if segments:
        context = replace(context, thread_count=process_count or context.thread_count)
        return run_segments(path, segments, options, context)
    # The reader has also counted the frames that it skipped.
    return session.finish(video.duration).model_copy(
        update={"frames_decoded": video.frames_decoded, "duration": round(video.duration, 4)}
    )


def _measure_rest_faces(
    session: EmotionSession, path: Path, options: EmotionOptions, context: Context
) -> None:
    """A first pass, so that all rows are relative to one rest face and are final when emitted."""
    spans = [] if options.baseline == [AUTO_BASELINE] else parse_spans(options.baseline)
    first_pass = EmotionOptions(
        baseline=options.baseline,
        start=get_read_start(options),
        end=spans[-1][1] if spans else options.end,
        sample_fps=None if needs_all_frames(options) else options.sample_fps,
        **options.model_dump(include={"max_faces", "fps", "rotation"}),
    )
    first_session = create_session(first_pass, context)
    with open_video(path, options, context) as video:
        feed_session(first_session, video, first_pass, replace(context, emit_row=lambda row: None))
    first_session.finish(video.duration)
    session.baseline.copy_estimates(first_session.baseline)
