import json
import math

import cv2
import numpy as np
import pytest
from skimage import data

import mien
from harness.accuracy import count_detections, list_clips, read_reference_boxes
from harness.clips import draw_face, draw_person, make_blank_image, make_swaying_frames, write_clip
from mien.core.context import Context
from mien.core.settings import LibrarySettings
from mien.datasets.sample import load_portrait
from mien.emotion.pipeline import run_emotion
from mien.emotion.schema import EmotionOptions
from mien.faces import FaceTracker, fitting, load_detector, track_faces
from mien.faces.appearance import SAME_PERSON_DISTANCE, match_appearances
from mien.faces.orientation import score_upright_face
from mien.io.video import Frame, VideoReader


@pytest.fixture
def track_clip(tmp_path, detector):
    def track(frames, **selection):
        settings = LibrarySettings()
        with VideoReader(write_clip(tmp_path / "a.mp4", frames), settings) as video:
            frames = track_faces(video.iter_frames(**selection), load_detector(settings))
            return [faces for _, faces in frames]

    return track


def get_track_numbers(frames):
    return [[face.track for face in faces] for faces in frames]


def test_a_face_is_reported_within_two_frames_and_keeps_its_number(track_clip):
    shown = [17 <= index < 33 or 95 <= index < 110 for index in range(115)]
    frames = [
        draw_face(make_blank_image(), 90 if index < 50 else 230, 110)
        if there
        else make_blank_image()
        for index, there in enumerate(shown)
    ]
    for index, numbers in enumerate(get_track_numbers(track_clip(frames))):
        if index not in (17, 18, 95, 96):
            assert numbers == ([0] if shown[index] else []), index


@pytest.mark.parametrize(("side", "roll"), [(40, 0), (110, 28), (110, 0)])
def test_new_face_in_a_static_scene_is_detected_promptly(track_clip, detector, side, roll):
    # Viola-Jones finds small and tilted faces only in its thorough scans.
    late = 10 if detector == "viola-jones" and (side, roll) != (110, 0) else 3
    scene = draw_face(make_blank_image((640, 360)), 130, 150)
    frames = track_clip([scene] * 20 + [draw_face(scene, 480, 200, side, roll)] * 15)
    assert get_track_numbers(frames[:20]) == [[0]] * 20
    assert get_track_numbers(frames[20 + late :]) == [[0, 1]] * (15 - late)


def test_crossing_faces_keep_their_track_numbers(track_clip):
    def scene(index):
        image = draw_face(make_blank_image((480, 360)), 80 + 8 * index, 100, 70)
        return draw_face(image, 400 - 8 * index, 270, 80, smile=1)

    frames = track_clip(map(scene, range(40)))
    assert get_track_numbers(frames) == [[0, 1]] * 40
    for track in (0, 1):
        assert np.ptp([faces[track].pose.y for faces in frames]) < 10


def test_different_face_at_the_same_position_after_a_cut_is_a_new_track(track_clip):
    other = np.ascontiguousarray(data.astronaut()[10:250, 64:384, ::-1])
    assert (
        get_track_numbers(track_clip([draw_face(make_blank_image(), 160, 110)] * 5 + [other] * 5))
        == [[0]] * 5 + [[1]] * 5
    )


def test_static_face_has_a_stable_box(track_clip):
    rng = np.random.default_rng(0)
    image = draw_face(make_blank_image(), 150, 110)
    noisy = ((image + rng.normal(0, 3, image.shape)).clip(0, 255).astype("u1") for _ in range(60))
    boxes = np.array([faces[0].box_xywh for faces in track_clip(noisy)])
    assert np.abs(np.diff(boxes, axis=0)).max() <= 1
    assert np.ptp(boxes, axis=0).max() <= 3


def test_roll_is_tracked_and_removed_from_the_crop(track_clip):
    rolls = [40 * math.sin(index / 12) for index in range(60)]
    frames = track_clip(draw_face(make_blank_image(), 160, 120, roll=roll) for roll in rolls)
    assert get_track_numbers(frames) == [[0]] * 60
    assert [faces[0].pose.roll for faces in frames] == pytest.approx(rolls, abs=7)


@pytest.mark.parametrize(("side", "roll"), [(30, 0), (300, 0), (100, 28), (100, -28)])
def test_small_large_and_tilted_faces_are_found_at_once(track_clip, side, roll):
    (faces,) = track_clip([draw_face(make_blank_image((640, 360)), 300, 180, side, roll)])
    assert [face.pose[:3] for face in faces] == [pytest.approx((300, 180, side), abs=0.17 * side)]


def test_track_number_persists_with_sparse_sampling(track_clip):
    assert get_track_numbers(track_clip(make_swaying_frames(100)[0], sample_fps=1)) == [[0]] * 4


def test_scenes_without_people_have_no_faces(track_clip):
    scenes = (
        data.camera()[270:, 190:],
        data.hubble_deep_field()[..., 0],
        data.chelsea()[60:, 130:, 0][::-1],
    )
    frames = [np.dstack([scene[:240, :320]] * 3) for scene in scenes for _ in range(5)]
    assert get_track_numbers(track_clip(frames)) == [[]] * 15


def test_rows_do_not_depend_on_the_number_of_threads(tmp_path):
    path = write_clip(tmp_path / "a.mp4", make_swaying_frames(50)[0])
    alone, shared = [], []
    for rows, threads in ((alone, 1), (shared, 3)):
        run_emotion(path, EmotionOptions(), Context(emit_row=rows.append, thread_count=threads))
    assert len(alone) == 50
    assert alone == shared


def test_the_main_face_is_the_largest_for_longest(tmp_path):
    image = draw_face(draw_face(make_blank_image((480, 240)), 100, 110, 60), 320, 120, 110, smile=1)
    result = mien.analyze_emotion(write_clip(tmp_path / "a.mp4", [image] * 5))
    assert sorted(face.label for face in result.faces) == ["happiness", "neutral"]
    assert result.label == result.faces[result.main_track].label == "happiness"


def track_images(images, fps=25, **options):
    """Return the faces in each BGR image, and the tracker."""
    tracker = FaceTracker(load_detector(LibrarySettings()), **options)
    frames = (Frame.from_array(image[..., ::-1], i, i / fps) for i, image in enumerate(images))
    return [tracker.track_frame(frame) for frame in frames], tracker


def test_people_who_alternate_on_one_background_keep_separate_numbers():
    order = [0] * 4 + [1] * 4 + [0] * 4 + [1] * 4
    frames, _ = track_images(map(draw_person, order))
    assert get_track_numbers(frames) == [[index] for index in order]


def test_another_person_in_a_vacated_position_gets_a_new_number():
    frames, _ = track_images(
        [draw_person(0)] * 5 + [make_blank_image()] * 5 + [draw_person(1)] * 40
    )
    assert {face.track for faces in frames[5:] for face in faces} == {1}


def test_a_person_who_passes_behind_another_keeps_their_number():
    frames, _ = track_images(
        draw_person(1, 320, draw_person(0, x, make_blank_image((640, 240))))
        for x in range(80, 570, 10)
    )
    assert {face.track for faces in frames for face in faces} == {0, 1}
    first, last = ([f.track for f in sorted(frames[i], key=lambda f: f.roi.x)] for i in (0, -1))
    assert last == first[::-1]


def test_serialised_appearances_match_the_same_person_only():
    galleries = []
    for index, x in ((0, 120), (0, 200), (1, 120)):
        (views,) = track_images([draw_person(index, x)])[1].get_appearances().values()
        galleries.append(json.loads(json.dumps([view.tolist() for view in views], allow_nan=False)))
    assert match_appearances(galleries[0], galleries[1]) < SAME_PERSON_DISTANCE
    assert match_appearances(galleries[0], galleries[2]) > 1.5 * SAME_PERSON_DISTANCE
    assert match_appearances(galleries[0], []) == math.inf


def test_a_track_ends_when_the_detector_stops_confirming_it(monkeypatch):
    detector = load_detector(LibrarySettings())
    tracker, image = FaceTracker(detector), draw_person(0)[..., ::-1]
    counts = []
    for index in range(10):
        counts.append(len(tracker.track_frame(Frame.from_array(image, index, index / 2))))
        monkeypatch.setattr(detector, "confirm", lambda *_, strict: None)
        monkeypatch.setattr(detector, "scan", lambda *_: [])
    assert counts == [1] * 5 + [0] * 5


def test_a_face_that_fades_into_a_scene_is_not_followed():
    scene, face = data.coffee()[80:320, 140:460, ::-1].copy(), draw_person(0)
    fade = [cv2.addWeighted(face, 1 - w, scene, w, 0) for w in np.linspace(0, 1, 20)]
    frames, _ = track_images(fade + [scene] * 5)
    assert frames[0] and not any(frames[20:])


def test_an_unchanged_face_reuses_its_outputs_and_a_smile_updates_them(monkeypatch):
    calls, run = [], fitting.run_face_network
    monkeypatch.setattr(fitting, "run_face_network", lambda crops: calls.append(1) or run(crops))
    smile = draw_face(make_blank_image(), 160, 110, smile=0.3)
    frames, _ = track_images([draw_person(0)] * 30 + [smile])
    logits = [faces[0].expression_logits for faces in frames]
    assert len(calls) < 12
    assert np.array_equal(logits[10], logits[29]) and not np.array_equal(logits[29], logits[30])


def test_max_faces_keeps_the_largest(tmp_path):
    image = make_blank_image((640, 240))
    for x, side in ((90, 60), (300, 120), (520, 85)):
        image = draw_face(image, x, 120, side)
    clip = write_clip(tmp_path / "a.mp4", [image] * 3)
    for max_faces, expected in ((1, [300]), (2, [300, 520]), (None, [300, 520, 90])):
        result = mien.analyze_emotion(clip, max_faces=max_faces)
        assert len(result.faces) == len(expected)
        centres = [face.box[0] + face.box[2] / 2 for face in result.frames[-1].faces]
        assert centres == pytest.approx(expected, abs=15)
    with pytest.raises(mien.MienError, match="max_faces"):
        mien.analyze_emotion(clip, max_faces=0)


@pytest.mark.parametrize("lighting", ["dim", "backlit"])
def test_faces_are_found_in_poor_lighting(lighting):
    if lighting == "dim":
        image = draw_person(0) // 12
    else:
        image = draw_face(
            np.full((240, 320, 3), 250, np.uint8), 160, 110, photo=load_portrait() // 7
        )
    ((face,),), _ = track_images([image])
    assert face.pose[:2] == pytest.approx((160, 110), abs=12)


@pytest.mark.parametrize(
    ("width", "height", "side"), [(48, 48, 48), (600, 600, 600), (1920, 1080, 32), (360, 640, 330)]
)
def test_faces_are_found_at_extreme_sizes(width, height, side):
    image = draw_face(make_blank_image((width, height)), width / 2, height / 2, side)
    ((face,),), _ = track_images([image])
    assert face.pose[:3] == pytest.approx((width / 2, height / 2, side), abs=0.2 * side)


@pytest.mark.parametrize("shape", [(1, 1), (2, 900), (900, 3), (31, 33)])
def test_degenerate_images_have_no_faces(shape):
    images = np.random.default_rng(0).integers(0, 256, (6, *shape, 3), np.uint8)
    assert not any(track_images(images)[0])


def test_the_upright_rotation_has_the_highest_score():
    frame, detector = Frame.from_array(draw_person(0)[..., ::-1]), load_detector(LibrarySettings())
    upright, *others = (
        score_upright_face(frame.rotate(d), detector, True) for d in (0, 90, 180, 270)
    )
    assert upright > max(*others, 0.8)
    assert score_upright_face(Frame.from_array(make_blank_image()), detector, True) == 0


@pytest.mark.parametrize(
    "name",
    [
        "cases/faces/cuts.mp4",
        "cases/faces/crossing.mp4",
        "cases/faces/occlusion.mp4",
        "people/two-head-poses.mp4",
    ],
)
def test_two_real_people_are_two_tracks(shared, name):
    result = mien.analyze_emotion(shared / name)
    assert len(result.faces) == 2
    if "cuts" in name:
        for row in result.frames:
            assert {face.track for face in row.faces} <= {row.frame // 36 % 2}, row.frame


def test_no_track_spans_two_groups_of_walkers(shared):
    result = mien.analyze_emotion(shared / "people" / "walking.mp4")
    assert 7 <= len(result.faces) <= 8
    for track in result.faces:
        assert track.segments[-1].end - track.segments[0].start < 9


@pytest.mark.parametrize("name", ["dim.mp4", "backlit.mp4", "cropped-48.png", "looks-down.mp4"])
def test_a_difficult_real_face_is_one_track_in_every_frame(shared, name):
    result = mien.analyze_emotion(shared / "cases" / "faces" / name)
    assert [track.frames for track in result.faces] == [result.frames_scored]


def test_real_clips(shared, detector):
    boxes = read_reference_boxes(shared / "faces")
    measured = {
        clip.name: count_detections(clip, boxes, detector) for clip in list_clips(shared / "faces")
    }
    listed, found, reported = np.sum([counts for _, *counts in measured.values()], axis=0)
    assert found >= (0.99 if detector == "auto" else 0.97) * listed
    assert reported - found < 0.01 * reported
    results = {name: result for name, (result, *_) in measured.items()}
    assert len(results["obama_speech.mp4"].faces) == 2
    assert results["1001_DFA_HAP_XX.flv"].label == "happiness"
    for name in ("1001_DFA_NEU_XX.flv", "1001_IWL_NEU_XX.mp4"):
        assert [segment.label for segment in results[name].faces[0].segments] == ["neutral"]
        assert results[name].label == "neutral"
    for name in ("no_face.mp4", "chrome57.webm"):
        assert (results[name].label, results[name].frames_with_face) == (None, 0)
    assert all(result.warnings == [] for result in results.values())
