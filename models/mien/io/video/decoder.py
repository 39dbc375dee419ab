"""Frames of the formats that FFmpeg demuxes, read in sequence or from a key frame."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

import av
from av.format import Flags
from av.video.frame import PictureType

from mien.core.errors import MienError
from mien.core.settings import LibrarySettings
from mien.io.schema import KeyFrame, VideoSegment
from mien.io.video.clock import FrameClock
from mien.io.video.container import VideoFile, read_header_duration
from mien.io.video.images import has_several_pages
from mien.io.video.packets import Packet, PacketIndex
from mien.io.video.source import (
    DecodedFrame,
    FrameSelection,
    FrameSource,
    check_duration,
    check_frame_size,
)
from mien.io.video.stream import StreamCursor

# Formats whose timestamps FFmpeg generates.
_RAW_FORMATS = frozenset({"h264", "hevc", "vvc", "obu", "m4v", "mpegvideo", "mjpeg"})
# Codecs that store one frame in each packet, and whose key frames depend on no earlier state.
_SEEKABLE_CODECS = frozenset({
    "av1", "dnxhd", "ffv1", "flv1", "h264", "hevc", "huffyuv", "mjpeg", "mpeg2video", "mpeg4",
    "prores", "rawvideo", "utvideo", "vp8", "vp9",
})  # fmt: skip
# Seconds. Broadcast formats may reset their clock; in others a gap is a pause in the recording.
_MAX_BROADCAST_GAP, _MAX_GAP = 10, 3600
_DEFAULT_FPS = 25


class ContainerSource(FrameSource):
    """A video or image file. `fps` applies if it has no timestamps; `resources` closes it."""

    def __init__(
        self,
        path: VideoFile,
        settings: LibrarySettings,
        role: str,
        fps: float | None,
        thread_count: int,
        resources: ExitStack,
    ) -> None:
        super().__init__(settings, role)
        self._path, self._thread_count, self._resources = path, thread_count, resources
        self._cursor = resources.enter_context(self._open_cursor())
        container, stream = self._cursor.container, self._cursor.stream
        self._codec, self._time_base = stream.cctx, float(stream.time_base or 0)
        check_frame_size(self._codec.width, self._codec.height, settings, role)
        self._file_size = max(container.size or 0, 1)
        self._is_picture = container.format.name.endswith(("_pipe", "_mpf"))
        self._is_raw = self._is_picture or container.format.name in _RAW_FORMATS
        is_broadcast = container.format.flags & Flags.ts_discont.value
        self._max_gap = _MAX_BROADCAST_GAP if is_broadcast else _MAX_GAP
        self.header_duration, self._header_end_time = read_header_duration(container, stream)
        self._join_count = 0
        self._recent_pts: deque[int] = deque(maxlen=40)
        self._frames = self._cursor.decode_packets(self._record_packets(), thread_count)
        first_frame = next(self._frames, None)
        if first_frame is None:
            raise MienError(
                "undecodable",
                f"No frame of the {role} could be decoded. Copy or export the file again.",
            )
        self.first_frame = first_frame
        self.pixel_aspect = float(stream.sample_aspect_ratio or 1)
        is_tiff = container.format.name == "tiff_pipe"
        if is_tiff and isinstance(path, Path) and has_several_pages(path):
            self.add_warning(
                f"Only the first page of the {role} was read. To read a TIFF stack as one "
                "recording, save its pages as numbered frames and give `fps`."
            )
        self._given_fps = fps
        if self._is_raw:
            self._stated_fps = float(self._codec.framerate or 0) if not self._is_picture else 0
            self.fps = fps or self._stated_fps or _DEFAULT_FPS
        else:
            self.fps = self._stated_fps = float(stream.average_rate or stream.guessed_rate or 30)

    def iter_decoded(self, selection: FrameSelection) -> Iterator[DecodedFrame]:
        self._check_claimed_duration(selection)
        key_frame = selection.segment.key_frame
        can_skip = bool(selection.sample_fps) and self._has_skippable_frames
        index = None
        if key_frame or selection.start or can_skip:
            index = self._build_index(selection, key_frame)
        frames = None
        if index is not None:
            key_frame = index.find_segment(selection.start).key_frame or key_frame
            if key_frame or can_skip:
                frames = self._seek_frames(index, key_frame, selection if can_skip else None)
        for frame in frames or self._iter_sequential_frames(selection):
            self.byte_fraction = self._cursor.byte_position / self._file_size
            if frame.frame_index >= selection.segment.start_index:
                yield frame
            else:
                selection.report_activity()

    def report_damage(self) -> None:
        end_time = self._cursor.end_time
        if end_time is not None and self._header_end_time - end_time > max(0.25, 4 / self.fps):
            self.add_warning(
                f"The {self.role} ends early: its header states {self.header_duration:.1f} s."
            )
        # MPEG-TS flags one packet at each join, because its continuity counter restarts.
        self.is_damaged = (
            self._cursor.is_damaged or self._cursor.corrupt_packet_count > self._join_count
        )
        super().report_damage()

    def iter_cut_points(self, selection: FrameSelection, seconds: float) -> Iterator[VideoSegment]:
        self._check_claimed_duration(selection)
        index = self._build_index(selection)
        if index is None:
            return
        last_cut_time = min(selection.end, index.last_time) - seconds / 4
        cut = index.find_next_segment(selection.start + seconds)
        if not cut or cut.start > last_cut_time:
            return
        if not self._seek_frames(index, cut.key_frame, None):
            return
        yield index.find_segment(selection.start)
        while cut and cut.start <= last_cut_time:
            yield cut
            cut = index.find_next_segment(cut.start + seconds)

    def _open_cursor(self) -> StreamCursor:
        return StreamCursor(self._path, self.settings, self.role)

    def _record_packets(self) -> Iterator[Packet]:
        for packet in self._cursor.iter_packets():
            if packet.pts is not None:
                self._recent_pts.append(packet.pts)
            yield packet

    def _iter_sequential_frames(self, selection: FrameSelection) -> Iterator[DecodedFrame]:
        clock = FrameClock(self._time_base, 1 / self.fps, self._max_gap)
        index, has_scanned, previous_pts = None, False, None
        frame_index = -1
        for source in chain([self.first_frame], self._frames):
            if self._is_picture and not _has_same_size(source, self.first_frame):
                continue  # A thumbnail, depth map or gain map that follows the photo.
            frame_index += 1
            if frame_index == 1:
                self._warn_about_frame_rate()
            time = clock.advance(None if self._is_raw else source.best_effort_timestamp)
            if not has_scanned and self._has_lost_frame(previous_pts, source.pts):
                # Frames that fail to decode keep their index, as they do after a seek.
                index, has_scanned = self._build_index(selection), True
            if index is not None and (location := index.locate_frame(source.pts)):
                frame_index = max(location[0], frame_index)
            previous_pts = source.pts
            duration = clock.interval if frame_index else (source.duration or 0) * self._time_base
            if clock.discontinuity_count > self._join_count:
                self._warn_about_discontinuity(time)
                self._join_count = clock.discontinuity_count
            yield DecodedFrame(source, frame_index, time, duration)
        if self._is_picture and not frame_index:
            # Phones append other data to a photo, such as a video.
            self._cursor.is_damaged = self.first_frame.is_corrupt

    def _has_lost_frame(self, previous_pts: int | None, pts: int | None) -> bool:
        if previous_pts is None or pts is None:
            return False
        return any(previous_pts < other < pts for other in self._recent_pts)

    def _seek_frames(
        self, index: PacketIndex, key_frame: KeyFrame | None, sampled: FrameSelection | None
    ) -> Iterator[DecodedFrame] | None:
        """Return the frames from `key_frame`, or None if it does not decode by itself."""
        cursor = self._resources.enter_context(self._open_cursor())
        is_optional = _create_skip_predicate(index, sampled, key_frame) if sampled else None
        sources = cursor.decode_packets(
            cursor.iter_packets(key_frame), self._thread_count, is_optional
        )
        if key_frame:
            # The leading frames of an open GOP refer to the previous one.
            first = next((x for x in sources if x.pts is None or x.pts >= key_frame.pts), None)
            if first is None or not _is_intact_key_frame(first, key_frame):
                return None
            sources = chain([first], sources)
            cursor.is_damaged = False
        self._cursor.close()
        self._cursor = cursor
        return (
            DecodedFrame(source, *location)
            for source in sources
            if (location := index.locate_frame(source.pts))
        )

    def _build_index(
        self, selection: FrameSelection, key_frame: KeyFrame | None = None
    ) -> PacketIndex | None:
        """Index the packets from `key_frame` to the selection's end. None if that is unreliable."""
        codec_name, first_pts = self._codec.codec.canonical_name, self.first_frame.pts
        # Interlaced H.264 and HEVC may store each field in a packet of its own.
        has_fields = self.first_frame.interlaced_frame and codec_name in ("h264", "hevc")
        if self._is_raw or codec_name not in _SEEKABLE_CODECS or has_fields or first_pts is None:
            return None
        index = PacketIndex(first_pts, self._time_base, key_frame)
        end = min(selection.end, selection.segment.end or math.inf, self.settings.max_duration)
        with self._open_cursor() as cursor:
            packets = _report_regularly(cursor.iter_packets(key_frame), selection)
            if codec_name == "vp8":  # Its hidden reference frames have packets of their own.
                packets = (packet for packet in packets if memoryview(packet)[0] & 0x10)
            # A planned segment's file has passed the check for reordering as a whole.
            is_reordered = bool(self._codec.reorder_depth) and not key_frame
            return index if index.scan(packets, end, self._max_gap, is_reordered) else None

    @property
    def _has_skippable_frames(self) -> bool:
        codec, extradata = self._codec.codec, self._codec.extradata or b""
        if codec.canonical_name == "hevc":
            # FFmpeg also skips frames that only a higher temporal layer refers to.
            has_one_layer = len(extradata) > 21 and extradata[0] and extradata[21] >> 3 & 7 == 1
            return bool(has_one_layer and self._codec.reorder_depth)
        is_reordered = codec.canonical_name in ("h264", "mpeg2video") and self._codec.reorder_depth
        return bool(codec.intra_only or is_reordered)

    def _check_claimed_duration(self, selection: FrameSelection) -> None:
        """If the header claims more than the limit, verify it on the packets, which is quick."""
        end = min(selection.end, selection.segment.end or math.inf)
        if min(self.header_duration, end) <= self.settings.max_duration:
            return
        clock = FrameClock(self._time_base, 1 / self.fps, self._max_gap)
        with self._open_cursor() as cursor:
            for packet in _report_regularly(cursor.iter_packets(), selection):
                if packet.dts is not None and not packet.is_discard:
                    check_duration(clock.advance(packet.dts), self.settings, self.role)
        self.header_duration = clock.time

    def _warn_about_discontinuity(self, time: float) -> None:
        if not self._join_count:
            self.add_warning(
                f"The timestamps of the {self.role} restart or jump, first at {time:.2f} s. "
                "Times continue without a gap."
            )

    def _warn_about_frame_rate(self) -> None:
        given, stated = self._given_fps, self._stated_fps
        if not given and not stated:
            self.add_warning(
                f"The {self.role} has neither timestamps nor a frame rate, so {self.fps:g} frames "
                "per second were assumed. Give `fps` if that is wrong."
            )
        elif given and stated and not math.isclose(given, stated, rel_tol=0.01):
            used = f"fps={given:g} was" if self._is_raw else "Its own timestamps were"
            self.add_warning(
                f"The {self.role} states {stated:.4g} frames per second, which contradicts "
                f"fps={given:g}. {used} used."
            )


def _create_skip_predicate(
    index: PacketIndex, selection: FrameSelection, key_frame: KeyFrame | None
) -> Callable[[Packet], bool]:
    """Return a function that tells whether a packet's frame is outside `selection`."""
    sampler, end = selection.create_sampler(), min(selection.end, index.last_time)
    end = min(end, selection.segment.end or math.inf)
    required_pts = {pts for pts, time in index.iter_times() if sampler.select_frame(time)}
    if key_frame:
        required_pts.add(key_frame.pts)

    def is_optional(packet: Packet) -> bool:
        pts = packet.pts
        return pts is not None and pts not in required_pts and index.get_time(pts) < end - 0.01

    return is_optional


def _report_regularly(packets: Iterator[Packet], selection: FrameSelection) -> Iterator[Packet]:
    for packet_count, packet in enumerate(packets, 1):
        if packet_count % 512 == 0:
            selection.report_activity()
        yield packet


def _is_intact_key_frame(frame: av.VideoFrame, key_frame: KeyFrame) -> bool:
    """With gradual decoder refresh, or a wrong index, packets are flagged that are not intra."""
    is_intra = frame.pict_type in (PictureType.I, PictureType.NONE)
    return frame.pts == key_frame.pts and is_intra and not frame.is_corrupt


def _has_same_size(frame: av.VideoFrame, other: av.VideoFrame) -> bool:
    return (frame.width, frame.height) == (other.width, other.height)
