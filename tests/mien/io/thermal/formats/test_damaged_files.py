from contextlib import suppress

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from harness.thermal_formats import (
    encode_npy,
    write_hdf5,
    write_mat,
)
from mien import MienError
from tests.support.thermal_formats import CELSIUS, STACK_WRITERS, TIME_LAST, read_values

TRUNCATABLE_WRITERS = {
    "tiff": lambda path: tifffile.imwrite(path, CELSIUS),
    "tiff without metadata": lambda path: tifffile.imwrite(path, CELSIUS, metadata=None),
    "tiff compressed": lambda path: tifffile.imwrite(path, CELSIUS, compression="zlib"),
    "imagej": lambda path: tifffile.imwrite(path, CELSIUS, imagej=True),
    "npy": lambda path: path.write_bytes(encode_npy(CELSIUS)),
    "mat": lambda path: write_mat(path, frames=TIME_LAST),
    "mat uncompressed": lambda path: write_mat(path, False, frames=TIME_LAST),
    "hdf5": lambda path: write_hdf5(path, {"a": CELSIUS}),
    "hdf5 chunked": lambda path: write_hdf5(path, {"a": CELSIUS}, chunks=(1, 32, 48)),
    "csv": STACK_WRITERS["csv"],
}


@pytest.mark.parametrize("layout", TRUNCATABLE_WRITERS)
def test_a_truncated_file_gives_its_whole_frames_and_a_warning(layout, path):
    TRUNCATABLE_WRITERS[layout](path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 9 // 10])
    values, warnings = read_values(path)
    assert len(values) in (10, 11) and "truncated" in warnings[0]
    np.testing.assert_allclose(values, CELSIUS[: len(values)], atol=0.01)


@pytest.mark.parametrize(
    "layout", ["npz", "mat uncompressed", "mat struct", "mat 7.3", "hdf5", "csv"]
)
def test_a_corrupt_file_gives_frames_or_a_mien_error(layout, path):
    STACK_WRITERS[layout](path)
    original = path.read_bytes()

    @given(st.lists(st.tuples(st.integers(-300, 1500), st.integers(0, 255)), min_size=1))
    def read_corrupt_copy(mutations):
        data = bytearray(original)
        for offset, value in mutations:
            data[offset] = value
        path.write_bytes(data)
        with suppress(MienError):
            assert read_values(path)[0].ndim == 3

    read_corrupt_copy()
