import io

import numpy as np
import pytest

import mien
from harness.clips import make_swaying_frames, write_clip
from harness.pictures import encode_frame_zip, to_pillow

BGR_FRAMES, _ = make_swaying_frames(4, smile=1)
RGB_FRAMES = np.array(BGR_FRAMES)[..., ::-1]


def test_file_objects_and_bytes_equal_the_path(tmp_path):
    path = write_clip(tmp_path / "a.mp4", BGR_FRAMES)
    expected = mien.analyze_emotion(path)
    written_buffer = io.BytesIO()
    written_buffer.write(path.read_bytes())
    with path.open("rb") as file:
        for source in (file, written_buffer, path.read_bytes()):
            assert mien.analyze_emotion(source) == expected
        assert not file.closed


def test_arrays_equal_lossless_frames():
    expected = mien.analyze_emotion(encode_frame_zip(BGR_FRAMES, ".png"), fps=5)
    assert (expected.label, expected.duration) == ("happiness", 0.8)
    for source in (RGB_FRAMES, list(RGB_FRAMES), iter(RGB_FRAMES)):
        assert mien.analyze_emotion(source, fps=5) == expected


def test_single_images_need_no_fps():
    image = to_pillow(BGR_FRAMES[0])
    for source in (RGB_FRAMES[0], RGB_FRAMES[0, ..., 1], image, np.array(image.convert("RGBA"))):
        assert mien.analyze_emotion(source).frames_with_face == 1


@pytest.mark.parametrize(
    ("source", "code", "text"),
    [
        (None, "invalid_input", "NoneType"),
        (["a.mp4", "b.mp4"], "invalid_input", "list"),
        (io.StringIO("text"), "invalid_input", "'rb'"),
        ([RGB_FRAMES[0], RGB_FRAMES[0, ::2]], "invalid_input", "differ in shape"),
        (RGB_FRAMES[0] / 255, "not_video", "float64 (240, 320, 3)"),
        (RGB_FRAMES, "fps_required", "fps=30"),
        (b"", "empty_file", "empty"),
    ],
)
def test_unusable_source_is_explained(source, code, text):
    with pytest.raises(mien.MienError) as caught:
        mien.analyze_emotion(source)
    assert caught.value.code == code
    assert text in caught.value.message


def test_refusal_names_the_file_but_not_its_directory(tmp_path):
    (path := tmp_path / "notes.txt").write_text("no video\n" * 50)
    with path.open("rb") as file:
        for source in (path, file):
            with pytest.raises(mien.MienError, match=r"^The video 'notes\.txt' is not") as caught:
                mien.analyze_emotion(source)
            assert str(tmp_path) not in caught.value.message
