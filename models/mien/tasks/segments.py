"""A long video on the service: one child job per segment. The hooks import their code lazily."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from pydantic import TypeAdapter

from mien.core.context import Context
from mien.emotion.schema import EmotionOptions, EmotionResult
from mien.emotion.segments.schema import (
    SUMMARY_FILE,
    TRACKS_FILE,
    SegmentOptions,
    SegmentResult,
    TrackNumbers,
)
from mien.tasks.children import ChildOutcome, ChildRequest, JobInputs, Plan, Splitter

# The parent's state. Appearance vectors stay in the children's files, and never reach Redis.
_NUMBERS = TypeAdapter(list[TrackNumbers])
_PROGRESS_INTERVAL_ROWS = 256


def plan_children(inputs: JobInputs, options: EmotionOptions, context: Context) -> Plan | None:
    """Return one child per segment, or None for a recording that is analysed whole."""
    from mien.emotion.feeding import open_video
    from mien.emotion.segments.planning import plan_segments

    with open_video(inputs["video"], options, context) as video:
        segments = plan_segments(video, options, context)
    if not segments:
        return None
    starts = [max(segment.warm_up_end, options.start) for segment in segments]
    end = options.end or video.header_duration
    # Some files state no duration, and `end` may lie beyond the recording.
    previous_seconds = starts[-1] - starts[-2]
    last_seconds = end - starts[-1] if 0 < end - starts[-1] < 2 * previous_seconds else None
    ends = [*starts[1:], starts[-1] + (last_seconds or previous_seconds)]
    files = {name: filename for name, filename in inputs.get_filenames().items() if name == "video"}
    children = [
        ChildRequest(
            task="emotion_segment",
            options=segment.model_dump(mode="json", exclude_unset=True),
            inputs={"video": "video"},
            files=files,
            weight=end - start,
        )
        for segment, start, end in zip(segments, starts, ends, strict=True)
    ]
    return Plan(children, _NUMBERS.dump_json([]))


def run_child(
    inputs: Mapping[str, Path], options: SegmentOptions, context: Context
) -> SegmentResult:
    """Analyse one segment. From a remote store, it fetches only its own part of a container."""
    from mien.emotion.segments.analysis import run_segment

    if options.can_stream and isinstance(inputs, JobInputs):
        return run_segment(partial(inputs.open_file, "video"), options, context)
    return run_segment(inputs["video"], options, context)


def merge_child(
    state: bytes, children: Sequence[ChildOutcome], options: EmotionOptions, context: Context
) -> bytes:
    """Emit the rows of the last of `children` with the recording's track numbers."""
    from mien.emotion.segments.joining import join_tracks, renumber_rows

    numbers = _NUMBERS.validate_json(state)
    numbers.append(join_tracks(numbers, lambda index: children[index].outputs[TRACKS_FILE]))
    for index, line in enumerate(renumber_rows(children[-1].iter_row_lines(), numbers[-1])):
        context.emit_row(line)
        if index % _PROGRESS_INTERVAL_ROWS == 0:
            context.report_progress(0)
    return _NUMBERS.dump_json(numbers)


def combine_children(
    state: bytes,
    children: Sequence[ChildOutcome],
    inputs: JobInputs,
    options: EmotionOptions,
    context: Context,
) -> EmotionResult:
    """Return the recording's result from the summaries of all segments."""
    from mien.emotion.segments.summaries import combine_segments

    return combine_segments(
        [SegmentResult.model_validate_json(child.read_result()) for child in children],
        _NUMBERS.validate_json(state),
        lambda index: children[index].outputs[SUMMARY_FILE],
        options,
        context,
    )


SEGMENT_SPLITTER = Splitter(plan=plan_children, merge=merge_child, combine=combine_children)
