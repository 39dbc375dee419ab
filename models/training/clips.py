"""The tracked faces of labelled clips, cached so that a fit can be repeated quickly."""

import csv
import pickle
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from mien.core.settings import LibrarySettings
from mien.emotion.evidence import compute_frame_weight
from mien.emotion.schema import EMOTIONS
from mien.emotion.scoring import score_face
from mien.emotion.speech import SpeechMeter, SpeechStatistics
from mien.faces import Face, FaceTracker, load_detector
from mien.faces.analyzers import FaceMeasurements
from mien.io.video import VideoReader
from mien.networks.face import FACE_NETWORK_NAME

type TimedFaces = list[tuple[float, Face]]


class LabelledClip(NamedTuple):
    path: Path
    label_index: int
    subject: str


def read_clips(manifest: Path) -> list[LabelledClip]:
    """Read a CSV file with the columns `video`, `label` (one of `EMOTIONS`) and `subject`."""
    with manifest.open(newline="") as file:
        return [
            LabelledClip(
                manifest.parent / row["video"], EMOTIONS.index(row["label"]), row["subject"]
            )
            for row in csv.DictReader(file)
        ]


def track_main_face(path: Path, cache_directory: Path) -> TimedFaces:
    """Return the time and the face of each frame of the clip's most prominent track."""
    cache_file = cache_directory / FACE_NETWORK_NAME / f"{path.name}.pickle"
    if not cache_file.exists():
        settings, tracks = LibrarySettings(), defaultdict(list)
        tracker = FaceTracker(load_detector(settings))
        with VideoReader(path, settings) as video:
            for frame in video.iter_frames():
                for face in tracker.track_frame(frame):
                    tracks[face.track].append((frame.time, face))
        main = max(tracks.values(), key=lambda faces: sum(face.roi.size for _, face in faces))
        cache_file.parent.mkdir(parents=True, exist_ok=True)
        cache_file.write_bytes(pickle.dumps(main))
    faces: TimedFaces = pickle.loads(cache_file.read_bytes())
    return faces


def measure_speech(faces: TimedFaces) -> SpeechStatistics:
    """Return the statistics that a session collects for a track of `faces`."""
    meter, statistics = SpeechMeter(), SpeechStatistics()
    for time, face in faces:
        measurements = FaceMeasurements(face)
        weight = compute_frame_weight(measurements.quality.value)
        statistics.add_sample(meter.measure_face(time, measurements), score_face(face), weight)
    return statistics
