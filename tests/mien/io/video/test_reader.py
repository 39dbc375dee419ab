import wave
from fractions import Fraction

import av
import cv2
import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mien
from harness.clips import make_blank_image, make_swaying_frames, write_clip
from mien.core.settings import LibrarySettings
from mien.io.video import VideoReader

FRAMES, CENTRES = make_swaying_frames(20, smile=1)


def read_timestamps(path, settings=None, threads=1, **selection):
    with VideoReader(path, settings or LibrarySettings(), thread_count=threads) as video:
        return video, [
            (frame.index, round(frame.time, 3)) for frame in video.iter_frames(**selection)
        ]


def get_error_code(path, **settings):
    with pytest.raises(mien.MienError) as caught:
        read_timestamps(path, LibrarySettings(**settings))
    assert str(path) not in caught.value.message
    return caught.value.code


@pytest.fixture(scope="module")
def clip_path(tmp_path_factory):
    return write_clip(tmp_path_factory.mktemp("video") / "clip.mp4", FRAMES)


def make_rotation(quarter_turns):
    return lambda image: np.rot90(image, -quarter_turns)


@pytest.mark.parametrize(
    ("name", "transform", "clip_options"),
    [
        ("h264.mp4", None, {}),
        ("hevc10.mov", None, {"codec": "libx265", "pixels": "yuv420p10le"}),
        ("vp8.webm", None, {"codec": "libvpx"}),
        ("vp9.webm", None, {"codec": "libvpx-vp9"}),
        ("av1.mkv", None, {"codec": "libsvtav1"}),
        ("mjpeg.avi", None, {"codec": "mjpeg", "pixels": "yuvj422p"}),
        ("rgb.mkv", None, {"codec": "ffv1", "pixels": "bgr0"}),
        ("flash.flv", None, {"codec": "flv"}),
        ("moving.gif", None, {"codec": "gif", "pixels": "gray"}),
        ("90.mp4", make_rotation(1), {"rotation": 90}),
        ("180.mp4", make_rotation(2), {"rotation": 180}),
        ("270.mov", make_rotation(3), {"rotation": 270}),
        ("mirrored.mp4", np.fliplr, {"mirrored": True}),
        ("narrow.mp4", lambda image: cv2.resize(image, (200, 240)), {"aspect": Fraction(8, 5)}),
    ],
)
def test_format_changes_neither_label_nor_boxes(tmp_path, name, transform, clip_options):
    path = write_clip(
        tmp_path / name, map(transform, FRAMES) if transform else FRAMES, **clip_options
    )
    result = mien.analyze_emotion(path)
    assert (result.label, result.width, result.height) == ("happiness", 320, 240)
    assert (len(result.faces), result.warnings) == (1, [])
    assert [row.time for row in result.frames] == pytest.approx(np.arange(20) / 25, abs=0.002)
    boxes = np.array([row.faces[0].box for row in result.frames])
    assert boxes[:, :2] + boxes[:, 2:] / 2 == pytest.approx(np.array(CENTRES), abs=8)
    assert boxes[:, 2:] == pytest.approx(90, abs=14)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".bmp", ".webp", ".tiff"])
def test_still_image_is_one_frame_regardless_of_file_name(tmp_path, suffix):
    (tmp_path / "50%d").write_bytes(cv2.imencode(suffix, FRAMES[0])[1])
    result = mien.analyze_emotion(tmp_path / "50%d")
    assert (result.label, result.frames_decoded, result.warnings) == ("happiness", 1, [])


def test_exif_orientation_is_applied(tmp_path):
    from PIL import Image

    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(FRAMES[0][..., ::-1])).save(tmp_path / "a.jpg", exif=exif)
    result = mien.analyze_emotion(tmp_path / "a.jpg")
    assert (result.label, result.width) == ("happiness", 320)


def test_browser_webm_keeps_variable_timestamps(tmp_path):
    times = np.cumsum(np.random.default_rng(0).integers(10, 200, 20)) / 1000
    path = write_clip(
        tmp_path / "a.webm", FRAMES, codec="libvpx", times=list(times),
        container_options={"live": "1"},
    )  # fmt: skip
    with av.open(path) as container:
        assert container.duration is None
    video, frames = read_timestamps(path)
    assert [time for _, time in frames] == pytest.approx(times - times[0], abs=0.001)
    assert video.warnings == []
    assert video.progress_fraction > 0.8


@given(st.integers(0, 19), st.integers(1, 25), st.sampled_from([None, 1, 5, 12.5, 25, 100]))
def test_a_selection_keeps_source_indices_and_times(clip_path, first, count, rate):
    step = int(max(25 / (rate or 25), 1))
    expected = [(index, index / 25) for index in range(first, min(first + count, 20), step)]
    selection = {"start": first / 25, "end": (first + count) / 25, "sample_fps": rate}
    assert read_timestamps(clip_path, **selection)[1] == expected
    assert read_timestamps(clip_path, threads=2, **selection)[1] == expected


def test_a_start_past_the_end_is_an_error(clip_path):
    with pytest.raises(mien.MienError, match=r"ends at 0\.80 s"):
        read_timestamps(clip_path, start=5)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi", "a.flv"])
def test_truncated_file_yields_its_frames_and_a_warning(tmp_path, name):
    container_options = {"movflags": "faststart"} if name == "a.mp4" else {}
    path = write_clip(tmp_path / name, FRAMES * 4, container_options=container_options)
    assert read_timestamps(path)[0].warnings == []
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    video, frames = read_timestamps(path)
    assert 10 < len(frames) < 70
    assert any("ends early" in warning for warning in video.warnings)


def test_unusable_files_have_specific_error_codes(tmp_path, clip_path):
    (tmp_path / "empty").touch()
    (tmp_path / "text.mp4").write_text("no video here\n" * 99)
    with wave.open(str(tmp_path / "sound.wav"), "w") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(8000))
    assert get_error_code(tmp_path / "empty") == "empty_file"
    assert get_error_code(tmp_path / "absent") == "unreadable_file"
    assert get_error_code(tmp_path) == "not_video"
    assert get_error_code(tmp_path / "text.mp4") == "not_video"
    assert get_error_code(tmp_path / "sound.wav") == "no_video_stream"
    assert get_error_code(clip_path, max_pixels=320 * 240 - 1) == "too_many_pixels"
    assert get_error_code(clip_path, max_duration=0.5) == "too_long"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.ffconcat", "ffconcat version 1.0\nfile real.ts\n"),
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nreal.ts\n#EXT-X-ENDLIST\n"),
    ],
)
def test_playlists_are_rejected(tmp_path, monkeypatch, name, text):
    monkeypatch.chdir(tmp_path)
    write_clip(tmp_path / "real.ts", [make_blank_image()] * 5)
    (tmp_path / name).write_text(text)
    with av.open(name) as unrestricted_container:
        assert next(unrestricted_container.decode(video=0)).width == 320
    assert get_error_code(tmp_path / name) == "not_video"


def test_concatenated_streams_have_continuous_timestamps_and_one_size(tmp_path):
    small = [cv2.resize(image, (240, 180)) for image in FRAMES]
    parts = [write_clip(tmp_path / f"{n}.ts", part) for n, part in enumerate([FRAMES * 2, small])]
    (tmp_path / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    result = mien.analyze_emotion(tmp_path / "joined.ts")
    assert [row.time for row in result.frames] == pytest.approx(np.arange(60) / 25, abs=0.002)
    x, y, w, h = result.frames[-1].faces[0].box
    assert (x + w / 2, y + h / 2) == pytest.approx(CENTRES[-1], abs=8)


def test_decoder_thread_count_is_bounded(clip_path):
    before = psutil.Process().num_threads()
    with VideoReader(clip_path, LibrarySettings(), thread_count=64):
        assert 1 < psutil.Process().num_threads() - before < 10
