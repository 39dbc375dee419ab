import numpy as np
import pytest
import tifffile
from matplotlib import colormaps

from mien import read_thermal
from tests.support.thermal_formats import CENTIKELVIN, GREY, assert_celsius

PERMUTATION = np.random.default_rng(0).permutation(256).astype(np.uint8)
TIFF_LAYOUTS = {
    "imagej over 4 GB": (GREY, {"imagej": True, "truncate": True}),
    "one header": (GREY, {"truncate": True}),
    "planar": (np.stack([GREY] * 3, 1), {"photometric": "rgb", "planarconfig": "separate"}),
    "miniswhite": (255 - GREY, {"photometric": "miniswhite"}),
    "palette": (
        PERMUTATION[GREY],
        {"colormap": np.tile(PERMUTATION.argsort() * 257, (3, 1)).astype(np.uint16)},
    ),
    "ome": (GREY, {"ome": True}),
}


@pytest.mark.parametrize("layout", TIFF_LAYOUTS)
def test_tiff_layouts_equal_the_plain_stack(layout, path):
    data, options = TIFF_LAYOUTS[layout]
    tifffile.imwrite(path, data, **options)
    assert_celsius(path, tolerance=0.05, thermal_scale="20-40")


def test_false_colour_in_a_tiff_palette_or_an_array_is_inverted(path):
    colours = colormaps["inferno"](np.arange(256), bytes=True)[:, :3]
    tifffile.imwrite(path, GREY, colormap=colours.T.astype(np.uint16) * 257)
    assert_celsius(path, tolerance=0.3, thermal_scale="20-40")
    assert_celsius(colours[GREY], tolerance=0.3, thermal_scale="20-40")


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True, "metadata": {"axes": "TYX", "finterval": 250, "tunit": "ms"}},
        {"imagej": True, "metadata": {"axes": "TYX", "finterval": 1 / 240, "tunit": "min"}},
        {"ome": True, "metadata": {"axes": "TYX", "TimeIncrement": 250, "TimeIncrementUnit": "ms"}},
    ],
)
def test_tiff_time_units_apply(options, path):
    tifffile.imwrite(path, CENTIKELVIN, **options)
    assert list(read_thermal(path))[-1].time == pytest.approx(2.75)
