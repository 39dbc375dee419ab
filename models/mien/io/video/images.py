"""Decoding one still image: HEIC and AVIF with their tiles and rotation, or a numbered frame."""

import io
import re
import warnings
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import av
import numpy as np

from mien.core.errors import MienError
from mien.core.settings import LibrarySettings
from mien.io.video.source import check_frame_size

if TYPE_CHECKING:
    from PIL import Image  # Imported on first use, because videos do not need it.

_CODEC_SIGNATURES = {
    "mjpeg": rb"\xff\xd8",
    "png": rb"\x89PNG",
    "bmp": rb"BM",
    "tiff": rb"II\*\0|MM\0\*",
    "webp": rb"RIFF....WEBP",
    "pgm": rb"P[25]\s",
    "ppm": rb"P[36]\s",
}
_HEIF_STILL_BRANDS = (b"avif", b"heic", b"heix", b"heim", b"heis", b"mif1", b"mif2")
_DECODING_ERRORS = (av.FFmpegError, EOFError, OSError, RuntimeError, SyntaxError, ValueError)


def is_heif_still(header: bytes) -> bool:
    """Return whether a file's first 12 bytes are those of a HEIC or AVIF still image."""
    return header[4:8] == b"ftyp" and header[8:12] in _HEIF_STILL_BRANDS


def decode_image(
    content: bytes, settings: LibrarySettings, role: str, is_strict: bool = False
) -> av.VideoFrame | None:
    """Return the primary image of an image file, or None if it is damaged or in another format.

    A truncated JPEG is decoded as far as it goes, unless `is_strict`.
    Raises `MienError`: `too_many_pixels`, or `missing_package` for HEIC without its extra.
    """
    try:
        if is_heif_still(content):
            is_avif = b"avif" in content[8 : int.from_bytes(content[:4])]
            pixels = (_decode_avif if is_avif else _decode_heic)(content, settings, role)
            return av.VideoFrame.from_ndarray(np.asarray(pixels.convert("RGB")), "rgb24")
        for name, signature in _CODEC_SIGNATURES.items():
            if re.match(signature, content, re.DOTALL):
                return _decode_with_ffmpeg(name, content, settings, role, is_strict)
    except _DECODING_ERRORS:
        pass
    return None


def read_image_size(content: bytes) -> tuple[int, int] | None:
    """Return the width and height in a JPEG's, PNG's or WebP's header, or None without one."""
    from PIL.JpegImagePlugin import JpegImageFile
    from PIL.PngImagePlugin import PngImageFile
    from PIL.WebPImagePlugin import WebPImageFile

    # `Image.open` would raise for the very sizes that callers want to report.
    for image_type in (JpegImageFile, PngImageFile, WebPImageFile):
        with suppress(*_DECODING_ERRORS), warnings.catch_warnings(action="ignore"):
            return image_type(io.BytesIO(content)).size
    return None


def has_several_pages(tiff_path: Path) -> bool:
    """Return whether a TIFF file has a second page, which FFmpeg would ignore."""
    from PIL.TiffImagePlugin import TiffImageFile

    try:
        with warnings.catch_warnings(action="ignore"), TiffImageFile(tiff_path) as image:
            return bool(image.is_animated)
    except _DECODING_ERRORS:
        return False


def _decode_with_ffmpeg(
    codec_name: str, content: bytes, settings: LibrarySettings, role: str, is_strict: bool
) -> av.VideoFrame | None:
    codec = av.CodecContext.create(codec_name, "r")
    assert isinstance(codec, av.VideoCodecContext)
    codec.thread_count = 1
    codec.options = {"max_pixels": str(2 * settings.max_pixels)}
    if is_strict:
        codec.options["err_detect"] = "explode"
    for frame in codec.decode(av.Packet(content)):
        check_frame_size(frame.width, frame.height, settings, role)
        return frame
    return None


def _decode_avif(content: bytes, settings: LibrarySettings, role: str) -> Image.Image:
    from PIL import ImageOps
    from PIL.AvifImagePlugin import AvifImageFile

    image = AvifImageFile(io.BytesIO(content))
    check_frame_size(image.width, image.height, settings, role)
    with warnings.catch_warnings(action="ignore"):  # Pillow warns about damaged EXIF data.
        return ImageOps.exif_transpose(image)


def _decode_heic(content: bytes, settings: LibrarySettings, role: str) -> Image.Image:
    from PIL import Image

    try:
        from pillow_heif import open_heif
    except ImportError:
        raise MienError(
            "missing_package",
            f"The {role} is a HEIC image, which needs the extra `heic`: pip install 'mien[heic]'.",
        ) from None
    heif = open_heif(io.BytesIO(content))
    width, height = heif.size
    check_frame_size(width, height, settings, role)
    image: Image.Image = heif.to_pillow()
    # Monochrome images of over 8 bits are decoded to the full 16-bit range.
    is_16_bit = image.mode.startswith("I;16")
    return Image.fromarray((np.asarray(image) >> 8).astype(np.uint8)) if is_16_bit else image
