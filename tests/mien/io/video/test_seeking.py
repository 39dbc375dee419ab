import zlib
from itertools import chain

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.clips import write_clip
from harness.pictures import encode_frame_zip
from mien.core.settings import LibrarySettings
from mien.io.schema import VideoSegment
from mien.io.video import VideoReader
from mien.io.video.clock import FrameSampler
from mien.io.video.stream import StreamCursor

TEXTURE = np.random.default_rng(0).integers(0, 255, (16, 60, 3), np.uint8).repeat(4, 0).repeat(4, 1)
FRAMES = [TEXTURE[:, index : index + 64] for index in range(100)]
VARIABLE_TIMES = list(np.cumsum(np.random.default_rng(0).integers(10, 70, 100)) / 1000)
B_FRAMES = "keyint=12:scenecut=0:bframes=3:b-adapt=0"
H264 = {"options": {"preset": "fast", "x264-params": B_FRAMES}}
OPEN_GOP = {"options": {"preset": "fast", "x264-params": f"{B_FRAMES}:open-gop=1:keyint=14"}}
HEVC = {"codec": "libx265", "options": {"x265-params": f"log-level=none:{B_FRAMES}:keyint=14"}}
SEEKABLE = {
    "b-frames.mp4": H264,
    "b-frames.ts": H264,
    "b-frames.flv": H264,
    "open-gop.mp4": OPEN_GOP,
    "open-gop.mkv": OPEN_GOP,
    "variable-rate.mp4": {**H264, "times": VARIABLE_TIMES},
    "edit-list.mp4": {**H264, "times": list((np.arange(100) - 7) / 25)},
    "fragmented.mp4": {**H264, "container_options": {"movflags": "frag_keyframe+empty_moov"}},
    "hevc.mov": HEVC,
    "browser.webm": {
        "codec": "libvpx",
        "options": {"g": "12"},
        "times": VARIABLE_TIMES,
        "container_options": {"live": "1"},
    },
    "vp9.webm": {"codec": "libvpx-vp9", "options": {"g": "12"}},
    "mpeg2.ts": {"codec": "mpeg2video", "options": {"g": "12", "bf": "2"}},
    "mjpeg.avi": {"codec": "mjpeg", "pixels": "yuvj420p"},
}
UNSEEKABLE = {
    "raw.h264": H264,
    "b-frames.avi": H264,
    "intra-refresh.mkv": {"options": {"x264-params": "keyint=12:scenecut=0:intra-refresh=1"}},
    "animation.gif": {"codec": "gif", "pixels": "rgb8"},
}
SEEKABLE_NAMES = [*SEEKABLE, "frames.zip", "mid-gop.ts"]
UNSEEKABLE_NAMES = [*UNSEEKABLE, "joined.ts"]


def open_reader(path, thread_count=1):
    fps = 25 if path.suffix == ".zip" else None
    return VideoReader(path, LibrarySettings(), thread_count=thread_count, fps=fps)


def read_frames(path, thread_count=1, **selection):
    """Return each frame's index, time and checksum, and the reader's totals."""
    with open_reader(path, thread_count) as video:
        frames = [
            (frame.index, frame.time, zlib.crc32(frame.to_bgr()))
            for frame in video.iter_frames(**selection)
        ]
    return frames, (video.frames_decoded, round(video.duration, 6))


def plan_segments(path, **arguments):
    with open_reader(path) as video:
        return video.plan_segments(**arguments)


def select_frames(frames, start, end, sample_fps):
    sampler = FrameSampler(start, sample_fps)
    return [x for x in frames if x[1] + 0.001 < (end or np.inf) and sampler.select_frame(x[1])]


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    """The path and the full decode of each clip, by name."""
    directory = tmp_path_factory.mktemp("seeking")
    for name, arguments in (SEEKABLE | UNSEEKABLE).items():
        write_clip(directory / name, FRAMES, **arguments)
    transport_stream = (directory / "b-frames.ts").read_bytes()
    (directory / "joined.ts").write_bytes(2 * transport_stream)
    (directory / "mid-gop.ts").write_bytes(transport_stream[188 * 20 :])
    (directory / "frames.zip").write_bytes(encode_frame_zip(FRAMES))
    return {path.name: (path, *read_frames(path)) for path in directory.iterdir()}


@pytest.fixture
def decoded_frames(monkeypatch):
    """The timestamp of every frame that leaves a decoder."""
    timestamps, decode_packets = [], StreamCursor.decode_packets

    def record_frames(*arguments):
        for frame in decode_packets(*arguments):
            timestamps.append(frame.pts)
            yield frame

    monkeypatch.setattr(StreamCursor, "decode_packets", record_frames)
    return timestamps


@pytest.mark.parametrize("name", SEEKABLE_NAMES + UNSEEKABLE_NAMES)
@settings(max_examples=12)
@given(
    start=st.integers(0, 140).map(lambda step: step / 50),
    length=st.none() | st.floats(0.2, 3),
    sample_fps=st.sampled_from([None, 1, 4, 11]),
    thread_count=st.sampled_from([1, 2]),
)
def test_selection_and_its_segments_equal_a_full_decode(
    clips, name, start, length, sample_fps, thread_count
):
    path, all_frames, totals = clips[name]
    selection = {"start": start, "end": length and start + length, "sample_fps": sample_fps}
    expected = select_frames(all_frames, **selection)
    if later_frames := all_frames[len(select_frames(all_frames, 0, selection["end"], None)) :]:
        totals = (later_frames[0][0], round(later_frames[0][1], 6))
    assert read_frames(path, thread_count, **selection) == (expected, totals)
    parts = [
        read_frames(path, thread_count, segment=segment, **selection)
        for segment in plan_segments(path, start=start, end=selection["end"], seconds=0.7)
    ]
    assert list(chain.from_iterable(frames for frames, _ in parts)) == expected
    assert parts[-1][1] == totals


def test_the_edit_list_hides_frames(clips):
    assert len(clips["edit-list.mp4"][1]) == 93


@pytest.mark.parametrize("name", SEEKABLE_NAMES)
def test_start_and_segments_do_not_decode_earlier_frames(clips, decoded_frames, name):
    path = clips[name][0]
    frames, _ = read_frames(path, start=3)
    assert len(decoded_frames) <= len(frames) + 15
    segments = plan_segments(path, seconds=0.7)
    assert 3 <= len(segments) <= 6
    for segment in segments:
        decoded_frames.clear()
        stored_segment = VideoSegment.model_validate_json(segment.model_dump_json())
        frames, _ = read_frames(path, segment=stored_segment)
        assert frames[0][:2] == (segment.start_index, segment.start)
        assert len(decoded_frames) <= len(frames) + 3


@pytest.mark.parametrize("name", UNSEEKABLE_NAMES)
def test_file_that_cannot_be_seeked_safely_is_one_segment(clips, name):
    assert plan_segments(clips[name][0], seconds=0.7) == [VideoSegment()]


def test_short_file_is_one_segment(clips):
    assert plan_segments(clips["b-frames.mp4"][0]) == [VideoSegment()]


@pytest.mark.parametrize("name", ["b-frames.mp4", "hevc.mov", "mpeg2.ts", "mjpeg.avi"])
def test_sample_fps_skips_unreferenced_frames(clips, decoded_frames, name):
    assert len(read_frames(clips[name][0], sample_fps=2)[0]) == 8
    assert len(decoded_frames) < 70


def test_frames_after_an_undecodable_packet_keep_their_indices(clips, tmp_path):
    path = clips["b-frames.mp4"][0]
    with av.open(path) as container:
        packet = list(container.demux())[16]
    content = bytearray(path.read_bytes())
    content[packet.pos : packet.pos + packet.size] = b"\xff" * packet.size
    (tmp_path / "a.mp4").write_bytes(content)
    frames, _ = read_frames(tmp_path / "a.mp4")
    assert len(frames) < 100
    assert frames[-25:] == read_frames(tmp_path / "a.mp4", start=3)[0]
