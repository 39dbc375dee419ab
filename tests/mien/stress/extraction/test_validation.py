import cv2
import numpy as np
import pytest

from harness.clips import write_clip
from harness.thermal import get_error, loop_clip_frames
from mien import analyze_stress, read_thermal
from mien.core.context import Context
from mien.datasets.simulation import Simulation, draw_scene
from mien.stress.extraction.validation import check_not_visible_light

NPY_OPTIONS = {"thermal_fps": 4, "thermal_scale": "centikelvin"}
SHORT_SIMULATION = Simulation(seconds=2, thermal_fps=4)


def test_invalid_pairs_name_the_cause(short_rgb, pair, tmp_path):
    rgb, npy = pair
    iron = SHORT_SIMULATION.write_false_colour(tmp_path / "iron.mp4", draw_scene())
    stack = np.load(npy)[:8]
    np.save(tmp_path / "sideways.npy", np.rot90(stack, axes=(1, 2)))
    negative = [cv2.merge([np.uint8(255 - (frame - 29300) // 8)] * 3) for frame in stack]
    black_hot = write_clip(tmp_path / "negative.mp4", negative, 4)
    for files, options, expected_text in [
        ((npy, short_rgb), NPY_OPTIONS, "swapped"),
        ((iron, short_rgb), {}, "swapped"),
        ((rgb, short_rgb), {}, "ordinary video"),
        ((rgb, rgb), {}, "one file"),
        ((short_rgb, npy), {}, "thermal_fps"),
        ((short_rgb, iron), {"thermal_offset": 60}, "do not overlap"),
        ((short_rgb, tmp_path / "sideways.npy"), NPY_OPTIONS, "thermal_rotation=90"),
        ((short_rgb, black_hot), {}, "palette=black-hot"),
        ((short_rgb, npy), NPY_OPTIONS | {"thermal_scale": "decikelvin"}, "thermal_scale"),
        ((short_rgb, iron), {"annotate": True}, "outputs"),
    ]:
        assert expected_text in get_error(analyze_stress, *files, **options).message


def test_a_real_face_in_black_and_white_is_not_thermal(shared, short_rgb, tmp_path):
    frames = loop_clip_frames(shared / "faces" / "1001_DFA_NEU_XX.flv", 20, (320, 240))
    grey = write_clip(tmp_path / "grey.mp4", (cv2.merge([f[..., 2]] * 3) for f in frames))
    assert "ordinary" in get_error(analyze_stress, short_rgb, grey).message


@pytest.mark.parametrize("name", ["false-colour/jet-face.png", "pair/thermal.png"])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_detailed_thermal_face_is_not_visible_light(shared, tmp_path, name, sign):
    (frame,) = read_thermal(shared / "thermal" / name)
    levels = cv2.normalize(sign * frame.values, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    image = cv2.merge([levels[: len(levels) // 2 * 2, : levels.shape[1] // 2 * 2]] * 3)
    clip = write_clip(tmp_path / "grey.mp4", [image] * 2, 2)
    assert check_not_visible_light(clip, Context(), head_found=True) is None
