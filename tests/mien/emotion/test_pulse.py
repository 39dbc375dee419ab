import csv
import io

import numpy as np
import pytest

import mien
from harness.clips import write_clip
from harness.pulse import compute_reference_rates, generate_face_frames, get_rates
from mien.exports.emotion import EmotionExporter

TIMES = np.arange(14 * 15) / 15


def test_variable_frame_rate_file_gives_windows_rows_and_a_csv_column(tmp_path):
    times = np.concatenate([np.arange(0, 6, 1 / 25), np.arange(6, 14, 1 / 12)])
    frames = generate_face_frames(times, pulse=0.015, bpm=84)
    clip = write_clip(tmp_path / "pulse.mp4", frames, times=times.tolist())
    result = mien.analyze_emotion(clip, channels="pulse", sample_fps=1)
    (track,) = result.faces
    assert [(window.start, window.end) for window in track.pulse] == [(0, 10), (2, 12), (4, 14)]
    np.testing.assert_allclose(get_rates(track.pulse), 84, atol=1)

    output = result.model_dump(mode="json")
    exporter = EmotionExporter().select_channels(output)
    text = "".join(exporter.iter_csv(output["frames"], clip.name, result.labels))
    records = list(csv.DictReader(io.StringIO(text)))
    assert [record["pulse_bpm"] for record in records[:10]] == [""] * 10
    assert float(records[-1]["pulse_bpm"]) == pytest.approx(84, abs=1)


def test_session_rows_carry_the_latest_rate():
    session = mien.EmotionSession(channels="pulse")
    for time, image in zip(TIMES, generate_face_frames(TIMES, pulse=0.015, bpm=66), strict=True):
        row = session.process(image[:, :, ::-1], time)
    assert row.faces[0].pulse_bpm == pytest.approx(66, abs=1)
    np.testing.assert_allclose(get_rates(session.finish().faces[0].pulse), [66] * 3, atol=1)


@pytest.mark.parametrize(
    "effects", [{}, {"flicker": 0.02}, {"sway": 12}, {"pulse": 0.015, "is_grey": True}], ids=str
)
def test_video_without_a_colour_pulse_gives_no_rate(tmp_path, effects):
    frames = generate_face_frames(TIMES, **effects)
    clip = write_clip(tmp_path / "still.mp4", frames, 15, options={"g": "12"})
    result = mien.analyze_emotion(clip, channels="pulse")
    assert [window.bpm for window in result.faces[0].pulse] == [None] * 3
    assert {face.pulse_bpm for row in result.frames for face in row.faces} == {None}


def test_real_pulse_matches_the_contact_sensor(shared):
    errors = []
    for clip in sorted((shared / "pulse").glob("*.mp4")):
        result = mien.analyze_emotion(clip, channels="pulse", end=20)
        windows, frame_times = result.faces[0].pulse, [row.time for row in result.frames]
        errors += list(
            abs(get_rates(windows) - compute_reference_rates(clip, frame_times, windows))
        )
    assert np.isfinite(errors).mean() >= 0.75
    assert np.nanmean(errors) <= 2
