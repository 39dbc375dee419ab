"""Single images: PNG, JPEG, BMP and PGM, and FLIR's radiometric JPEG."""

import io
from collections.abc import Iterator

import cv2
import numpy as np
from PIL import Image

from mien.io.thermal.formats.base import FormatReader, drop_extra_channels
from mien.io.thermal.formats.flir import read_radiometric_jpeg
from mien.io.thermal.frame import RawFrame


class ImageReader(FormatReader):
    format_name = "image"
    signatures = (b"\x89PNG", b"\xff\xd8\xff", b"BM", b"P5\n", b"P5 ", b"P2\n")

    def read_frames(self) -> Iterator[RawFrame]:
        with self.open_file() as file:
            data = file.read()
        with Image.open(io.BytesIO(data), formats=["PNG", "JPEG", "BMP", "PPM"]) as image:
            self.check_frame_size(*image.size)
            radiometric_frame = read_radiometric_jpeg(image, self.check_frame_size)
        if radiometric_frame:
            yield radiometric_frame
            return
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
        if pixels is None:
            raise ValueError("the frame cannot be decoded")
        yield RawFrame(drop_extra_channels(pixels))
