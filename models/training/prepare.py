"""Collect the training images and the three teachers in one work directory.

python -m training.prepare WORK --ferplus DIRECTORY --fairface DIRECTORY --voc DIRECTORY
    --expression FILE --mediapipe FILE --yunet FILE
"""

import argparse
import io
import shutil
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.optimize import linear_sum_assignment

from training import ferplus
from training.geometry import LANDMARK_COUNT
from training.mediapipe import FaceLandmarker, get_blendshape_mirror
from training.packs import write_pack

# Labelling more images than this costs a CPU more time than training can use them for.
FAIRFACE_COUNT = 20_000
SCENE_STRIDE = 2


def pack_ferplus(source: Path, target: Path) -> None:
    """Keep FER+'s Training part only, so that nothing can be fitted or chosen on PublicTest."""
    faces, usage = ferplus.read_faces(source)
    faces = faces[usage == "Training"]
    is_tuning = ferplus.select_tuning_rows(len(faces.images))
    np.savez(
        target,
        images=faces.images,
        votes=faces.votes,
        original_labels=ferplus.read_original_labels(source)[usage == "Training"],
        is_training=~is_tuning,
        is_tuning=is_tuning & faces.find_unseen(faces[~is_tuning]),
    )


def pack_voc(directory: Path, target: Path) -> None:
    """Every image with a person and a third of the rest, as small grey JPEG files."""
    files, has_person = [], []
    for index, path in enumerate(sorted(directory.glob("JPEGImages/*.jpg"))):
        annotation = (directory / "Annotations" / f"{path.stem}.xml").read_bytes()
        shows_person = b"<name>person" in annotation
        if shows_person or index % 3 == 0:
            source, stream = Image.open(path), io.BytesIO()
            source.draft("L", source.size)
            image, long_side = source.convert("L"), 384 if shows_person else 320
            image.thumbnail((long_side, long_side), Image.Resampling.BILINEAR)
            image.save(stream, "JPEG", quality=60, optimize=True)
            files.append(stream.getvalue())
            has_person.append(shows_person)
    write_pack(target, files[::SCENE_STRIDE], has_person=has_person[::SCENE_STRIDE])


def write_mirror_permutations(landmarker: FaceLandmarker, faces: list[Path], target: Path) -> None:
    """Match each landmark to its counterpart by comparing meshes with those of mirrored images."""
    distances = np.zeros((LANDMARK_COUNT, LANDMARK_COUNT))
    for path in faces:
        roi = np.array([112, 112, 300, 0.0])
        _, points, mirrored, presence = landmarker.predict_mirrored_pair(Image.open(path), roi)
        if presence > 5:
            distances += np.linalg.norm(points[:, None] - mirrored * [-1, 1, 1], axis=2)
    landmarks = linear_sum_assignment(distances**2)[1]
    if (landmarks[landmarks] != np.arange(LANDMARK_COUNT)).any():
        raise ValueError("The landmark mirror permutation is not its own inverse.")
    np.savez(target, landmarks=landmarks, blendshapes=get_blendshape_mirror())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    for name in ("ferplus", "fairface", "voc", "expression", "mediapipe", "yunet"):
        parser.add_argument(f"--{name}", type=Path, required=True)
    arguments = parser.parse_args()
    data = arguments.work / "data"
    data.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(arguments.mediapipe, data / "face_landmarker.task")
    shutil.copyfile(arguments.yunet, data / "yunet.onnx")
    shutil.copyfile(arguments.expression, data / "expression.onnx")
    pack_ferplus(arguments.ferplus, data / "ferplus.npz")
    faces = sorted(arguments.fairface.glob("train/*.jpg"))[:FAIRFACE_COUNT]
    write_pack(data / "fairface.npz", [path.read_bytes() for path in faces])
    write_mirror_permutations(FaceLandmarker(arguments.mediapipe), faces[:100], data / "mirror.npz")
    pack_voc(arguments.voc, data / "voc.npz")


if __name__ == "__main__":
    main()
