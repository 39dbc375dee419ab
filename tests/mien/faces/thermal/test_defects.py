import numpy as np
import pytest

from harness.thermal import NOSE_ANNOTATIONS, read_lepton_clip
from mien.datasets.simulation import Simulation, draw_scene
from mien.faces.thermal.defects import repair_defective_pixels
from mien.faces.thermal.tracker import ThermalFaceTracker, select_subject
from mien.io.thermal.frame import LinearConverter, ThermalFrame

IMAGE = next(Simulation().generate_thermal_frames(draw_scene()))


@pytest.mark.parametrize("value", [-273.15, 382.2, 0, np.nan, np.inf, 27])
@pytest.mark.parametrize("shape", [(1, 1), (3, 3), (1, 14), (8, 2)])
def test_defects_on_skin_are_interpolated(value, shape):
    area = np.s_[50 : 50 + shape[0], 74 : 74 + shape[1]]
    damaged = IMAGE.copy()
    damaged[area] = value
    repaired, unrecoverable = repair_defective_pixels(damaged)
    assert unrecoverable is None
    assert np.median(abs(repaired - IMAGE)[area]) < 0.7


def test_an_intact_image_is_almost_unchanged():
    assert (repair_defective_pixels(IMAGE)[0] != IMAGE).mean() < 0.002


def test_the_centre_of_a_large_block_is_unrecoverable():
    damaged = IMAGE.copy()
    damaged[50:62, 70:82] = -273.15
    repaired, unrecoverable = repair_defective_pixels(damaged)
    assert unrecoverable.sum() == 36 and repaired.min() > 20


@pytest.mark.parametrize("name", NOSE_ANNOTATIONS)
def test_zeros_in_a_real_recording_do_not_lose_the_face(shared, name):
    images = [frame.values for frame in read_lepton_clip(shared, name)][30:80]
    is_dead = np.random.default_rng(0).random(images[0].shape) < 0.001
    frames = [
        ThermalFrame(index, index / 9, np.where(is_dead, -273.15, image), LinearConverter())
        for index, image in enumerate(images)
    ]
    tracker = ThermalFaceTracker(select_subject(frames))
    poses = [tracker.track_face(frame)[0] for frame in frames]
    index, nose = NOSE_ANNOTATIONS[name]
    assert poses[index - 30].get_distance(nose) < 0.15
