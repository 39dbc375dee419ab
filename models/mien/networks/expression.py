"""Expression scores of crops in FER2013's framing: 48x48, brow to chin, with the eyes level."""

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from mien.core.arrays import Array
from mien.networks.calibration import load_calibration, stack_features
from mien.networks.face import FACE_NETWORK, FERPLUS_HEAD, run_face_network
from mien.networks.runtime import check_crops

FER_CROP_SIZE = 48
FER_ROI_OFFSET, FER_ROI_SCALE = 0.051, 1.04
"""The median ROI of a FER2013 image: its centre's distance below the middle, and its side.

Both are in units of the image's side.
"""


def compute_softmax(logits: Array) -> Array:
    """Normalise `logits` to probabilities along the last axis."""
    exponentials = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(exponentials / exponentials.sum(axis=-1, keepdims=True))


def compute_scores(expression_logits: Array, blendshapes: Array, landmarks: Array) -> Array:
    """Return the shipped (..., 8) probabilities, in the order of `EMOTIONS`.

    The arguments are the face network's outputs, as `stack_features` takes them.
    """
    features = stack_features(expression_logits, blendshapes, landmarks)
    return compute_softmax(load_calibration().compute_logits(features))


def convert_fer_crops(crops: ArrayLike) -> NDArray[np.uint8]:
    """Resample (n, 48, 48) uint8 crops in FER2013's framing to the face network's (n, 96, 96).

    Raises `MienError` (`invalid_crops`) for any other shape or data type.
    """
    sources = check_crops(crops, (FER_CROP_SIZE, FER_CROP_SIZE), "uint8")
    size = FACE_NETWORK.input_size
    step = FER_ROI_SCALE * FER_CROP_SIZE / size
    left = (FER_CROP_SIZE - 1 - step * (size - 1)) / 2
    warp = np.array([[step, 0, left], [0, step, left + FER_ROI_OFFSET * FER_CROP_SIZE]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    rois = np.empty((len(sources), size, size), np.uint8)
    for source, roi in zip(sources, rois, strict=True):
        cv2.warpAffine(source, warp, (size, size), roi, flags, cv2.BORDER_REPLICATE)
    return rois


def score_faces(crops: ArrayLike) -> NDArray[np.float32]:
    """Compute the expression probabilities of face crops, with the calibration of video frames.

    The result is the mean over each crop and its mirror image.

    Parameters
    ----------
    crops : (n, 48, 48) uint8 array
        Grey face crops, framed from brow to chin with the eyes level.

    Returns
    -------
    (n, 8) float32 array
        Probabilities in the order of `EMOTIONS`.

    Raises
    ------
    MienError
        `invalid_crops`, for any other shape or data type.
    """
    faces = check_crops(crops, (FER_CROP_SIZE, FER_CROP_SIZE), "uint8")
    scores = np.zeros((len(faces), FERPLUS_HEAD.stop), np.float32)
    # In batches, because the network also returns 7 kB of landmarks and embedding for each crop.
    for start in range(0, len(faces), FACE_NETWORK.batch_size):
        batch = slice(start, start + FACE_NETWORK.batch_size)
        rois = convert_fer_crops(faces[batch])
        for view in (rois, rois[..., ::-1]):
            outputs = run_face_network(view)
            blendshapes = 0.5 + 0.5 * np.tanh(outputs.blendshape_logits / 2)
            logits = outputs.expression_logits
            scores[batch] += compute_scores(logits, blendshapes, outputs.landmarks) / 2
    return scores
