"""The networks that stored models carry for their views."""

import hashlib
from dataclasses import replace
from functools import lru_cache

from mien.networks.expression import FER_CROP_SIZE
from mien.networks.face import FACE_NETWORK, FACE_WEIGHTS
from mien.networks.specification import NetworkSpecification

ROI_EMBEDDING_NETWORK = replace(
    FACE_NETWORK, output_names=("embedding", "expression_logits", "blendshape_logits")
)
"""A face network, which takes the ROI."""
FER_EMBEDDING_NETWORK = replace(
    ROI_EMBEDDING_NETWORK, input_name="faces", input_size=FER_CROP_SIZE, output_names=("embedding",)
)
"""The classifier of release 0.1, which takes crops in FER2013's framing."""

# A network is executable, so only the current one and these are run: the SHA-256 of each
# release's weights. Never remove an entry.
SHIPPED_NETWORKS = {
    "64b9c18df53def299ac11a4b9b8760da2062f422aa485c7a6f56f55fe990b524": FER_EMBEDDING_NETWORK,
    "aa6215d8e2e8c0775cb6a61185a90238158d09e354c0ceee38bd59bb69cdce45": ROI_EMBEDDING_NETWORK,
}


@lru_cache(maxsize=4)
def get_embedding_specification(weights: bytes) -> NetworkSpecification | None:
    """Return the interface of the ONNX file `weights`, or None if Mien has never shipped it."""
    if weights == FACE_WEIGHTS:
        return ROI_EMBEDDING_NETWORK
    return SHIPPED_NETWORKS.get(hashlib.sha256(weights).hexdigest())
