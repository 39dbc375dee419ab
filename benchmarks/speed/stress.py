"""Speed and memory of stress analysis on a simulated 640x480 pair, by thermal format and method."""

import zipfile
from functools import partial
from itertools import islice

import av
import cv2
import imagecodecs
import numpy as np
import tifffile
from skimage.feature import local_binary_pattern

from benchmarks.common import (
    MIEN,
    create_context,
    decode_all_frames,
    measure_interleaved,
    measure_min_seconds,
    print_header,
    print_row,
    run_process,
)
from benchmarks.speed.load import get_cpu_seconds
from harness.clips import write_clip
from harness.service import repeat_clip, run_server
from harness.thermal import (
    encode_flir_frame,
    load_lepton_scenes,
    loop_clip_frames,
    write_grey16,
)
from mien.core.context import Context
from mien.core.geometry import OrientedBox
from mien.core.settings import LibrarySettings
from mien.datasets.simulation import Simulation, ThermalScene, draw_scene
from mien.io.thermal.formats import open_reader
from mien.io.thermal.palettes import load_palette_variants
from mien.stress.pipeline import run_stress
from mien.stress.schema import StressOptions, StressTrainingOptions
from mien.stress.training.trainer import train_stress

GREY_COLOURS = cv2.merge([np.arange(256, dtype=np.uint8)[:, None]] * 3)
FRAME_COUNT = 900
CAMERA_ENCODER_OPTIONS = {"preset": "veryfast", "crf": "20"}


def create_large_scene(inputs):
    """Return a real Lepton face, enlarged and cropped to 640x480."""
    celsius, nose = load_lepton_scenes(inputs.data_directory)[2]
    large = cv2.resize(celsius[10:100], (640, 480), interpolation=cv2.INTER_CUBIC)
    return ThermalScene(large, OrientedBox(*np.multiply((nose.x, nose.y - 10, nose.size), 16 / 3)))


def list_formats(inputs, simulation):
    """Return, by format, the file name of one recording, its writer, options and decoder."""
    fps, scene = simulation.thermal_fps, create_large_scene(inputs)
    stack = np.load(simulation.write_npy(inputs.scratch_directory / "t.npy", scene), mmap_mode="r")
    iron = load_palette_variants("iron")[-1].bgr.round().astype(np.uint8)[:, None]

    def write_video(path, colours=GREY_COLOURS):
        # 20 to 38 degrees C.
        grey = (cv2.convertScaleAbs(frame - 29315.0, alpha=255 / 1800) for frame in stack)
        frames = (cv2.applyColorMap(frame, colours) for frame in grey)
        write_clip(path, frames, fps, options=CAMERA_ENCODER_OPTIONS)

    def write_pngs(path):
        with zipfile.ZipFile(path, "w") as archive:
            for index, frame in enumerate(stack):
                archive.writestr(f"{index}.png", cv2.imencode(".png", frame)[1].tobytes())

    def write_flir(path, encode=None):
        with path.open("wb") as file:
            for index, frame in enumerate(stack):
                file.write(encode_flir_frame(frame / 100 - 273.15, index / fps, encode))

    def read_raw_frames(path):
        return sum(1 for _ in open_reader(path, LibrarySettings()).read_frames())

    raw = {"thermal_fps": fps, "thermal_scale": "centikelvin"}
    write_csq = partial(write_flir, encode=imagecodecs.jpegls_encode)
    return {
        "false-colour MP4": ("iron.mp4", partial(write_video, colours=iron), {}, decode_all_frames),
        "16-bit FFV1": ("t.mkv", lambda x: write_grey16(x, stack, fps), raw, decode_all_frames),
        "NPY": ("t.npy", lambda _: None, raw, read_raw_frames),
        "8-bit grey MP4": ("grey.mp4", write_video, {}, decode_all_frames),
        "TIFF": ("t.tif", lambda path: tifffile.imwrite(path, stack), raw, read_raw_frames),
        "zip of PNG": ("t.zip", write_pngs, raw, read_raw_frames),
        "SEQ": ("t.seq", write_flir, {}, read_raw_frames),
        "CSQ": ("t.csq", write_csq, {}, read_raw_frames),
    }


def run_reference_implementation(rgb, thermal, frames):
    """Run the paper's steps on every frame with unoptimised library calls."""
    cascade = cv2.CascadeClassifier(cv2.data.haarcascades + "haarcascade_frontalface_default.xml")
    template = None
    with av.open(rgb) as rgb_video, av.open(thermal) as thermal_video:
        for rgb_frame, thermal_frame in islice(
            zip(rgb_video.decode(video=0), thermal_video.decode(video=0), strict=False), frames
        ):
            grey, thermal_frame = (
                rgb_frame.to_ndarray(format="gray"),
                thermal_frame.to_ndarray(format="gray"),
            )
            for x, y, w, h in cascade.detectMultiScale(grey)[:1]:
                codes = local_binary_pattern(
                    cv2.resize(grey[y : y + h, x : x + w], (110, 110)), 8, 1
                )
                for band in np.array_split(codes.astype(int), 3):
                    [np.bincount(block.ravel()) for block in np.array_split(band, 3, axis=1)]
            template = thermal_frame[130:350, 330:510] if template is None else template
            x, y = cv2.minMaxLoc(cv2.matchTemplate(thermal_frame, template, cv2.TM_CCOEFF_NORMED))[
                3
            ]
            face = cv2.resize(thermal_frame[y : y + 220, x : x + 180], (110, 110))
            lsc = cv2.ximgproc.createSuperpixelLSC(cv2.merge([face] * 3), 11)
            lsc.iterate(10)
            np.bincount(lsc.getLabels().ravel(), face.ravel())


def write_pair(inputs):
    """Write 30 s at 30 fps; return the RGB video, the false-colour video and `list_formats`."""
    frames = loop_clip_frames(inputs.source_clip, FRAME_COUNT, (640, 480))
    rgb, thermal = inputs.scratch_directory / "rgb.mp4", inputs.scratch_directory / "iron.mp4"
    write_clip(rgb, frames, 30, options=CAMERA_ENCODER_OPTIONS)
    formats = list_formats(inputs, Simulation(seconds=30, onset=16, thermal_fps=30))
    formats["false-colour MP4"][1](thermal)
    cv2.setNumThreads(1)
    return rgb, thermal, formats


def measure_pair(rgb, thermal, options, decode=decode_all_frames, detector="auto"):
    """Return the frames per CPU-second and the CPU time over decoding, as medians of three runs."""

    def analyze_pair():
        result = run_stress(rgb, thermal, StressOptions.parse(options), create_context(detector))
        assert result.label == "stressed", result

    seconds, *decode_seconds = measure_interleaved(
        [analyze_pair, partial(decode_all_frames, rgb), partial(decode, thermal)]
    )
    return f"{FRAME_COUNT / seconds:.0f}", f"{seconds / sum(decode_seconds):.1f}"


def measure_formats(inputs):
    rgb, _, formats = write_pair(inputs)
    print_header("thermal", "frames/CPU-s", "CPU over decoding")
    for name, (filename, write, options, decode) in formats.items():
        if not (path := inputs.scratch_directory / filename).exists():
            write(path)
        print_row(name, *measure_pair(rgb, path, options, decode))


def measure_methods(inputs):
    (rgb, thermal, _), directory = write_pair(inputs), inputs.scratch_directory
    (directory / "study.csv").write_text(
        "rgb,thermal,start,end,label\nrgb.mp4,iron.mp4,0,16,calm\nrgb.mp4,iron.mp4,16,30,stressed\n"
    )
    context = Context(LibrarySettings(cache_dir=directory), output_directory=directory)
    train_stress(directory / "study.csv", StressTrainingOptions(), context)
    print_header("method", "frames/CPU-s", "CPU over decoding")
    print_row("calibrated", *measure_pair(rgb, thermal, {"calm": "0-14", "stressed": "18-28"}))
    print_row("model", *measure_pair(rgb, thermal, {"model": str(directory / "model.mien")}))
    print_row("baseline, Viola-Jones", *measure_pair(rgb, thermal, {}, detector="viola-jones"))
    seconds = measure_min_seconds(partial(run_reference_implementation, rgb, thermal, 30), 1)
    print_row("reference implementation, one run", f"{30 / seconds:.1f}", "")


def measure_memory(inputs):
    (rgb, thermal, _), directory = write_pair(inputs), inputs.scratch_directory
    print_header("640x480 pair at 30 fps", "peak MB of `mien stress`")
    for repeat_count in (1, 10):
        pair = [repeat_clip(x, x.with_stem(f"long-{x.stem}"), repeat_count) for x in (rgb, thermal)]
        process = run_process(MIEN, "stress", *pair, "--csv", directory / "rows.csv")
        print_row(f"{30 * repeat_count} s", f"{process.peak_mb:.0f}")


def measure_first_job(inputs):
    """The service's CPU time for the first stress jobs of a worker, as the median of three."""
    directory, simulation, runs = inputs.scratch_directory, Simulation(seconds=10), []
    files = {
        "rgb": simulation.write_rgb(directory / "rgb.mp4"),
        "thermal": simulation.write_false_colour(directory / "thermal.mp4", draw_scene()),
    }

    def time_job(server):
        initial_seconds = get_cpu_seconds(*server.list_processes())
        assert server.run("/v1/stress", files)["status"] == "succeeded"
        return get_cpu_seconds(*server.list_processes()) - initial_seconds

    for _ in range(3):
        with run_server(directory, workers=1) as server:
            server.run("/v1/emotion", {"video": files["rgb"]})
            runs.append([time_job(server) for _ in range(3)])
    print_header("CPU-seconds for a pair of 10 s: first job", "second", "third")
    print_row(*(f"{seconds:.2f}" for seconds in np.median(runs, axis=0)))


TABLES = [measure_formats, measure_methods, measure_memory, measure_first_job]
