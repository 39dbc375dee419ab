"""The pulse against a contact sensor, inputs that have no pulse, and simulated breathing."""

from dataclasses import replace
from functools import partial
from unittest.mock import patch

import numpy as np

import mien
from benchmarks.common import decode_all_frames, measure_interleaved, print_header, print_row
from benchmarks.inputs import read_bgr_frames
from harness.clips import write_clip
from harness.pulse import (
    compute_reference_rates,
    generate_face_frames,
    get_rates,
    simulate_nostril_values,
)
from mien.core.settings import LibrarySettings
from mien.datasets.simulation import Simulation, draw_scene
from mien.faces import load_detector, track_faces
from mien.io.video import VideoReader
from mien.signals import pulse, pulse_spectrum
from mien.signals.breathing import estimate_breathing
from mien.signals.skin import SkinSampler


def list_pulse_clips(inputs):
    return sorted((inputs.data_directory / "pulse").glob("*.mp4"))


def analyze_pulse(clip):
    """Return the main track's windows, and the time of each frame."""
    result = mien.analyze_emotion(clip, channels="pulse")
    windows = next((face.pulse for face in result.faces if face.track == result.main_track), [])
    return windows, [row.time for row in result.frames]


def compute_errors(clip, frame_times, windows):
    return np.abs(get_rates(windows) - compute_reference_rates(clip, frame_times, windows))


def format_errors(errors):
    """Return the mean of the `errors` that are not NaN, and their fraction."""
    reported = errors[np.isfinite(errors)]
    return f"{reported.mean():.1f}" if len(reported) else "", f"{len(reported) / len(errors):.0%}"


def analyze_stress_pulse(clip, directory):
    """As `analyze_pulse`, through a stress analysis with an unrelated, simulated thermal stream."""
    thermal = Simulation(seconds=2).write_npy(directory / "thermal.npy", draw_scene())
    result = mien.analyze_stress(clip, thermal, thermal_fps=9)
    return result.pulse, [row.time for row in result.frames]


def measure_recordings(inputs):
    analyses = [analyze_pulse, partial(analyze_stress_pulse, directory=inputs.scratch_directory)]
    print_header("recording", "emotion: error (bpm)", "reported", "stress: error (bpm)", "reported")
    table = {
        clip.stem: [compute_errors(clip, *analyze(clip)[::-1]) for analyze in analyses]
        for clip in list_pulse_clips(inputs)
    }
    totals = [np.concatenate(column) for column in zip(*table.values(), strict=True)]
    for name, row in (table | {f"all {len(totals[0])} windows": totals}).items():
        print_row(name, *(cell for errors in row for cell in format_errors(errors)))


def extract_samples(clip):
    """Return each frame's time, and the times and skin samples of the frames with a face."""
    settings, sampler = LibrarySettings(), SkinSampler()
    frame_times, times, samples = [], [], []
    with VideoReader(clip, settings) as video:
        for frame, faces in track_faces(video.iter_frames(), load_detector(settings)):
            frame_times.append(frame.time)
            if faces:
                times.append(frame.time)
                samples.append(sampler.sample_frame(frame, faces[0].landmarks))
    return frame_times, np.array(times), np.array(samples)


def measure_sensitivity(inputs):
    recordings = {clip: extract_samples(clip) for clip in list_pulse_clips(inputs)}

    def print_variant(name, select_frames=lambda count: slice(None)):
        errors = []
        for clip, (frame_times, times, samples) in recordings.items():
            selection = select_frames(len(times))
            windows = pulse.estimate_pulse(times[selection], samples[selection])
            errors.append(compute_errors(clip, frame_times, windows))
        print_row(name, *format_errors(np.concatenate(errors)))

    generator = np.random.default_rng(0)
    print_header("variant", "mean error (bpm)", "reported")
    print_variant("defaults")
    print_variant("10 fps", lambda count: slice(None, None, 3))
    print_variant("half the frames, at random", lambda count: generator.random(count) < 0.5)
    band = pulse_spectrum.PULSE_BAND
    for factor in (0.5, 2):
        for name in ("change_bpm", "taper_exponent", "high_pass_bpm"):
            variant = replace(band, **{name: factor * getattr(band, name)})
            with (
                patch.object(pulse, "PULSE_BAND", variant),
                patch.object(pulse_spectrum, "PULSE_BAND", variant),
            ):
                print_variant(f"{name} x {factor}")
        with patch.object(
            pulse_spectrum, "_DIAGONAL_LOADING", factor * pulse_spectrum._DIAGONAL_LOADING
        ):
            print_variant(f"diagonal loading x {factor}")


def generate_noisy_stills(clip, noise_deviation, frame_count):
    still = next(read_bgr_frames(clip))
    generator = np.random.default_rng(0)
    noise = generator.normal(0, noise_deviation, 3 * still.size).astype(np.float32)
    for offset in generator.integers(2 * still.size, size=frame_count):
        noisy = still + noise[offset:][: still.size].reshape(still.shape)
        yield noisy.clip(0, 255).astype(np.uint8)


def measure_nulls(inputs):
    def print_case(name, frames, **encoder_options):
        options = {"preset": "veryfast", **encoder_options}
        clip = write_clip(inputs.scratch_directory / "null.mp4", frames, 30, options=options)
        windows, _ = analyze_pulse(clip)
        confidence = max((window.confidence for window in windows), default=0)
        print_row(name, len(windows), np.isfinite(get_rates(windows)).sum(), f"{confidence:.2f}")

    print_header("input", "windows", "reported", "highest confidence")
    encodings = [(2, 23, 250), (4, 23, 30), (6, 28, 12), (3, 33, 24)]
    for clip, (deviation, crf, interval) in zip(list_pulse_clips(inputs), encodings, strict=False):
        print_case(
            f"still of {clip.stem}, noise {deviation}, CRF {crf}, key frame interval {interval}",
            generate_noisy_stills(clip, deviation, 600),
            crf=str(crf),
            g=str(interval),
        )
    for effects in (
        {"flicker": 0.005},
        {"flicker": 0.05},
        {"sway": 1},
        {"sway": 15},
        {"pulse": 0.01, "is_grey": True},
    ):
        print_case(f"portrait, {effects}", generate_face_frames(np.arange(600) / 30, **effects))


def measure_breathing(inputs):
    print_header("simulated rate", "largest error", "reported")
    times = np.arange(9 * 60) / 9
    for bpm in (8, 9.1, 12, 15.6, 20, 24.4, 30, 0):
        rates = np.concatenate(
            [
                get_rates(estimate_breathing(times, simulate_nostril_values(times, bpm, seed)))
                for seed in range(20)
            ]
        )
        errors = np.abs(rates[np.isfinite(rates)] - bpm)
        largest_error = f"{errors.max():.2f}" if len(errors) else ""
        print_row(bpm or "none", largest_error, f"{len(errors) / len(rates):.0%}")


def measure_cost(inputs):
    clip = list_pulse_clips(inputs)[0]
    seconds = measure_interleaved(
        [
            lambda: decode_all_frames(clip),
            lambda: mien.analyze_emotion(clip),
            lambda: mien.analyze_emotion(clip, channels="pulse"),
        ]
    )
    frame_count = decode_all_frames(clip)
    print_header("workload", "CPU per frame (ms)", "times decoding")
    for name, duration in zip(("decoding", "emotion", "with pulse"), seconds, strict=True):
        print_row(name, f"{1000 * duration / frame_count:.2f}", f"{duration / seconds[0]:.1f}")


TABLES = [measure_recordings, measure_sensitivity, measure_nulls, measure_breathing, measure_cost]
