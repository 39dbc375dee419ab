"""Accuracy measures that tests assert on and benchmarks report."""

import csv
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from mien.core.context import Context
from mien.core.settings import LibrarySettings
from mien.emotion.pipeline import run_emotion
from mien.emotion.schema import EmotionOptions, EmotionResult


class DetectionCounts(NamedTuple):
    """A clip's result, and face counts summed over its frames."""

    result: EmotionResult
    reference_count: int
    matched_count: int
    detected_count: int


def compute_recalls(true_labels, predicted_labels):
    """Return the recall of each class, indexed by integer label."""
    return np.bincount(true_labels, predicted_labels == true_labels) / np.bincount(true_labels)


def compute_calibration_error(true_labels, scores, bin_count=15):
    """Return the expected calibration error of `scores` (n, classes), over equal-width bins."""
    confidence = scores.max(axis=1)
    errors = (scores.argmax(axis=1) == true_labels) - confidence
    bin_indices = (confidence * bin_count).astype(int).clip(0, bin_count - 1)
    return np.abs(np.bincount(bin_indices, errors)).sum() / len(true_labels)


def list_clips(directory):
    return sorted(path for path in directory.iterdir() if path.suffix != ".csv")


def read_reference_boxes(directory):
    """Return the `[x, y, width, height]` boxes of boxes.csv, keyed by video name and frame."""
    boxes = defaultdict(list)
    with (directory / "boxes.csv").open() as file:
        for row in csv.DictReader(file):
            box = [int(row[key]) for key in ("x", "y", "width", "height")]
            boxes[row["video"], int(row["frame"])].append(box)
    return boxes


def is_same_face(reference_box, detected_box):
    """Match when the centres are within half the reference width, regardless of box shape."""
    (x, y, w, h), (other_x, other_y, other_w, other_h) = reference_box, detected_box
    offset = complex(x + w / 2 - other_x - other_w / 2, y + h / 2 - other_y - other_h / 2)
    return abs(offset) < w / 2


def count_detections(clip, reference_boxes, detector):
    """Analyse `clip` with `detector` and match its faces against `reference_boxes`."""
    rows = []
    context = Context(LibrarySettings(detector=detector), emit_row=rows.append)
    result = run_emotion(clip, EmotionOptions(), context)
    reference_count = matched_count = detected_count = 0
    for row in rows:
        boxes = reference_boxes.get((clip.name, row.frame), [])
        reference_count += len(boxes)
        matched_count += sum(any(is_same_face(box, f.box) for f in row.faces) for box in boxes)
        detected_count += len(row.faces)
    return DetectionCounts(result, reference_count, matched_count, detected_count)
