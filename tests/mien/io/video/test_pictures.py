import io
import sys

import av
import cv2
import numpy as np
import pytest
import tifffile

from harness.clips import make_swaying_frames, write_clip
from harness.pictures import encode_animation, encode_picture, to_pillow
from mien import MienError
from mien.core.settings import LibrarySettings
from mien.io.video import VideoReader

FRAMES, _ = make_swaying_frames(6, smile=1)
IMAGE = FRAMES[0]
GREY = cv2.cvtColor(IMAGE, cv2.COLOR_BGR2GRAY)


@pytest.fixture
def read_content(tmp_path):
    def read(content, **settings):
        (tmp_path / "upload").write_bytes(content)
        with VideoReader(tmp_path / "upload", LibrarySettings(**settings)) as video:
            frames = list(video.iter_frames())
        assert video.warnings == []
        return frames

    return read


def assert_similar(image, expected, tolerance=4):
    assert image.shape == expected.shape
    assert np.abs(image.astype(int) - expected).mean() < tolerance


@pytest.mark.parametrize("orientation", [1, 3, 6])
@pytest.mark.parametrize("image_format", ["HEIF", "AVIF", "JPEG", "PNG", "WEBP", "TIFF"])
def test_still_is_read_as_displayed(read_content, image_format, orientation):
    (frame,) = read_content(encode_picture(IMAGE, image_format, orientation))
    assert_similar(frame.to_bgr(), IMAGE)


@pytest.mark.parametrize("orientation", [1, 6])
def test_tiled_heic_is_assembled(read_content, orientation):
    content = encode_picture(IMAGE, "HEIF", orientation, tile_size=128)
    assert b"grid" in content
    (frame,) = read_content(content)
    assert_similar(frame.to_bgr(), IMAGE)


@pytest.mark.parametrize("image_format", ["HEIF", "AVIF"])
def test_pixel_limit_applies_to_heif(read_content, image_format):
    with pytest.raises(MienError, match="320x240"):
        read_content(encode_picture(IMAGE, image_format), max_pixels=320 * 240 - 1)


def test_heic_without_its_extra_names_the_extra(read_content, monkeypatch):
    content = encode_picture(IMAGE, "HEIF")
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(MienError, match=r"mien\[heic\]") as caught:
        read_content(content)
    assert caught.value.code == "missing_package"


@pytest.mark.parametrize("second_image", [IMAGE[::4, ::4], FRAMES[5]], ids=["small", "same size"])
def test_multi_picture_jpeg_is_its_primary_image(read_content, second_image):
    content = encode_picture(
        IMAGE, "MPO", 6, save_all=True, append_images=[to_pillow(second_image)]
    )
    (frame,) = read_content(content)
    assert_similar(frame.to_bgr(), IMAGE)


def test_data_appended_to_a_jpeg_is_ignored(read_content, tmp_path):
    gain_map = encode_picture(IMAGE[::4, ::4], "JPEG")
    video = write_clip(tmp_path / "motion.mp4", FRAMES).read_bytes()
    for trailer in (gain_map, video, gain_map + video):
        (frame,) = read_content(encode_picture(IMAGE, "JPEG") + trailer)
        assert_similar(frame.to_bgr(), IMAGE)


@pytest.mark.parametrize("image_format", ["WEBP", "PNG", "GIF", "AVIF"])
def test_animation_has_its_frames_and_times(read_content, image_format):
    frames = read_content(encode_animation(FRAMES, image_format, [40, 100, 40, 60, 40, 40]))
    assert [frame.time for frame in frames] == pytest.approx([0, 0.04, 0.14, 0.18, 0.24, 0.28])
    assert_similar(frames[-1].to_bgr(), FRAMES[-1])


@pytest.mark.parametrize(
    ("default_index", "expected_width"), [(0, 160), (1, 64), (None, 320)], ids=str
)
def test_default_stream_is_read_or_else_the_largest(read_content, default_index, expected_width):
    buffer = io.BytesIO()
    with av.open(buffer, "w", "matroska") as container:
        streams = [
            container.add_stream("libx264", 25, width=width, height=64) for width in (160, 64, 320)
        ]
        for index, stream in enumerate(streams):
            stream.disposition = int(index == default_index)
        for image in [*FRAMES, None]:
            for stream in streams:
                frame = None if image is None else av.VideoFrame.from_ndarray(image, "bgr24")
                container.mux(stream.encode(frame))
    assert [frame.width for frame in read_content(buffer.getvalue())] == [expected_width] * 6


@pytest.mark.parametrize("matrix", [1, 4, 5, 6, 7, 9, 10, 11, 12, 13, 14])
def test_every_colour_matrix_is_read(read_content, tmp_path, matrix):
    path = write_clip(tmp_path / "a.mp4", FRAMES, options={"colorspace": str(matrix)})
    frame = read_content(path.read_bytes())[0]
    assert frame.source.colorspace == matrix
    assert_similar(frame.to_bgr(), IMAGE)
    assert_similar(frame.to_grey(), GREY)


@pytest.mark.parametrize("is_full_range", [False, True])
def test_ycgco_gives_the_original_colours(read_content, is_full_range):
    image = np.full((64, 64, 3), (40, 90, 220), np.uint8)
    blue, green, red = np.moveaxis(image if is_full_range else image * (219 / 255) + 16, 2, 0) * 1.0
    mean = (red + blue) / 2
    planes = np.stack([(green + mean) / 2, (green - mean) / 2 + 128, (red - blue) / 2 + 128])
    frame = av.VideoFrame.from_ndarray(planes.round().astype(np.uint8), "yuv444p")
    frame.colorspace, frame.color_range = 8, 1 + is_full_range
    buffer = io.BytesIO()
    with av.open(buffer, "w", "matroska") as container:
        stream = container.add_stream("ffv1", 25, width=64, height=64, pix_fmt="yuv444p")
        stream.cctx.colorspace, stream.cctx.color_range = frame.colorspace, frame.color_range
        container.mux(stream.encode(frame) + stream.encode(None))
    assert_similar(read_content(buffer.getvalue())[0].to_bgr(), image, 1.5)


@pytest.mark.parametrize("bit_depth", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("image", [GREY, IMAGE], ids=["grey", "colour"])
@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_bits_stored_in_16_fill_the_range(read_content, suffix, image, bit_depth):
    content = cv2.imencode(suffix, image.astype(np.uint16) << (bit_depth - 8))[1].tobytes()
    (frame,) = read_content(content)
    assert_similar(frame.to_grey(), GREY, 1)
    assert_similar(frame.to_bgr()[..., 1], image[..., 1] if image.ndim == 3 else image, 1)


def test_gain_of_16_bit_video_is_constant_through_a_dark_frame(read_content):
    buffer = io.BytesIO()
    with av.open(buffer, "w", "matroska") as container:
        stream = container.add_stream("ffv1", 25, width=64, height=64, pix_fmt="gray16le")
        for level in (4000, 160, 4000):
            pixels = np.full((64, 64), level, np.uint16)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "gray16le")))
        container.mux(stream.encode(None))
    frames = read_content(buffer.getvalue())
    assert [frame.to_grey().mean() for frame in frames] == [250, 10, 250]
    assert frames[0].source.to_ndarray().max() == 4000


def test_further_tiff_pages_are_reported(tmp_path):
    tifffile.imwrite(tmp_path / "stack.tif", np.stack([GREY] * 5))
    with VideoReader(tmp_path / "stack.tif", LibrarySettings()) as video:
        assert len(list(video.iter_frames())) == 1
    assert "Only the first page" in video.warnings[0]
