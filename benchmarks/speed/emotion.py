"""Speed and memory of emotion analysis, against MediaPipe and the decode-only baseline."""

from functools import partial
from itertools import cycle, islice
from statistics import median

import cv2
import numpy as np

from benchmarks.common import (
    MIEN,
    create_context,
    decode_all_frames,
    measure_interleaved,
    measure_min_seconds,
    print_header,
    print_row,
    run_mediapipe,
    run_process,
)
from benchmarks.inputs import SIZES, read_bgr_frames
from mien import EMOTIONS
from mien.emotion.pipeline import analyze_emotion, run_emotion
from mien.emotion.schema import EmotionOptions
from mien.exports import EmotionExporter

MESH_CHANNELS = "landmarks,blendshapes,action_units,gaze"
PEER_ROUND_COUNT = 5


def create_analysis_workload(clip, outputs=None, **options):
    options = EmotionOptions(annotate=bool(outputs), **options)
    return partial(run_emotion, clip, options, create_context("auto", output_directory=outputs))


def measure_mediapipe(inputs):
    clip, output = inputs.get_scaled_clip("360p"), inputs.scratch_directory / "timing.npz"
    cases = {
        "360p": (clip, 1, ("", MESH_CHANNELS)),
        "720p, eight excerpts of that clip": (inputs.get_tiled_clip(), 8, ("",)),
    }
    columns = "channels", "Mien", "MediaPipe", "ratio", "Mien's faces", "MediaPipe's"
    print_header("frames per CPU-second", *columns)
    for name, (clip, face_count, channel_sets) in cases.items():
        rows, rounds = analyze_emotion(clip).frames, []
        workloads = [create_analysis_workload(clip, channels=names) for names in channel_sets]
        for _ in range(PEER_ROUND_COUNT):
            run_mediapipe(inputs.data_directory, output, "timing", clip, face_count, len(rows))
            timing = dict(np.load(output))
            rates = [len(rows) / measure_min_seconds(workload, 1) for workload in workloads]
            rounds.append([1 / timing["seconds"], *rates])
        peer_rates, *own_rates = np.transpose(rounds)
        face_counts = f"{np.mean([len(row.faces) for row in rows]):.2f}", f"{timing['faces']:.2f}"
        for channels, rates in zip(channel_sets, own_rates, strict=True):
            cells = f"{median(rates):.0f}", f"{median(peer_rates):.0f}"
            ratio = f"{median(rates / peer_rates):.1f}"
            print_row(name, channels or "default", *cells, ratio, *face_counts)


def print_throughput(cases, repeat_count=3):
    print_header("frames per CPU-second", "decoding", "Mien", "CPU over decoding")
    for name, (clip, options) in cases.items():
        frame_count = decode_all_frames(clip)
        decode_seconds, seconds = measure_interleaved(
            [partial(decode_all_frames, clip), create_analysis_workload(clip, **options)],
            repeat_count,
        )
        rates = (f"{frame_count / duration:.0f}" for duration in (decode_seconds, seconds))
        print_row(name, *rates, f"{seconds / decode_seconds:.2f}")


def measure_throughput(inputs):
    def get_clip(name, convert, frame_count):
        images = islice(read_bgr_frames(inputs.source_clip), frame_count)
        return inputs.get_encoded_clip(name, map(convert, images))

    def crop_curtain(image):
        """The left fifth of the default clip has no face."""
        return cv2.resize(image[:, : image.shape[1] // 5], SIZES["1080p"])

    vga = get_clip("vga", lambda image: cv2.resize(image, (854, 480))[:, 107:-107], None)
    short_faceless, faceless = (
        get_clip("faceless", crop_curtain, 150),
        get_clip("curtain", crop_curtain, None),
    )
    print_throughput(
        {
            "360p, 2 s": (inputs.get_scaled_clip("360p", 50), {}),
            "360p": (inputs.get_scaled_clip("360p"), {}),
            "720p, 10 s": (inputs.get_scaled_clip("720p", 250), {}),
            "1080p, 6 s": (inputs.get_scaled_clip("1080p", 150), {}),
            "1080p": (inputs.get_scaled_clip("1080p"), {}),
            "1080p, no face, 6 s": (short_faceless, {}),
            "1080p, no face": (faceless, {}),
            "4K, 2 s": (inputs.get_scaled_clip("4K", 50), {}),
            "720p busy scene, no face, 10 s": (inputs.get_crowd_clip(0), {}),
            "640x480": (vga, {}),
            "640x480, `pulse`": (vga, {"channels": "pulse"}),
        }
    )


def measure_length(inputs):
    clip = inputs.get_scaled_clip("360p")
    long_clip = inputs.get_looped_clip(clip, 30_000 // decode_all_frames(clip) + 1)
    print_throughput({"360p, 20 min": (long_clip, {})}, repeat_count=1)


def measure_memory(inputs):
    clip = inputs.get_scaled_clip("1080p", 150)
    print_header("1080p", "peak MB of `mien emotion`")
    for name, path in (("6 s", clip), ("60 s", inputs.get_looped_clip(clip, 10))):
        print_row(name, f"{run_process(MIEN, 'emotion', path).peak_mb:.0f}")


def measure_exports(inputs):
    clip = inputs.get_scaled_clip("360p")
    result = analyze_emotion(clip).model_dump(mode="json")
    rows = result["frames"]
    hour_of_rows = [row | {"time": n / 30} for n, row in zip(range(108_000), cycle(rows))]
    exporter = EmotionExporter()
    cases = {
        "CSV of an hour": lambda: sum(map(len, exporter.iter_csv(hour_of_rows, "a", EMOTIONS))),
        "plot of an hour": lambda: exporter.write_plot(
            result | {"duration": 3600}, hour_of_rows, inputs.scratch_directory / "a.png", "png"
        ),
        "analysis with the annotated MP4": create_analysis_workload(clip, inputs.scratch_directory),
    }
    print_header("export", "CPU over the analysis of the same frames")
    analysis_seconds, *durations = measure_interleaved(
        [create_analysis_workload(clip), *cases.values()]
    )
    for name, seconds in zip(cases, durations, strict=True):
        length_ratio = len(rows) / len(hour_of_rows) if "hour" in name else 1
        print_row(name, f"{seconds / analysis_seconds * length_ratio:.1%}")


TABLES = [measure_mediapipe, measure_throughput, measure_length, measure_memory, measure_exports]
