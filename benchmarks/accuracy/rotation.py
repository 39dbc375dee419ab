"""Automatic rotation on real recordings: how often it is right, and its CPU cost.

Each upright recording is presented in all four rotations.
"""

import time
from collections import Counter

import cv2

from benchmarks.common import print_header, print_row
from mien.core.settings import LibrarySettings
from mien.datasets.sample import load_portrait
from mien.faces import load_detector, track_faces
from mien.faces.rotation import RotationCorrector
from mien.io.video import Frame, VideoReader
from mien.io.video.suffixes import find_media_files

DIRECTORIES = ("acted", "actions", "faces", "people", "cases/faces")
MAX_FILES_PER_DIRECTORY = 20
SECONDS_PER_FILE = 4


def count_outcomes(data_directory, detector):
    """Count `correct`, `missed` and `wrong`, for upright and for rotated input."""
    outcomes = Counter()
    for directory in DIRECTORIES:
        paths = find_media_files(data_directory / directory)
        for path in paths[:: len(paths) // MAX_FILES_PER_DIRECTORY + 1]:
            with VideoReader(path, LibrarySettings()) as video:
                frames = list(video.iter_frames(end=SECONDS_PER_FILE, sample_fps=4))
            for degrees in (0, 90, 180, 270):
                corrector, applied = RotationCorrector("auto", detector, []), set()
                for frame in frames:
                    corrector.rotate_frame(frame.rotate(degrees))
                    applied.add(corrector.rotation.degrees)
                expected = -degrees % 360
                outcome = "correct" if corrector.rotation.degrees == expected else "missed"
                outcome = "wrong" if applied - {0, expected} else outcome
                outcomes["rotated" if degrees else "upright", outcome] += 1
                if outcome != "correct":
                    print(f"{directory}/{path.name} at {degrees}: {outcome}")
    return outcomes


def compute_relative_cost(detector, image, seconds=30, fps=30):
    """Return the CPU time of the correction over that of tracking, for a panning `image`."""
    frames = [
        Frame.from_array(image[:, index % 40 : index % 40 + 640], index, index / fps)
        for index in range(40)
    ]
    correction_seconds, corrector = 0.0, RotationCorrector("auto", detector, [])

    def iter_frames():
        nonlocal correction_seconds
        for index in range(seconds * fps):
            frame = frames[abs(index % 78 - 39)]
            frame.index, frame.time = index, index / fps
            start = time.process_time()
            corrector.rotate_frame(frame)
            correction_seconds += time.process_time() - start
            yield frame

    start = time.process_time()
    for _ in track_faces(iter_frames(), detector):
        pass
    return correction_seconds / (time.process_time() - start - correction_seconds)


def measure_outcomes(inputs):
    outcomes = count_outcomes(inputs.data_directory, load_detector(LibrarySettings()))
    print_header("input", "outcome", "recordings")
    for key, count in sorted(outcomes.items()):
        print_row(*key, count)


def measure_cost(inputs):
    detector, portrait = load_detector(LibrarySettings()), load_portrait()[..., ::-1]
    print_header("video", "CPU over tracking")
    for name, image in (("upright", portrait), ("faceless", portrait[330:])):
        print_row(name, f"{compute_relative_cost(detector, cv2.resize(image, (680, 480))):.1%}")


TABLES = [measure_outcomes, measure_cost]
