import cv2
import numpy as np
import pytest
from matplotlib import colormaps

from harness.thermal import compute_face_correlations, get_error
from mien import read_thermal
from mien.core.context import Context
from mien.datasets.sample import load_portrait
from mien.datasets.simulation import Simulation, draw_scene
from mien.io.thermal.recording import ThermalRecording
from mien.io.thermal.schema import ThermalOptions

SCENE = draw_scene()
STATIC_SIMULATION = Simulation(seconds=0.3, noise=0)
NORMALIZED_VALUES = ((SCENE.celsius - 20) / 18).clip(0, 1)


def apply_colormap(name, values=NORMALIZED_VALUES):
    return colormaps[name](values, bytes=True)[..., 2::-1].copy()


def write_image(path, image):
    cv2.imwrite(str(path), image)
    return path


@pytest.mark.parametrize("palette", ["iron", "rainbow", "jet", "inferno", "viridis"])
def test_compressed_false_colour_is_detected_and_inverted(palette, tmp_path):
    recording = read_thermal(
        STATIC_SIMULATION.write_false_colour(tmp_path / "a.mp4", SCENE, palette)
    )
    assert (recording.palette, recording.unit) == (palette, "relative")
    error = (
        20
        + next(iter(recording)).values * 18 / 255
        - next(STATIC_SIMULATION.generate_thermal_frames(SCENE))
    )
    assert np.median(abs(error)) < 0.25


@pytest.mark.parametrize("palette", ["cubehelix", "Spectral_r", "jet_r"])
def test_any_matplotlib_map_can_be_named(palette, tmp_path):
    path = write_image(tmp_path / "a.png", apply_colormap(palette))
    (frame,) = read_thermal(path, palette=palette, thermal_scale="20-38")
    assert np.percentile(abs(frame.values - SCENE.celsius), 95) < 0.2


@pytest.mark.parametrize("vertical", [False, True])
def test_a_colour_bar_is_read_cold_to_hot_inside_its_margin(vertical, tmp_path):
    bar = apply_colormap("cool", np.tile(np.linspace(0, 1, 200), (12, 1)))
    bar = cv2.copyMakeBorder(bar, 3, 3, 5, 5, cv2.BORDER_CONSTANT, value=(255, 255, 255))
    bar = write_image(tmp_path / "bar.png", np.rot90(bar) if vertical else bar)
    path = write_image(tmp_path / "a.png", apply_colormap("cool"))
    (frame,) = read_thermal(path, palette=bar, thermal_scale="20-38")
    np.testing.assert_allclose(frame.values, SCENE.celsius, atol=0.25)
    error = get_error(
        ThermalRecording, path, ThermalOptions(palette=bar), Context(is_trusted=False)
    )
    assert "no palette called" in error.message


def test_overlays_and_saturation_are_marked(tmp_path):
    image = apply_colormap("jet", 1.4 * NORMALIZED_VALUES)
    image[:8, :30] = 255
    (frame,) = read_thermal(write_image(tmp_path / "a.png", image))
    assert frame.off_palette[:8, :30].all() and not frame.off_palette[8:].any()
    assert (
        frame.saturated[NORMALIZED_VALUES > 0.72].all()
        and not frame.saturated[8:][NORMALIZED_VALUES[8:] < 0.69].any()
    )


def test_colours_that_match_no_palette_are_rejected(tmp_path):
    photo = write_image(tmp_path / "photo.png", load_portrait())
    assert "ordinary video" in get_error(read_thermal, photo).message
    path = write_image(tmp_path / "a.png", apply_colormap("jet"))
    assert get_error(read_thermal, path, palette="iron").code == "palette_mismatch"
    assert get_error(read_thermal, path, palette="plaid").code == "invalid_option"
    uniform_bar = write_image(tmp_path / "flat.png", np.zeros((9, 99, 3), np.uint8))
    assert get_error(read_thermal, path, palette=uniform_bar).code == "invalid_colour_bar"


def test_palettes_of_real_recordings_are_detected(shared, tmp_path):
    directory = shared / "thermal"
    assert read_thermal(directory / "false-colour" / "ironbow-face.mp4").palette == "iron"
    assert read_thermal(directory / "false-colour" / "jet-face.png").palette == "jet"
    # Viridis matches nearly all of this video's pixels, but not the face.
    video = directory / "lepton" / "20210322-112850.mp4"
    assert get_error(read_thermal, video, palette="viridis").code == "palette_mismatch"
    assert min(compute_face_correlations(shared, tmp_path, every=30)) >= 0.95
