"""Thermal files in camera formats, simulation scenes from real frames, and stress test helpers."""

import io
import struct
from itertools import cycle, islice

import av
import cv2
import numpy as np
from matplotlib import colormaps
from PIL import Image
from scipy.stats import spearmanr

import mien
from mien.core.geometry import OrientedBox
from mien.datasets.simulation import ThermalScene

LEPTON_OPTIONS = {"thermal_fps": 9, "thermal_rotation": 90, "thermal_scale": "centikelvin"}
# For each clip with a face: a frame index, and its nose position and face width (model-labelled).
NOSE_ANNOTATIONS = {
    "20210322-112850": (63, OrientedBox(56.5, 41, 42)),
    "20210324-043703": (60, OrientedBox(41, 64, 48)),
    "20210324-134824": (46, OrientedBox(78.5, 59, 33)),
}
# Planck calibration constants of the simulated FLIR camera.
_R1, _R2, _B, _O = 15000.0, 0.012, 1400.0, -4000


def read_lepton_clip(shared, name):
    return mien.read_thermal(shared / "thermal" / "lepton" / f"{name}.npy", **LEPTON_OPTIONS)


def load_lepton_scenes(shared):
    return [
        ThermalScene(np.ascontiguousarray(list(read_lepton_clip(shared, name))[index].values), nose)
        for name, (index, nose) in NOSE_ANNOTATIONS.items()
    ]


def loop_clip_frames(clip, count, size):
    """Return `count` BGR frames of `clip` looped forwards and backwards, cropped to `size`."""
    with av.open(clip) as container:
        frames = [frame.to_ndarray(format="bgr24") for frame in container.decode(video=0)]
    height, width = frames[0].shape[:2]
    margin = max(width - height * size[0] // size[1], 0) // 2
    frames = [cv2.resize(frame[:, margin : width - margin], size) for frame in frames]
    return islice(cycle(frames + frames[::-1]), count)


def write_grey16(path, stack, fps):
    with av.open(path, "w") as container:
        stream = container.add_stream("ffv1", fps)
        stream.cctx.pix_fmt = "gray16le"
        stream.cctx.height, stream.cctx.width = stack[0].shape
        for pixels in stack:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.array(pixels), "gray16le")))
        container.mux(stream.encode(None))
    return path


def encode_flir_frame(celsius, time, encode=None, order="<"):
    """Encode `celsius` as one FLIR FFF frame with emissivity 1 and object distance 0."""
    counts = (_R1 / (_R2 * (np.exp(_B / (celsius + 273.15)) - 1)) - _O).round().astype(np.uint16)
    camera = bytearray(0x400)
    for layout, offset, *values in [
        ("H", 0, 2),
        ("6f", 0x20, 1, 0, 293, 293, 293, 1),
        ("f", 0x3C, 0.5),
        ("3f", 0x58, _R1, _B, 1),
        ("5f", 0x70, 0.0066, 0.0126, -0.0023, -0.0067, 1.9),
        ("if", 0x308, _O, _R2),
        ("II", 0x384, *divmod(round(1_600_000_000_000 + 1000 * time), 1000)),
    ]:
        struct.pack_into(order + layout, camera, offset, *values)
    pixels = bytes(encode(counts)) if encode else counts.astype(order + "u2").tobytes()
    raw = struct.pack(order + "3H26x", 2, *counts.shape[::-1]) + pixels
    header = b"FFF\0" + struct.pack(order + "16x3I32x", 101, 64, 2)
    directory = struct.pack(order + "H10xII12x", 0x20, 128, len(camera))
    directory += struct.pack(order + "H10xII12x", 0x01, 128 + len(camera), len(raw))
    return header + directory + camera + raw


def encode_flir_jpeg(frame):
    jpeg = io.BytesIO()
    Image.new("RGB", (16, 16)).save(jpeg, "JPEG")
    parts = [frame[start : start + 5000] for start in range(0, len(frame), 5000)]
    segments = (
        b"\xff\xe1"
        + struct.pack(">H6sBB", len(part) + 10, b"FLIR\0\1", index, len(parts) - 1)
        + part
        for index, part in enumerate(parts)
    )
    return b"\xff\xd8" + b"".join(segments) + jpeg.getvalue()[2:]


def compute_face_correlations(shared, directory, every):
    """Return per-frame Spearman correlations of face pixels: false-colour MP4 against raw NPY."""
    viridis = colormaps["viridis"](np.linspace(0, 1, 256))[:, :3] * 255
    pink, white = (200, 70, 130), (255, 255, 255)
    bar = np.vstack([viridis, np.linspace(viridis[-1], pink, 85), np.linspace(pink, white, 85)])
    Image.fromarray(bar[None].repeat(20, axis=0).astype(np.uint8)).save(directory / "bar.png")
    stem = shared / "thermal" / "lepton" / "20210322-112850"
    frames = mien.read_thermal(stem.with_suffix(".mp4"), palette=directory / "bar.png")
    pairs = zip(frames, np.load(stem.with_suffix(".npy")), strict=True)
    correlations = []
    for frame, truth in islice(pairs, 10, None, every):
        resized = cv2.resize(frame.values, truth.shape[::-1], interpolation=cv2.INTER_AREA)
        # The camera was rotated 90 degrees: the head is in the left half, and skin is warmest.
        head, truth = resized[:, :80], truth[:, :80]
        face = truth > np.percentile(truth, 85)
        correlations.append(spearmanr(head[face], truth[face]).statistic)
    return correlations


def compute_frame_accuracy(analysis, onset):
    """Return the frame accuracy outside the fitted spans, for stress from `onset` seconds on."""
    rows = [row for row in analysis.frames if not row.fitted]
    return np.mean([row.stressed == (row.time >= onset) for row in rows])


def convert_to_released_result(result, released):
    """Undo the documented differences between a rescored stress `result` and the `released` one."""
    converted = dict(result)
    if marker := result["marker"]:
        # The release multiplied both by the contrast, for relative input.
        ratio = released["marker"]["peak_cooling"] / released["marker"]["threshold"]
        assert marker["threshold"] == 0.04
        assert abs(marker["peak_cooling"] / marker["threshold"] - ratio) < 0.01
        converted["marker"] = marker | {
            name: released["marker"][name] for name in ("threshold", "peak_cooling")
        }
    if validation := result["validation"]:
        converted["validation"] = {name: check for name, check in validation.items() if check}
    return converted


def get_error(function, *arguments, **options):
    """Return the MienError that `function` must raise."""
    try:
        function(*arguments, **options)
    except mien.MienError as error:
        return error
    raise AssertionError(f"{function!r} did not raise MienError")
