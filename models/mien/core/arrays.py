"""Array type aliases, and the validation of an RGB image."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mien.core.errors import MienError

Array = NDArray[Any]
Image = NDArray[Any]
"""(height, width) or (height, width, channels)."""


def check_rgb_image(image: ArrayLike) -> Image:
    """Return `image` as uint8 (height, width, 3), or raise `MienError` (`invalid_image`)."""
    pixels = np.asarray(image)
    if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,) or not pixels.size:
        raise MienError(
            "invalid_image",
            "image must be a non-empty RGB array, uint8 (height, width, 3), "
            f"not {pixels.dtype} {pixels.shape}.",
        )
    return pixels
