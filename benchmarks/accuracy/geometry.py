"""Landmarks, head pose, blendshapes and blinks against MediaPipe, and the pose's stability."""

import hashlib
from itertools import islice

import cv2
import numpy as np
from scipy.signal import find_peaks

from benchmarks.common import (
    PEERS_DIRECTORY,
    print_header,
    print_row,
    run_mediapipe,
)
from benchmarks.inputs import read_bgr_frames
from harness.clips import draw_face, make_blank_image
from mien import EmotionSession
from mien.core.context import Context
from mien.core.mesh import BLENDSHAPES
from mien.core.settings import LibrarySettings
from mien.emotion.pipeline import run_emotion
from mien.emotion.schema import EmotionOptions
from mien.faces.analyzers import RigidFit, estimate_head_pose

# Read on import, before the runner selects YuNet for the other tables.
SETTINGS = LibrarySettings()
BLENDSHAPE_GROUPS = ("mouthSmile", "jawOpen", "eyeBlink", "browDown", "browInnerUp", "browOuterUp")
BLINK_TOLERANCE_SECONDS = 0.2
# MediaPipe's transformation matrix has y up and z toward the camera.
AXIS_FLIP = np.diag([1, -1, -1])


def load_mediapipe_outputs(inputs, mode, paths):
    """Return the arrays of mediapipe_peer.py for `paths`. They are cached beside the peer."""
    digest = hashlib.sha256(repr([(path.name, path.stat().st_size) for path in paths]).encode())
    cache = PEERS_DIRECTORY / "mediapipe" / f"{digest.hexdigest()[:16]}.npz"
    if not cache.exists():
        run_mediapipe(inputs.data_directory, cache, mode, *paths)
    with np.load(cache) as arrays:
        return dict(arrays)


def average_blendshapes(blendshapes, prefix):
    return blendshapes[:, [name.startswith(prefix) for name in BLENDSHAPES]].mean(axis=1)


def find_matching_face(path, reference):
    """Return Mien's face whose box contains the centre of the `reference` landmarks, or None."""
    session = EmotionSession(Context(SETTINGS), channels="landmarks,blendshapes")
    centre_x, centre_y, _ = reference.mean(axis=0)
    for face in session.process(cv2.imread(path, cv2.IMREAD_COLOR_RGB), 0).faces:
        x, y, width, height = face.box
        if x <= centre_x <= x + width and y <= centre_y <= y + height:
            return face
    return None


def measure_fairface(inputs):
    if inputs.fairface is None:
        print("Skipped: pass --fairface.")
        return
    paths = sorted(inputs.fairface.glob("*.jpg"))[: inputs.image_count]
    peer = load_mediapipe_outputs(inputs, "images", paths)
    matches = [
        find_matching_face(paths[index], landmarks)
        for index, landmarks in zip(peer["indices"], peer["landmarks"], strict=True)
    ]
    faces = [face for face in matches if face]
    peer = {name: array[[bool(face) for face in matches]] for name, array in peer.items()}
    print_header("measure", "value")
    print_row(
        "images; handled by MediaPipe; by both", f"{len(paths)}; {len(matches)}; {len(faces)}"
    )

    expected = peer["landmarks"][..., :2]
    distances = np.linalg.norm(np.array([f.landmarks for f in faces])[..., :2] - expected, axis=2)
    errors = distances.mean(axis=1) / np.linalg.norm(expected[:, 33] - expected[:, 263], axis=1)
    print_row("landmark error, of the eye-corner distance: mean; median",
              f"{errors.mean():.2%}; {np.median(errors):.2%}")  # fmt: skip

    poses = np.array([(face.head_pose.yaw, face.head_pose.pitch) for face in faces])
    rotations = AXIS_FLIP @ peer["transforms"][:, :3, :3] @ AXIS_FLIP
    for name, angles in {
        "the same fit of its landmarks": list(map(estimate_head_pose, peer["landmarks"])),
        "its perspective transform": [RigidFit(matrix, 1, 0).angles for matrix in rotations],
    }.items():
        yaw, pitch = np.abs(poses - np.array(angles)[:, :2]).mean(axis=0)
        print_row(f"yaw; pitch in degrees, against {name}", f"{yaw:.2f}; {pitch:.2f}")

    blendshapes = np.array([list(face.blendshapes.values()) for face in faces])
    for prefix in BLENDSHAPE_GROUPS:
        pair = [average_blendshapes(array, prefix) for array in (blendshapes, peer["blendshapes"])]
        print_row(f"correlation of {prefix}", f"{np.corrcoef(pair)[0, 1]:.3f}")
    for flag in ("pose", "occluded", "dark", "blurred"):
        print_row(f"flagged {flag}", f"{np.mean([flag in f.quality_flags for f in faces]):.1%}")


def measure_still_pose(inputs):
    """One frame, repeated for 3 s with simulated Gaussian sensor noise."""
    images = {
        "sample portrait": draw_face(make_blank_image(), 160, 120, side=110),
        inputs.source_clip.name: next(islice(read_bgr_frames(inputs.source_clip), 160, None)),
    }
    rng = np.random.default_rng(0)
    print_header("image", "noise in grey levels", "SD of yaw, pitch, roll in degrees", "range")
    for name, image in images.items():
        for noise in (2, 5):
            session, poses = EmotionSession(Context(SETTINGS)), []
            for index in range(90):
                offsets = noise * rng.standard_normal((*image.shape[:2], 1), np.float32)
                noisy = (image[..., ::-1] + offsets).round().clip(0, 255).astype(np.uint8)
                (face,) = session.process(noisy, index / 30).faces
                poses.append(list(face.head_pose.model_dump().values()))
            statistics = np.std(poses, axis=0), np.ptp(poses, axis=0)
            print_row(name, noise, *(", ".join(f"{x:.2f}" for x in row) for row in statistics))


def count_matches(times, other_times):
    return sum(np.isclose(other_times, time, 0, BLINK_TOLERANCE_SECONDS).any() for time in times)


def measure_blinks(inputs):
    """The reference is model-labelled: peaks in MediaPipe's `eyeBlink` that last under 0.5 s."""
    clips = [inputs.source_clip, *sorted((inputs.data_directory / "pulse").glob("*.mp4"))[:3]]
    print_header("clip", "MediaPipe's blinks", "of those, found", "others reported")
    for clip in clips:
        peer, rows = load_mediapipe_outputs(inputs, "video", [clip]), []
        result = run_emotion(clip, EmotionOptions(), Context(SETTINGS, rows.append))
        times, frame_rate = np.array([row.time for row in rows]), len(rows) / result.duration
        closure = average_blendshapes(peer["blendshapes"], "eyeBlink")
        peaks, _ = find_peaks(closure, prominence=0.2, wlen=frame_rate, width=(0, frame_rate / 2))
        expected = times[peer["indices"][peaks]]
        blinks = [time for track in result.faces for time in track.blinks or []]
        other_count = len(blinks) - count_matches(blinks, expected)
        print_row(clip.name, len(expected), count_matches(expected, blinks), other_count)


TABLES = [measure_fairface, measure_still_pose, measure_blinks]
