"""One small thermal recording, and writers of it in each layout."""

import cv2
import numpy as np

from harness.thermal_formats import (
    encode_npy,
    format_table,
    write_hdf5,
    write_mat,
    write_mat73,
    write_members,
    write_npz,
)
from mien import read_thermal
from mien.datasets.simulation import draw_scene

CELSIUS = np.array([draw_scene((48, 32)).celsius + step / 10 for step in range(12)], np.float32)
TIME_LAST = np.moveaxis(CELSIUS, 0, -1)
CENTIKELVIN = (100 * CELSIUS + 27315).round().astype(np.uint16)
GREY = ((CELSIUS - 20) * 255 / 20).round().astype(np.uint8)
SENSOR_CELSIUS = np.array([cv2.resize(frame, (256, 192)) for frame in CELSIUS[:3]])


def read_values(source, **options):
    recording = read_thermal(source, **{"thermal_fps": 25, **options})
    return np.array([frame.values for frame in recording]), recording.warnings


def assert_celsius(source, expected=CELSIUS, tolerance=0.011, **options):
    values, warnings = read_values(source, **options)
    assert (values.shape, warnings) == (expected.shape, [])
    np.testing.assert_allclose(values, expected, atol=tolerance)


def write_frames(path, suffix, encode):
    write_members(path, {f"run/f{i}{suffix}": encode(frame) for i, frame in enumerate(CELSIUS)})


STACK_WRITERS = {
    "npz": lambda path: write_npz(path, frames=CELSIUS, mask=GREY[0], notes=np.array("text")),
    "npz by name": lambda path: write_npz(path, rgb=np.stack([GREY] * 3, -1), thermal=CELSIUS),
    "npz of frames": lambda path: write_npz(path, *CELSIUS),
    "npz unnamed": lambda path: write_npz(path, CELSIUS, np.arange(12)),
    "npz in Fortran order": lambda path: write_npz(path, a=np.asfortranarray(CELSIUS)),
    "npy with a channel first": lambda path: path.write_bytes(encode_npy(CELSIUS[:, None])),
    "mat": lambda path: write_mat(path, label="text", frames=TIME_LAST),
    "mat uncompressed": lambda path: write_mat(path, False, n=3, frames=TIME_LAST[:, :, None]),
    "mat struct": lambda path: write_mat(path, run={"name": "a", "n": 1, "frames": TIME_LAST}),
    "mat of frames": lambda path: write_mat(path, **{f"F{i}": f for i, f in enumerate(CELSIUS)}),
    "mat 7.3": lambda path: write_mat73(path, TIME_LAST),
    "hdf5": lambda path: write_hdf5(path, {"run/1/data": CELSIUS, "dark": CELSIUS[0]}),
    "hdf5 chunked": lambda path: write_hdf5(
        path, {"a": CELSIUS}, chunks=(5, 16, 16), compression="gzip"
    ),
    "hdf5 of frames": lambda path: write_hdf5(path, {str(i): f for i, f in enumerate(CELSIUS)}),
    "npy frames": lambda path: write_frames(path, ".npy", encode_npy),
    "csv frames": lambda path: write_frames(path, ".csv", format_table),
    "csv": lambda path: path.write_text("\n".join(map(format_table, CELSIUS))),
}
