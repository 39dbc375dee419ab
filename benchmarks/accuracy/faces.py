"""Detection and tracking: FairFace by group, the reference faces in boxes.csv, and identities."""

import csv
from collections import defaultdict

import cv2
import numpy as np

from benchmarks.common import create_context, print_header, print_row
from harness.accuracy import count_detections, list_clips, read_reference_boxes
from mien import EmotionSession
from mien.emotion.pipeline import run_emotion
from mien.emotion.schema import EmotionOptions

FAIRFACE_PIXELS, FAIRFACE_MARGIN = 128, 64
# A spreadsheet turned these age ranges into dates in a widely copied version of the labels.
AGE_CORRECTIONS = {"03-Sep": "3-9", "Oct-19": "10-19"}
PERSON_COUNTS = {
    "cases/faces/cuts.mp4": 2,
    "cases/faces/crossing.mp4": 2,
    "cases/faces/occlusion.mp4": 2,
    "cases/faces/looks-down.mp4": 1,
    "people/two-head-poses.mp4": 2,
    "people/walking.mp4": 7,
}


def list_detectors(inputs):
    return {"default": "auto", "YuNet": inputs.yunet, "Viola-Jones": "viola-jones"}


def is_face_found(path, context):
    """Return whether a face is reported in the central half of a FairFace image on a margin."""
    size = FAIRFACE_PIXELS, FAIRFACE_PIXELS
    face = cv2.resize(cv2.imread(path, cv2.IMREAD_COLOR_RGB), size, interpolation=cv2.INTER_AREA)
    image = np.pad(face, [(FAIRFACE_MARGIN, FAIRFACE_MARGIN)] * 2 + [(0, 0)], constant_values=128)
    boxes = [face.box for face in EmotionSession(context).process(image, 0).faces]
    centre = len(image) / 2
    return any(
        max(abs(x + width / 2 - centre), abs(y + height / 2 - centre)) < FAIRFACE_PIXELS / 4
        for x, y, width, height in boxes
    )


def measure_fairface(inputs):
    if inputs.fairface is None:
        print("Pass --fairface DIRECTORY, with fairface_label_val.csv in it or beside it.")
        return
    labels_path = inputs.fairface / "fairface_label_val.csv"
    if not labels_path.exists():
        labels_path = inputs.fairface.parent / labels_path.name
    with labels_path.open() as file:
        rows = [
            row | {"path": inputs.fairface / row["file"].rpartition("/")[2]}
            for row in csv.DictReader(file)
        ]
    context, found_by_group = create_context("auto"), defaultdict(list)
    for row in [row for row in rows if row["path"].exists()][: inputs.image_count]:
        is_found = is_face_found(row["path"], context)
        found_by_group["all", ""].append(is_found)
        for column in ("race", "gender", "age"):
            found_by_group[column, AGE_CORRECTIONS.get(row[column], row[column])].append(is_found)
    print_header("attribute", "group", "images", "found")
    for (column, group), found in sorted(found_by_group.items()):
        print_row(column, group, len(found), f"{np.mean(found):.1%}")


def measure_recall(inputs):
    directory, detectors = inputs.data_directory / "faces", list_detectors(inputs)
    boxes, totals = read_reference_boxes(directory), defaultdict(int)
    print_header("found, not listed, tracks, label", "listed", *detectors)
    for clip in list_clips(directory):
        cells = []
        for detector in detectors.values():
            result, reference_count, matched, detected = count_detections(clip, boxes, detector)
            totals[detector] += np.array([reference_count, matched, detected - matched])
            label = f"{result.label} {result.scores[result.label]:.2f}" if result.label else "null"
            cells.append(f"{matched}, {detected - matched}, {len(result.faces)}, {label}")
        print_row(clip.name, reference_count, *cells)
    cells = [f"{found} ({found / listed:.1%}), {extra}" for listed, found, extra in totals.values()]
    print_row("all", totals["auto"][0], *cells)


def measure_identities(inputs):
    detectors = list_detectors(inputs)
    print_header("frames of each track", "people", *detectors)
    for name, person_count in PERSON_COUNTS.items():
        results = (
            run_emotion(inputs.data_directory / name, EmotionOptions(), create_context(detector))
            for detector in detectors.values()
        )
        print_row(name, person_count, *([t.frames for t in result.faces] for result in results))


TABLES = [measure_fairface, measure_recall, measure_identities]
