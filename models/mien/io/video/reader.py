"""Streaming decoding of a recording, with its own frame indices and timestamps."""

import math
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import islice, pairwise
from pathlib import Path
from typing import Self

from av.video.reformatter import VideoReformatter

from mien.core.errors import MienError
from mien.core.settings import LibrarySettings
from mien.io.schema import VideoSegment
from mien.io.video.clock import FrameSampler as FrameSampler
from mien.io.video.colour import measure_bit_depth
from mien.io.video.container import VideoFile, open_file
from mien.io.video.decoder import ContainerSource
from mien.io.video.frame import DisplayTransform, Frame
from mien.io.video.images import is_heif_still
from mien.io.video.sequence import ArraySource, FrameFileSource, StillSource
from mien.io.video.source import FrameSelection, FrameSource, check_duration
from mien.io.video.source import check_frame_size as check_frame_size

SEGMENT_SECONDS = 120.0


def get_max_buffered_frames(frame: Frame) -> int:
    """Return how many decoded frames of this size may be buffered at once."""
    return max(min(36_000_000 // (frame.width * frame.height), 32), 4)


class VideoReader:
    """Decodes a recording or still image in one pass. Use it as a context manager.

    Parameters
    ----------
    path
        A video, an image, an NPY array, or a zip or directory of numbered frames. A file's format
        is detected from its content. A video can also be given as a function that opens it.
    settings
        The limits on pixels and duration.
    role
        The name of the input in errors and warnings, such as "thermal recording".
    thread_count
        The number of cores that decoding may use.
    fps
        The frame rate of a recording without timestamps.

    Attributes
    ----------
    width, height : int
        The displayed size in pixels, from the first frame.
    fps : float
        The nominal frame rate. It is wrong in WebM from browsers, so prefer timestamps.
    frames_decoded : int
        The number of frames from the beginning of the recording to the position reached, skipped
        ones included.
    duration : float
        Seconds from the first frame to the end of the last of those.
    warnings : list of str
        Damage, truncation and clock faults that were found. Complete once iteration has ended.

    Raises
    ------
    MienError
        `empty_file`, `unreadable_file`, `not_video`, `no_video_stream`, `undecodable`,
        `too_many_pixels`, `missing_package`, `fps_required`, `invalid_frames`, `invalid_zip` or
        `zip_too_large`.
    """

    def __init__(
        self,
        path: VideoFile,
        settings: LibrarySettings,
        role: str = "video",
        thread_count: int = 1,
        fps: float | None = None,
    ) -> None:
        self.frames_decoded = 0
        self.duration = 0.0
        self._settings, self._role, self._thread_count = settings, role, thread_count
        self._selection = FrameSelection()
        with ExitStack() as self._resources:
            self._source = source = self._open_source(path, fps)
            self.fps, self.warnings = source.fps, source.warnings
            check_frame_size(source.first_frame.width, source.first_frame.height, settings, role)
            pixel_aspect = source.pixel_aspect if 1 / 8 <= source.pixel_aspect <= 8 else 1
            self._display = DisplayTransform.from_video_frame(source.first_frame, pixel_aspect)
            self.width, self.height = self._display.width, self._display.height
            self._min_bit_depth = measure_bit_depth(source.first_frame)
            opened = self._resources.pop_all()
        # The source registers further resources on the same stack when it seeks.
        self._resources.enter_context(opened)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    @property
    def header_duration(self) -> float:
        """The duration in seconds that the input claims, or 0."""
        return self._source.header_duration

    @property
    def progress_fraction(self) -> float:
        """The fraction of the selection decoded: by time, or by bytes if its end is unknown."""
        selection = self._selection
        start = max(selection.start, selection.segment.start)
        end = min(selection.end, selection.segment.end or self._source.header_duration or math.inf)
        if math.isinf(end) or end <= start:
            return min(self._source.byte_fraction, 1.0)
        return min(max((self.duration - start) / (end - start), 0.0), 1.0)

    def plan_segments(
        self,
        start: float = 0,
        end: float | None = None,
        seconds: float = SEGMENT_SECONDS,
        progress: Callable[[float], None] | None = None,
    ) -> list[VideoSegment]:
        """Divide the frames with `start <= time < end` at key frames.

        The result depends only on the file and the arguments. Each cut is at the first key frame
        at least `seconds` after the previous cut, and leaves at least a quarter of that at the end.
        A file that cannot be seeked safely gives one segment. The reader is consumed unless there
        is only one. `progress` may raise to cancel.

        Raises `MienError` (`too_long`).
        """
        selection = self._create_selection(start, end, None, None, progress)
        cuts = list(self._source.iter_cut_points(selection, seconds)) or [VideoSegment()]
        return [
            cut.model_copy(update={"end_index": following.start_index, "end": following.start})
            for cut, following in pairwise(cuts)
        ] + cuts[-1:]

    def iter_frames(
        self,
        start: float = 0,
        end: float | None = None,
        sample_fps: float | None = None,
        progress: Callable[[float], None] | None = None,
        segment: VideoSegment | None = None,
    ) -> Iterator[Frame]:
        """Yield the frames with `start <= time < end`. Call it once per reader.

        Where it is safe, frames outside the selection are not decoded. Indices, times and pixels
        are those of a full decode.

        Parameters
        ----------
        start, end
            Seconds from the first frame. By default, the whole file.
        sample_fps
            The maximum number of frames per second to yield. By default, all.
        progress
            Called with `progress_fraction` every four decoded frames, skipped ones included.
        segment
            One result of `plan_segments` for the same `start` and `end`, to which the frames are
            restricted. The segments together yield each selected frame once.

        Raises
        ------
        MienError
            `start_past_end`, `too_many_pixels`, `too_long` or `invalid_frames`.
        """
        self._selection = self._create_selection(start, end, sample_fps, segment, progress)
        sampler, is_empty = self._selection.create_sampler(), True
        frames = self._iter_decoded_frames()
        if self._thread_count > 1:
            frames = self._prefetch_frames(frames)
        for frame_count, frame in enumerate(frames):
            if progress and frame_count % 4 == 0:
                progress(self.progress_fraction)
            if sampler.select_frame(frame.time):
                is_empty = False
                yield frame
        if is_empty and self._selection.segment == VideoSegment():
            raise MienError(
                "start_past_end",
                f"`start` is {start:g} s, but the {self._role} ends at {self.duration:.2f} s. "
                "Give an earlier time.",
            )

    def _create_selection(
        self,
        start: float,
        end: float | None,
        sample_fps: float | None,
        segment: VideoSegment | None,
        progress: Callable[[float], None] | None,
    ) -> FrameSelection:
        caller_thread = threading.current_thread()

        def report_activity() -> None:
            # The callback is not thread-safe, and frames may be prefetched on another thread.
            if progress and threading.current_thread() is caller_thread:
                progress(self.progress_fraction)

        end = math.inf if end is None else end
        return FrameSelection(start, end, sample_fps, segment or VideoSegment(), report_activity)

    def _open_source(self, path: VideoFile, fps: float | None) -> FrameSource:
        settings, role = self._settings, self._role
        if callable(path):
            return ContainerSource(path, settings, role, fps, self._thread_count, self._resources)
        path, header = Path(path), b""
        if not path.is_dir():
            with open_file(path, role) as file:
                header = file.read(12)
        if not header or header.startswith((b"PK\3\4", b"PK\5\6")):
            return FrameFileSource(path, settings, role, fps, self._resources)
        if header.startswith(b"\x93NUMPY"):
            return ArraySource(path, settings, role, fps)
        if is_heif_still(header):
            return StillSource(path, settings, role)
        return ContainerSource(path, settings, role, fps, self._thread_count, self._resources)

    def _prefetch_frames(self, frames: Iterator[Frame]) -> Iterator[Frame]:
        """Decode the next batch on another thread while the caller works on this one."""
        batch = list(islice(frames, 1))
        # Registered after the seek, so that the thread is joined before its container closes.
        executor = self._resources.enter_context(ThreadPoolExecutor(1))
        while batch:
            next_batch = executor.submit(
                list, islice(frames, get_max_buffered_frames(batch[0]) // 4)
            )
            while batch:
                yield batch.pop(0)
            batch = next_batch.result()

    def _iter_decoded_frames(self) -> Iterator[Frame]:
        reformatter = VideoReformatter()
        for source, index, time, duration in self._source.iter_decoded(self._selection):
            if self._selection.is_past_end(index, time):
                self.frames_decoded, self.duration = index, time
                break
            check_frame_size(source.width, source.height, self._settings, self._role)
            check_duration(time, self._settings, self._role)
            self.frames_decoded, self.duration = index + 1, time + duration
            yield Frame(source, index, time, self._display, reformatter, self._min_bit_depth)
        self._source.report_damage()
