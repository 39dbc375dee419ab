"""The face network. docs/model-card.md describes its training and its limits."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mien.networks.runtime import get_network_name, read_weights, run_inference
from mien.networks.specification import NetworkSpecification

FACE_WEIGHTS = read_weights("face.onnx")
FACE_NETWORK_NAME = get_network_name("face", FACE_WEIGHTS)

FERPLUS_HEAD = slice(0, 8)
"""The `expression_logits` for FER+'s votes, in the order of `EMOTIONS`."""
FER2013_HEAD = slice(8, 15)
"""Those for FER2013's original labels: the same order, without contempt."""
UPPER_FACE_HEAD = slice(15, 22)
"""As `FER2013_HEAD`, from the upper half of the face alone."""
POOLED_EMBEDDING_SIZE = 224
"""The leading values of `embedding` that describe appearance. The others describe the mesh."""


class FaceOutputs(NamedTuple):
    """The outputs of the face network for n crops."""

    expression_logits: NDArray[np.float32]
    """(n, 22): `FERPLUS_HEAD`, `FER2013_HEAD` and `UPPER_FACE_HEAD`."""
    face_logit: NDArray[np.float32]
    """(n,), negative for scenes, fragments of faces, and faces rolled by over 75 degrees."""
    occlusion_logits: NDArray[np.float32]
    """(n, 2): whether the mouth is covered, and whether the eyes are."""
    landmarks: NDArray[np.float32]
    """(n, 478, 3) in MediaPipe's order, in crop sides from the crop's centre."""
    blendshape_logits: NDArray[np.float32]
    """(n, 52) in MediaPipe's order."""
    embedding: NDArray[np.float32]
    """(n, 320)"""


FACE_NETWORK = NetworkSpecification(
    input_name="images",
    input_size=96,
    input_channels=1,
    input_dtype="uint8",
    output_names=FaceOutputs._fields,
    batch_size=16,
)
"""A crop is the face's ROI: the square around its landmarks, with the outer eye corners level."""


def run_face_network(crops: ArrayLike) -> FaceOutputs:
    """Run the face network once on each crop.

    Parameters
    ----------
    crops : (n, 96, 96) uint8 array
        Grey ROIs. The network normalises their contrast.

    Raises
    ------
    MienError
        `invalid_crops`, for any other shape or data type.
    """
    return FaceOutputs(*run_inference(FACE_NETWORK, FACE_WEIGHTS, crops))
