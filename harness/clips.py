"""Synthetic clips rendered from the sample portrait, in any container and codec."""

import math
from fractions import Fraction
from functools import cache

import av
import cv2
import numpy as np

from mien.datasets.sample import FACE_CENTRE, draw_smile, load_portrait

# Side in pixels of the face box that the detectors report in the portrait.
PORTRAIT_FACE_SIZE = 205


@cache
def _load_smiling_portrait(smile):
    return draw_smile(load_portrait(), smile)


def make_blank_image(size=(320, 240)):
    return np.full((size[1], size[0], 3), 90, np.uint8)


def draw_face(image, x, y, side=90, roll=0, smile=0, photo=None):
    """Return a copy of `image` with a face of `side` pixels at (x, y), `roll` degrees clockwise."""
    photo = _load_smiling_portrait(smile) if photo is None else photo
    scale = side / PORTRAIT_FACE_SIZE
    head = cv2.GaussianBlur(photo[10:400, 110:420], (0, 0), max(0.35 / scale, 0.1))
    centre = FACE_CENTRE[0] - 110, FACE_CENTRE[1] - 10
    transform = cv2.getRotationMatrix2D(centre, -roll, scale)
    transform[:, 2] += (x - centre[0], y - centre[1])
    size = image.shape[1::-1]
    return cv2.warpAffine(
        head, transform, size, dst=image.copy(), borderMode=cv2.BORDER_TRANSPARENT
    )


def draw_person(index, x=160, background=None):
    """Draw one of two people, on the same background."""
    from skimage import data

    background = make_blank_image() if background is None else background
    if index == 0:
        return draw_face(background, x, 110)
    photo = cv2.warpAffine(
        data.astronaut()[..., ::-1].copy(), np.array([[2.1, 0, -210], [0, 2.1, -40]]), (512, 512)
    )
    return draw_face(background, x, 110, photo=photo)


def make_swaying_frames(count, smile=0):
    """Return `count` BGR frames of one horizontally oscillating face, and its centre in each."""
    centres = [(120 + 25 * math.sin(index / 8), 105) for index in range(count)]
    return [draw_face(make_blank_image(), x, y, smile=smile) for x, y in centres], centres


def write_clip(
    path,
    frames,
    fps=25,
    codec="libx264",
    pixels="yuv420p",
    times=None,
    rotation=0,
    mirrored=False,
    aspect=None,
    options=None,
    container_options=None,
):
    """Encode BGR `frames` to `path` and return it.

    `times` are timestamps in seconds, `pixels` is the pixel format and `aspect` the sample aspect
    ratio. `rotation` (degrees anticlockwise) and `mirrored` only set the display matrix.
    """
    fast_options = {
        "libx264": {"preset": "ultrafast", "crf": "20"},
        "libx265": {"preset": "ultrafast", "x265-params": "log-level=none"},
        "libvpx": {"deadline": "realtime"},
        "libvpx-vp9": {"deadline": "realtime", "cpu-used": "8"},
        "libsvtav1": {"preset": "12"},
    }
    with av.open(path, "w", container_options=container_options or {}) as container:
        stream = container.add_stream(
            codec, fps, {**fast_options.get(codec, {}), **(options or {})}
        )
        stream.cctx.pix_fmt, stream.cctx.thread_count = pixels, 1
        time_base = Fraction(1, 1000) if times else 1 / Fraction(fps)
        stream.cctx.time_base = time_base
        if codec not in ("libx264", "libx265", "libsvtav1"):
            stream.cctx.bit_rate = 2_000_000
        if rotation or mirrored:
            stream.set_display_rotation(rotation, hflip=mirrored)
        if aspect:
            stream.cctx.sample_aspect_ratio = aspect
        for index, image in enumerate(frames):
            if not index:
                stream.cctx.height, stream.cctx.width = image.shape[:2]
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "bgr24")
            frame.pts, frame.time_base = round(times[index] * 1000) if times else index, time_base
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path
