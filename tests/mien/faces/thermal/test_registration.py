import numpy as np
import pytest

from mien.datasets.simulation import Simulation, draw_scene
from mien.faces.thermal.patch import create_ellipse_mask
from mien.faces.thermal.registration import FaceRegistrar
from mien.faces.thermal.tracker import ThermalFaceTracker, select_subject
from mien.io.thermal.frame import LinearConverter, ThermalFrame

NOSE_MASK = create_ellipse_mask(0, 0, 0.16, 0.16)


def register_frames(modify_image=None, **settings):
    """Return the first and the last face of 5 s whose last second differs."""
    simulation = Simulation(5, onset=4, drift=0, turn_span=(4, 5), **{"cooling": 0} | settings)
    images = list(simulation.generate_thermal_frames(draw_scene()))
    frames = [ThermalFrame(i, i / 9, image, LinearConverter()) for i, image in enumerate(images)]
    reference = select_subject(frames)
    tracker = ThermalFaceTracker(reference)
    registrar = FaceRegistrar(reference.patch, reference.forehead_offset)
    faces = []
    for frame, image in zip(frames, images, strict=True):
        if modify_image and frame is frames[-1]:
            modify_image(image, round(faces[-1].nose.x), round(faces[-1].nose.y))
        pose, region = tracker.track_face(frame)
        faces.append(registrar.register_face(region, pose, frame.time))
    return faces[0], faces[-1]


@pytest.mark.parametrize("turn", [(8, 0), (-20, 0), (0, 15), (12, -12)])
def test_the_nose_region_follows_a_turn(turn):
    first, last = register_frames(turn=turn)
    assert last.is_nose_located
    assert (last.yaw, last.pitch) == pytest.approx(turn, abs=5)
    assert last.patch[NOSE_MASK].mean() == pytest.approx(first.patch[NOSE_MASK].mean(), abs=0.15)


def test_cooling_does_not_resemble_a_turn():
    _, last = register_frames(cooling=5)
    assert last.is_nose_located and np.hypot(last.yaw, last.pitch) < 2


def test_a_covered_nose_is_not_located():
    def cover_nose(image, x, y):
        image[y - 5 : y + 14, x - 13 : x + 13] = 29

    assert not register_frames(cover_nose)[1].is_nose_located
