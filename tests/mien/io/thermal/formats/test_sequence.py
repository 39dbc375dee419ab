import cv2
import numpy as np

from harness.thermal import encode_flir_frame, get_error
from harness.thermal_formats import (
    format_table,
    write_members,
)
from tests.support.thermal_formats import CELSIUS, GREY, read_values


def test_a_directory_is_read_without_its_previews_and_notes(tmp_path):
    for index, frame in enumerate(CELSIUS):
        (tmp_path / f"{index}.fff").write_bytes(encode_flir_frame(frame, index / 4))
        cv2.imwrite(str(tmp_path / f"{index}.png"), GREY[index])
    (tmp_path / "times.csv").write_text("0\n1\n")
    values, warnings = read_values(tmp_path, thermal_fps=None)
    np.testing.assert_allclose(values, CELSIUS, atol=0.01)
    assert "13 other files" in warnings[0]
    (tmp_path / "5.fff").unlink()
    assert "after '4.fff'" in read_values(tmp_path)[1][1]


def test_two_series_of_frames_are_ambiguous(path):
    names = [f"{camera}/{index}.csv" for camera in ("left", "right") for index in range(3)]
    write_members(path, dict.fromkeys(names, format_table(CELSIUS[0])))
    assert get_error(read_values, path).code == "mixed_frames"
