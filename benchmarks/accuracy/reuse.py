"""The error from reusing the face network's outputs, beside the network's own jitter."""

from unittest.mock import patch

import numpy as np

from benchmarks.common import print_header, print_row
from mien.core.settings import LibrarySettings
from mien.emotion.scoring import score_face
from mien.faces import alignment, load_detector, track_faces
from mien.faces.analyzers import FaceMeasurements
from mien.io.video import VideoReader

CLIPS = (
    "faces/WolfgangLanger_Pexels.mp4",
    "faces/1001_DFA_HAP_XX.flv",
    "people/two-head-poses.mp4",
)


def track_first_face(path):
    """Return the face of track 0 by frame index, in the first 20 s."""
    settings = LibrarySettings()
    with VideoReader(path, settings) as video:
        tracked = track_faces(video.iter_frames(end=20), load_detector(settings))
        return {frame.index: face for frame, faces in tracked for face in faces if not face.track}


def measure_face(face):
    measurements = FaceMeasurements(face)
    pose, gaze = np.array(measurements.head_pose), np.array(measurements.gaze)
    return score_face(face), pose, gaze, face.blendshapes


def measure_errors(inputs):
    """Each cell is the mean of a frame's largest difference: from reuse, and from jitter.

    Jitter is the difference from the mean of the two adjacent frames, without reuse.
    """
    print_header("clip", "reused", "scores", "pose", "gaze", "blendshapes")
    for name in CLIPS:
        faces = track_first_face(inputs.data_directory / name)
        with patch.object(alignment, "MAX_RESIDUAL", 0):
            reference = track_first_face(inputs.data_directory / name)
        errors, reused = [], []
        for index in faces:
            neighbourhood = [reference.get(index + offset) for offset in (-1, 0, 1)]
            if all(neighbourhood) and index - 1 in faces:
                reused.append(faces[index].blendshapes is faces[index - 1].blendshapes)
                values = zip(*map(measure_face, [faces[index], *neighbourhood]), strict=True)
                errors.append(
                    [
                        (abs(value - exact).max(), abs((before + after) / 2 - exact).max())
                        for value, before, exact, after in values
                    ]
                )
        cells = (f"{error:.3f} / {jitter:.3f}" for error, jitter in np.mean(errors, axis=0))
        print_row(name, f"{np.mean(reused):.0%}", *cells)


TABLES = [measure_errors]
