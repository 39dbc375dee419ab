"""Segmented analyses against analyses of the whole file, on simulated clips."""

import json
import pickle
import tempfile
from dataclasses import replace

import cv2
import numpy as np
import pytest

from harness.clips import draw_person, make_blank_image, make_swaying_frames, write_clip
from harness.pulse import generate_face_frames, get_rates
from mien import MienError
from mien.core.context import Context
from mien.core.settings import LibrarySettings
from mien.emotion.feeding import open_video
from mien.emotion.pipeline import run_emotion
from mien.emotion.schema import EmotionOptions
from mien.emotion.segments.analysis import run_segment
from mien.emotion.segments.planning import plan_segments
from mien.emotion.segments.summaries import load_summary

FPS = 4
WHOLE = 10_000


def write_video(path, frames, fps=FPS, **arguments):
    """Write a clip with a key frame every two seconds."""
    options = {"g": str(2 * fps), "sc_threshold": "0", "preset": "veryfast"}
    return write_clip(path, frames, fps=fps, options=options, **arguments)


def analyze(path, process_count=1, report_progress=lambda _: None, **options):
    rows = []
    options = EmotionOptions(**{"segment_seconds": 10} | options)
    context = Context(emit_row=rows.append, report_progress=report_progress)
    return run_emotion(path, options, context, process_count), rows


def plan(path, context=None, **options):
    options, context = EmotionOptions(**{"segment_seconds": 10} | options), context or Context()
    with open_video(path, options, context) as video:
        return plan_segments(video, options, context)


def list_tracks(rows):
    return [(row.frame, row.time, [face.track for face in row.faces]) for row in rows]


def list_spans(track):
    """Return the time spans in which `track` is visible, whatever its labels."""
    starts, ends = ({getattr(x, name) for x in track.segments} for name in ("start", "end"))
    return list(zip(sorted(starts - ends), sorted(ends - starts), strict=True))


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    """One face for 35 s."""
    return write_video(tmp_path_factory.mktemp("segments") / "a.mp4", make_swaying_frames(140)[0])


def test_rows_start_one_warm_up_period_after_each_key_frame(video):
    segments = plan(video)
    assert [x.segment.start for x in segments] == [0, 10, 20, 30]
    assert [(x.warm_up_end, x.end) for x in segments] == [(0, 12), (12, 22), (22, 32), (32, None)]


@pytest.mark.parametrize(
    "options",
    [
        {"baseline": "auto"},
        {"baseline": "0-3"},
        {"annotate": True},
        {"features": True},
        {"model": "own"},
        {"segment_seconds": 120},
        {"end": 11},
        {"sample_fps": 1e-300},
    ],
    ids=str,
)
def test_some_options_keep_the_recording_whole(video, options):
    assert plan(video, **options) == []


def test_a_file_that_cannot_be_seeked_is_one_segment(tmp_path):
    stream = write_video(tmp_path / "a.h264", [make_blank_image()] * 140)
    assert plan(stream) == []
    assert analyze(stream)[0].frames_scored == 140


@pytest.mark.parametrize(
    "options", [{}, {"start": 3.1, "end": 31}, {"sample_fps": 1.3, "start": 0.6}], ids=str
)
def test_segments_cover_the_same_frames_with_one_track(video, options):
    assert len(plan(video, **options)) > 1
    result, rows = analyze(video, **options)
    expected, expected_rows = analyze(video, **options, segment_seconds=WHOLE)
    assert list_tracks(rows) == list_tracks(expected_rows)
    varying = {"faces", "scores", "mean_scores"}
    assert result.model_dump(exclude=varying) == expected.model_dump(exclude=varying)
    assert result.mean_scores == pytest.approx(expected.mean_scores, abs=0.02)
    [track] = result.faces
    assert track.frames == len(rows)
    assert list_spans(track) == list_spans(expected.faces[0]) == [(rows[0].time, result.duration)]


def test_the_process_count_changes_nothing_and_no_file_remains(video, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    fractions, options = [], {"channels": "landmarks,blendshapes,action_units,gaze", "end": 25}
    assert analyze(video, 2, fractions.append, **options) == analyze(video, 1, **options)
    assert fractions == sorted(fractions) and fractions[-1] == 1
    assert not list(tmp_path.iterdir())


def test_people_keep_their_numbers_across_cuts_and_absences(tmp_path):
    blank = make_blank_image((480, 240))
    scenes = [
        (8, draw_person(0, 120, blank)),
        (7, draw_person(1, 360, draw_person(0, 120, blank))),  # Both, across the cut at 12 s.
        (4, draw_person(1, 360, blank)),
        (5, blank),  # Nobody at the cut at 22 s.
        (9, draw_person(1, 360, blank)),
        (3, draw_person(1, 360, draw_person(0, 120, blank))),  # After an absence of one segment.
    ]
    frames = [image for seconds, image in scenes for _ in range(seconds * FPS)]
    video = write_video(tmp_path / "a.mp4", frames)
    result, rows = analyze(video)
    numbers = {(face.box[0] > 240, face.track) for row in rows for face in row.faces}
    assert numbers == {(False, 0), (True, 1)}
    assert [face.track for face in rows[-1].faces] == [0, 1]
    assert [len(list_spans(track)) for track in result.faces] == [2, 2]
    assert sum(track.frames for track in result.faces) == sum(len(row.faces) for row in rows)
    assert max(len(row.faces) for row in analyze(video, max_faces=1, end=25)[1]) == 1


@pytest.mark.parametrize("change_time", [10, 12])
def test_another_person_in_the_same_position_at_a_cut_gets_a_new_number(tmp_path, change_time):
    frames = [draw_person(0)] * (change_time * FPS) + [draw_person(1)] * (6 * FPS)
    _, rows = analyze(write_video(tmp_path / "a.mp4", frames))
    numbers = {(row.time >= change_time, face.track) for row in rows for face in row.faces}
    assert numbers == {(False, 0), (True, 1)}


def test_a_pause_may_span_a_whole_segment(tmp_path):
    times = [index / FPS for index in range(41)] + [25 + index / FPS for index in range(30)]
    frames = make_swaying_frames(len(times))[0]
    video = write_clip(tmp_path / "a.mkv", frames, times=times, options={"g": "1"})
    result, rows = analyze(video)
    assert len(plan(video)) == 3
    assert [row.time for row in rows] == times
    assert [track.frames for track in result.faces] == [len(times)]


def test_numbered_frames_are_segmented(tmp_path):
    for index, image in enumerate(make_swaying_frames(30)[0]):
        cv2.imwrite(tmp_path / f"{index}.jpg", image)
    assert len(plan(tmp_path, fps=2)) == 2
    assert list_tracks(analyze(tmp_path, fps=2)[1]) == [(x, x / 2, [0]) for x in range(30)]


def test_a_rotation_is_undone_in_every_segment_and_reported_once(tmp_path):
    frames = [np.rot90(image) for image in make_swaying_frames(64)[0]]
    result, rows = analyze(write_video(tmp_path / "a.mp4", frames))
    assert [[face.track for face in row.faces] for row in rows] == [[0]] * 64
    assert len(result.warnings) == 1 and "rotated by 90" in result.warnings[0]


def test_the_pulse_continues_across_a_cut(tmp_path):
    frames = generate_face_frames(np.arange(900) / 10, pulse=0.02)
    video = write_clip(tmp_path / "a.mp4", frames, fps=10, options={"g": "20", "crf": "12"})
    options = {"channels": "pulse", "sample_fps": 1, "start": 0}
    assert [x.warm_up_end for x in plan(video, **options)] == [0, 84]
    result, rows = analyze(video, **options)
    [track] = result.faces
    assert [window.start for window in track.pulse] == list(range(0, 82, 2))
    assert get_rates(track.pulse) == pytest.approx(78, abs=2)
    assert [row.faces[0].pulse_bpm for row in rows[80:]] == pytest.approx([78] * 10, abs=2)
    assert track.blinks is not None


def test_a_segment_uses_the_pinned_detector_or_fails(video, tmp_path):
    segment = plan(video)[-1]

    def run(segment, detector):
        rows = []
        context = Context(LibrarySettings(detector=detector), rows.append)
        run_segment(video, segment, replace(context, output_directory=tmp_path))
        return rows

    assert run(segment, "viola-jones") == run(segment, "auto") != []
    for field in ("network_name", "detector_name"):
        with pytest.raises(MienError, match="mien-other") as raised:
            run(segment.model_copy(update={field: "mien-other"}), "auto")
        assert raised.value.code == "network_changed"


def test_a_summary_file_cannot_refer_to_other_code(tmp_path):
    (path := tmp_path / "summary").write_bytes(pickle.dumps(json.dumps))
    with pytest.raises(MienError, match=r"json\.dumps is not allowed"):
        load_summary(path)
