import datetime
import zipfile

import openpyxl
import pytest

from mien import MienError
from mien.io.manifest import find_manifest, read_manifest, unify_spellings
from mien.io.manifest_columns import SPAN_ALIASES, SUBJECT_ALIASES


def test_an_alias_applies_only_where_the_standard_column_is_absent(tmp_path):
    path, aliases = tmp_path / "table.csv", {"clip": "video"}
    path.write_text("Clip,Frame Rate\na.mp4,25\n")
    (row,) = read_manifest(path, ["video"], aliases=aliases)
    assert (row.line, row.cells) == (2, {"video": "a.mp4", "frame_rate": "25"})
    path.write_text("clip,video\n1,a.mp4\n")
    (row,) = read_manifest(path, ["video"], aliases=aliases)
    assert row.cells == {"clip": "1", "video": "a.mp4"}


def test_ambiguous_tables_are_rejected_unless_one_is_named_manifest(tmp_path):
    (tmp_path / "notes.csv").write_text("text\n")
    assert find_manifest(tmp_path, ["video"]) is None
    (tmp_path / "a.csv").write_text("video\n")
    assert find_manifest(tmp_path, ["video"]) == tmp_path / "a.csv"
    (tmp_path / "b.tsv").write_text("video\n")
    with pytest.raises(MienError, match=r"a\.csv, b\.tsv"):
        find_manifest(tmp_path, ["video"])
    (tmp_path / "Manifest.csv").write_text("video\n")
    assert find_manifest(tmp_path, ["video"]) == tmp_path / "Manifest.csv"


def test_spellings_are_unified_to_the_most_frequent():
    assert unify_spellings(["p 1", "P  1", " P 1", "p2"]) == ["P 1", "P 1", "P 1", "p2"]


ALIASES = {**SUBJECT_ALIASES, **SPAN_ALIASES}
OPTIONAL = ("label", "thermal_offset", "model")


def read_rows(path):
    return read_manifest(path, ["video"], optional=OPTIONAL, aliases=ALIASES)


def read_text_rows(tmp_path, text):
    (tmp_path / "table.csv").write_text(text)
    return read_rows(tmp_path / "table.csv")


def create_workbook(rows):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    return workbook


def test_own_columns_keep_their_header_and_value(tmp_path):
    (row,) = read_text_rows(
        tmp_path, 'Video,Actor,Room No.,Dose (mg),Notes\na.mp4,007,012,"1,5",\n'
    )
    assert row.original_cells == {
        "video": "a.mp4", "subject": "007", "Room No.": "012", "Dose (mg)": "1,5", "Notes": "",
    }  # fmt: skip


@pytest.mark.parametrize(
    ("value", "number_format", "expected"),
    [
        (7, "000", "007"),
        ("007", "@", "007"),
        (9.0, "General", "9"),
        (1.5, "0.00", "1.50"),
        (1.256, "0.0", "1.256"),
        (0.25, "0%", "25%"),
        (True, "General", "TRUE"),
        (datetime.datetime(2026, 3, 1), "dd.mm.yyyy", "2026-03-01"),
        (datetime.time(1, 30), "h:mm", "1:30"),
        (datetime.time(0, 1, 30), "h:mm:ss", "0:01:30"),
        (datetime.time(0, 1, 30, 500_000), "mm:ss.0", "1:30.5"),
        (datetime.timedelta(seconds=3700), "[h]:mm:ss", "1:01:40"),
    ],
)
def test_worksheet_cells_are_read_as_typed(value, number_format, expected, tmp_path):
    workbook = create_workbook([["Pilot study"], [], ["video", "Value"], ["a.mp4", value]])
    workbook.active["B4"].number_format = number_format
    workbook.save(tmp_path / "upload")
    (row,) = read_rows(tmp_path / "upload")
    assert (row.line, row.original_cells["Value"]) == (4, expected)


def test_merged_cells_apply_to_each_row_and_other_worksheets_are_skipped(tmp_path):
    workbook = create_workbook([["video", "subject"], ["a.mp4", "p1"], ["b.mp4"]])
    workbook.active.merge_cells("B2:B3")
    workbook.create_sheet("Notes", 0).append(["text"])
    workbook.save(tmp_path / "study.xlsx")
    (tmp_path / "~$study.xlsx").write_text("lock file")
    path = find_manifest(tmp_path, ["video"])
    assert [row.cells["subject"] for row in read_rows(path)] == ["p1", "p1"]
    workbook.create_sheet("Day 2").append(["video"])
    workbook.save(path)
    with pytest.raises(MienError, match="Sheet, Day 2"):
        read_rows(path)


def test_a_formula_without_a_result_is_rejected(tmp_path):
    create_workbook([["video", "end"], ["a.mp4", "=30*2"]]).save(tmp_path / "a.xlsx")
    with pytest.raises(MienError, match=r"B2.*formula"):
        read_rows(tmp_path / "a.xlsx")


def rewrite_worksheet(path, old, new):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    name = "xl/worksheets/sheet1.xml"
    assert old in members[name]
    members[name] = members[name].replace(old, new)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)


def test_a_workbook_cannot_include_another_file(tmp_path):
    path, other = tmp_path / "a.xlsx", tmp_path / "other.txt"
    other.write_text("b.mp4")
    create_workbook([["video"], [12345]]).save(path)
    entity = f'<!DOCTYPE worksheet [<!ENTITY other SYSTEM "{other.as_uri()}">]><worksheet '
    rewrite_worksheet(path, b"<worksheet ", entity.encode())
    rewrite_worksheet(path, b't="n"><v>12345', b't="str"><v>&other;')
    with pytest.raises(MienError, match="damaged"):
        read_rows(path)


@pytest.mark.parametrize(
    "replacement", [b'<row r="2000000000"', b" " * 2**25 + b'<row r="2"'], ids=["rows", "bytes"]
)
def test_an_oversized_workbook_is_rejected(replacement, tmp_path, monkeypatch):
    monkeypatch.setattr("mien.io.spreadsheet._MAX_CELLS", 1000)
    create_workbook([["video"], ["a.mp4"]]).save(tmp_path / "a.xlsx")
    rewrite_worksheet(tmp_path / "a.xlsx", b'<row r="2"', replacement)
    with pytest.raises(MienError, match="exceeds"):
        read_rows(tmp_path / "a.xlsx")


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("thermal_ofset", "thermal_offset"),
        ("Subjcet", "subject"),
        ("particpant", "subject"),
        ("strat", "start"),
        ("offset", "thermal_offset"),
    ],
)
def test_a_misspelled_column_names_the_line_and_the_nearest_column(header, expected, tmp_path):
    with pytest.raises(MienError, match=f"Line 2.*'{header}'.*'{expected}'"):
        read_text_rows(tmp_path, f"Title\nvideo,{header}\na.mp4,1\n")


def test_own_columns_are_not_misspellings(tmp_path):
    header = "video,label,label2,mode,state,factor,level,age,gender,stress,trend,video_fps"
    assert len(read_text_rows(tmp_path, f"{header}\na.mp4\n")) == 1


@pytest.mark.parametrize(
    "text",
    [
        "video,start,end\n,s,s\na.mp4,30,90\nTotal,30,90\n",
        "video,start,end\nfile,[ms],(min)\na.mp4,30000,1.5\n,Sum:,90\n",
        "video;Start (min);end_ms\na.mp4;0,5;90000\n",
        "Video,Onset [s],EndTime\na.mp4,30 s,1:30\n",
    ],
)
def test_units_apply_and_totals_are_not_recordings(text, tmp_path):
    assert [row.parse_span() for row in read_text_rows(tmp_path, text)] == [(30, 90)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("video,start_frame\na.mp4,300\n", "Line 2.*'300' is in 'frame'"),
        ('video,notes\na.mp4,"late\nb.mp4,\n', "Line 2.*quote"),
        ("vidoe,label\na.mp4,calm\n", "Line 1.*'vidoe'"),
    ],
)
def test_ambiguous_lines_are_rejected(text, expected, tmp_path):
    with pytest.raises(MienError, match=expected):
        read_text_rows(tmp_path, text)


def test_a_recording_named_like_a_total_is_kept(tmp_path):
    rows = read_text_rows(tmp_path, "label,video\nmean,a.mp4\nx,total.mp4\n")
    assert len(rows) == 2
    (tmp_path / "totals.mp4").touch()
    with pytest.raises(MienError, match=r"Line 3.*'total\.mp4'.*'totals\.mp4'"):
        rows[1].resolve_path("video")
