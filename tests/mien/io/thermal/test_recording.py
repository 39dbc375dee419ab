import struct
import zipfile
from contextlib import suppress

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from harness.clips import write_clip
from harness.thermal import encode_flir_frame, encode_flir_jpeg, get_error, write_grey16
from mien import MienError, read_thermal
from mien.core.context import Context
from mien.core.settings import LibrarySettings
from mien.datasets.simulation import draw_scene
from mien.io.thermal.recording import ThermalRecording
from mien.io.thermal.schema import ThermalOptions

CELSIUS = np.array([draw_scene((48, 32)).celsius + step / 100 for step in range(12)])
STACK = (100 * CELSIUS + 27315).round().astype(np.uint16)


def write_npy(path, stack=STACK):
    with path.open("wb") as file:
        np.save(file, stack)


def write_directory(path, suffix):
    path.mkdir()
    (path / "notes.txt").write_text("not a frame")
    (path / f"._frame1{suffix}").write_text("left by a file manager")
    for index, pixels in enumerate(STACK):
        cv2.imwrite(str(path / f"Frame{index}{suffix}"), pixels)


def write_zip(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("__MACOSX/run/0.png", "metadata")
        for index, pixels in reversed(list(enumerate(STACK))):
            archive.writestr(f"run/{index}.PNG", cv2.imencode(".png", pixels)[1].tobytes())


def write_sequence(path, **encoding):
    path.write_bytes(
        b"".join(encode_flir_frame(c, i / 4, **encoding) for i, c in enumerate(CELSIUS))
    )


WRITERS = {
    "npy": write_npy,
    "npy in Fortran order": lambda path: write_npy(path, np.asfortranarray(STACK)),
    "npy with a channel": lambda path: write_npy(path, STACK[..., None].astype(">u2")),
    "tiff": lambda path: tifffile.imwrite(path, STACK),
    "tiff with lzw": lambda path: tifffile.imwrite(path, STACK, compression="lzw"),
    "directory of png": lambda path: write_directory(path, ".png"),
    "directory of tiff": lambda path: write_directory(path, ".tiff"),
    "zip": write_zip,
    "ffv1": lambda path: write_grey16(path.with_suffix(".mkv"), STACK, 4).rename(path),
}


@pytest.mark.parametrize("file_format", WRITERS)
def test_16_bit_frames_are_lossless_and_ordered_without_a_file_extension(file_format, tmp_path):
    WRITERS[file_format](tmp_path / "upload")
    recording = read_thermal(tmp_path / "upload", thermal_fps=4)
    assert recording.unit == "relative"
    assert np.array_equal([frame.values for frame in recording], STACK)
    assert [frame.time for frame in recording] == [index / 4 for index in range(12)]


@pytest.mark.parametrize(
    "encoding",
    [
        {},
        {"order": ">"},
        {"encode": imagecodecs.jpegls_encode},
        {"encode": imagecodecs.png_encode},
        {"encode": lambda counts: imagecodecs.png_encode(counts.byteswap())},
    ],
)
def test_flir_sequences_provide_temperatures_and_timestamps(encoding, tmp_path):
    write_sequence(tmp_path / "run.seq", **encoding)
    recording = read_thermal(tmp_path / "run.seq")
    assert (recording.unit, recording.warnings) == ("celsius", [])
    np.testing.assert_allclose([frame.values for frame in recording], CELSIUS, atol=0.01)
    assert [frame.time for frame in recording][-1] == 2.75


def test_a_directory_of_radiometric_jpegs_is_a_recording(tmp_path):
    for index, celsius in enumerate(CELSIUS):
        (tmp_path / f"FLIR{index}.jpg").write_bytes(
            encode_flir_jpeg(encode_flir_frame(celsius, 2 * index))
        )
    frames = list(read_thermal(tmp_path))
    np.testing.assert_allclose([frame.values for frame in frames], CELSIUS, atol=0.01)
    assert frames[3].time == 6


def test_timestamps_come_from_the_file_or_from_thermal_fps(tmp_path):
    tifffile.imwrite(tmp_path / "a", STACK, imagej=True, metadata={"axes": "TYX", "finterval": 0.5})
    assert list(read_thermal(tmp_path / "a"))[3].time == 1.5
    assert list(read_thermal(tmp_path / "a", thermal_fps=3))[3].time == 1
    write_npy(tmp_path / "b")
    error = get_error(read_thermal, tmp_path / "b")
    assert error.code == "missing_fps" and "thermal_fps" in error.message


def test_rotation_is_clockwise_and_the_scale_gives_degrees(tmp_path):
    write_npy(tmp_path / "a", STACK[0])
    (frame,) = read_thermal(tmp_path / "a", thermal_rotation=90, thermal_scale="Centikelvin")
    np.testing.assert_allclose(frame.values, CELSIUS[0][::-1].T, atol=0.01)


@pytest.mark.parametrize("palette", [None, "black-hot"])
def test_grey_video_is_in_celsius_only_with_a_scale_range(palette, tmp_path):
    grey = ((CELSIUS[0] - 20) * 255 / 20).round().astype(np.uint8)
    displayed = cv2.merge([255 - grey if palette else grey] * 3)
    clip = write_clip(tmp_path / "grey.mp4", [displayed] * 3, options={"crf": "1"})
    assert read_thermal(clip, palette=palette).unit == "relative"
    frame, *_ = read_thermal(clip, palette=palette, thermal_scale="20-40")
    np.testing.assert_allclose(frame.values, CELSIUS[0], atol=0.3)
    assert "20-40" in get_error(read_thermal, clip, thermal_scale="centikelvin").message


def test_a_truncated_recording_yields_its_complete_frames_with_a_warning(tmp_path):
    write_sequence(tmp_path / "run.seq")
    (tmp_path / "run.seq").write_bytes((tmp_path / "run.seq").read_bytes()[:-500])
    recording = read_thermal(tmp_path / "run.seq")
    assert len(list(recording)) == 11
    assert "truncated" in recording.warnings[0]


def test_invalid_inputs_have_specific_error_codes(tmp_path):
    (tmp_path / "text").write_text("words")
    (tmp_path / "empty").touch()
    (tmp_path / "directory").mkdir()
    write_npy(tmp_path / "objects", np.array([{}], object))
    write_npy(tmp_path / "list", np.arange(99))
    codes = {path.name: get_error(read_thermal, path).code for path in tmp_path.iterdir()}
    assert codes == {
        "text": "not_thermal",
        "empty": "empty_file",
        "directory": "not_thermal",
        "objects": "undecodable",
        "list": "not_thermal",
    }
    assert get_error(read_thermal, tmp_path / "absent").code == "unreadable_file"


@pytest.mark.parametrize("file_format", ["npy", "tiff", "zip"])
def test_pixel_and_duration_limits_are_enforced(file_format, tmp_path):
    WRITERS[file_format](tmp_path / "a")

    def read_with_limits(**limits):
        context = Context(LibrarySettings(**limits))
        return list(ThermalRecording(tmp_path / "a", ThermalOptions(thermal_fps=1), context))

    assert get_error(read_with_limits, max_pixels=1000).code == "too_many_pixels"
    assert get_error(read_with_limits, max_duration=5).code == "too_long"


@pytest.mark.parametrize("writer", [write_npy, write_zip, write_sequence, WRITERS["tiff"]])
def test_a_corrupted_file_yields_frames_or_raises_mien_error(writer, tmp_path):
    writer(tmp_path / "original")
    original = (tmp_path / "original").read_bytes()

    @given(st.lists(st.tuples(st.integers(-300, 400), st.integers(0, 255)), min_size=1, max_size=4))
    def read_damaged(mutations):
        data = bytearray(original)
        for offset, value in mutations:
            data[offset] = value
        (tmp_path / "damaged").write_bytes(data)
        with suppress(MienError):
            assert all(
                f.values.ndim == 2 for f in read_thermal(tmp_path / "damaged", thermal_fps=4)
            )

    read_damaged()


@pytest.mark.parametrize("emissivity", [1e-40, float("nan")])
def test_damaged_camera_constants_are_rejected(emissivity, tmp_path):
    frame = bytearray(encode_flir_frame(np.full((24, 32), 30.0), 0))
    struct.pack_into("<f", frame, 128 + 0x20, emissivity)
    (tmp_path / "a").write_bytes(frame)
    assert get_error(read_thermal, tmp_path / "a").code == "undecodable"


def test_real_radiometric_jpegs_match_flir_tools(shared):
    paths = sorted((shared / "thermal" / "flir").glob("*.jpg"))
    assert len(paths) == 3
    for path in paths:
        (frame,) = read_thermal(path)
        np.testing.assert_allclose(frame.values, np.loadtxt(path.with_suffix(".csv")), atol=0.01)


@pytest.mark.parametrize(
    ("name", "frame_count", "shape", "last_time"),
    [("SampleSEQ.seq", 2, (480, 640), 3.967), ("SampleCSQ.csq", 8, (768, 1024), 0.234)],
)
def test_real_flir_sequences(shared, name, frame_count, shape, last_time):
    recording = read_thermal(shared / "thermal" / "flir" / name)
    frames = list(recording)
    assert (len(frames), frames[0].values.shape, recording.warnings) == (frame_count, shape, [])
    assert frames[-1].time == pytest.approx(last_time)
