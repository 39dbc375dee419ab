"""The RGB head guides the thermal regions only where both cameras see one turn. Simulated."""

import numpy as np
import pytest

from harness.turning_head import (
    FPS,
    create_turns,
    measure_nose_errors,
    render_turning_thermal,
    write_turning_rgb,
)
from mien.datasets.simulation import draw_scene
from mien.faces.thermal.guidance import RgbGuide

TURNS = create_turns(11, 28, 6)


@pytest.fixture(scope="module")
def rgb(tmp_path_factory):
    return write_turning_rgb(tmp_path_factory.mktemp("turning") / "rgb.mp4", TURNS)


def test_the_rgb_pose_keeps_frames_that_the_thermal_fit_takes_for_turned_away(rgb, tmp_path):
    images, tips = render_turning_thermal(draw_scene(), TURNS)
    alone, guided = (measure_nose_errors(x, images, tips, tmp_path) for x in (None, rgb))
    assert np.isnan(alone).mean() > 0.1 and np.isnan(guided).mean() < 0.03
    assert np.nanmax(guided) < 0.04


def test_the_rgb_landmarks_place_a_nose_without_texture(rgb, tmp_path):
    images, tips = render_turning_thermal(draw_scene(), TURNS)
    for image, (x, y) in zip(images[4 * FPS :], tips[4 * FPS :].astype(int), strict=True):
        image[y - 6 : y + 8, x - 7 : x + 8] = image[y - 6 : y + 8, x - 7 : x + 8].mean()
    alone, guided = (measure_nose_errors(x, images, tips, tmp_path) for x in (None, rgb))
    is_moved = abs(alone - guided) > 0
    assert is_moved.sum() > FPS and guided[is_moved].mean() < 0.7 * alone[is_moved].mean()


def test_an_rgb_video_of_another_moment_changes_nothing(rgb, tmp_path):
    images, tips = render_turning_thermal(draw_scene(), np.roll(TURNS, -2 * FPS, axis=0)[:-18])
    alone, guided = (measure_nose_errors(x, images, tips, tmp_path) for x in (None, rgb))
    np.testing.assert_array_equal(guided, alone)


def compare_turns(rgb_yaws, thermal_yaws):
    """Return the last frame's guidance for x. The nose moves 0.005 face widths per degree."""
    rgb_yaws, thermal_yaws = (np.r_[0, 0, yaws] for yaws in (rgb_yaws, thermal_yaws))
    offsets = 0.005 * rgb_yaws[:, None, None] * np.ones((2, 2))
    guide = RgbGuide(np.arange(len(rgb_yaws)), (rgb_yaws[:, None] + 7) * [1, 0, 0], offsets)
    return [guide.compare_turn(time, yaw, 0) for time, yaw in enumerate(thermal_yaws)][-1][0]


@pytest.mark.parametrize("sign", [1, -1])
def test_guidance_is_in_the_thermal_sense_even_for_a_mirrored_camera(sign):
    guidance = compare_turns(sign * np.arange(6, 21), 1.5 * np.arange(6, 21))
    assert guidance.degrees == pytest.approx(20) and guidance.shifts == pytest.approx([0.1, 0.1])


def test_a_turn_in_one_camera_gives_no_guidance():
    turn = np.arange(6, 21)
    assert compare_turns(turn, 0 * turn) is None and compare_turns(0 * turn, turn) is None
    assert compare_turns([*turn, 20], [*turn, 0]) is None
