"""Model-label image packs: boxes by YuNet, landmarks and blendshapes by MediaPipe.

python -m training.label WORK ferplus fairface voc
"""

import argparse
import os
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from training.geometry import Array, get_roi, to_image_coordinates
from training.mediapipe import FaceLandmarker, crop_roi
from training.packs import ImagePack

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

PATCH_SIZE = 160
PATCH_PER_BOX = 1.7
_STRIDES = (8, 16, 32)
_SCENE_UPSCALE = 1.5
Record = dict[str, Any]


class Labeller:
    def __init__(self, data: Path, pack_name: str) -> None:
        self._pack, self._has_scenes = ImagePack(data / f"{pack_name}.npz"), pack_name == "voc"
        self._landmarker = FaceLandmarker(data / "face_landmarker.task")
        self._mirror = dict(np.load(data / "mirror.npz"))
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self._yunet = onnxruntime.InferenceSession(data / "yunet.onnx", options)

    def label_image(self, index: int) -> tuple[list[Record], Array]:
        """A record per face, and a scene's boxes as rows of (index, x, y, size, roll, score)."""
        image = self._pack.read_image(index).convert("RGB")
        if not self._has_scenes:
            if image.width < PATCH_SIZE:
                image = image.resize((192, 192), Image.Resampling.BICUBIC)
            whole = np.array([image.width / 2, image.width / 2, image.width, 0])
            return [self._label_face(image, whole, whole * [1, 1, 1.35, 1])], np.zeros((0, 6))
        # In a scene without people, YuNet's boxes would be animals and false alarms.
        if not self._pack.columns["has_person"][index]:
            return [], np.zeros((0, 6))
        boxes = self._detect_faces(image)
        records = [
            self._label_face(image, box[:4] * [1, 1, PATCH_PER_BOX, 0], box[:4] * [1, 1, 1.65, 1])
            for box in boxes[(boxes[:, 4] > 0.75) & (boxes[:, 2] > 30)]
        ]
        return records, np.c_[np.full(len(boxes), index), boxes]

    def _label_face(self, image: Image.Image, patch_roi: Array, face_roi: Array) -> Record:
        """Average a plain and a mirrored pass. Their disagreement flags the teacher's failures."""
        roi, points, mirrored, presence = self._landmarker.predict_mirrored_pair(image, face_roi)
        predict = self._landmarker.predict_blendshapes
        blendshapes = (predict(points) + predict(mirrored)[self._mirror["blendshapes"]]) / 2
        mirrored = mirrored[self._mirror["landmarks"]] * [-1, 1, 1]
        disagreement = np.linalg.norm((points - mirrored)[:, :2], axis=1).mean()
        landmarks = to_image_coordinates((points + mirrored) / 2, roi)
        landmarks = (landmarks - [*patch_roi[:2], 0]) / patch_roi[2]
        return {
            "patches": crop_roi(image.convert("L"), patch_roi, PATCH_SIZE),
            "landmarks": landmarks.astype(np.float16),
            "blendshapes": blendshapes.astype(np.float16),
            "roi": get_roi(landmarks).astype(np.float32),
            "has_geometry": presence > 0 and disagreement < 0.03,
        }

    def _detect_faces(self, image: Image.Image) -> Array:
        """Rows of (center_x, center_y, size, roll, score), the highest score first."""
        width, height = (int(side * _SCENE_UPSCALE) for side in image.size)
        pixels = np.asarray(image.resize((width, height), Image.Resampling.BICUBIC))
        blob = np.zeros((1, 3, height + -height % 32, width + -width % 32), np.float32)
        blob[0, :, :height, :width] = pixels[..., ::-1].transpose(2, 0, 1)
        names = [f"{kind}_{step}" for step in _STRIDES for kind in ("cls", "obj", "bbox", "kps")]
        outputs, candidates = self._yunet.run(names, {"input": blob}), []
        for level, stride in enumerate(_STRIDES):
            face, objectness, boxes, points = (x[0] for x in outputs[4 * level : 4 * level + 4])
            scores = np.sqrt((face * objectness)[:, 0].clip(0))
            for cell in np.flatnonzero(scores > 0.35):
                row, column = divmod(cell, blob.shape[3] // stride)
                dx, dy, log_width, log_height = boxes[cell]
                box = np.array([column + dx, row + dy, np.exp((log_width + log_height) / 2)])
                eye_dx, eye_dy = points[cell, 2:4] - points[cell, :2]
                roll = np.arctan2(eye_dy, eye_dx)
                candidates.append([*(box * stride / _SCENE_UPSCALE), roll, scores[cell]])
        kept: list[list[float]] = []
        for x, y, size, *rest in sorted(candidates, key=lambda candidate: -candidate[4]):
            if all(np.hypot(x - o[0], y - o[1]) > 0.45 * max(size, o[2]) for o in kept):
                kept.append([x, y, size, *rest])
        return np.array(kept).reshape(-1, 5)


_get_labeller = cache(Labeller)


def _label_image(data: Path, pack_name: str, index: int) -> tuple[list[Record], Array]:
    return _get_labeller(data, pack_name).label_image(index)


def label_pack(work: Path, pack_name: str, process_count: int) -> None:
    """Write labels/PACK.npz, unless an earlier run has."""
    target = work / "labels" / f"{pack_name}.npz"
    if target.exists():
        return
    indices = range(len(ImagePack(work / "data" / f"{pack_name}.npz")))
    with get_context("fork").Pool(process_count) as pool:
        results = pool.map(partial(_label_image, work / "data", pack_name), indices, 32)
    records = [record for image_records, _ in results for record in image_records]
    columns = {key: np.array([record[key] for record in records]) for key in records[0]}
    columns["boxes"] = np.concatenate([boxes for _, boxes in results])
    target.parent.mkdir(exist_ok=True)
    np.savez(incomplete := target.with_suffix(".partial.npz"), allow_pickle=False, **columns)
    incomplete.replace(target)
    print(f"{pack_name}: {len(records)} faces, {columns['has_geometry'].mean():.1%} with geometry")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("packs", nargs="+")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    for pack_name in arguments.packs:
        label_pack(arguments.work, pack_name, arguments.processes)


if __name__ == "__main__":
    main()
