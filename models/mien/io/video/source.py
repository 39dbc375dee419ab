"""The interface between `VideoReader` and the decoder of each kind of input."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import av

from mien.core.errors import MienError
from mien.core.settings import LibrarySettings
from mien.io.schema import VideoSegment
from mien.io.video.clock import TIMESTAMP_TOLERANCE, FrameSampler


class DecodedFrame(NamedTuple):
    source: av.VideoFrame
    frame_index: int
    time: float
    duration: float


@dataclass(frozen=True)
class FrameSelection:
    """The frames that a caller asks for; see `VideoReader.iter_frames`."""

    start: float = 0
    end: float = math.inf
    sample_fps: float | None = None
    segment: VideoSegment = field(default_factory=VideoSegment)
    report_activity: Callable[[], None] = lambda: None
    """Called regularly during work that yields no frame. It raises to cancel."""

    def create_sampler(self) -> FrameSampler:
        return FrameSampler(self.start, self.sample_fps, self.segment.previous_time)

    def is_past_end(self, index: int, time: float) -> bool:
        end_index = self.segment.end_index or math.inf
        return index > 0 and (time + TIMESTAMP_TOLERANCE >= self.end or index >= end_index)


class FrameSource(ABC):
    """Decodes one input. The constructor decodes `first_frame`, or raises `MienError`."""

    first_frame: av.VideoFrame
    fps: float
    pixel_aspect = 1.0
    header_duration = 0.0
    """The duration in seconds that the input claims, or 0."""
    byte_fraction = 0.0
    """The fraction of the input that has been read."""
    is_damaged = False

    def __init__(self, settings: LibrarySettings, role: str) -> None:
        self.settings, self.role = settings, role
        self.warnings: list[str] = []

    @abstractmethod
    def iter_decoded(self, selection: FrameSelection) -> Iterator[DecodedFrame]:
        """Yield frames in order. Those outside `selection` may be left out, except the last one of
        the recording and the first one past the selection's end."""

    @abstractmethod
    def iter_cut_points(self, selection: FrameSelection, seconds: float) -> Iterator[VideoSegment]:
        """Yield the open-ended segment that holds `selection.start`, then one about every
        `seconds`. Yield nothing if the input cannot be seeked."""

    def report_damage(self) -> None:
        """Add warnings for the damage that was found. Call it after the last frame."""
        if self.is_damaged:
            self.add_warning(f"Parts of the {self.role} are damaged; frames may be missing.")

    def add_warning(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)


def check_frame_size(width: int, height: int, settings: LibrarySettings, role: str) -> None:
    """Raise `MienError` (`too_many_pixels`) above `settings.max_pixels`. `role` names the input."""
    if width * height > settings.max_pixels:
        raise MienError(
            "too_many_pixels",
            f"The {role} is {width}x{height}, over the limit of {settings.max_pixels:,} pixels per "
            "frame (MIEN_MAX_PIXELS). Scale it down, or raise the limit.",
        )


def check_duration(seconds: float, settings: LibrarySettings, role: str) -> None:
    """Raise `MienError` (`too_long`) above `settings.max_duration`. `role` names the input."""
    if seconds > settings.max_duration:
        raise MienError(
            "too_long",
            f"The {role} is longer than the limit of {settings.max_duration:g} s "
            "(MIEN_MAX_DURATION). Split it, or raise the limit.",
        )
