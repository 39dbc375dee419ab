from itertools import islice

import cv2
import numpy as np
import pytest

from harness.thermal import NOSE_ANNOTATIONS, get_error, read_lepton_clip
from mien import read_thermal
from mien.core.geometry import OrientedBox
from mien.datasets.simulation import Simulation, draw_scene
from mien.faces.thermal.heads import detect_heads
from mien.faces.thermal.tracker import ThermalFaceTracker, create_reference_from_box, select_subject
from mien.io.thermal.frame import LinearConverter, ThermalFrame

SCENE = draw_scene()


def create_frames(images):
    return [
        ThermalFrame(i, i / 9, np.float32(image), LinearConverter())
        for i, image in enumerate(images)
    ]


def track_poses(frames, reference=None):
    tracker = ThermalFaceTracker(reference or select_subject(frames))
    return [result[0] if (result := tracker.track_face(frame)) else None for frame in frames]


def render_scene(scene, x, y, scale=1.0, roll=0.0, size=(240, 140)):
    warp = cv2.getRotationMatrix2D(scene.nose[:2], -roll, scale)
    warp[:, 2] += np.subtract((x, y), scene.nose[:2])
    return cv2.warpAffine(scene.celsius, warp, size, borderValue=22.3)


def add_hot_objects(celsius, degrees):
    celsius = cv2.circle(celsius.copy(), (22, 30), 16, degrees, -1)
    return cv2.GaussianBlur(cv2.rectangle(celsius, (125, 15), (150, 50), degrees, -1), (3, 3), 0)


@pytest.mark.parametrize("size", [(80, 60), (160, 120), (640, 480)])
@pytest.mark.parametrize("person", range(3))
def test_the_nose_is_found_at_any_size(size, person):
    scene = draw_scene(size, person)
    assert select_subject(create_frames([scene.celsius])).pose.get_distance(scene.nose) < 0.07


@pytest.mark.parametrize("degrees", [37, 70, 200])
def test_hot_objects_are_not_faces(degrees):
    (head,) = detect_heads(create_frames([add_hot_objects(SCENE.celsius, degrees)])[0])
    assert head.pose.get_distance(SCENE.nose) < 0.2
    background = np.random.default_rng(0).normal(22, 0.05, SCENE.celsius.shape)
    assert select_subject(create_frames([add_hot_objects(background, degrees)])) is None


def test_glasses_hide_neither_nose_nor_forehead():
    celsius = SCENE.celsius.copy()
    for side in (-0.22, 0.22):
        cv2.ellipse(celsius, (SCENE.nose.transform(side, -0.26)[:2], (15, 10), 0), 25, -1)
    reference = select_subject(create_frames([celsius]))
    x, y, *_ = reference.pose.transform(0, reference.forehead_offset)
    assert reference.pose.get_distance(SCENE.nose) < 0.08
    assert y < SCENE.nose.transform(0, -0.4).y and celsius[int(y), int(x)] > 33


def test_the_face_is_tracked_with_subpixel_accuracy_under_translation_scale_and_roll():
    trajectory = [(70 + 3.3 * i, 70 + 6 * np.sin(i / 2), 1 + i / 100, i / 2) for i in range(30)]
    poses = track_poses(create_frames(render_scene(SCENE, *step) for step in trajectory))
    assert np.std(np.array(poses)[:, :2] - np.array(trajectory)[:, :2], axis=0).max() < 0.4
    assert poses[-1].roll - poses[0].roll == pytest.approx(14.5, abs=1)


def test_a_cooling_nose_does_not_move_the_track():
    constant = create_frames(Simulation(3, cooling=0, noise=0).generate_thermal_frames(SCENE))
    cooled = create_frames(
        Simulation(3, cooling=4, onset=1, noise=0).generate_thermal_frames(SCENE)
    )
    reference = select_subject(constant)
    np.testing.assert_allclose(
        track_poses(cooled, reference), track_poses(constant, reference), atol=0.05
    )


def test_the_track_never_switches_to_an_identical_bystander():
    subject, twin = render_scene(SCENE, 60, 70), render_scene(SCENE, 180, 70, 1.1)
    both = np.maximum(subject, twin)
    poses = track_poses(create_frames([subject] * 20 + [both] * 20 + [twin] * 40 + [both] * 10))
    # After a loss, detection runs three times per second.
    assert all(poses[:40]) and not any(poses[40:80]) and all(poses[83:])
    assert all(abs(pose.x - 60) < 3 for pose in poses if pose)


def test_the_subject_is_recovered_elsewhere_with_the_same_nose_position():
    background = np.full((140, 240), 22.3)
    images = (
        [render_scene(SCENE, 60, 70)] * 9 + [background] * 30 + [render_scene(SCENE, 170, 60)] * 9
    )
    poses = track_poses(create_frames([background] * 40 + images))
    assert not any(poses[:40]) and not any(poses[49:79])
    np.testing.assert_allclose(np.subtract(poses[-1], poses[48])[:2], (110, -10), atol=0.3)


def test_thermal_box_selects_the_subject():
    (frame,) = create_frames(
        [np.maximum(render_scene(SCENE, 60, 70, 0.8), render_scene(SCENE, 180, 70))]
    )
    assert (
        create_reference_from_box(frame, "44,45,32,42").pose.get_distance(OrientedBox(60, 70, 32))
        < 0.1
    )
    assert "240x140" in get_error(create_reference_from_box, frame, "220,45,32,42").message


@pytest.mark.parametrize(
    ("name", "present", "absent"),
    [
        ("20210322-112850", range(8, 149), []),
        ("20210324-043703", range(20, 175), range(178, 188)),
        ("20210324-134824", range(12, 120), range(125, 164)),
    ],
)
def test_real_faces_are_tracked_only_while_present(shared, name, present, absent):
    poses, (index, nose) = track_poses(list(read_lepton_clip(shared, name))), NOSE_ANNOTATIONS[name]
    assert all(poses[i] for i in present) and not any(poses[i] for i in absent)
    assert poses[index].get_distance(nose) < 0.1


def test_a_real_room_with_a_hot_disc_has_no_face(shared):
    assert select_subject(read_lepton_clip(shared, "20210326-091927")) is None


def test_the_real_false_colour_face_with_glasses_and_a_logo(shared):
    frames = list(islice(read_thermal(shared / "thermal/false-colour/ironbow-face.mp4"), 0, 240, 8))
    assert all(pose.get_distance(OrientedBox(288, 230, 160)) < 0.12 for pose in track_poses(frames))
