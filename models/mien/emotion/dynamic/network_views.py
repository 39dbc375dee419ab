"""The views that come from the face network's outputs.

They use no calibration or formula of this release, so a stored model reproduces them from its
own copy of the network.
"""

import numpy as np
from numpy.typing import NDArray

from mien.emotion.dynamic.schema import ViewName
from mien.faces import Face
from mien.io.video import Frame
from mien.networks.embedding import FER_EMBEDDING_NETWORK, get_embedding_specification
from mien.networks.face import FACE_WEIGHTS, POOLED_EMBEDDING_SIZE
from mien.networks.runtime import run_inference

type NetworkValues = dict[ViewName, NDArray[np.float32]]
"""One frame's contribution to each view. A view is a function of their mean over time."""


def read_network_values(network: bytes, frame: Frame, face: Face) -> NetworkValues:
    """Return the outputs of `network` for `face`, from the kind of crop that it was trained on."""
    if network == FACE_WEIGHTS:
        return _pack_outputs(face.embedding, face.expression_logits, face.blendshapes)
    if get_embedding_specification(network) is FER_EMBEDDING_NETWORK:
        return _run_network(
            network, frame.extract_patch(face.pose, FER_EMBEDDING_NETWORK.input_size)
        )
    return _run_network(network, face.keyframe_crop)


def get_network_view_sizes(network: bytes) -> dict[ViewName, int]:
    """Return the length of each view that `network`, a shipped one, provides."""
    specification = get_embedding_specification(network)
    assert specification is not None
    values = _run_network(network, np.zeros(specification.input_shape, np.uint8))
    return {name: len(compute_network_view(name, x.astype(float))) for name, x in values.items()}


def compute_network_view(name: ViewName, means: NDArray[np.float64]) -> NDArray[np.float64]:
    """Convert the time average of the values under `name` to the view."""
    if name in ("embedding", "expression"):
        return means
    first, second = means.reshape(2, -1)
    deviations = np.sqrt(np.maximum(second - first**2, 0))
    return deviations if name == "embedding_deviation" else np.concatenate((first, deviations))


def _run_network(network: bytes, crop: NDArray[np.uint8]) -> NetworkValues:
    specification = get_embedding_specification(network)
    assert specification is not None, "load_model accepts shipped networks only"
    embedding, *heads = (output[0] for output in run_inference(specification, network, crop[None]))
    if not heads:
        return {"embedding": embedding}
    expression_logits, blendshape_logits = heads
    return _pack_outputs(embedding, expression_logits, 0.5 + 0.5 * np.tanh(blendshape_logits / 2))


def _pack_outputs(
    embedding: NDArray[np.float32], logits: NDArray[np.float32], blendshapes: NDArray[np.float32]
) -> NetworkValues:
    pooled = embedding[:POOLED_EMBEDDING_SIZE]
    return {
        "embedding": embedding,
        "embedding_deviation": np.concatenate((pooled, pooled * pooled)),
        "expression": logits,
        "blendshapes": np.concatenate((np.sqrt(blendshapes), blendshapes)),
    }
