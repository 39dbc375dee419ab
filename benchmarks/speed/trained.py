"""Trained emotion models: extraction, fitting, serving and training."""

import sys
import time
from functools import partial
from itertools import islice

import cv2
import numpy as np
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
from benchmarks.inputs import read_bgr_frames
from harness.labelled_clips import write_smilers, write_talkers
from mien import SVM2K
from mien.datasets.simulation import write_study
from mien.emotion.pipeline import run_emotion
from mien.emotion.schema import EmotionOptions
from mien.emotion.training.dataset import Clip, Dataset
from mien.emotion.training.extraction import choose_recipe, extract_clips
from mien.emotion.training.schema import EmotionTrainingOptions
from mien.emotion.training.trainer import train_emotion

MODES = {"`--paper`": {"paper": True}, "tuned": {}}


def train_model(data, directory, detector="auto", **options):
    context = create_context(detector, output_directory=directory)
    report = train_emotion(data, EmotionTrainingOptions(**options), context)
    return str(directory / "model.mien"), report


def run_reference_extraction(clip, count):
    cascade = cv2.CascadeClassifier(cv2.data.haarcascades + "haarcascade_frontalface_default.xml")
    for image in islice(read_bgr_frames(clip), count):
        grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        cascade.detectMultiScale(grey)
        np.bincount(local_binary_pattern(grey, 8, 1).astype(np.uint8).ravel(), minlength=256)


def measure_extraction(inputs):
    wide = (
        cv2.resize(image, (1024, 576)) for image in islice(read_bgr_frames(inputs.source_clip), 100)
    )
    frames = (image[:, 152:-152] for image in wide)
    clip = inputs.get_encoded_clip("pal", frames)
    count, dataset = decode_all_frames(clip), Dataset([Clip(clip, "", "", None)], [])
    cv2.setNumThreads(1)
    reference_seconds = measure_min_seconds(partial(run_reference_extraction, clip, 10)) / 10
    print_header(
        "extraction, 720x576, decoding included", "ms per frame", "speed-up over reference"
    )
    print_row(
        "Viola-Jones and scikit-image's LBP on each frame", f"{1000 * reference_seconds:.1f}", 1
    )
    for name, detector in (("default detector", "auto"), ("Viola-Jones", "viola-jones")):
        context = create_context(detector, is_trusted=False)
        cases = {"`features`": partial(run_emotion, clip, EmotionOptions(features=True), context)}
        for case, options in {"training": {}, "`--paper --size 576`": MODES["`--paper`"]}.items():
            options = EmotionTrainingOptions(**options, size=576 if options else None)
            recipe = choose_recipe(dataset, options, context)
            cases[case] = partial(extract_clips, dataset, recipe, context)
        for case, workload in cases.items():
            mien_seconds = measure_min_seconds(workload) / count
            print_row(
                f"{case}, {name}",
                f"{1000 * mien_seconds:.2f}",
                f"{reference_seconds / mien_seconds:.0f}",
            )


def simulate_features(signal, clip_count=7000, class_count=6):
    """Return features shaped like the paper's views; 90 subjects vary more than the classes do."""
    random = np.random.default_rng(0)
    labels, people = np.arange(clip_count) % class_count, np.arange(clip_count) * 90 // clip_count
    latent = random.normal(size=(clip_count, 40)) + random.normal(size=(90, 40))[people]
    latent += signal * random.normal(size=(class_count, 40))[labels]
    features = latent @ random.normal(size=(40, 2688)) / 9
    features += random.normal(size=features.shape)
    np.exp(features / 2, out=features)
    fractions, blocks = (
        features[:, :768].reshape(clip_count, -1, 3),
        features[:, 768:].reshape(clip_count, -1, 24),
    )
    fractions = fractions / fractions.sum(axis=2, keepdims=True)
    blocks = blocks / np.linalg.norm(blocks, axis=2, keepdims=True)
    return np.hstack([fractions.reshape(clip_count, -1), blocks.reshape(clip_count, -1)]), labels


def time_one_fit(signal):
    features, labels = simulate_features(signal)
    SVM2K(768).fit(features[:12], labels[:12])
    started = time.process_time()
    SVM2K(768).fit(features, labels)
    print(time.process_time() - started)


def measure_fit(inputs):
    print_header("one fit, 7,000 simulated clips, 6 classes", "CPU seconds", "peak MB")
    for name, signal in (("classes that overlap", 0.5), ("random labels", 0)):
        code = f"from benchmarks.speed.trained import time_one_fit; time_one_fit({signal})"
        process = run_process(sys.executable, "-c", code)
        print_row(name, f"{float(process.output):.0f}", f"{process.peak_mb:.0f}")


def measure_serving(inputs):
    directory = inputs.scratch_directory
    talkers, smilers = write_talkers(directory / "talkers"), write_smilers(directory / "smilers")
    models = {
        "paper's views": train_model(talkers, directory / "a", paper=True),
        "with the embedding": train_model(smilers, directory / "b"),
        "whole frame": train_model(talkers, directory / "c", paper=True, region="frame"),
    }
    assert models["with the embedding"][1].recipe.network
    clip, context = inputs.get_scaled_clip("720p", 250), create_context("auto")
    decode_seconds, *durations = measure_interleaved(
        [partial(decode_all_frames, clip)]
        + [partial(run_emotion, clip, EmotionOptions(model=x), context) for x, _ in models.values()]
    )
    print_header("720p", "CPU over decoding")
    for name, seconds in zip(models, durations, strict=True):
        print_row(name, f"{seconds / decode_seconds:.2f}")
    clip = inputs.get_scaled_clip("1080p", 150)
    print_header("1080p, peak MB of `mien emotion`", "6 s", "60 s")
    for name, (model, _) in models.items():
        peaks = (
            run_process(MIEN, "emotion", video, "--model", model).peak_mb
            for video in (clip, inputs.get_looped_clip(clip, 10))
        )
        print_row(name, *(f"{peak:.0f}" for peak in peaks))


def measure_training(inputs):
    """Time training on simulated subjects. The first run, with JIT compilation, is omitted."""
    studies = {"emotion": write_talkers, "stress": write_study}
    print_header("`mien train`, seconds", "recordings", "first time", "again, from the cache")
    for kind, write in studies.items():
        data = write(inputs.scratch_directory / kind)
        train = partial(run_process, MIEN, "train", kind, data, "--name", kind)
        runs = [train(MIEN_CACHE_DIR=f"{inputs.scratch_directory}/{cache}") for cache in "xyy"]
        count = len([*(inputs.scratch_directory / kind).rglob("*.mp4")])
        print_row(kind, count, *(f"{run.seconds:.1f}" for run in runs[1:]))


TABLES = [measure_extraction, measure_fit, measure_serving, measure_training]
