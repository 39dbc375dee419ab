import numpy as np
import pytest
import tifffile

from harness.thermal import get_error
from harness.thermal_formats import (
    write_video,
)
from tests.support.thermal_formats import CELSIUS, CENTIKELVIN, assert_celsius, read_values


@pytest.mark.parametrize("bit_depth", [10, 12, 14, 16])
@pytest.mark.parametrize("file_format", ["ffv1", "tiff"])
def test_a_range_spans_the_stated_bit_depth(file_format, bit_depth, path):
    counts = ((CELSIUS - 20) / 20 * (2**bit_depth - 1)).round().astype(np.uint16)
    if file_format == "tiff":
        tifffile.imwrite(path, counts, bitspersample=bit_depth)
    else:
        write_video(path, counts, f"gray{bit_depth}le", "ffv1", "matroska")
    assert_celsius(path, thermal_scale="20-40")


def test_a_range_over_an_unstated_bit_depth_is_rejected_with_its_formula():
    counts = ((CELSIUS - 20) / 20 * 4095).round().astype(np.uint16)
    message = get_error(read_values, counts, thermal_scale="20-40").message
    assert_celsius(counts, thermal_scale=message.rpartition("=")[2].removesuffix("."))


@pytest.mark.parametrize(
    "scale", ["Optris", "0.1*x-100", "x/10 - 100", "1e-1x-100", "gain=0.1, offset=-100"]
)
def test_a_scale_is_any_gain_and_offset(scale):
    counts = (CELSIUS * 10 + 1000).round().astype(np.uint16)
    assert_celsius(counts, tolerance=0.051, thermal_scale=scale)


@pytest.mark.parametrize("scale", ["x/0", "0*x+1", "1e999*x", "40-20"])
def test_a_degenerate_scale_is_rejected(scale):
    assert get_error(read_values, CENTIKELVIN, thermal_scale=scale).code == "invalid_option"
