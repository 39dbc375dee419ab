"""Rising frame times from a file's timestamps, and the selection of frames by time."""

TIMESTAMP_TOLERANCE = 0.001
"""Seconds. Containers round timestamps, some to a millisecond."""

# A timestamp at most this many frame intervals behind the clock is jitter, not a restart.
_MAX_JITTER_FRAMES = 4
_MIN_TIME_STEP = 0.0002


class FrameClock:
    """Converts timestamps in presentation order to strictly rising seconds from 0.

    Where the timestamps restart, go back or jump, time continues one frame interval later.

    Parameters
    ----------
    time_base
        Seconds per timestamp unit.
    interval
        The expected seconds between frames, used until two frames have been seen.
    max_gap
        A longer step in seconds is a discontinuity, unless it is under ten frame intervals.

    Attributes
    ----------
    time, interval : float
        The time of the latest frame and the latest regular step between frames, in seconds.
    discontinuity_count : int
        How often the timestamps have restarted, gone back or jumped.
    """

    def __init__(self, time_base: float, interval: float, max_gap: float) -> None:
        self.time, self.interval = 0.0, interval
        self.discontinuity_count = 0
        self._time_base, self._max_gap = time_base, max_gap
        self._origin_timestamp: int | None = None
        self._origin_time = 0.0
        self._is_started = False
        self._late_frame_count = 0

    def advance(self, timestamp: int | None) -> float:
        """Return the time of the next frame. Without a `timestamp` it is one interval later."""
        expected_time = self.time + self.interval if self._is_started else 0.0
        self._is_started = True
        if timestamp is None:
            self.time = expected_time
        elif self._origin_timestamp is None:
            self._set_origin(timestamp, expected_time)
        else:
            time = self._origin_time + (timestamp - self._origin_timestamp) * self._time_base
            step = time - self.time
            if 0 < step <= max(self._max_gap, 10 * self.interval):
                self.interval = self.interval if self._late_frame_count else step
                self.time, self._late_frame_count = time, 0
            elif self._is_jitter(timestamp, step):
                self._late_frame_count += 1
                self.time += _MIN_TIME_STEP
            else:
                self._set_origin(timestamp, expected_time)
                self.discontinuity_count += 1
        return self.time

    def _is_jitter(self, timestamp: int, step: float) -> bool:
        is_restart = timestamp == self._origin_timestamp and step < -self.interval / 2
        return (
            -_MAX_JITTER_FRAMES * self.interval <= step <= 0
            and self._late_frame_count < _MAX_JITTER_FRAMES
            and not is_restart
        )

    def _set_origin(self, timestamp: int, time: float) -> None:
        self._origin_timestamp = timestamp
        self._origin_time = self.time = time


class FrameSampler:
    """Selects the first frame in each interval of 1 / `sample_fps` seconds from `start`.

    If `sample_fps` is None, every frame from `start` is selected. To continue a selection in the
    middle of a recording, give `previous_time`, the time of the preceding frame.
    """

    def __init__(
        self, start: float, sample_fps: float | None, previous_time: float | None = None
    ) -> None:
        self._start, self._sample_fps = start, sample_fps
        self._last_interval_index = -1.0
        if previous_time is not None:
            self.select_frame(previous_time)

    def select_frame(self, time: float) -> bool:
        """Return whether to keep the frame at `time`. Call it once for each frame, in order."""
        offset = time + TIMESTAMP_TOLERANCE - self._start
        if offset < 0 or not self._sample_fps:
            return offset >= 0
        previous, self._last_interval_index = (
            self._last_interval_index,
            offset * self._sample_fps // 1,
        )
        return self._last_interval_index != previous
