import zipfile

import cv2
import numpy as np
import pytest

from harness.pictures import encode_frame_zip
from mien import MienError
from mien.core.settings import LibrarySettings
from mien.io.video import VideoReader

FRAMES = [np.full((48, 64, 3), 20 * index, np.uint8) for index in range(12)]


def read_levels(path, fps=4, **settings):
    with VideoReader(path, LibrarySettings(**settings), fps=fps) as video:
        return video, [(x.time, round(x.to_grey().mean() / 20)) for x in video.iter_frames()]


@pytest.fixture
def frame_directory(tmp_path):
    for index, frame in enumerate(FRAMES):
        cv2.imwrite(tmp_path / f"frame{index}.png", frame)
    return tmp_path


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".bmp", ".tif", ".webp", ".ppm"])
def test_zip_and_directory_are_one_timeline_in_natural_order(tmp_path, suffix):
    (tmp_path / "upload").write_bytes(encode_frame_zip(FRAMES, suffix))
    with zipfile.ZipFile(tmp_path / "upload", "a") as archive:
        archive.writestr(f"__MACOSX/frames/._1{suffix}", "metadata")
        archive.writestr("frames/notes.txt", "notes")
        archive.extractall(tmp_path / "directory")
    for path in tmp_path.iterdir():
        video, levels = read_levels(path)
        assert levels == [(index / 4, index) for index in range(12)]
        assert (video.duration, video.frames_decoded, video.warnings) == (3, 12, [])


def test_damaged_frame_leaves_a_gap_and_a_warning(frame_directory):
    (frame_directory / "frame5.png").write_bytes(b"\x89PNG")
    video, levels = read_levels(frame_directory)
    assert levels == [(index / 4, index) for index in range(12) if index != 5]
    assert "damaged" in video.warnings[0]


def test_missing_frame_number_is_reported(frame_directory):
    (frame_directory / "frame5.png").unlink()
    assert "'frame4.png' and 'frame6.png'" in read_levels(frame_directory)[0].warnings[0]


@pytest.mark.parametrize(
    ("extra_name", "arguments", "code"),
    [
        (None, {"fps": None}, "fps_required"),
        (None, {"max_duration": 2}, "too_long"),
        (None, {"max_pixels": 48 * 64 - 1}, "too_many_pixels"),
        ("logo.png", {}, "invalid_frames"),
        ("other/frame0.png", {}, "invalid_frames"),
    ],
)
def test_ambiguous_or_oversized_frames_are_refused(frame_directory, extra_name, arguments, code):
    if extra_name:
        (frame_directory / extra_name).parent.mkdir(exist_ok=True)
        cv2.imwrite(frame_directory / extra_name, FRAMES[0][::2])
    with pytest.raises(MienError) as caught:
        read_levels(frame_directory, **arguments)
    assert caught.value.code == code
