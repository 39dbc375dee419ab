"""Trained emotion models: crop stability, action accuracy, and robustness to re-encoding."""

import csv
from dataclasses import replace
from fractions import Fraction

import cv2
import numpy as np

from benchmarks.common import create_context, print_header, print_row
from benchmarks.inputs import read_bgr_frames
from benchmarks.speed.trained import MODES, train_model
from harness.clips import write_clip
from harness.labelled_clips import write_talker
from mien import analyze_emotion
from mien.core.context import Context
from mien.emotion.pipeline import run_emotion
from mien.emotion.schema import EmotionOptions
from mien.emotion.training.dataset import Clip
from mien.emotion.training.schema import EmotionTrainingOptions
from mien.emotion.training.trainer import evaluate_emotion


def measure_steadiness(inputs):
    print_header(
        "MHH counts per frame, simulated", "swaying and rolling", "talking too", "at mouth"
    )
    clips = [
        write_talker(inputs.scratch_directory / f"{a}.mp4", a, seconds=3) for a in (None, "talking")
    ]
    for name, detector in (("YuNet", inputs.yunet), ("Viola-Jones", "viola-jones")):
        results = (
            run_emotion(c, EmotionOptions(features=True), create_context(detector)) for c in clips
        )
        still, talking = (np.sum(r.features.mhh, axis=0) / r.frames_scored for r in results)
        mouth = talking[140:, 50:150].sum() / talking.sum()
        print_row(name, f"{still.sum():.1f}", f"{talking.sum():.0f}", f"{mouth:.0%}")


def read_action_clips(directory):
    with (directory / "manifest.csv").open() as file:
        rows = list(csv.DictReader(file))
    return [
        Clip(directory.resolve() / r["video"], r["video"], r["label"], r["subject"]) for r in rows
    ]


def write_manifest(clips, directory):
    with (directory / "manifest.csv").open("w") as file:
        rows = ((clip.path, clip.label, clip.subject) for clip in clips)
        csv.writer(file).writerows([("video", "label", "subject"), *rows])
    return directory / "manifest.csv"


def measure_actions(inputs):
    clips, rng = read_action_clips(inputs.data_directory / "actions"), np.random.default_rng(0)
    print_header(
        "mean recall", "unseen people", "seen people", "LBP_MCF", "MHH_EOH", "joined",
        "shuffled labels, mean of 5",
    )  # fmt: skip
    for name, mode in MODES.items():
        options, reports = EmotionTrainingOptions(region="frame", **mode), []
        for repetition in range(6):
            label_sources = rng.permutation(clips) if repetition else clips
            shuffled = [
                replace(a, label=b.label) for a, b in zip(clips, label_sources, strict=True)
            ]
            manifest = write_manifest(shuffled, inputs.scratch_directory)
            reports.append(evaluate_emotion(manifest, options, Context()))
        unseen = reports[0].unseen_people
        recalls = [
            t.mean_recall for t in (unseen, reports[0].seen_people, *unseen.compared.values())
        ]
        recalls.append(np.mean([report.mean_recall for report in reports[1:]]))
        print_row(name, *(f"{recall:.2f}" for recall in recalls))


def reencode_clip(clip, target, fps, scale, lossless):
    """Re-encode a 25 fps clip at `fps` and `scale`, dropping or repeating frames as FFmpeg does."""
    frames = list(read_bgr_frames(clip))
    output_indices = np.round(np.arange(len(frames)) * fps / 25 + 1e-9)
    interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    resampled = (
        frames[output_indices.searchsorted(output_index, "right") - 1]
        for output_index in range(int(output_indices[-1]) + 1)
    )
    scaled = (
        cv2.resize(frame, None, fx=scale, fy=scale, interpolation=interpolation)
        for frame in resampled
    )
    codec = ("ffv1", "gray") if lossless else ("libx264", "yuv420p")
    options = {} if lossless else {"preset": "veryfast", "crf": "18"}
    return write_clip(target, scaled, Fraction(fps), *codec, options=options)


def measure_resaved(inputs):
    clips, directory = (
        read_action_clips(inputs.data_directory / "actions"),
        inputs.scratch_directory,
    )
    people = sorted({clip.subject for clip in clips})
    variants = {"25 fps": (25, 1), "50": (50, 1), "30": (30, 1), "15": (15, 1), "12.5": (12.5, 1)}
    variants |= {"3 x size": (25, 3), "half size": (25, 0.5)}
    calibration = {}
    print_header("accuracy, unseen people", *variants)
    for name, mode in MODES.items():
        models = {}
        for fold in range(3):
            manifest = write_manifest(
                [c for c in clips if c.subject not in people[fold::3]], directory
            )
            model, _ = train_model(manifest, directory / f"fold{fold}", region="frame", **mode)
            models |= dict.fromkeys(people[fold::3], model)
        for lossless in (True, False):
            accuracies = []
            for variant in variants.values():
                copies = (
                    reencode_clip(c.path, directory / "again.mkv", *variant, lossless)
                    for c in clips
                )
                is_correct = [
                    analyze_emotion(copy, model=models[clip.subject]).label == clip.label
                    for clip, copy in zip(clips, copies, strict=True)
                ]
                accuracies.append(f"{np.mean(is_correct):.2f}")
            print_row(f"{name}, {'lossless' if lossless else 'H.264'}", *accuracies)
        results = [(c.label, analyze_emotion(c.path, model=models[c.subject])) for c in clips]
        calibration[f"{name}, clips"] = [(label, r.scores) for label, r in results]
        calibration[f"{name}, frames"] = [
            (label, row.faces[0].scores) for label, r in results for row in r.frames
        ]
    print_header("calibration, unseen people", "mean top score", "accuracy")
    for name, scored in calibration.items():
        mean_top_score = np.mean([max(scores.values()) for _, scores in scored])
        accuracy = np.mean([max(scores, key=scores.get) == label for label, scores in scored])
        print_row(name, f"{mean_top_score:.2f}", f"{accuracy:.2f}")


TABLES = [measure_steadiness, measure_actions, measure_resaved]
