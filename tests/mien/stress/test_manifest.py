import pytest

from mien import MienError
from mien.stress.manifest import check_subjects, read_entries
from mien.stress.schema import (
    StressOptions,
)


def test_a_spreadsheet_export_with_aliases_and_decimal_commas_is_parsed(tmp_path):
    (tmp_path / "a.csv").write_text(
        "\ufeffPilot study;;\r\nRGB;Thermal;Participant;Start;End;Condition;Thermal FPS\r\n"
        "a.mp4;a.npy;Ann;0;1:00;Rest;8,7\r\n;;;\r\na.mp4;a.npy;ann ;60,5;;STRESS;\r\n"
    )
    (entry,) = read_entries(tmp_path / "a.csv")
    calm, stressed = entry.parse_labelled_spans(strict=True)
    assert (calm, stressed[0][0], entry.cells["subject"]) == ([(0, 60)], 60.5, "Ann")
    assert entry.parse_options(StressOptions(thermal_fps=30, baseline="0-9")).model_dump(
        exclude_defaults=True
    ) == {"thermal_fps": 8.7, "baseline": ["0-9"]}


def parse_lines(tmp_path, lines):
    (tmp_path / "a.csv").write_text(f"rgb,thermal,actor,start,end,condition\n{lines}")
    return read_entries(tmp_path / "a.csv")


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize(
    ("label", "expected"), [("stresed", "nearest is 'stressed'"), ("speech", "calm"), ("", "calm")]
)
def test_an_unknown_label_is_an_error(label, expected, strict, tmp_path):
    (entry,) = parse_lines(tmp_path, f"a.mp4,a.npy,p1,0,9,calm\na.mp4,a.npy,p1,9,20,{label}\n")
    with pytest.raises(MienError, match=f"Line 3: the label '{label}'.*{expected}"):
        entry.parse_labelled_spans(strict)


def test_spans_are_checked_against_the_duration(tmp_path):
    (entry,) = parse_lines(tmp_path, "a.mp4,a.npy,p1,1:00,2:00,calm\n")
    assert entry.check_spans(119.5) == []
    assert "Line 2: end '2:00'" in entry.check_spans(90)[0]
    with pytest.raises(MienError, match=r"Line 2: start '1:00'.*at 50 s"):
        entry.check_spans(50)


@pytest.mark.parametrize("line", ["b.mp4,b.npy,", "a.mp4,a.npy,p2"])
def test_a_missing_or_conflicting_subject_is_an_error(line, tmp_path):
    entries = parse_lines(tmp_path, f"a.mp4,a.npy,p1\n{line}\n")
    assert entries[0].cells["subject"] == "p1"
    with pytest.raises(MienError, match=r"Line 3.*subject"):
        check_subjects(entries)
