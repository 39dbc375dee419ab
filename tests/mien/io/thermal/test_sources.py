import gc
import io
from pathlib import Path

import pytest

from harness.thermal import get_error
from harness.thermal_formats import (
    encode_npy,
    write_video,
)
from mien import read_thermal
from tests.support.thermal_formats import (
    CELSIUS,
    CENTIKELVIN,
    assert_celsius,
    read_values,
)


def test_a_rate_that_contradicts_the_timestamps_is_reported(path):
    write_video(path, CENTIKELVIN, "gray16le", "ffv1", "matroska")
    assert read_values(path, thermal_fps=25)[1] == []
    (warning,) = read_values(path, thermal_fps=9)[1]
    assert "give 25 fps" in warning and "rate used is 9 fps" in warning


def test_file_objects_and_arrays_are_read_from_a_temporary_copy(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    for source in (CELSIUS, list(CELSIUS), io.BytesIO(encode_npy(CELSIUS))):
        assert_celsius(source)
    gc.collect()
    assert list(tmp_path.iterdir()) == []
    assert get_error(read_thermal, None).code == "invalid_input"
    assert "'absent.npy'" in get_error(read_thermal, Path("absent.npy")).message


@pytest.mark.parametrize(
    ("name", "scale", "expected_shape"),
    [
        ("topdon.avi", None, (4, 192, 256)),
        ("y16-as-yuy2.avi", "centikelvin", (9, 120, 160)),
        ("optris.npy", "optris", (9, 120, 160)),
        ("csv-frames.zip", "celsius", (9, 120, 160)),
        ("npy-frames.zip", "celsius", (9, 120, 160)),
        ("stack.npz", "centikelvin", (9, 120, 160)),
        ("stack.h5", "celsius", (9, 120, 160)),
        ("stack.mat", "celsius", (9, 120, 160)),
    ],
)
def test_sample_files_show_a_face_in_a_room(shared, name, scale, expected_shape):
    values, _ = read_values(shared / "cases" / "thermal" / name, thermal_scale=scale)
    assert values.shape == expected_shape
    assert (values.min(), values.max()) == pytest.approx((22, 34), abs=0.5)


def test_a_different_duration_is_reported_with_the_rate_used():
    recording = read_thermal(CELSIUS, thermal_fps=0.5)
    assert len(list(recording)) == 12
    assert recording.compare_duration(22) == []
    (warning,) = recording.compare_duration(9)
    assert "24.0 s" in warning and "0.5 fps, from thermal_fps" in warning
