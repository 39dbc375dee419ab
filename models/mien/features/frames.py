"""Validation of input frames."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import ArrayLike, NDArray

GreyImage = NDArray[np.uint8]


def validate_grey_image(image: ArrayLike) -> GreyImage:
    """Return `image` as contiguous uint8 (height, width), or raise `ValueError`."""
    array = np.asarray(image)
    if array.ndim != 2 or not array.size:
        raise ValueError(f"A frame must be grey, with shape (height, width); got {array.shape}.")
    if array.dtype != np.uint8 and not (
        array.dtype.kind in "iu" and array.min() >= 0 and array.max() <= 255
    ):
        raise ValueError(f"A frame must hold integers from 0 to 255; got dtype {array.dtype}.")
    return np.ascontiguousarray(array, np.uint8)


def validate_grey_frames(frames: Iterable[ArrayLike]) -> Iterator[GreyImage]:
    """Yield validated frames. Raise `ValueError` if there are none, or their shapes differ."""
    shape = None
    for frame in map(validate_grey_image, frames):
        if shape not in (None, frame.shape):
            raise ValueError(f"The frames differ in size: {shape}, then {frame.shape}.")
        shape = frame.shape
        yield frame
    if shape is None:
        raise ValueError("The sequence `frames` contains no frames.")
