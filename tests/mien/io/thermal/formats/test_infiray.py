import numpy as np
import pytest
from matplotlib import colormaps

from harness.clips import write_clip
from harness.thermal_formats import (
    encode_infiray,
    encode_npy,
    write_video,
)
from tests.support.thermal_formats import (
    CELSIUS,
    CENTIKELVIN,
    SENSOR_CELSIUS,
    assert_celsius,
    read_values,
)

INFIRAY_WRITERS = {
    "avi": lambda path, words: write_video(path, words, "yuyv422"),
    "ffv1": lambda path, words: write_video(path, words, "yuyv422", "ffv1", "matroska"),
    "gray16": lambda path, words: write_video(path, words, "gray16le", "ffv1", "matroska"),
    "dump": lambda path, words: words.tofile(path),
    "npy": lambda path, words: path.write_bytes(encode_npy(words[..., None].view(np.uint8))),
}


@pytest.mark.parametrize("layout", INFIRAY_WRITERS)
def test_infiray_frames_give_degrees(layout, path):
    words = encode_infiray(SENSOR_CELSIUS)
    INFIRAY_WRITERS[layout](path, words)
    assert_celsius(path, SENSOR_CELSIUS)
    assert_celsius(path, SENSOR_CELSIUS, thermal_scale="kelvin/64")
    INFIRAY_WRITERS[layout](path, np.concatenate([np.full_like(words, 0x8000), words]))
    np.testing.assert_allclose(read_values(path)[0][3:], SENSOR_CELSIUS, atol=0.01)


def test_a_portrait_frame_is_not_split():
    counts = ((CELSIUS.transpose(0, 2, 1) + 273.15) * 64).round().astype(np.uint16)
    assert_celsius(counts, CELSIUS.transpose(0, 2, 1), thermal_scale="kelvin/64")


def test_16_bit_samples_labelled_as_yuy2_are_recognised(path):
    write_video(path, CENTIKELVIN, "yuyv422")
    assert_celsius(path, thermal_scale="centikelvin")


@pytest.mark.parametrize("palette", ["gray", "inferno", "jet", "plasma"])
def test_real_yuy2_pictures_stay_pictures(palette, tmp_path):
    colours = colormaps[palette]((SENSOR_CELSIUS - 20) / 20, bytes=True)[..., 2::-1].copy()
    clip = write_clip(tmp_path / "a.avi", list(colours), codec="rawvideo", pixels="yuyv422")
    values, _ = read_values(clip, thermal_scale="20-40")
    assert np.median(abs(values - SENSOR_CELSIUS)) < 0.3
