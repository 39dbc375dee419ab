import pickle
import sys
import tracemalloc

import h5py
import numpy as np
import pytest

from harness.thermal import get_error
from harness.thermal_formats import (
    write_hdf5,
    write_mat,
    write_npz,
)
from mien import read_thermal
from tests.support.thermal_formats import CELSIUS, STACK_WRITERS, assert_celsius, read_values


@pytest.mark.parametrize("layout", STACK_WRITERS)
def test_every_layout_gives_the_same_frames(layout, path):
    STACK_WRITERS[layout](path)
    assert_celsius(path, thermal_scale="celsius")


@pytest.mark.parametrize("is_time_last", [False, True])
@pytest.mark.parametrize("frame_count", [3, 9, 200])
@pytest.mark.parametrize("file_format", ["npz", "mat", "hdf5"])
def test_a_sensor_size_identifies_the_time_axis(file_format, frame_count, is_time_last, path):
    expected = np.random.default_rng(0).integers(0, 999, (frame_count, 60, 80), np.uint16)
    array = np.ascontiguousarray(np.moveaxis(expected, 0, -1)) if is_time_last else expected
    if file_format == "hdf5":
        write_hdf5(path, {"a": array})
    else:
        (write_npz if file_format == "npz" else write_mat)(path, a=array)
    assert np.array_equal(read_values(path)[0], expected)


def test_interleaved_frames_are_read_in_blocks(path, monkeypatch):
    monkeypatch.setattr("mien.io.thermal.formats.stacks.MAX_BLOCK_BYTES", 5 * CELSIUS[0].nbytes)
    STACK_WRITERS["npz in Fortran order"](path)
    assert_celsius(path)


@pytest.mark.parametrize("write", [write_npz, write_mat])
def test_compressed_stacks_are_streamed(write, path):
    array = np.zeros((120, 160, 500), np.uint16, order="F")
    write(path, frames=array)
    tracemalloc.start()
    frame_count = sum(1 for _ in read_thermal(path, thermal_fps=9))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert frame_count == 500 and peak_bytes < array.nbytes / 8


def test_two_stacks_are_ambiguous(path):
    write_npz(path, left=CELSIUS, right=CELSIUS)
    assert "'left'" in get_error(read_values, path).message


def test_stored_timestamps_and_rates_are_used(path):
    write_npz(path, frames=CELSIUS, timestamps=1e9 + np.arange(12) / 4)
    assert list(read_thermal(path))[-1].time == 2.75
    write_npz(path, frames=CELSIUS, timestamps=np.arange(12) * 250)
    assert get_error(read_thermal, path).code == "missing_fps"
    write_hdf5(path, {"frames": CELSIUS})
    with h5py.File(path, "a") as file:
        file["frames"].attrs["fps"] = 4
    assert list(read_thermal(path))[-1].time == 2.75


@pytest.mark.parametrize("reference", ["link", "storage", "virtual"])
def test_hdf5_references_to_other_files_are_not_followed(reference, path, tmp_path):
    write_hdf5(tmp_path / "other.h5", {"frames": CELSIUS})
    CELSIUS.tofile(tmp_path / "other.raw")
    with h5py.File(path, "w") as file:
        if reference == "link":
            file["frames"] = h5py.ExternalLink(tmp_path / "other.h5", "frames")
            file["alias"] = h5py.SoftLink("/frames")
        elif reference == "storage":
            external = [(tmp_path / "other.raw", 0, CELSIUS.nbytes)]
            file.create_dataset("frames", CELSIUS.shape, CELSIUS.dtype, external=external)
        else:
            layout = h5py.VirtualLayout(CELSIUS.shape, CELSIUS.dtype)
            layout[:] = h5py.VirtualSource(tmp_path / "other.h5", "frames", CELSIUS.shape)
            file.create_virtual_dataset("frames", layout)
    assert get_error(read_values, path).code == "not_thermal"


def test_unwritten_hdf5_frames_are_not_read_as_zeros(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("a", (10**6, 32, 48), "f4", chunks=(1, 32, 48))[:12] = CELSIUS
    values, warnings = read_values(path)
    assert np.array_equal(values, CELSIUS) and "after frame 12" in warnings[0]


def test_hdf5_without_h5py_names_the_extra(path, monkeypatch):
    write_hdf5(path, {"a": CELSIUS})
    monkeypatch.setitem(sys.modules, "h5py", None)
    error = get_error(read_values, path)
    assert error.code == "missing_package" and "mien[hdf5]" in error.message


def test_object_arrays_are_not_unpickled(path, monkeypatch):
    write_npz(path, frames=CELSIUS, fps=np.array([{}], object))
    monkeypatch.delattr(pickle, "load")
    monkeypatch.delattr(pickle, "loads")
    assert_celsius(path)
