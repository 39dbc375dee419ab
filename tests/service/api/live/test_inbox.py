import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mien import MienError
from mien_service.api.live.inbox import FrameClock, FrameInbox
from mien_worker.live.messages import FrameRequest


@given(st.lists(st.integers(1, 5), min_size=1))
def test_every_frame_is_taken_or_counted_as_skipped(burst_sizes):
    async def take_after_each_burst():
        inbox, frame_count = FrameInbox(), 0
        for size in burst_sizes:
            for index in range(frame_count, frame_count + size):
                inbox.put_frame(FrameRequest(index, 0.0, b"", 0, False))
            frame_count += size
            frame, skipped_count = await inbox.take_frame(60)
            assert (frame.frame_index, skipped_count) == (frame_count - 1, size - 1)
        inbox.close()
        assert await inbox.take_frame(60) is None
        assert inbox.skipped_total == frame_count - len(burst_sizes)

    asyncio.run(take_after_each_burst())


@given(st.lists(st.none() | st.floats(allow_nan=False, allow_infinity=False)), st.booleans())
def test_accepted_times_start_at_zero_and_never_decrease(capture_times, has_fps):
    clock, times = FrameClock(10 if has_fps else None, max_duration=1000), []
    for arrival_time, capture_time in enumerate([None, *capture_times], 50):
        try:
            times.append(clock.assign_time(capture_time, arrival_time))
        except MienError as error:
            assert error.code in ("invalid_time", "too_long")
    assert times[0] == 0
    assert times == sorted(times)
    assert times[-1] <= 1000


def test_a_frame_without_a_capture_time_follows_by_its_arrival_interval():
    clock = FrameClock(None, max_duration=1000)
    frames = [(1.8e9, 10.0), (1.8e9 + 2, 10.1), (None, 10.6), (1.8e9 + 3, 10.7)]
    assert [clock.assign_time(*frame) for frame in frames] == pytest.approx([0, 2, 2.5, 3])


@pytest.mark.parametrize(
    ("fps", "has_capture_times", "arrival_fps", "warning_count"),
    [(None, False, 200, 1), (None, False, 60, 0), (25, False, 200, 0), (None, True, 200, 0)],
)
def test_implausible_arrival_times_cause_a_warning(
    fps, has_capture_times, arrival_fps, warning_count
):
    clock = FrameClock(fps, max_duration=1000)
    for index in range(100):
        clock.assign_time(index / 240 if has_capture_times else None, index / arrival_fps)
    assert len(clock.get_warnings()) == warning_count
