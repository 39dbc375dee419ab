import numpy as np
import pytest

import mien
from harness.clips import draw_face, make_blank_image, write_clip
from mien.emotion.salience import Salience, select_main_track


def analyze_scene(path, small_smiles, pan_pixels):
    """A large still portrait beside a small face, both seen by a panning camera."""
    frames = []
    for shift, smile in zip(
        np.linspace(0, pan_pixels, len(small_smiles)), small_smiles, strict=True
    ):
        image = draw_face(make_blank_image((480, 270)), 120 + shift, 130, 130, smile=1)
        frames.append(draw_face(image, 340 + shift, 130, 85, smile=smile))
    analysis = mien.analyze_emotion(write_clip(path, frames))
    assert len(analysis.faces) == 2
    return next(x for x in analysis.frames[-1].faces if x.track == analysis.main_track)


@pytest.mark.parametrize("pan_pixels", [0, 25])
def test_a_live_face_outranks_a_larger_poster(tmp_path, pan_pixels):
    assert analyze_scene(tmp_path / "a.mp4", [0] * 12 + [0.5] * 8, pan_pixels).box[0] > 250


def make_salience(frame_count, width, deviation):
    values = np.full((frame_count, 55), float(width))
    values[:, 3:] = 0.5 + deviation * (-1) ** np.arange(frame_count)[:, None]
    return Salience(frame_count * width, np.array([(values**n).sum(axis=0) for n in range(3)]))


def test_a_passer_by_outranks_a_picture_but_not_a_calm_person():
    passer_by = make_salience(30, 40, 0.2)
    assert select_main_track({0: make_salience(300, 100, 0.005), 1: passer_by}) == 1
    assert select_main_track({0: make_salience(300, 100, 0.03), 1: passer_by}) == 0


def test_of_two_motionless_faces_the_larger_is_the_main_one(tmp_path):
    assert analyze_scene(tmp_path / "a.mp4", [0] * 20, 0).box[0] < 150
