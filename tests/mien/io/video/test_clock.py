from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.clips import write_clip
from mien import MienError
from mien.core.settings import LibrarySettings
from mien.io.video import VideoReader
from mien.io.video.clock import FrameClock

FRAMES = [np.full((64, 64, 3), 10 * index, np.uint8) for index in range(20)]


def read_times(path, fps=None, end=None, **settings):
    with VideoReader(path, LibrarySettings(**settings), fps=fps) as video:
        return video, [frame.time for frame in video.iter_frames(end=end)]


@given(st.lists(st.none() | st.integers(0, 300) | st.integers(-(2**40), 2**40), max_size=30))
def test_times_rise_from_zero_for_any_timestamps(timestamps):
    clock = FrameClock(0.001, 0.04, 10)
    times = [clock.advance(timestamp) for timestamp in [5, *timestamps]]
    assert times[0] == 0
    assert all(later > earlier for earlier, later in pairwise(times))


@pytest.mark.parametrize(
    ("timestamps", "expected_end"),
    [
        ([0, 40, 40, 120, 160], 0.16),
        ([0, 80, 40, 120, 160], 0.16),
        ([0, 40, 80, 0, 40], 0.16),
        ([0, 40, 5000, 5040], 5.04),
        ([0, 40, 50_000, 50_040], 0.12),
    ],
    ids=["repeated", "swapped", "restart", "pause", "jump"],
)
def test_jitter_and_pauses_keep_the_clock_and_discontinuities_do_not(timestamps, expected_end):
    clock = FrameClock(0.001, 0.04, 10)
    assert [clock.advance(x) for x in timestamps][-1] == pytest.approx(expected_end)


@pytest.mark.parametrize("fps", [10, 25, 60])
@pytest.mark.parametrize(("name", "codec"), [("a.h264", "libx264"), ("a.hevc", "libx265")])
def test_raw_stream_uses_its_own_frame_rate(tmp_path, name, codec, fps):
    video, times = read_times(write_clip(tmp_path / name, FRAMES, fps, codec))
    assert times == pytest.approx(np.arange(20) / fps)
    assert (video.duration, video.warnings) == (pytest.approx(20 / fps), [])


def test_raw_stream_without_a_rate_warns_unless_fps_is_given(tmp_path):
    path = write_clip(tmp_path / "a.mjpeg", FRAMES, codec="mjpeg", pixels="yuvj420p")
    assert "25 frames per second were assumed" in read_times(path)[0].warnings[0]
    video, times = read_times(path, fps=10)
    assert (times, video.warnings) == (pytest.approx(np.arange(20) / 10), [])


@pytest.mark.parametrize(("name", "expected_fps"), [("a.h264", 10), ("a.mp4", 25)])
def test_fps_overrides_only_a_stream_without_timestamps(tmp_path, name, expected_fps):
    video, times = read_times(write_clip(tmp_path / name, FRAMES), fps=10)
    assert times == pytest.approx(np.arange(20) / expected_fps)
    assert "states 25 frames per second, which contradicts fps=10" in video.warnings[0]


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4", "a.ts", "a.flv", "a.nut"])
def test_late_clock_starts_at_zero_and_is_within_the_limit(tmp_path, name):
    path = write_clip(tmp_path / name, FRAMES, times=list(50_000 + np.arange(20) / 25))
    video, times = read_times(path, max_duration=5)
    assert times == pytest.approx(np.arange(20) / 25, abs=0.002)
    assert video.warnings == []


@pytest.mark.parametrize("starts", [(0, 0, 0), (5000, 0, 100), (0, 0.4, 60_000)], ids=str)
def test_joined_transport_streams_have_one_rising_clock(tmp_path, starts):
    parts = [
        write_clip(tmp_path / "part.ts", FRAMES, times=list(x + np.arange(20) / 25)).read_bytes()
        for x in starts
    ]
    (tmp_path / "joined.ts").write_bytes(b"".join(parts))
    video, times = read_times(tmp_path / "joined.ts", max_duration=5)
    assert times == pytest.approx(np.arange(60) / 25, abs=0.002)
    assert ["restart or jump, first at 0.80 s" in text for text in video.warnings] == [True]


def test_long_recording_is_refused_before_decoding_unless_end_is_within_the_limit(tmp_path):
    path = write_clip(tmp_path / "a.mp4", FRAMES, fps=1)
    with (
        VideoReader(path, LibrarySettings(max_duration=10)) as video,
        pytest.raises(MienError, match="MIEN_MAX_DURATION"),
    ):
        next(video.iter_frames())
    assert read_times(path, end=3, max_duration=10)[1] == [0, 1, 2]
