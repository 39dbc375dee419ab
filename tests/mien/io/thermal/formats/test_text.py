import numpy as np
import pandas as pd
import pytest

from harness.thermal import get_error
from harness.thermal_formats import (
    format_table,
    write_members,
)
from mien import read_thermal
from tests.support.thermal_formats import CELSIUS, assert_celsius, read_values, write_frames

CSV_ENCODERS = {
    "decimal commas": lambda frame: format_table(frame, ";", ",", ";\r\n"),
    "spaces": lambda frame: format_table(frame, " ", ","),
    "comma and space": lambda frame: format_table(frame, ", "),
    "quoted": lambda frame: '"' + format_table(frame, '","', ",", '"\n"')[:-1],
    "scientific": lambda frame: "\n".join(" ".join(f"{v:.18e}" for v in row) for row in frame),
    "double spaced": lambda frame: format_table(frame, line_end="\r\r\n"),
    "header": lambda frame: (
        "[Settings]\nImageWidth=48\nRange=20;40 °C\n\n[Data]\n" + format_table(frame, "\t", ",")
    ).encode("cp1252"),
    "frame label": lambda frame: "File:,a.seq\n\nFrame 1," + format_table(frame, line_end="\n,"),
    "pixel indices": lambda frame: pd.DataFrame(frame).to_csv(),
    "column indices": lambda frame: pd.DataFrame(frame).to_csv(index=False),
    "named indices": lambda frame: pd.DataFrame(frame).rename(index="y{}".format).to_csv(),
}


@pytest.mark.parametrize("dialect", CSV_ENCODERS)
def test_csv_dialects_give_the_same_frames(dialect, path):
    write_frames(path, ".csv", CSV_ENCODERS[dialect])
    assert_celsius(path, thermal_scale="celsius")
    data = CSV_ENCODERS[dialect](CELSIUS[0])
    assert_celsius(data.encode() if isinstance(data, str) else data, CELSIUS[:1])


def test_a_unit_in_the_header_gives_degrees(path):
    header = "Filename = a.seq\nUnits = Temperature (F)\n\n"
    write_frames(path, ".csv", lambda frame: header + format_table(frame * 1.8 + 32))
    assert read_thermal(path, thermal_fps=9).unit == "celsius"
    assert_celsius(path)
    assert_celsius(path, thermal_scale="fahrenheit")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (format_table(CELSIUS[0]) + "1,2,3,4,5,#N/A,7,8,9\n", "'#N/A' for a number in line 33"),
        (format_table(CELSIUS[0]) + format_table(CELSIUS[0, :, 1:]), "47 values in line 33"),
        (format_table(np.full((9, 9), 21.05), ",", ","), "commas for both"),
    ],
    ids=["text", "ragged", "commas"],
)
def test_an_ambiguous_csv_frame_names_its_file_and_line(text, expected, path):
    write_members(path, {"1.csv": text})
    message = get_error(read_values, path).message
    assert "'1.csv'" in message and expected in message
