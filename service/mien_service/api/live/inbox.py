"""The frames that a client has sent: their indices and times, and the one that waits."""

import asyncio

from mien.core.errors import MienError
from mien_worker.live.messages import FrameRequest

_MAX_PLAUSIBLE_FPS = 75
_MIN_FRAMES_FOR_WARNING = 30


class FrameClock:
    """Gives each frame its time in seconds from the first frame.

    Parameters
    ----------
    fps
        The rate of frames without a capture time. With None, their arrival times are used.
    max_duration
        The latest time that is accepted.
    """

    def __init__(self, fps: float | None, max_duration: float) -> None:
        self._fps, self._max_duration = fps, max_duration
        self._last_time = 0.0
        self._frame_count = 0
        self._last_arrival_time: float | None = None
        self._capture_origin: float | None = None

    def assign_time(self, capture_time: float | None, arrival_time: float) -> float:
        """Return the next frame's time. Frames with and without `capture_time` may alternate.

        Raises `MienError` (`invalid_time` or `too_long`), which leaves the clock unchanged.
        """
        time = self._last_time
        if self._last_arrival_time is not None:
            time += 1 / self._fps if self._fps else arrival_time - self._last_arrival_time
        origin = self._capture_origin
        if capture_time is not None:
            if origin is None:
                origin = capture_time - time
            else:
                time = capture_time - origin
        if time < self._last_time:
            raise MienError(
                "invalid_time",
                f"time={capture_time} is {self._last_time - time:.6g} s before the last image's.",
            )
        if time > self._max_duration:
            raise MienError(
                "too_long",
                f"The image's time is {time:g} s after the first, over the limit of "
                f"{self._max_duration:g} s (MIEN_MAX_DURATION). Give times in seconds, or start "
                "a new session.",
            )
        self._last_time, self._last_arrival_time, self._capture_origin = time, arrival_time, origin
        self._frame_count += 1
        return time

    def get_warnings(self) -> list[str]:
        """Warn if the times are arrival times, and look like those of a recording sent quickly."""
        has_known_times = self._fps or self._capture_origin is not None
        plausible_count = max(_MIN_FRAMES_FOR_WARNING, _MAX_PLAUSIBLE_FPS * self._last_time)
        if has_known_times or self._frame_count <= plausible_count:
            return []
        return [
            f"{self._frame_count} images arrived within {self._last_time:.3g} s, and their arrival "
            "times were used. If they are a recording, its durations, blinks and pulse are wrong "
            "and its label may be: set fps, or send capture times."
        ]


class FrameInbox:
    """Holds the newest frame that has not been scored, so that no delay can accumulate.

    Attributes
    ----------
    skipped_total : int
        The number of frames that newer ones have replaced.
    error : MienError or None
        The first error that was passed to `close`.
    """

    def __init__(self) -> None:
        self.skipped_total = 0
        self.error: MienError | None = None
        self._frame: FrameRequest | None = None
        self._reported_skipped_total = 0
        self._is_closed = False
        self._changed = asyncio.Event()

    def put_frame(self, frame: FrameRequest) -> None:
        if not self._is_closed:
            self.skipped_total += self._frame is not None
            self._frame = frame
            self._changed.set()

    def close(self, error: MienError | None = None) -> None:
        """Accept no further frame. One that already waits can still be taken."""
        self.error = self.error or error
        self._is_closed = True
        self._changed.set()

    async def take_frame(self, idle_seconds: float) -> tuple[FrameRequest, int] | None:
        """Return the next frame and the number skipped before it, or None after the last.

        After `idle_seconds` without a frame, the inbox closes with `idle_timeout`.
        """
        while self._frame is None:
            if self._is_closed:
                return None
            self._changed.clear()
            try:
                await asyncio.wait_for(self._changed.wait(), idle_seconds)
            except TimeoutError:
                detail = f"No usable image arrived for {idle_seconds:g} s (MIEN_LIVE_IDLE_SECONDS)."
                self.close(MienError("idle_timeout", detail))
        frame, self._frame = self._frame, None
        skipped_count = self.skipped_total - self._reported_skipped_total
        self._reported_skipped_total = self.skipped_total
        return frame, skipped_count
