"""Hundreds of truncated and corrupt files, each of which must end in a result or a clear error.

The workers run under a memory limit. A crash, or a hang of a minute, would appear as a second
attempt.
"""

import io
import random
import zipfile

import cv2
import numpy as np
import openpyxl
import psutil
import pytest
import tifffile

from harness.clips import make_swaying_frames, write_clip
from harness.pictures import encode_animation, encode_frame_zip, encode_picture, to_pillow
from harness.service import run_server, wait_until
from harness.thermal import encode_flir_frame
from harness.thermal_formats import (
    encode_infiray,
    format_table,
    write_hdf5,
    write_mat,
    write_members,
    write_npz,
    write_video,
)
from mien.datasets.simulation import Simulation, draw_scene

MEMORY_LIMIT_BYTES = 2 * 2**30
COPY_COUNT = 20
CELSIUS_WRITERS = {
    "npz": lambda path, celsius: write_npz(path, frames=celsius),
    "mat": lambda path, celsius: write_mat(path, False, frames=np.moveaxis(celsius, 0, -1)),
    "hdf5": lambda path, celsius: write_hdf5(path, {"frames": celsius}, compression="gzip"),
    "csv": lambda path, celsius: write_members(
        path, {f"{index}.csv": format_table(frame) for index, frame in enumerate(celsius)}
    ),
    "infiray": lambda path, celsius: write_video(path, encode_infiray(celsius), "yuyv422"),
    "dump": lambda path, celsius: encode_infiray(celsius).tofile(path),
}


@pytest.fixture(scope="module")
def memory_limited_server(tmp_path_factory):
    with run_server(tmp_path_factory.mktemp("corrupt"), stall_seconds=60) as server:
        if hasattr(psutil.Process, "rlimit"):
            worker = server.find_process("worker")
            for process in (worker, *worker.children()):
                process.rlimit(psutil.RLIMIT_DATA, (MEMORY_LIMIT_BYTES, MEMORY_LIMIT_BYTES))
        yield server
        wait_until(lambda: not list(server.data_dir.glob("scratch/*/*/*")))


def corrupt_bytes(content, rng):
    """Truncate or overwrite `content`, mostly near its ends, where headers and indexes are."""
    size, copy = len(content), bytearray(content)
    edge_length = min(size, 1200)

    def choose_offset():
        offset = rng.randrange(edge_length)
        return rng.choice([offset, size - 1 - offset, rng.randrange(size)])

    kind = rng.randrange(4)
    if kind == 0:
        return bytes(copy[: max(1, choose_offset())])
    for _ in range(rng.choice([1, 4, 30])):
        offset = choose_offset()
        patch = [rng.randbytes(1), b"\xff\xff\xff\x7f", bytes(64)][kind - 1]
        copy[offset : offset + len(patch)] = patch
    return bytes(copy)


def corrupt_zip_member(archive, rng):
    """Return a valid zip with one corrupt member whose checksum still matches."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(archive)) as source, zipfile.ZipFile(buffer, "w") as copy:
        corrupted_name = rng.choice(source.namelist())
        for name in source.namelist():
            member = source.read(name)
            copy.writestr(name, corrupt_bytes(member, rng) if name == corrupted_name else member)
    return buffer.getvalue()


def check_corrupt_copies(
    server, content, route, field, other_files=(), copy_count=COPY_COUNT, **fields
):
    """Submit `content` and corrupt copies of it as `field`, and return the intact file's job."""
    rng = random.Random(1)
    corruptions = (
        [corrupt_bytes, corrupt_zip_member] if content.startswith(b"PK") else [corrupt_bytes]
    )
    uploads = [content, *(rng.choice(corruptions)(content, rng) for _ in range(copy_count))]
    job_ids = [
        server.submit(route, {**dict(other_files), field: ("f", data)}, **fields)
        for data in uploads
    ]
    intact_job, *jobs = map(server.wait_until_finished, job_ids)
    for job in jobs:
        assert job["attempt"] == 1
        assert job["status"] == "succeeded" or job["error"]["status"] == 422, "".join(
            line for line in server.read_log().splitlines() if job["id"] in line
        )
        assert str(server.data_dir) not in str(job["error"])
    assert any(
        job["status"] != intact_job["status"] or job["result"] != intact_job["result"]
        for job in jobs
    )
    return intact_job


@pytest.mark.parametrize(
    ("name", "codec", "pixels"),
    [
        ("a.mp4", "libx264", "yuv420p"),
        ("a.mov", "libx265", "yuv420p10le"),
        ("a.webm", "libvpx-vp9", "yuv420p"),
        ("a.mkv", "libx264", "yuv420p"),
        ("a.avi", "mjpeg", "yuvj420p"),
        ("a.flv", "flv", "yuv420p"),
        ("a.gif", "gif", "rgb8"),
        ("a.ts", "libx264", "yuv420p"),
        ("a.hevc", "libx265", "yuv420p"),
    ],
)
def test_corrupt_videos_end_in_a_result_or_an_input_error(
    memory_limited_server, tmp_path, name, codec, pixels
):
    video = write_clip(tmp_path / name, make_swaying_frames(4)[0], codec=codec, pixels=pixels)
    intact_job = check_corrupt_copies(
        memory_limited_server, video.read_bytes(), "/v1/emotion", "video"
    )
    assert intact_job["result"]["frames_with_face"] == 4


@pytest.mark.parametrize("kind", ["npy", "tiff", "zip", "seq", "false colour", *CELSIUS_WRITERS])
def test_corrupt_thermal_recordings_end_in_a_result_or_an_input_error(
    memory_limited_server, tmp_path, kind
):
    simulation = Simulation(seconds=1, rgb_fps=4, thermal_fps=4)
    rgb, file = simulation.write_rgb(tmp_path / "rgb.mp4"), tmp_path / "thermal.npy"
    frames = np.load(simulation.write_npy(file, draw_scene()))
    if kind == "tiff":
        tifffile.imwrite(file, frames, photometric="minisblack", compression="zlib")
    elif kind == "zip":
        with zipfile.ZipFile(file, "w") as archive:
            for index, frame in enumerate(frames):
                archive.writestr(f"{index}.png", cv2.imencode(".png", frame)[1].tobytes())
    elif kind == "seq":
        celsius = frames / 100 - 273.15
        file.write_bytes(
            b"".join(encode_flir_frame(frame, n / 4) for n, frame in enumerate(celsius))
        )
    elif kind in CELSIUS_WRITERS:
        CELSIUS_WRITERS[kind](file, (frames / 100 - 273.15).astype(np.float32))
    elif kind == "false colour":
        file = simulation.write_false_colour(tmp_path / "thermal.mp4", draw_scene())
    content = file.read_bytes()
    intact_job = check_corrupt_copies(
        memory_limited_server, content, "/v1/stress", "thermal", {"rgb": rgb}, thermal_fps=4
    )
    assert intact_job["result"]["thermal_frames_decoded"] == 4


@pytest.mark.parametrize(
    ("kind", "data"), [("emotion", "emotion_dataset_zip"), ("stress", "stress_dataset_zip")]
)
def test_corrupt_models_end_in_a_result_or_an_input_error(
    memory_limited_server, request, kind, data
):
    memory_limited_server.run(
        "/v1/models", {"data": request.getfixturevalue(data)}, name=kind, kind=kind, paper=1
    )
    content = memory_limited_server.get(f"/v1/models/{kind}/download").content
    route = f"/v1/models/{kind}-copy/import"
    intact_job = check_corrupt_copies(
        memory_limited_server, content, route, "file", copy_count=2 * COPY_COUNT
    )
    assert intact_job["result"]["kind"] == kind


def test_corrupt_workbooks_end_in_an_input_error(memory_limited_server, tmp_path):
    workbook, rng, job_ids = openpyxl.Workbook(), random.Random(1), []
    workbook.active.append(["video", "label"])
    workbook.active.append(["absent.mp4", "happy"])
    workbook.save(tmp_path / "manifest.xlsx")
    content = (tmp_path / "manifest.xlsx").read_bytes()
    for _ in range(COPY_COUNT):
        corrupt = rng.choice([corrupt_bytes, corrupt_zip_member])
        write_members(tmp_path / "data.zip", {"manifest.xlsx": corrupt(content, rng)})
        files = {"data": tmp_path / "data.zip"}
        job_ids.append(memory_limited_server.submit("/v1/models", files, name="a", kind="emotion"))
    jobs = [memory_limited_server.wait_until_finished(job_id) for job_id in job_ids]
    assert {(job["attempt"], job["error"]["status"]) for job in jobs} == {(1, 422)}
    assert "invalid_manifest" in {job["error"]["code"] for job in jobs}


def encode_array(frames):
    np.save(buffer := io.BytesIO(), np.array(frames)[..., ::-1])
    return buffer.getvalue()


PICTURE_ENCODERS = {
    "tiled heic": lambda frames: encode_picture(frames[0], "HEIF", 6, tile_size=128),
    "avif": lambda frames: encode_picture(frames[0], "AVIF", 6),
    "multi-picture jpeg": lambda frames: encode_picture(
        frames[0], "MPO", save_all=True, append_images=[to_pillow(frames[1])]
    ),
    "animated webp": lambda frames: encode_animation(frames, "WEBP"),
    "zip": encode_frame_zip,
    "npy": encode_array,
}


@pytest.mark.parametrize("kind", PICTURE_ENCODERS)
def test_corrupt_pictures_end_in_a_result_or_an_input_error(memory_limited_server, kind):
    content = PICTURE_ENCODERS[kind](make_swaying_frames(4)[0])
    intact_job = check_corrupt_copies(
        memory_limited_server, content, "/v1/emotion", "video", fps=25
    )
    assert intact_job["result"]["frames_with_face"] == intact_job["result"]["frames_scored"]


def test_seeking_in_a_corrupt_video_ends_in_a_result_or_an_input_error(
    memory_limited_server, tmp_path
):
    options = {"preset": "fast", "g": "6"}
    video = write_clip(tmp_path / "a.mp4", make_swaying_frames(20)[0], options=options)
    intact_job = check_corrupt_copies(
        memory_limited_server, video.read_bytes(), "/v1/emotion", "video", start=0.5, sample_fps=10
    )
    assert intact_job["result"]["frames_with_face"] == 3
