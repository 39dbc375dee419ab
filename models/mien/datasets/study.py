"""A simulated emotion study: the sample portrait smiles at a joke, and not at the news."""

import csv
import math
from pathlib import Path

import cv2
import numpy as np

from mien.datasets.sample import FACE_CENTRE, draw_smile, load_portrait
from mien.io.video import VideoWriter

_FPS = 10
_SIZE = (320, 240)
_EVENT_SECONDS = 3
_BASELINE_SECONDS = 1
_SMILE_STEP_COUNT = 10
_RISE_SECONDS = 0.6


def write_emotion_study(directory: Path, subject_count: int = 12) -> Path:
    """Write one video per subject and a manifest to `directory`, and return the manifest's path.

    The order of the two stimuli alternates, and the group `familiar` smiles less than `naive`.
    """
    directory.mkdir(parents=True, exist_ok=True)
    photo = load_portrait()
    smiles = [draw_smile(photo, step / _SMILE_STEP_COUNT) for step in range(_SMILE_STEP_COUNT + 1)]
    generator = np.random.default_rng(0)
    records: list[tuple[object, ...]] = [("video", "subject", "group", "event", "start", "end")]
    for index in range(subject_count):
        subject, group = f"{index + 1:03}", ("naive", "familiar")[index % 2]
        stimuli = ("joke", "news") if index % 4 < 2 else ("news", "joke")
        onsets = {name: _BASELINE_SECONDS + i * _EVENT_SECONDS for i, name in enumerate(stimuli)}
        cells = (f"p{subject}.mp4", subject, group)
        records.append((*cells, "baseline", 0, _BASELINE_SECONDS))
        records += [(*cells, name, onset, onset + _EVENT_SECONDS) for name, onset in onsets.items()]
        amplitude = generator.uniform(0.7, 1) * (1 if group == "naive" else 0.5)
        start, end = onsets["joke"] + generator.uniform(0.1, 0.8), onsets["joke"] + _EVENT_SECONDS
        with VideoWriter(directory / cells[0], _SIZE) as writer:
            for time in np.arange((_BASELINE_SECONDS + 2 * _EVENT_SECONDS) * _FPS) / _FPS:
                smile = amplitude * np.clip(min(time - start, end - time) / _RISE_SECONDS, 0, 1)
                warp = cv2.getRotationMatrix2D(FACE_CENTRE, 3 * math.sin(time + index), 0.55)
                warp[:, 2] += np.array(_SIZE) * (0.5, 0.45) - FACE_CENTRE
                image = smiles[round(_SMILE_STEP_COUNT * smile)]
                writer.write(cv2.warpAffine(image, warp, _SIZE, borderValue=(36, 26, 24)), time)
    manifest = directory / "manifest.csv"
    with manifest.open("w", newline="") as file:
        csv.writer(file).writerows(records)
    return manifest
