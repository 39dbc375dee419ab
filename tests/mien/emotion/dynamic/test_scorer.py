import subprocess
import sys
from itertools import chain, islice
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from harness.clips import make_blank_image, write_clip
from harness.data import YUNET
from harness.labelled_clips import (
    generate_face_frames,
    generate_gesture_frames,
    write_gesture,
    write_smiler,
    write_talker,
)
from mien import analyze_emotion, features
from mien.core.settings import LibrarySettings
from mien.emotion.dynamic.schema import FeatureRecipe
from mien.emotion.dynamic.scorer import load_recipe_detector, measure_rate
from mien.emotion.dynamic.views import ViewExtractor
from mien.emotion.regions import get_whole_frame_region
from mien.io.video import VideoReader


def write_lossless_clip(path, frames, fps=25):
    return write_clip(path, frames, fps, codec="ffv1", pixels="gray")


def read_grey_frames(clip):
    with VideoReader(clip, LibrarySettings()) as video:
        return np.array([frame.to_grey() for frame in video.iter_frames()])


@pytest.mark.parametrize("detector", ["mien-detector", "viola-jones", "yunet"])
def test_head_motion_gives_no_mhh_and_talking_gives_it_at_the_mouth(
    tmp_path, monkeypatch, request, detector
):
    if detector == "yunet":
        request.getfixturevalue("shared")
        monkeypatch.setenv("MIEN_DETECTOR", str(YUNET))
    elif detector == "viola-jones":
        monkeypatch.setenv("MIEN_DETECTOR", detector)
    clips = (
        write_talker(tmp_path / f"{action}.mp4", action, seconds=2) for action in (None, "talking")
    )
    results = [analyze_emotion(clip, features=True) for clip in clips]
    assert [(result.detector[:13], result.features.region) for result in results] == [
        (detector, "face")
    ] * 2
    still, talking = (np.array(result.features.mhh) for result in results)
    assert talking.shape == (5, 200, 200)
    assert still.sum() < 0.03 * talking.sum()
    assert talking[:, 135:, 50:150].sum() > 0.85 * talking.sum()


def test_streamed_features_equal_the_array_functions_without_a_face(tmp_path):
    clip = write_lossless_clip(
        tmp_path / "a.mkv", generate_gesture_frames("slash", size=(200, 200))
    )
    result = analyze_emotion(clip, features=True, sample_fps=2)
    assert (result.label, result.features.region, result.frames_scored) == (None, "frame", 3)
    assert np.array_equal(result.features.mhh, features.mhh(read_grey_frames(clip)))
    assert result.features.mhh_eoh == pytest.approx(
        features.mhh_eoh(read_grey_frames(clip)), abs=1e-6
    )
    assert result.features.lbp_mcf == pytest.approx(
        features.lbp_mcf(read_grey_frames(clip)), abs=1e-6
    )


def test_sliding_window_equals_direct_computation(tmp_path):
    clip = write_lossless_clip(tmp_path / "a.mkv", generate_gesture_frames("nod", size=(200, 200)))
    shape = {"width": 200, "height": 200, "detector": None, "network": None}
    extractor = ViewExtractor(
        [FeatureRecipe(region="frame", rate=25, window=0.4, threshold=10, **shape)]
    )
    with VideoReader(clip, LibrarySettings()) as video:
        for frame in video.iter_frames():
            extractor.add_frame(frame, [get_whole_frame_region(frame)])
    frames, window = read_grey_frames(clip), extractor.accumulators[0][0].compute_window_views()
    assert window["lbp_mcf"] == pytest.approx(features.lbp_mcf(frames[-11:]))
    window_runs = features.mhh(frames) - features.mhh(frames[:-10])
    assert window["mhh_eoh"] == pytest.approx(features.eoh(window_runs))


def test_repeated_frames_at_a_higher_rate_leave_the_features_unchanged(gestures, tmp_path):
    frames, results = list(generate_gesture_frames("wave", 9)), []
    for fps in (25, 30, 50):
        slots = np.round(np.arange(len(frames)) * fps / 25)
        frame_indices = slots.searchsorted(np.arange(slots[-1] + 1), "right") - 1
        clip = write_lossless_clip(
            tmp_path / f"{fps}.mkv", [frames[index] for index in frame_indices], fps
        )
        results.append(analyze_emotion(clip, model=gestures.model, features=True))
    assert results[0].features == results[1].features == results[2].features
    assert results[0].scores == results[1].scores == results[2].scores


@pytest.mark.parametrize(
    ("fps", "size", "rate"),
    [(60, (80, 60), 25), (24, (320, 240), 25), (15, (80, 60), 12.5), (25, (40, 30), 25)],
)
def test_another_rate_or_size_gives_the_same_label(gestures, tmp_path, fps, size, rate):
    for gesture in gestures.report.labels:
        clip = write_gesture(tmp_path / "a.mp4", gesture, 9, fps, size=size)
        result = analyze_emotion(clip, model=gestures.model, features=True)
        assert (result.label, result.features.rate, result.warnings) == (gesture, rate, [])


def test_frame_rate_below_every_level_gives_a_warning(gestures, tmp_path):
    clip = write_gesture(tmp_path / "a.mp4", "nod", fps=6)
    assert "less than the 12.5 fps" in analyze_emotion(clip, model=gestures.model).warnings[0]


def test_a_dropped_frame_does_not_lower_the_measured_rate():
    frames = [SimpleNamespace(time=n / 30, width=9, height=9) for n in (0, *range(2, 40))]
    rate, replayed = measure_rate(iter(frames))
    assert (rate, list(replayed)) == (pytest.approx(30), frames)


def test_rows_follow_a_change_of_gesture_without_lag(gestures, tmp_path):
    frames = chain(
        generate_gesture_frames("wave", 9, seconds=2), generate_gesture_frames("nod", 9, seconds=2)
    )
    result = analyze_emotion(write_clip(tmp_path / "a.mp4", frames), model=gestures.model)
    assert [row.frame for row in result.frames] == list(range(100))
    assert all(
        sum(row.faces[0].scores.values()) == pytest.approx(1, abs=1e-3) for row in result.frames
    )
    labels = [row.faces[0].label for row in result.frames]
    assert (set(labels[:38]), set(labels[64:])) == ({"wave"}, {"nod"})
    assert (result.detector, result.frames_with_face) == ("none", 0)
    assert result.frames[0].faces[0].box == (0, 0, 80, 60)


def test_sample_fps_subsamples_rows_and_changes_no_score(gestures):
    clip = gestures.data / "nod" / "0.mp4"
    full, subsampled = (
        analyze_emotion(clip, model=gestures.model, sample_fps=n) for n in (None, 5)
    )
    assert subsampled.scores == full.scores
    assert [row.faces[0].scores for row in subsampled.frames] == [
        row.faces[0].scores for row in full.frames[::5]
    ]


def test_each_face_gets_its_own_label(talkers, tmp_path):
    pairs = zip(
        generate_face_frames("talking", 8), generate_face_frames("frowning", 9), strict=True
    )
    clip = write_clip(tmp_path / "a.mp4", map(np.hstack, pairs))
    result = analyze_emotion(clip, model=talkers.model, annotate=True, outputs=tmp_path)
    left_to_right = sorted(result.frames[-1].faces, key=lambda face: face.box[0])
    labels = {track.track: track.label for track in result.faces}
    assert [labels[face.track] for face in left_to_right] == ["talking", "frowning"]
    assert len(read_grey_frames(tmp_path / "annotated.mp4")) == 30


def test_scores_stop_without_a_face_and_resume_when_it_returns(talkers, tmp_path):
    face_images = list(generate_face_frames("talking", 9))
    clip = write_clip(tmp_path / "a.mp4", [*face_images, *[make_blank_image()] * 35, *face_images])
    result = analyze_emotion(clip, model=talkers.model)
    assert result.label == "talking"
    assert [len(row.faces) for row in result.frames] == [1] * 30 + [0] * 35 + [1] * 30
    empty = analyze_emotion(clip, model=talkers.model, start=1.3, end=2.5)
    assert (empty.label, empty.scores, empty.faces) == (None, {}, [])


def test_still_image_gets_no_label_from_a_motion_model(talkers, tmp_path):
    cv2.imwrite(tmp_path / "a.png", *islice(generate_face_frames(None), 1))
    result = analyze_emotion(tmp_path / "a.png", model=talkers.model, features=True)
    assert (result.label, result.features) == (None, None)
    assert "more than one frame" in result.warnings[-1]


def test_a_model_with_the_embedding_labels_a_new_clip(smilers, tmp_path):
    clips = [write_smiler(tmp_path / f"{smile}.mp4", smile, 5) for smile in (0, 1)]
    labels = [analyze_emotion(clip, model=smilers.model).label for clip in clips]
    assert labels == ["straight", "smiling"]


def test_model_uses_the_shipped_detector_if_its_own_is_not_installed(talkers):
    recipe = talkers.report.recipe.model_copy(update={"detector": "yunet"})
    assert load_recipe_detector(recipe, LibrarySettings()).name.startswith("mien-detector")


@pytest.mark.parametrize("kind", ["mien", "viola-jones"])
def test_model_ignores_the_configured_detector(shared, talkers, kind):
    recipe = talkers.report.recipe.model_copy(update={"detector": kind})
    assert load_recipe_detector(recipe, LibrarySettings(detector=str(YUNET))).name.startswith(kind)


def test_heavy_libraries_are_imported_lazily(talkers):
    script = (
        "import sys, mien\n"
        "def loaded(*names): print([name for name in names if name in sys.modules])\n"
        "import mien.registry.store, mien.emotion.training.figures; loaded('numpy')\n"
        "mien.analyze_emotion(sys.argv[1], end=0.1); loaded('numba', 'scipy', 'sklearn')\n"
        "mien.analyze_emotion(sys.argv[1], end=0.3, model=sys.argv[2])\n"
        "loaded('numba', 'scipy', 'sklearn')"
    )
    command = [sys.executable, "-c", script, talkers.data / "talking0.mp4", talkers.model]
    assert subprocess.run(command, capture_output=True, text=True).stdout.split() == ["[]"] * 3
