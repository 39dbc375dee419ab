"""FLIR's FFF record format, used by SEQ, CSQ and radiometric JPEG files.

A frame is a 64-byte header, a record directory and the records. Two record types are read: the
sensor's raw counts, and the camera constants that convert counts to temperatures.
"""

import io
import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Self

import cv2
import imagecodecs
import numpy as np
from PIL import Image, JpegImagePlugin

from mien.core.arrays import Array
from mien.io.thermal.formats.base import FormatReader, SizeCheck
from mien.io.thermal.frame import RawFrame, ThermalValues

_SIGNATURE = b"FFF\0"
_RAW_COUNTS_RECORD, _CAMERA_RECORD = 0x01, 0x20
_ZERO_CELSIUS_IN_KELVIN = 273.15
# Padding can put the next header a few bytes before or after a frame's stated end.
_LOOKBEHIND_BYTES, _SEARCH_BYTES = 8, 4096


@dataclass(frozen=True)
class PlanckConverter:
    """Converts counts to degrees C, corrected for emissivity, reflection, air and an IR window."""

    gain: float
    offset: float
    r: float
    b: float
    f: float

    @classmethod
    def from_camera_record(cls, record: bytes, byte_order: str) -> Self:
        """Parse the constants. Raises `ValueError` if they give non-finite temperatures."""

        def unpack(layout: str, offset: int) -> tuple[float, ...]:
            return struct.unpack_from(byte_order + layout, record, offset)

        emissivity, distance_metres, reflected_kelvin, air_kelvin = unpack("4f", 0x20)
        window_kelvin, window_transmission = unpack("2f", 0x30)
        (humidity,) = unpack("f", 0x3C)
        r1, b, f = unpack("3f", 0x58)
        alpha1, alpha2, beta1, beta2, weight = unpack("5f", 0x70)
        count_offset, r2 = unpack("if", 0x308)

        def compute_signal(kelvin: float) -> float:
            return r1 / (r2 * (math.exp(b / kelvin) - f))

        air_celsius = air_kelvin - _ZERO_CELSIUS_IN_KELVIN
        saturation = math.exp(np.polyval([6.8455e-7, -2.7816e-4, 6.939e-2, 1.5587], air_celsius))
        sqrt_vapour = math.sqrt((humidity / 100 if humidity > 2 else humidity) * saturation)
        sqrt_distance = math.sqrt(distance_metres)
        air_transmission = weight * math.exp(-sqrt_distance * (alpha1 + beta1 * sqrt_vapour))
        air_transmission += (1 - weight) * math.exp(-sqrt_distance * (alpha2 + beta2 * sqrt_vapour))
        background = (1 - emissivity) * air_transmission * compute_signal(reflected_kelvin)
        background += (1 - air_transmission) * compute_signal(air_kelvin)
        background *= window_transmission
        background += (1 - window_transmission) * compute_signal(window_kelvin)
        gain = 1 / (emissivity * air_transmission * window_transmission)
        converter = cls(gain, (count_offset - background) * gain, r1 / r2, b, f)
        with np.errstate(all="ignore"):
            if not np.isfinite(converter.convert(np.array([0, 65535])).values).all():
                raise ValueError("the camera constants give non-finite temperatures")
        return converter

    def convert(self, pixels: Array) -> ThermalValues:
        signal = np.maximum(pixels.astype(np.float32) * self.gain + self.offset, 1)
        celsius: Array = self.b / np.log(self.r / signal + self.f) - _ZERO_CELSIUS_IN_KELVIN
        return ThermalValues(celsius, pixels == 65535)


class FlirSequenceReader(FormatReader):
    """Reads SEQ and CSQ. It follows the record directories, as pixels can contain the signature."""

    format_name = "flir"
    signatures = (_SIGNATURE,)

    def read_frames(self) -> Iterator[RawFrame]:
        with self.open_file() as file:
            file_size, start = file.seek(0, io.SEEK_END), 0
            while True:
                records, end = _read_records(file, start)
                if _RAW_COUNTS_RECORD in records:
                    self.progress_fraction = file.tell() / file_size
                    yield _decode_frame(records, self.check_frame_size)
                file.seek(end - _LOOKBEHIND_BYTES)
                following = file.read(_SEARCH_BYTES)
                if _SIGNATURE not in following:
                    if len(following) == _SEARCH_BYTES:
                        raise ValueError(f"no frame header follows offset {end}")
                    return
                start = end - _LOOKBEHIND_BYTES + following.index(_SIGNATURE)


def read_radiometric_jpeg(image: Image.Image, check_size: SizeCheck) -> RawFrame | None:
    """Return the FLIR frame embedded in `image`, or None if it is not a radiometric JPEG."""
    if not isinstance(image, JpegImagePlugin.JpegImageFile):
        return None
    payload = b"".join(data[8:] for _, data in image.applist if data.startswith(b"FLIR\0"))
    if not payload.startswith(_SIGNATURE):
        return None
    records, _ = _read_records(io.BytesIO(payload), 0)
    return _decode_frame(records, check_size) if _RAW_COUNTS_RECORD in records else None


def _read_records(file: IO[bytes], start: int) -> tuple[dict[int, bytes], int]:
    """Return the records of the frame at offset `start` by type, and the frame's end offset."""
    file_size = file.seek(0, io.SEEK_END)
    file.seek(start)
    header = file.read(64)
    byte_order = ">" if 100 <= struct.unpack_from(">I", header, 20)[0] < 200 else "<"
    directory_offset, entry_count = struct.unpack_from(byte_order + "II", header, 24)
    file.seek(start + directory_offset)
    directory = file.read(32 * min(entry_count, 256))
    records, end = {}, start + 64
    for record_type, offset, length in struct.iter_unpack(byte_order + "H10xII12x", directory):
        if record_type:
            end = max(end, start + offset + length)
        if end > file_size + _LOOKBEHIND_BYTES:
            raise EOFError(f"the frame at offset {start} is truncated")
        if record_type in (_RAW_COUNTS_RECORD, _CAMERA_RECORD) and record_type not in records:
            file.seek(start + offset)
            records[record_type] = file.read(length)
    return records, end


def _get_byte_order(record: bytes) -> str:
    return "<" if record.startswith(b"\2\0") else ">"


def _decode_frame(records: dict[int, bytes], check_size: SizeCheck) -> RawFrame:
    counts = _decode_counts(records[_RAW_COUNTS_RECORD], check_size)
    camera = records[_CAMERA_RECORD]
    byte_order = _get_byte_order(camera)
    seconds, milliseconds = struct.unpack_from(byte_order + "II", camera, 0x384)
    timestamp = seconds + (milliseconds & 0xFFFF) / 1000 if seconds else None
    return RawFrame(counts, timestamp, PlanckConverter.from_camera_record(camera, byte_order))


def _decode_counts(record: bytes, check_size: SizeCheck) -> Array:
    byte_order = _get_byte_order(record)
    width, height = struct.unpack_from(byte_order + "HH", record, 2)
    check_size(width, height)
    data = record[32:]
    if data.startswith(b"\x89PNG"):
        counts = np.empty((height, width), np.uint16)
        imagecodecs.png_decode(data, out=counts)
        # The byte order varies by camera; the correct one has the smaller vertical gradient.
        return min(counts, counts.byteswap(), key=lambda image: cv2.norm(image[1:], image[:-1]))
    if data.startswith(b"\xff\xd8\xff"):
        counts = np.empty((height, width), np.uint16)
        imagecodecs.jpegls_decode(data, out=counts)
        return counts
    return np.frombuffer(data, byte_order + "u2", width * height).reshape(height, width)
