import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.clips import make_swaying_frames, write_clip
from mien.core.geometry import OrientedBox
from mien.core.settings import LibrarySettings
from mien.io.video import Frame, VideoReader

IMAGES, _ = make_swaying_frames(1, smile=1)


def read_first_frame(path):
    with VideoReader(path, LibrarySettings()) as video:
        return next(video.iter_frames())


@pytest.fixture(scope="module")
def decoded_frame(tmp_path_factory):
    return read_first_frame(write_clip(tmp_path_factory.mktemp("video") / "a.mp4", IMAGES))


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
@pytest.mark.parametrize("mirrored", [False, True])
def test_grey_colour_and_patch_conversions_agree(tmp_path, rotation, mirrored):
    path = write_clip(tmp_path / "a.mp4", IMAGES, rotation=rotation, mirrored=mirrored)
    frame = read_first_frame(path)
    grey = frame.to_grey().astype(int)
    assert grey.shape == (frame.height, frame.width)
    assert np.abs(cv2.cvtColor(frame.to_bgr(), cv2.COLOR_BGR2GRAY) - grey).mean() < 2
    patch = frame.extract_patch(OrientedBox(120, 130, 200), 200)
    assert np.array_equal(patch, grey[30:230, 20:220])
    expected = cv2.resize(frame.to_grey()[32:224, 24:216], (48, 48), interpolation=cv2.INTER_AREA)
    patch = frame.extract_patch(OrientedBox(120, 128, 192), 48)
    assert np.abs(patch.astype(int) - expected).max() <= 3


@given(st.floats(-500, 900), st.floats(-500, 900), st.floats(1, 2000), st.floats(-180, 180))
def test_patch_can_be_extracted_at_any_position(decoded_frame, x, y, size, roll):
    patch = decoded_frame.extract_patch(OrientedBox(x, y, size, roll), 48)
    assert (patch.shape, patch.dtype) == ((48, 48), np.uint8)


@given(st.integers(1, 70), st.integers(1, 70), st.integers(0, 2**32))
def test_frame_from_array_keeps_a_copy_of_the_pixels(width, height, seed):
    buffer = np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)
    rgb = buffer.copy()
    frame = Frame.from_array(buffer)
    buffer[:] = 0
    assert np.array_equal(frame.to_bgr(), rgb[..., ::-1])
    expected_grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(int)
    assert np.abs(frame.to_grey() - expected_grey).max() <= 2
