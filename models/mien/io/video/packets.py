"""Frame indices and seek points from a stream's packets, without decoding them."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from typing import Any

import av
import numpy as np

from mien.io.schema import KeyFrame, VideoSegment
from mien.io.video.clock import TIMESTAMP_TOLERANCE

type Packet = av.Packet[Any]

_NO_POSITION = -1
# The most frames by which H.264 and HEVC reorder, with a margin.
_REORDER_MARGIN = 32


class PacketIndex:
    """The presentation timestamps and key frames of a stream with one frame in each packet.

    Parameters
    ----------
    first_pts
        The timestamp of the recording's first decoded frame, whose time is 0.
    time_base
        Seconds per timestamp unit.
    key_frame
        The first packet that will be scanned. By default, that of the stream.
    """

    def __init__(self, first_pts: int, time_base: float, key_frame: KeyFrame | None) -> None:
        self._first_pts, self._time_base = first_pts, time_base
        self._min_pts = key_frame.pts if key_frame else first_pts
        self._start_index = key_frame.index if key_frame else 0
        self._pts = array("q")
        self._key_pts, self._key_dts, self._key_positions = array("q"), array("q"), array("q")

    def scan(
        self, packets: Iterable[Packet], end: float, max_gap: float, is_reordered: bool
    ) -> bool:
        """Index `packets` to a little past `end` seconds. Return whether the index is reliable.

        It is not if timestamps are missing, repeat, go back, or jump by over `max_gap` seconds; or
        if the codec reorders frames (`is_reordered`) and the timestamps do not show how.
        """
        max_pts, previous_dts = None, None
        has_reordered_pts, surplus_count = False, 0
        for packet in packets:
            pts, dts = packet.pts, packet.dts
            if pts is None or packet.is_corrupt:
                return False
            if dts is not None and previous_dts is not None and dts < previous_dts:
                return False
            previous_dts = dts
            if max_pts is not None and pts < max_pts:
                if packet.is_keyframe:
                    return False
                has_reordered_pts = True
            max_pts = pts if max_pts is None else max(max_pts, pts)
            # An edit list, or a missing reference frame, hides these from a full decode.
            if pts < self._min_pts or packet.is_discard:
                continue
            self._pts.append(pts)
            if packet.is_keyframe:
                self._key_pts.append(pts)
                self._key_dts.append(pts if dts is None else dts)
                self._key_positions.append(_NO_POSITION if packet.pos is None else packet.pos)
            surplus_count += self.get_time(pts) >= end
            if surplus_count > _REORDER_MARGIN:
                break
        sorted_pts = np.frombuffer(self._pts, np.int64)
        sorted_pts.sort()
        steps = np.diff(sorted_pts) * self._time_base
        return (
            len(sorted_pts) > 1
            and self._pts[0] == self._min_pts
            and bool(steps.min() > 0 and steps.max() <= max_gap)
            and has_reordered_pts >= is_reordered
        )

    @property
    def last_time(self) -> float:
        return self.get_time(self._pts[-1])

    def get_time(self, pts: int) -> float:
        return (pts - self._first_pts) * self._time_base

    def locate_frame(self, pts: int | None) -> tuple[int, float, float] | None:
        """Return a frame's index, time and interval from its predecessor; None if it is absent."""
        if pts is None:
            return None
        rank = bisect_left(self._pts, pts)
        if rank == len(self._pts) or self._pts[rank] != pts:
            return None
        time = self.get_time(pts)
        interval = abs(time - self.get_time(self._pts[rank - 1 if rank else 1]))
        return self._start_index + rank, time, interval

    def iter_times(self) -> Iterator[tuple[int, float]]:
        """Yield each frame's timestamp and time, in presentation order."""
        return ((pts, self.get_time(pts)) for pts in self._pts)

    def find_segment(self, time: float) -> VideoSegment:
        """Return the open-ended segment from the last key frame that precedes all from `time`."""
        rank = bisect_left(self._pts, time - 2 * TIMESTAMP_TOLERANCE, key=self.get_time)
        pts = self._pts[min(rank, len(self._pts) - 1)]
        return self._create_segment(bisect_right(self._key_pts, pts) - 1)

    def find_next_segment(self, time: float) -> VideoSegment | None:
        """Return the open-ended segment from the first key frame at or after `time`, or None."""
        key_index = bisect_left(self._key_pts, time - TIMESTAMP_TOLERANCE, key=self.get_time)
        return self._create_segment(key_index) if key_index < len(self._key_pts) else None

    def _create_segment(self, key_index: int) -> VideoSegment:
        rank = bisect_left(self._pts, self._key_pts[key_index]) if key_index >= 0 else 0
        if not rank:
            return VideoSegment()
        position = self._key_positions[key_index]
        key_frame = KeyFrame(
            index=self._start_index + rank,
            pts=self._pts[rank],
            dts=self._key_dts[key_index],
            position=None if position == _NO_POSITION else position,
        )
        return VideoSegment(
            start_index=key_frame.index,
            start=self.get_time(key_frame.pts),
            previous_time=self.get_time(self._pts[rank - 1]),
            key_frame=key_frame,
        )
