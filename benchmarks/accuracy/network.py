"""Accuracy of the shipped network on FER+'s PublicTest: on crops, against `fer`, and in video."""

import cv2
import numpy as np

import mien
from benchmarks.common import create_context, measure_min_seconds, print_header, print_row, run_fer
from harness.accuracy import compute_calibration_error, compute_recalls
from harness.clips import make_blank_image, write_clip
from mien.emotion.pipeline import run_emotion
from mien.emotion.schema import EmotionOptions
from mien.faces.analyzers.pose import fit_rigid_transform
from mien.networks.expression import compute_softmax, convert_fer_crops
from mien.networks.face import FERPLUS_HEAD, run_face_network
from training import ferplus

FER_LABELS = ("neutral", "happy", "surprise", "sad", "angry", "disgust", "fear")
FRAMES_PER_FACE = 4


def generate_video_frames(images):
    """Yield frames of each face drifting at a random size and position, blended into grey."""
    rng = np.random.default_rng(0)
    for face in images:
        scale, (x, y) = rng.uniform(1.5, 3), rng.uniform((110, 90), (210, 150))
        padded = cv2.copyMakeBorder(face, *[8] * 4, cv2.BORDER_REPLICATE)
        weight = cv2.blur(np.pad(np.ones((56, 56), "f4"), 4), (7, 7))
        layer = np.dstack([(padded * weight + 90 * (1 - weight)).astype("u1")] * 3)
        for step in range(FRAMES_PER_FACE):
            warp = np.array([[scale, 0, x + step - 32 * scale], [0, scale, y - 32 * scale]])
            yield cv2.warpAffine(
                layer, warp, (320, 240), make_blank_image(), cv2.INTER_CUBIC, cv2.BORDER_TRANSPARENT
            )


def _score_test_faces(inputs):
    faces = ferplus.load_splits(inputs.fer2013).test
    return faces, mien.score_faces(faces.images)


def measure_ferplus_head(inputs):
    """The network's FER+ head alone, without the calibration for video."""
    faces = ferplus.load_splits(inputs.fer2013).test
    rois = convert_fer_crops(faces.images)
    plain, mirrored = (
        compute_softmax(run_face_network(view).expression_logits[:, FERPLUS_HEAD])
        for view in (rois, rois[..., ::-1])
    )
    print_header("scores", "accuracy", "mean recall")
    for name, scores in (("one pass", plain), ("mean with the mirror image", plain + mirrored)):
        predicted = scores.argmax(axis=1)
        recall = compute_recalls(faces.labels, predicted).mean()
        print_row(name, f"{np.mean(predicted == faces.labels):.2%}", f"{recall:.3f}")


def measure_crops(inputs):
    faces, scores = _score_test_faces(inputs)
    true_labels, predicted = faces.labels, scores.argmax(axis=1)
    seconds = measure_min_seconds(lambda: mien.score_faces(faces.images))
    print_header("faces", "accuracy", "mean recall", "calibration error", "CPU ms per face")
    print_row(
        len(true_labels),
        f"{np.mean(predicted == true_labels):.2%}",
        f"{compute_recalls(true_labels, predicted).mean():.3f}",
        f"{compute_calibration_error(true_labels, scores):.3f}",
        f"{1000 * seconds / len(true_labels):.2f}",
    )
    print_header("true label", *mien.EMOTIONS, "recall")
    for index, label in enumerate(mien.EMOTIONS):
        counts = np.bincount(predicted[true_labels == index], minlength=len(mien.EMOTIONS))
        print_row(label, *counts, f"{counts[index] / counts.sum():.2f}")


def measure_turned(inputs):
    """Recall by the network's own estimate of yaw, for labels with ten faces in each range."""
    faces, scores = _score_test_faces(inputs)
    landmarks = run_face_network(convert_fer_crops(faces.images)).landmarks
    yaws = abs(fit_rigid_transform(landmarks).angles[:, 0])
    masks = {"under 10": yaws < 10, "20 or more": yaws >= 20}
    is_correct = scores.argmax(axis=1) == faces.labels
    counts = [np.bincount(faces.labels[mask], minlength=8) for mask in masks.values()]
    labels = np.flatnonzero(np.min(counts, axis=0) >= 10)
    print_header("yaw, degrees", "faces", "mean recall", *(mien.EMOTIONS[k] for k in labels))
    for name, mask in masks.items():
        recalls = [is_correct[mask & (faces.labels == k)].mean() for k in labels]
        print_row(name, mask.sum(), *(f"{x:.2f}" for x in (np.mean(recalls), *recalls)))


def measure_peer(inputs):
    (faces, scores), directory = _score_test_faces(inputs), inputs.scratch_directory
    is_fer_label = faces.labels < len(FER_LABELS)
    true_labels = faces.labels[is_fer_label]
    np.save(directory / "faces.npy", faces.images[is_fer_label])
    fer_predictions = np.array([FER_LABELS.index(x) for x in run_fer(directory / "faces.npy")[0]])
    print_header(f"seven classes, {len(true_labels)} faces", "accuracy", "mean recall")
    for name, predicted in (
        ("Mien", scores[is_fer_label, :7].argmax(axis=1)),
        ("fer", fer_predictions),
    ):
        print_row(
            name,
            f"{np.mean(predicted == true_labels):.1%}",
            f"{compute_recalls(true_labels, predicted).mean():.2f}",
        )


def measure_video(inputs):
    (faces, scores), directory = _score_test_faces(inputs), inputs.scratch_directory
    options = {"preset": "veryfast", "crf": "28"}
    clip = write_clip(directory / "faces.mp4", generate_video_frames(faces.images), options=options)
    true_labels = np.repeat(faces.labels, FRAMES_PER_FACE)
    is_crop_correct = np.repeat(scores.argmax(axis=1), FRAMES_PER_FACE) == true_labels
    print_header("detector", "frames with a face", "accuracy there", "the same faces as crops")
    for detector in (inputs.yunet, "viola-jones"):
        rows = []
        context = create_context(detector, emit_row=rows.append)
        name = run_emotion(clip, EmotionOptions(), context).detector
        has_face = np.array([bool(row.faces) for row in rows])
        largest_faces = [max(row.faces, key=lambda face: face.box[2]) for row in rows if row.faces]
        is_correct = (
            np.argmax([list(face.scores.values()) for face in largest_faces], axis=1)
            == true_labels[has_face]
        )
        print_row(
            name,
            f"{has_face.mean():.1%}",
            f"{is_correct.mean():.1%}",
            f"{is_crop_correct[has_face].mean():.1%}",
        )


TABLES = [measure_ferplus_head, measure_crops, measure_turned, measure_peer, measure_video]
