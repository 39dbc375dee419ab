import numpy as np
import pytest

import mien
from harness.clips import draw_face, make_blank_image, write_clip
from mien.core.settings import LibrarySettings
from mien.io.video import Frame, VideoReader
from mien.signals.skin import CELL_COUNT, SKIN_CELL_COUNT, SkinSampler

BGR_IMAGE = draw_face(make_blank_image(), 140, 110, side=110)


@pytest.fixture(scope="module")
def landmarks():
    row = mien.EmotionSession(channels="landmarks").process(BGR_IMAGE[:, :, ::-1], 0)
    return np.array(row.faces[0].landmarks)


def sample_colours(frame, landmarks):
    return SkinSampler().sample_frame(frame, landmarks)[:-3].reshape(3, CELL_COUNT)


def test_skin_cells_lie_on_the_face_and_background_cells_beside_it(landmarks):
    red, _, blue = sample_colours(Frame.from_array(BGR_IMAGE[:, :, ::-1]), landmarks)
    is_skin_colour = red > blue + 40
    assert is_skin_colour[:SKIN_CELL_COUNT].mean() > 0.7
    assert is_skin_colour[SKIN_CELL_COUNT:].mean() < 0.3


@pytest.mark.parametrize(
    ("pixels", "rotation"),
    [("yuv420p", 0), ("yuv420p", 90), ("yuvj422p", 180), ("yuv444p10le", 0)],
)
def test_planes_give_the_same_colours_as_rgb(tmp_path, landmarks, pixels, rotation):
    stored = np.rot90(BGR_IMAGE, -rotation // 90)
    clip = write_clip(
        tmp_path / "face.mp4", [stored], pixels=pixels, rotation=rotation, options={"crf": "5"}
    )
    with VideoReader(clip, LibrarySettings()) as video:
        frame = next(video.iter_frames())
    expected = sample_colours(Frame.from_array(frame.to_bgr()[:, :, ::-1]), landmarks)
    np.testing.assert_allclose(sample_colours(frame, landmarks), expected, atol=4)
