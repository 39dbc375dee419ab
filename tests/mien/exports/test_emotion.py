import csv
import io
from xml.etree import ElementTree

import matplotlib
from hypothesis import example, given
from hypothesis import strategies as st

from mien import EMOTIONS
from mien.core.mesh import ACTION_UNITS
from mien.exports import EmotionExporter
from mien.exports.plots import create_figure

EXPORTER = EmotionExporter()
NAMES = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), min_size=1)


def make_row(label):
    face = {"track": 0, "box": [1, 2, 3, 4], "label": label, "scores": {label: 1}}
    return {"frame": 0, "time": 0, "faces": [face]}


def make_result(label):
    segment = {"start": 3599.9996, "end": 3599.9996, "label": label, "score": 1}
    track = {"track": 0, "label": label, "scores": {label: 1}, "uncertain": False, "frames": 1}
    return {"labels": [label], "duration": 1, "faces": [track | {"segments": [segment]}]}


@given(NAMES, NAMES)
@example("=1+1", "time")
def test_csv_keeps_each_name_in_one_cell_and_escapes_formulas(file_name, label):
    text = "".join(EXPORTER.iter_csv([make_row(label)], file_name, [label]))
    header, record = csv.reader(io.StringIO(text, newline=""))
    assert len(header) == len(set(header)) == len(record)
    assert record[0] in (file_name, f"'{file_name}") and record[8] in (label, f"'{label}")
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in header + record)


def test_csv_has_a_record_for_a_frame_without_faces():
    rows = [make_row("calm"), {"frame": 1, "time": 0.5, "faces": []}]
    records = [
        line.split(",") for line in "".join(EXPORTER.iter_csv(rows, "a.mp4", ["calm"])).split()
    ]
    assert len({len(record) for record in records}) == 1
    assert [",".join(record[:10]) for record in records] == [
        "file,frame,time,track,x,y,width,height,label,calm",
        "a.mp4,0,0,0,1,2,3,4,calm,1",
        "a.mp4,1,0.5,,,,,,,",
    ]


def test_labels_come_from_the_rows_when_there_is_no_result():
    assert EXPORTER.get_labels(make_result("a"), [make_row("b")]) == ["a"]
    assert EXPORTER.get_labels(None, [{"faces": []}, make_row("b")]) == ["b"]
    assert EXPORTER.get_labels(None, []) == EMOTIONS


@given(NAMES)
def test_webvtt_keeps_each_label_in_one_plain_text_cue(label):
    header, cue = EXPORTER.format_webvtt(make_result(label)).split("\n\n")
    timing, text = cue.splitlines()
    assert (header, timing) == ("WEBVTT", "01:00:00.000 --> 01:00:00.001")
    assert "<" not in text and "-->" not in text


def test_plot_does_not_parse_a_label_as_mathtext_or_markup():
    label, svg = r"$\nonsense$ <b>bold</b>", io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):  # Text elements instead of outlines.
        EXPORTER.write_plot(make_result(label), [make_row(label)], svg, "svg")
    root = ElementTree.fromstring(svg.getvalue())
    texts = {element.text for element in root.findall(".//{*}text")}
    assert {label, f"Face 0: {label} (100%)"} <= texts
    assert root.findall(".//{*}b") == []


def draw_panels(result, rows):
    figure = create_figure()
    EXPORTER.draw_panels(figure, result, rows)
    return figure.axes


def test_plot_has_a_panel_for_each_channel_with_values():
    row, result = make_row("calm"), make_result("calm") | {"channels": ["action_units", "gaze"]}
    assert len(draw_panels(result, [row])) == 1
    row["faces"][0] |= {
        "head_pose": {"yaw": 1, "pitch": 2, "roll": 3},
        "gaze": {"yaw": 4, "pitch": 5},
        "action_units": dict.fromkeys(ACTION_UNITS, 0) | {"AU12": 1},
    }
    _, pose, gaze, action_units = draw_panels(result, [row])
    assert {line.get_label(): line.get_ydata()[0] for line in [*pose.lines, *gaze.lines]} == {
        "head_yaw": 1, "head_pitch": 2, "head_roll": 3, "gaze_yaw": 4, "gaze_pitch": 5,
    }  # fmt: skip
    strongest_index = action_units.collections[0].get_array().argmax()
    assert action_units.get_yticklabels()[strongest_index].get_text() == "AU12"


def test_plot_spans_faceless_ends_and_its_title_has_the_mean_score():
    result = make_result("calm") | {"duration": 9}
    result["faces"][0]["mean_scores"] = {"calm": 0.35}
    rows = [{"time": 0, "faces": []}, make_row("calm") | {"time": 4}, {"time": 8, "faces": []}]
    (panel,) = draw_panels(result, rows)
    assert (panel.get_xlim(), panel.get_label()) == ((0, 9), "Face 0: calm (35% on average)")
