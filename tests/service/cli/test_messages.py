import pytest

from mien import MienError
from mien_service.cli.messages import format_error, format_recording_error, replace_option_names


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Give thermal_fps.", "Give --thermal-fps."),
        (
            "with thermal_rotation=90 and palette=iron",
            "with --thermal-rotation 90 and --palette iron",
        ),
        ("start: too low; end: too high", "--start: too low; --end: too high"),
        ("`start` is 5 s, past the end", "--start is 5 s, past the end"),
        ("The file's thermal_scale isn't set", "The file's --thermal-scale isn't set"),
        ("The video 'a thermal_fps=9 b' is", "The video 'a thermal_fps=9 b' is"),
        ("data/thermal_box/ or thermal_box.csv", "data/thermal_box/ or thermal_box.csv"),
    ],
)
def test_only_option_names_become_flags(message, expected):
    assert replace_option_names(message) == expected


def test_manifest_columns_stay_columns():
    assert format_error(MienError("invalid_manifest", "Use thermal_fps.")) == "Use thermal_fps."


def test_recording_errors_name_flags_unless_they_cite_a_manifest_line():
    assert format_recording_error("Give thermal_fps.") == "Give --thermal-fps."
    assert format_recording_error("Line 3: thermal_fps is 0") == "Line 3: thermal_fps is 0"
