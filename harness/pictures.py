"""Images and frame archives in the formats that phones and cameras save."""

import io
import zipfile

import cv2
import numpy as np
from PIL import Image

EXIF_ORIENTATION = 0x0112


def to_pillow(bgr_image):
    return Image.fromarray(np.ascontiguousarray(bgr_image[..., ::-1]))


def encode_picture(bgr_image, image_format, orientation=1, **options):
    """Encode with Pillow. With EXIF `orientation` 6 or 3 the pixels are stored rotated back."""
    if image_format == "HEIF":
        from pillow_heif import register_heif_opener

        register_heif_opener()
    exif = Image.Exif()
    exif[EXIF_ORIENTATION] = orientation
    buffer = io.BytesIO()
    stored = np.rot90(bgr_image, {1: 0, 6: 1, 3: 2}[orientation])
    to_pillow(stored).save(buffer, image_format, exif=exif.tobytes(), **options)
    return buffer.getvalue()


def encode_animation(bgr_frames, image_format, durations=40):
    """Encode an animated WEBP, PNG, GIF or AVIF. `durations` are in milliseconds."""
    first, *others = map(to_pillow, bgr_frames)
    buffer = io.BytesIO()
    first.save(buffer, image_format, save_all=True, append_images=others, duration=durations)
    return buffer.getvalue()


def encode_frame_zip(bgr_frames, suffix=".jpg"):
    """Return a zip of frames numbered from 1 without padding, in alphabetical order."""
    members = {f"frames/{n}{suffix}": frame for n, frame in enumerate(bgr_frames, 1)}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in sorted(members):
            archive.writestr(name, cv2.imencode(suffix, members[name])[1].tobytes())
    return buffer.getvalue()
