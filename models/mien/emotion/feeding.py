"""The loop that feeds a file's decoded frames to an `EmotionSession`."""

import math
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack

from mien.core.context import Context
from mien.core.spans import parse_spans
from mien.emotion.annotation import AnnotatedVideoWriter
from mien.emotion.schema import AUTO_BASELINE, EmotionOptions, EmotionRow
from mien.emotion.scoring import SourceInfo
from mien.emotion.session import FILE_OPTIONS, EmotionSession
from mien.faces.rotation import Rotation, RotationCorrector
from mien.io.schema import VideoSegment
from mien.io.video import Frame, VideoReader
from mien.io.video.container import VideoFile
from mien.io.video.reader import FrameSampler


def open_video(file: VideoFile, options: EmotionOptions, context: Context) -> VideoReader:
    return VideoReader(file, context.settings, thread_count=context.thread_count, fps=options.fps)


def create_session(options: EmotionOptions, context: Context) -> EmotionSession:
    """Return a session with those of `options` that do not apply to the file."""
    names = EmotionOptions.model_fields.keys() - FILE_OPTIONS
    return EmotionSession(context, **options.model_dump(include=names))


def get_read_start(options: EmotionOptions) -> float:
    """Tracking starts at the first baseline span, so that both passes number the tracks alike."""
    spans = [] if options.baseline == [AUTO_BASELINE] else parse_spans(options.baseline)
    return min([options.start, *(start for start, _ in spans)])


def needs_all_frames(options: EmotionOptions) -> bool:
    """Motion and the pulse are measured on all frames; `sample_fps` then only reduces the rows."""
    return (
        options.has_trained_model
        or options.features
        or "pulse" in options.channels
        or get_read_start(options) < options.start
    )


def feed_session(
    session: EmotionSession,
    video: VideoReader,
    options: EmotionOptions,
    context: Context,
    segment: VideoSegment | None = None,
    on_frame: Callable[[float], None] | None = None,
) -> None:
    """Submit the frames that `options` selects, and emit their rows. The session stays open.

    `segment` restricts the frames. `on_frame` gets each frame's time before it is submitted.
    """
    sample_fps, row_fps = options.sample_fps, None
    if needs_all_frames(options):
        sample_fps, row_fps = None, options.sample_fps
    row_sampler = FrameSampler(options.start, row_fps, segment.previous_time if segment else None)
    corrector = RotationCorrector(options.rotation, session.detector, video.warnings)
    frames = video.iter_frames(
        get_read_start(options), options.end, sample_fps, context.report_progress, segment
    )
    frame_rate = math.inf
    if session.has_trained_model:
        from mien.emotion.dynamic.scorer import measure_rate

        frame_rate, frames = measure_rate(frames)
    with ExitStack() as stack:
        writer = None
        if options.annotate:
            writer = stack.enter_context(AnnotatedVideoWriter(context, video.width, video.height))
        # Each frame as displayed, and its rotation: from its tracking until its submission.
        sources: deque[tuple[Frame, Rotation]] = deque()
        row_sources: deque[tuple[Frame | None, Rotation]] = deque()

        def rotate_frame(frame: Frame) -> Frame:
            upright_frame = corrector.rotate_frame(frame)
            sources.append((frame, corrector.rotation))
            return upright_frame

        def emit_rows(rows: list[EmotionRow]) -> None:
            for row in rows:
                frame, rotation = row_sources.popleft()
                _restore_displayed_coordinates(row, rotation)
                context.emit_row(row)
                if writer and frame:
                    writer.write_annotated_frame(frame, row, rotation.degrees)

        session.start(SourceInfo(video.width, video.height, video.warnings, frame_rate, 0))
        for tracked in session.track_frames(map(rotate_frame, frames)):
            frame, rotation = sources.popleft()
            if on_frame:
                on_frame(frame.time)
            if needs_row := row_sampler.select_frame(frame.time):
                row_sources.append((frame if writer else None, rotation))
            emit_rows(session.submit_tracked(tracked, needs_row))
        emit_rows(session.flush())


def _restore_displayed_coordinates(row: EmotionRow, rotation: Rotation) -> None:
    """Map the boxes and landmarks of a row that was measured on a rotated frame, in place."""
    for face in row.faces if rotation.degrees else ():
        face.box = rotation.restore_box(face.box)
        for point in face.landmarks or ():
            point[:2] = (round(value, 2) for value in rotation.restore_point(*point[:2]))
