"""The analysis of one segment, with its own track numbers."""

from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from mien.core.context import Context
from mien.core.errors import MienError
from mien.emotion.feeding import create_session, feed_session, open_video
from mien.emotion.schema import EmotionRow
from mien.emotion.segments.schema import (
    SUMMARY_FILE,
    TRACKS_FILE,
    Box,
    SegmentOptions,
    SegmentResult,
    SegmentTracks,
    TrackExtent,
)
from mien.emotion.segments.summaries import save_summary
from mien.emotion.session import EmotionSession
from mien.faces import load_detector
from mien.io.video.clock import TIMESTAMP_TOLERANCE
from mien.io.video.container import VideoFile
from mien.networks.face import FACE_NETWORK_NAME

_COMPARED_ROW_COUNT = 30


def run_segment(file: VideoFile, options: SegmentOptions, context: Context) -> SegmentResult:
    """Emit one segment's rows, and write `TRACKS_FILE` and `SUMMARY_FILE` to the output directory.

    Raises `MienError`: `network_changed` if the pinned network or detector is not installed, or as
    `analyze_emotion`.
    """
    context = _select_pinned_detector(options, context)
    assert context.output_directory
    session = create_session(options, context)
    recorder = _SegmentRecorder(session, options.warm_up_end, context)
    with open_video(file, options, context) as video:
        feed_session(
            session,
            video,
            options,
            replace(context, emit_row=recorder.add_row),
            segment=options.segment,
            on_frame=recorder.advance_clock,
        )
    recorder.advance_clock(options.warm_up_end)  # A pause in the recording may span the segment.
    save_summary(session.get_summary(), context.output_directory / SUMMARY_FILE)
    tracks = recorder.describe_tracks()
    (context.output_directory / TRACKS_FILE).write_text(tracks.model_dump_json(), "utf-8")
    return SegmentResult(
        first_row_time=recorder.first_row_time,
        end_time=video.duration,
        frames_decoded=video.frames_decoded,
        width=video.width,
        height=video.height,
        warnings=video.warnings,
        network_name=options.network_name,
        detector_name=options.detector_name,
    )


class _SegmentRecorder:
    """Withholds the rows of the warm-up period, and records where each track is."""

    def __init__(self, session: EmotionSession, warm_up_end: float, context: Context) -> None:
        self.first_row_time: float | None = None
        self._session, self._warm_up_end, self._emit_row = session, warm_up_end, context.emit_row
        self._is_warm, self._time = False, 0.0
        self._warm_up_rows: deque[EmotionRow] = deque(maxlen=_COMPARED_ROW_COUNT)
        self._final_rows: deque[EmotionRow] = deque(maxlen=_COMPARED_ROW_COUNT)
        self._first_positions: dict[int, tuple[float, Box]] = {}
        self._last_positions: dict[int, tuple[float, Box]] = {}

    def advance_clock(self, time: float) -> None:
        """Call it before the frame at `time` is submitted."""
        self._time = time
        # The reader ends the previous segment by the same comparison.
        if not self._is_warm and time + TIMESTAMP_TOLERANCE >= self._warm_up_end:
            self._is_warm = True
            self._session.clear_summary()

    def add_row(self, row: EmotionRow) -> None:
        if not self._is_warm:
            self._warm_up_rows.append(row)
            return
        if self.first_row_time is None:
            self.first_row_time = self._time
        for face in row.faces:
            self._last_positions[face.track] = position = row.time, face.box
            self._first_positions.setdefault(face.track, position)
        self._final_rows.append(row)
        self._emit_row(row)

    def describe_tracks(self) -> SegmentTracks:
        appearances = self._session.get_appearances()
        extents = {
            track: TrackExtent(
                first_time=time,
                first_box=box,
                last_time=self._last_positions[track][0],
                last_box=self._last_positions[track][1],
                appearances=[vector.tolist() for vector in appearances.get(track, ())],
            )
            for track, (time, box) in self._first_positions.items()
        }
        return SegmentTracks(
            extents=extents,
            warm_up_boxes=_index_boxes(self._warm_up_rows),
            final_boxes=_index_boxes(self._final_rows),
        )


def _index_boxes(rows: Iterable[EmotionRow]) -> dict[int, dict[int, Box]]:
    return {row.frame: {face.track: face.box for face in row.faces} for row in rows}


def _select_pinned_detector(options: SegmentOptions, context: Context) -> Context:
    """Return `context` with the recording's detector, whatever MIEN_DETECTOR is here."""
    if options.network_name == FACE_NETWORK_NAME:
        for choice in (context.settings.detector, "auto", "viola-jones", "yunet"):
            settings = context.settings.model_copy(update={"detector": choice})
            with suppress(MienError):
                if load_detector(settings).name == options.detector_name:
                    return replace(context, settings=settings)
    raise MienError(
        "network_changed",
        f"The job started with the network {options.network_name} and the detector "
        f"{options.detector_name}, and this worker lacks one of them. Give all workers the same "
        "release and detector, and submit the job again.",
    )
