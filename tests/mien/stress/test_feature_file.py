import gzip
import json
import tarfile
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
from pydantic import BaseModel

from harness.thermal import convert_to_released_result, get_error
from mien.core.context import Context
from mien.stress.feature_arrays import DROP_REASONS, RGB_DTYPE, PairMetadata, create_thermal_dtype
from mien.stress.feature_file import FeatureFile, write_header, write_stream
from mien.stress.pipeline import rescore_stress
from mien.stress.schema import RescoreOptions

RELEASE_FIXTURES = Path(__file__).parents[2] / "fixtures" / "release_0_1"
PULSE_DTYPE = np.dtype([("time", "<f8"), ("colours", "<f4", (2, 3)), ("count", "<i2")])


class Metadata(BaseModel):
    camera: str = "left"


@pytest.fixture(scope="module")
def release_media(tmp_path_factory):
    directory = tmp_path_factory.mktemp("release")
    with tarfile.open(RELEASE_FIXTURES / "data_directory.tar.xz") as archive:
        archive.extractall(directory)
    return directory / "media"


def rescore_file(path, options=None, **context):
    rows = []
    result = rescore_stress(
        path,
        RescoreOptions.parse(options or {}),
        Context(emit_row=lambda row: rows.append(row.model_dump(mode="json")), **context),
    )
    return result.model_dump(mode="json"), rows


def copy_with_members(source, destination, replacements):
    """Copy a zip. `replacements` maps a member's name to its content, or to None to omit it."""
    with zipfile.ZipFile(source) as original, zipfile.ZipFile(destination, "w") as copy:
        for name in original.namelist():
            if (content := replacements.get(name, original.read(name))) is not None:
                copy.writestr(name, content)
    return destination


@pytest.mark.parametrize("name", ["stress", "rescore_calibrated", "rescore_with_model"])
def test_format_1_gives_the_released_rows_and_result(release_media, name):
    expected = json.loads(gzip.decompress((RELEASE_FIXTURES / "expected.json.gz").read_bytes()))
    job = expected[name]["job"]
    (path,) = release_media.glob(f"jobs/{job['id']}/*/features.mien")
    (model_path,) = release_media.glob("models/shared/lab/*.mien")
    result, rows = rescore_file(path, job["options"], model_file=model_path)
    assert FeatureFile(path).format_version == 1
    released_fields = expected[name]["rows"][0].keys()
    assert [{key: row[key] for key in released_fields} for row in rows] == expected[name]["rows"]
    result = convert_to_released_result(result, job["result"])
    assert {key: result[key] for key in job["result"]} == job["result"]


def test_stored_drop_codes_keep_their_meaning():
    assert DROP_REASONS[:10] == (
        None, "no_thermal_frame", "no_rgb_face", "no_thermal_face", "shutter", "off_palette",
        "saturated", "rgb_quality", "thermal_quality", "no_verdict",
    )  # fmt: skip


@pytest.mark.parametrize("frame_count", [1, 1024, 2500])
def test_arbitrary_arrays_round_trip_and_open_with_numpy(tmp_path, frame_count):
    path = tmp_path / "features"
    colours = np.random.default_rng(0).random((frame_count, 2, 3), np.float32)
    write_stream(path, "pulse", PULSE_DTYPE, ({"colours": colour} for colour in colours))
    write_header(path, Metadata(camera="right"))
    file = FeatureFile(path)
    arrays = file.read_arrays("pulse", ["count", "colours", "time"])
    assert (file.format_version, file.streams) == (2, {"pulse": ["time", "colours", "count"]})
    assert file.read_metadata(Metadata).camera == "right"
    np.testing.assert_array_equal(arrays["colours"], colours)
    assert np.isnan(arrays["time"]).all() and not arrays["count"].any()
    with np.load(path) as archive:
        np.testing.assert_array_equal(archive["pulse/colours"], colours)
    assert "stream 'thermal'" in get_error(file.read_arrays, "thermal", ["time"]).message
    assert "array 'pose'" in get_error(file.read_arrays, "pulse", ["pose"]).message


def test_unknown_streams_and_arrays_do_not_change_the_scores(extracted, tmp_path):
    source, path = FeatureFile(extracted[0]), tmp_path / "features"
    for stream, dtype in (("rgb", RGB_DTYPE), ("thermal", create_thermal_dtype())):
        rows = source.read_arrays(stream, dtype.names)
        records = (dict(zip(dtype.names, row, strict=True)) for row in rows)
        write_stream(path, stream, np.dtype([("gaze", "<f4", 2), *dtype.descr]), records)
    write_stream(path, "pulse", PULSE_DTYPE, [{"time": 0}])
    write_header(path, source.read_metadata(PairMetadata))
    assert rescore_file(path) == rescore_file(extracted[0])


def test_writing_and_chunked_reading_use_constant_memory(tmp_path):
    path, frame_count = tmp_path / "features", 20_000
    dtype = np.dtype([("features", "<f4", 256)])
    tracemalloc.start()
    try:
        write_stream(path, "rgb", dtype, ({"features": index} for index in range(frame_count)))
        write_header(path, Metadata())
        read_count = sum(map(len, FeatureFile(path).iter_chunks("rgb", ["features"])))
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert read_count == frame_count
    assert peak_bytes < path.stat().st_size / 3


def test_a_later_format_is_reported_before_validation(tmp_path):
    with zipfile.ZipFile(tmp_path / "features", "w") as archive:
        archive.writestr("features.json", json.dumps({"format_version": 3, "streams": 7}))
    error = get_error(rescore_file, tmp_path / "features")
    assert error.code == "newer_format" and "version 3" in error.message


def test_damaged_files_are_rejected(extracted, tmp_path):
    source, path = extracted[0], tmp_path / "features"
    assert get_error(rescore_file, path).code == "invalid_features"
    path.write_bytes(source.read_bytes()[:999])
    assert get_error(rescore_file, path).code == "invalid_features"
    with zipfile.ZipFile(source) as archive:
        rgb_time, thermal_time = archive.read("rgb/time.npy"), archive.read("thermal/time.npy")
    for replacements in [
        {"features.json": None},
        {"features.json": "[]"},
        {"features.json": '{"format_version": 2, "streams": {}}'},
        {"rgb/pose.npy": None},
        {"rgb/time.npy": rgb_time[:-8]},
        {"rgb/time.npy": rgb_time.replace(b"'shape': (", b"'shape': [")},
        {"rgb/time.npy": thermal_time},
    ]:
        error = get_error(rescore_file, copy_with_members(source, path, replacements))
        assert error.code == "invalid_features", replacements
