"""Run-time estimates, accurate enough to schedule a short clip ahead of a long recording."""

import math
import os
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from typing import IO, Any

type InputOpener = Callable[[str], AbstractContextManager[IO[bytes]]]
"""Opens a task's input file, given its name."""
type CostEstimator = Callable[[InputOpener, Mapping[str, Any]], float]
"""Returns the expected run time in seconds, given a task's inputs and unparsed options."""

_PIXELS_PER_SECOND = 3e8
_FACE_ANALYSIS_PIXELS = 5e5  # The per-frame cost of face analysis, in decoded pixels.
_FRAMES_PER_BYTE = 1 / 4000
_PIXELS_PER_IMAGE_BYTE = 30
_SECONDS_PER_THERMAL_BYTE = 2e-8
_DEFAULT_FPS = 30
_MAX_FPS = 240
_MIN_SECONDS = 0.01


@dataclass(frozen=True)
class FixedCost:
    """An estimate that does not depend on the input."""

    seconds: float

    def __call__(self, open_input: InputOpener, options: Mapping[str, Any]) -> float:
        return self.seconds


@dataclass(frozen=True)
class VideoCost:
    """An estimate proportional to the pixel count of the input video `input_name`."""

    input_name: str
    factor: float = 1

    def __call__(self, open_input: InputOpener, options: Mapping[str, Any]) -> float:
        try:
            with open_input(self.input_name) as file:
                pixel_count = _estimate_pixel_count(file, options.get("end") or math.inf)
        except Exception:  # The pipeline reports an unreadable input with its cause.
            return _MIN_SECONDS
        return max(_MIN_SECONDS, pixel_count / _PIXELS_PER_SECOND * self.factor)


def estimate_stress_seconds(open_input: InputOpener, options: Mapping[str, Any]) -> float:
    """Estimate from the RGB video, or without one from the thermal recording."""
    if (seconds := VideoCost("rgb", factor=2)(open_input, options)) > _MIN_SECONDS:
        return seconds
    seconds = VideoCost("thermal")(open_input, options)
    with suppress(Exception), open_input("thermal") as file:
        seconds = max(seconds, file.seek(0, os.SEEK_END) * _SECONDS_PER_THERMAL_BYTE)
    return seconds


def _estimate_pixel_count(file: IO[bytes], end: float) -> float:
    from mien.io.video import open_container
    from mien.io.video.container import read_header_duration, select_video_stream

    if file.read(2) == b"PK":  # A zip of frames, which would be slow to list on a remote store.
        return file.seek(0, os.SEEK_END) * _PIXELS_PER_IMAGE_BYTE
    file.seek(0)
    with open_container(file) as container:
        stream = select_video_stream(container)
        if duration := read_header_duration(container, stream)[0]:
            fps = min(float(stream.average_rate or _DEFAULT_FPS), _MAX_FPS)
            frame_count = min(duration, end) * fps
        else:  # Browser recordings have no duration in their header.
            frame_count = (container.size or 0) * _FRAMES_PER_BYTE
        frame_pixels = stream.codec_context.width * stream.codec_context.height
        return float(frame_count * (frame_pixels + _FACE_ANALYSIS_PIXELS))
