"""Head pose, gaze and action units on meshes with known rotations and displacements."""

from functools import partial
from itertools import accumulate

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from mien.core.mesh import ACTION_UNITS, BLENDSHAPES
from mien.faces.analyzers import (
    FaceMeasurements,
    compute_action_units,
    estimate_gaze,
    estimate_head_pose,
    fit_rigid_transform,
    measure_eyelid_gap,
    measure_faces,
)
from mien.faces.analyzers.pose import CANONICAL_POINTS, RIGID_INDICES, PoseAngles, smooth_pose

NOSE_TIP, FOREHEAD, IRISES = 4, 10, [468, 473]
ANGLES = st.tuples(st.floats(-80, 80), st.floats(-60, 60), st.floats(-170, 170))


@pytest.fixture(scope="module")
def mesh(face):
    """The portrait's landmarks in centimetres, facing the camera."""
    return fit_rigid_transform(face.landmarks).normalize_points(face.landmarks)


def place_mesh(mesh, yaw=0, pitch=0, roll=0, scale=8):
    rotation = Rotation.from_euler("YXZ", [-yaw, -pitch, roll], degrees=True)
    return scale * rotation.apply(mesh) + (300, 200, 0)


def move_points(mesh, indices, right=0, down=0):
    moved = mesh.copy()
    moved[indices] += (right, down, 0)
    return moved


def get_action_units(landmarks, **blendshapes):
    values = np.array([blendshapes.get(name, 0) for name in BLENDSHAPES])
    units = compute_action_units(landmarks, values, fit_rigid_transform(landmarks))
    return dict(zip(ACTION_UNITS, units, strict=True))


def get_gaze(landmarks):
    return estimate_gaze(landmarks, fit_rigid_transform(landmarks))


@given(ANGLES, st.floats(0.5, 100))
def test_rigid_fit_recovers_the_rotation_and_scale(angles, scale):
    canonical = np.zeros((478, 3))
    canonical[RIGID_INDICES] = CANONICAL_POINTS
    fit = fit_rigid_transform(place_mesh(canonical, *angles, scale))
    assert (*fit.angles, fit.scale) == pytest.approx((*angles, scale), abs=1e-6)


@pytest.mark.parametrize(
    ("angles", "landmark", "expected_direction"),
    [
        ((20, 0, 0), NOSE_TIP, (1, 0)),
        ((0, 20, 0), NOSE_TIP, (0, -1)),
        ((0, 0, 20), FOREHEAD, (1, 0)),
    ],
)
def test_positive_angles_are_right_up_and_clockwise(mesh, angles, landmark, expected_direction):
    landmarks = place_mesh(mesh, *angles)
    movement = (landmarks - place_mesh(mesh))[landmark, :2]
    assert movement @ expected_direction > 0.9 * np.linalg.norm(movement)
    assert estimate_head_pose(landmarks) == pytest.approx(angles, abs=1e-3)


@given(ANGLES, st.tuples(*[st.floats(-3, 3)] * 3), st.floats(0, 2))
def test_smoothed_pose_stays_close_to_the_measured_one(angles, change, elapsed):
    current = PoseAngles(*np.add(angles, change))
    assert smooth_pose(PoseAngles(*angles), current, elapsed) == pytest.approx(current, abs=0.8)


def test_smoothing_reduces_jitter():
    poses = [PoseAngles(*x) for x in np.random.default_rng(0).normal(0, 0.3, (300, 3))]
    smoothed = list(accumulate(poses, partial(smooth_pose, elapsed=1 / 30)))
    assert np.std(smoothed) < np.std(poses) / 2


def test_mirrored_mesh_gives_a_rotation_rather_than_a_reflection(mesh):
    assert np.linalg.det(fit_rigid_transform(mesh * (1, 1, -1)).rotation) == pytest.approx(1)


def test_gaze_follows_the_irises_and_the_head(mesh):
    rest = get_gaze(place_mesh(mesh))
    assert np.abs(rest).max() < 15  # She looks at the camera.
    right = get_gaze(place_mesh(move_points(mesh, IRISES, right=0.3))) - rest
    up = get_gaze(place_mesh(move_points(mesh, IRISES, down=-0.3))) - rest
    assert (*right, *up) == pytest.approx((19.5, 0, 0, 19.5), abs=2.5)
    assert get_gaze(place_mesh(mesh, yaw=30)) - rest == pytest.approx((30, 0), abs=1e-3)
    assert np.isfinite(get_gaze(place_mesh(move_points(mesh, IRISES, 5, 5)))).all()


@given(angles=ANGLES, scale=st.floats(0.5, 100))
def test_action_units_and_eyelid_gap_ignore_pose_and_size(mesh, angles, scale):
    landmarks = place_mesh(mesh, *angles, scale)
    assert get_action_units(landmarks) == pytest.approx(get_action_units(mesh), abs=1e-6)
    gaps = [measure_eyelid_gap(points, fit_rigid_transform(points)) for points in (landmarks, mesh)]
    assert gaps[0] == pytest.approx(gaps[1]) and gaps[0] > 0.3


@given(blendshapes=st.lists(st.floats(0, 1), min_size=52, max_size=52), seed=st.integers(0, 99))
def test_action_units_stay_between_0_and_1(mesh, blendshapes, seed):
    landmarks = mesh + np.random.default_rng(seed).normal(0, 2, mesh.shape)
    units = get_action_units(landmarks, **dict(zip(BLENDSHAPES, blendshapes, strict=True)))
    assert all(0 <= value <= 1 for value in units.values())


@pytest.mark.parametrize(
    ("unit", "prefixes"),
    {
        "AU01": "browInnerUp", "AU02": "browOuterUp", "AU04": "browDown", "AU05": "eyeWide",
        "AU06": ("eyeSquint", "mouthSmile"), "AU10": "mouthUpperUp", "AU12": "mouthSmile",
        "AU14": "mouthDimple", "AU15": "mouthFrown", "AU17": "mouthShrugLower",
        "AU20": "mouthStretch", "AU24": "mouthPress", "AU26": "jawOpen", "AU45": "eyeBlink",
    }.items(),
)  # fmt: skip
def test_action_unit_follows_its_blendshapes(mesh, unit, prefixes):
    closed_lips = mesh.copy()
    closed_lips[[87, 14, 317]] = mesh[[82, 13, 312]]
    active = {name: 0.9 for name in BLENDSHAPES if name.startswith(prefixes)}
    others = {name: 0.9 for name in BLENDSHAPES if name not in active}
    assert get_action_units(closed_lips, **active)[unit] > 0.8
    assert get_action_units(closed_lips, **others)[unit] == 0


@pytest.mark.parametrize(
    ("unit", "indices", "down"),
    [
        ("AU07", [144, 145, 153, 380, 374, 373], -0.5),
        ("AU09", [129, 358], -1.2),
        ("AU23", [17], -1),
        ("AU25", [87, 14, 317], 0.8),
    ],
)
def test_action_unit_follows_its_distance(mesh, unit, indices, down):
    rest = mesh.copy()
    rest[[87, 14, 317]] = mesh[[82, 13, 312]]
    rest[[0, 17], 1] = rest[13, 1] + np.array([-0.9, 0.9])
    rest[[144, 145, 153, 380, 374, 373], 1] = rest[[160, 159, 158, 385, 386, 387], 1] + 0.9
    assert get_action_units(rest)[unit] < 0.25
    assert get_action_units(move_points(rest, indices, down=down))[unit] > 0.6


def test_measurements_do_not_depend_on_the_batch(face, mesh):
    faces = [face._replace(landmarks=place_mesh(mesh, yaw, -yaw / 2)) for yaw in (-30, 0, 20)]
    for batched, single in zip(measure_faces(faces), map(FaceMeasurements, faces), strict=True):
        for name in ("head_pose", "action_units", "gaze", "eyelid_gap"):
            assert getattr(batched, name) == pytest.approx(getattr(single, name), abs=1e-10)
