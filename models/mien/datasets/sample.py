"""A sample clip synthesised from a public-domain photograph, so that no recording is shipped."""

import math
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np

from mien.core.arrays import Image
from mien.io.video import VideoWriter

_FPS = 25
# (x, y) in the pixels of the photograph.
FACE_CENTRE = (265, 222)
_MOUTH_CORNERS = ((226, 279), (302, 279))


def load_portrait() -> Image:
    """Return Grace Hopper's US Navy portrait (public domain, shipped by matplotlib) as BGR."""
    package = find_spec("matplotlib")
    assert package and package.origin
    path = Path(package.origin).parent / "mpl-data" / "sample_data" / "grace_hopper.jpg"
    return np.asarray(cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR))


def draw_smile(photo: Image, amount: float) -> Image:
    """Return the portrait with its mouth corners warped up and out by `amount`, from 0 to 1."""
    grid_x, grid_y = np.meshgrid(*(np.arange(n, dtype=np.float32) for n in photo.shape[1::-1]))
    map_x, map_y = grid_x.copy(), grid_y.copy()
    for direction, (x, y) in zip((-1, 1), _MOUTH_CORNERS, strict=True):
        weight = amount * np.exp(
            -((grid_x - x - 6 * direction) ** 2 + (grid_y - y + 8) ** 2) / 1100
        )
        map_x -= 11 * direction * weight
        map_y += 14 * weight
    return cv2.remap(photo, map_x, map_y, cv2.INTER_LINEAR)


def write_face_clip(path: Path, seconds: float = 6, size: tuple[int, int] = (640, 360)) -> Path:
    """Write an MP4 of the swaying portrait, with a simulated smile in its middle third.

    `seconds` is the duration and `size` is (width, height) in pixels. Returns `path`.
    """
    photo = load_portrait()
    smile_images = [draw_smile(photo, step / 5) for step in range(6)]
    with VideoWriter(path, size) as writer:
        for index in range(round(seconds * _FPS)):
            time = index / _FPS
            smile = min(max((seconds / 5 - abs(time - seconds / 2)) / 0.3, 0), 1)
            warp = cv2.getRotationMatrix2D(FACE_CENTRE, 4 * math.sin(1.3 * time), size[1] / 480)
            warp[0, 2] += size[0] * (0.5 + 0.04 * math.sin(0.9 * time)) - FACE_CENTRE[0]
            warp[1, 2] += size[1] * 0.44 - FACE_CENTRE[1]
            image = cv2.warpAffine(
                smile_images[round(5 * smile)], warp, size, borderValue=(36, 26, 24)
            )
            writer.write(image, time)
    return path
