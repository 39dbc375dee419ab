"""MediaPipe's mesh and blendshape models, run directly as the geometry teacher."""

import zipfile
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from PIL import Image

from training.geometry import LANDMARK_COUNT, Array, get_roi, get_rotation, to_image_coordinates

BLENDSHAPE_NAMES = [
    "_neutral", "browDownLeft", "browDownRight", "browInnerUp", "browOuterUpLeft",
    "browOuterUpRight", "cheekPuff", "cheekSquintLeft", "cheekSquintRight", "eyeBlinkLeft",
    "eyeBlinkRight", "eyeLookDownLeft", "eyeLookDownRight", "eyeLookInLeft", "eyeLookInRight",
    "eyeLookOutLeft", "eyeLookOutRight", "eyeLookUpLeft", "eyeLookUpRight", "eyeSquintLeft",
    "eyeSquintRight", "eyeWideLeft", "eyeWideRight", "jawForward", "jawLeft", "jawOpen", "jawRight",
    "mouthClose", "mouthDimpleLeft", "mouthDimpleRight", "mouthFrownLeft", "mouthFrownRight",
    "mouthFunnel", "mouthLeft", "mouthLowerDownLeft", "mouthLowerDownRight", "mouthPressLeft",
    "mouthPressRight", "mouthPucker", "mouthRight", "mouthRollLower", "mouthRollUpper",
    "mouthShrugLower", "mouthShrugUpper", "mouthSmileLeft", "mouthSmileRight", "mouthStretchLeft",
    "mouthStretchRight", "mouthUpperUpLeft", "mouthUpperUpRight", "noseSneerLeft", "noseSneerRight",
]  # fmt: skip
# The landmarks that the blendshape model reads.
_BLENDSHAPE_INPUTS = [
    0, 1, 4, 5, 6, 7, 8, 10, 13, 14, 17, 21, 33, 37, 39, 40, 46, 52, 53, 54, 55, 58, 61, 63, 65, 66,
    67, 70, 78, 80, 81, 82, 84, 87, 88, 91, 93, 95, 103, 105, 107, 109, 127, 132, 133, 136, 144,
    145, 146, 148, 149, 150, 152, 153, 154, 155, 157, 158, 159, 160, 161, 162, 163, 168, 172, 173,
    176, 178, 181, 185, 191, 195, 197, 234, 246, 249, 251, 263, 267, 269, 270, 276, 282, 283, 284,
    285, 288, 291, 293, 295, 296, 297, 300, 308, 310, 311, 312, 314, 317, 318, 321, 323, 324, 332,
    334, 336, 338, 356, 361, 362, 365, 373, 374, 375, 377, 378, 379, 380, 381, 382, 384, 385, 386,
    387, 388, 389, 390, 397, 398, 400, 402, 405, 409, 415, 454, 466, *range(468, 478),
]  # fmt: skip
_INPUT_SIZE = 256
_INPUT_ROI_SCALE = 1.5


def crop_roi(image: Image.Image, roi: Array, crop_size: int) -> Array:
    matrix = get_rotation(roi[3]) * roi[2] / crop_size
    offset = roi[:2] - matrix @ [crop_size / 2, crop_size / 2]
    coefficients = (*matrix[0], offset[0], *matrix[1], offset[1])
    size = crop_size, crop_size
    affine, bilinear = Image.Transform.AFFINE, Image.Resampling.BILINEAR
    return np.asarray(image.transform(size, affine, coefficients, bilinear))


def get_blendshape_mirror() -> list[int]:
    """The index of each blendshape's counterpart in a mirrored face."""
    swapped = [
        name.replace("Left", "Right") if "Left" in name else name.replace("Right", "Left")
        for name in BLENDSHAPE_NAMES
    ]
    return [BLENDSHAPE_NAMES.index(name) for name in swapped]


class FaceLandmarker:
    """The models in `face_landmarker.task`."""

    def __init__(self, task_file: Path) -> None:
        with zipfile.ZipFile(task_file) as archive:
            self._mesh, self._blendshapes = (
                Interpreter(model_content=archive.read(f"{name}.tflite"), num_threads=1)
                for name in ("face_landmarks_detector", "face_blendshapes")
            )
        self._mesh.allocate_tensors()
        self._blendshapes.allocate_tensors()

    def predict_mirrored_pair(
        self, image: Image.Image, initial_roi: Array
    ) -> tuple[Array, Array, Array, float]:
        """The refined ROI, the meshes of its crop and of the mirrored crop, and the lower presence.

        The meshes are (478, 3) in ROI units, and the presence is a logit.
        """
        points, _ = self._predict_mesh(crop_roi(image, initial_roi, _INPUT_SIZE))
        roi = get_roi(to_image_coordinates(points, initial_roi), _INPUT_ROI_SCALE)
        crop = crop_roi(image, roi, _INPUT_SIZE)
        points, presence = self._predict_mesh(crop)
        mirrored, mirrored_presence = self._predict_mesh(crop[:, ::-1])
        return roi, points, mirrored, min(presence, mirrored_presence)

    def predict_blendshapes(self, points: Array) -> Array:
        pixels = (points[_BLENDSHAPE_INPUTS, :2] + 0.5) * _INPUT_SIZE
        return _invoke(self._blendshapes, pixels)[0]

    def _predict_mesh(self, crop: Array) -> tuple[Array, float]:
        points, presence, _ = _invoke(self._mesh, crop / np.float32(255))
        return points.reshape(LANDMARK_COUNT, 3) / _INPUT_SIZE - [0.5, 0.5, 0], float(presence[0])


def _invoke(model: Interpreter, values: Array) -> list[Array]:
    model.set_tensor(model.get_input_details()[0]["index"], values[None].astype(np.float32))
    model.invoke()
    return [model.get_tensor(output["index"]).ravel() for output in model.get_output_details()]
