"""Recordings whose frames are separate images: numbered files, an array, or one still."""

import math
import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from tokenize import TokenError

import av
import numpy as np

from mien.core.errors import MienError
from mien.core.settings import LibrarySettings
from mien.io.archive import ZIP_ERRORS
from mien.io.frame_files import FrameFile, open_frame_files
from mien.io.schema import VideoSegment
from mien.io.video.clock import TIMESTAMP_TOLERANCE
from mien.io.video.images import decode_image
from mien.io.video.source import (
    DecodedFrame,
    FrameSelection,
    FrameSource,
    check_duration,
    check_frame_size,
)
from mien.io.video.suffixes import IMAGE_SUFFIXES

_STILL_FPS = 25


class SequenceSource(FrameSource):
    """`frame_count` independent images at `fps`, which is required for more than one."""

    def __init__(
        self, frame_count: int, fps: float | None, settings: LibrarySettings, role: str
    ) -> None:
        super().__init__(settings, role)
        if frame_count > 1 and not fps:
            raise MienError(
                "fps_required",
                f"The {role} holds {frame_count:,} frames without timestamps. Give their rate, "
                "such as fps=30.",
            )
        self._frame_count, self.fps = frame_count, fps or _STILL_FPS
        self.header_duration = frame_count / self.fps
        first_frame = self.decode_frame(0)
        if first_frame is None:
            raise MienError(
                "undecodable",
                f"The first frame of the {role} is damaged or in an unsupported format. Export it "
                "again, as JPEG or PNG.",
            )
        self.first_frame = first_frame

    @abstractmethod
    def decode_frame(self, index: int) -> av.VideoFrame | None:
        """Return the frame at `index`, or None if it is damaged."""

    def iter_decoded(self, selection: FrameSelection) -> Iterator[DecodedFrame]:
        last_index, sampler = self._frame_count - 1, selection.create_sampler()
        check_duration(min(last_index / self.fps, selection.end), self.settings, self.role)
        for index in range(selection.segment.start_index, self._frame_count):
            time = index / self.fps
            is_boundary = index == last_index or selection.is_past_end(index, time)
            if not sampler.select_frame(time) and not is_boundary:
                continue
            if source := self.decode_frame(index) if index else self.first_frame:
                yield DecodedFrame(source, index, time, 1 / self.fps)
            else:
                selection.report_activity()
                self.is_damaged = True

    def iter_cut_points(self, selection: FrameSelection, seconds: float) -> Iterator[VideoSegment]:
        end = min(self.header_duration, selection.end)
        check_duration(end - 1 / self.fps, self.settings, self.role)
        step = math.ceil(seconds * self.fps)
        first_index = max(int((selection.start - TIMESTAMP_TOLERANCE) * self.fps), 0)
        for index in range(first_index, int((end - seconds / 4) * self.fps), step):
            previous_time = (index - 1) / self.fps if index else None
            yield VideoSegment(
                start_index=index, start=index / self.fps, previous_time=previous_time
            )


class StillSource(SequenceSource):
    """A HEIC or AVIF image."""

    def __init__(self, path: Path, settings: LibrarySettings, role: str) -> None:
        self._file = FrameFile(path, path.stat().st_size, lambda: path.open("rb"))
        super().__init__(1, None, settings, role)

    def decode_frame(self, index: int) -> av.VideoFrame | None:
        return decode_image(self._file.read_bytes(self.settings), self.settings, self.role)


class FrameFileSource(SequenceSource):
    """The images of a zip or directory, in natural order. `resources` closes the zip."""

    def __init__(
        self,
        path: Path,
        settings: LibrarySettings,
        role: str,
        fps: float | None,
        resources: ExitStack,
    ) -> None:
        try:
            self._files = resources.enter_context(open_frame_files(path, IMAGE_SUFFIXES, settings))
        except MienError as error:
            raise MienError(error.code, f"The {role} cannot be read. {error.message}") from None
        except ZIP_ERRORS:
            raise MienError(
                "invalid_zip", f"The {role} is a damaged zip. Copy or create it again."
            ) from None
        _check_one_directory(self._files, role)
        super().__init__(len(self._files), fps, settings, role)
        if gap := _find_numbering_gap(self._files):
            self.add_warning(
                f"The frame numbers of the {role} are irregular between {gap[0]!r} and {gap[1]!r}. "
                "The frames were read as evenly spaced."
            )

    def decode_frame(self, index: int) -> av.VideoFrame | None:
        file = self._files[index]
        try:
            frame = decode_image(file.read_bytes(self.settings), self.settings, self.role)
        except ZIP_ERRORS:
            return None
        if frame and index:
            size, first_size = (f"{x.width}x{x.height}" for x in (frame, self.first_frame))
            if size != first_size:
                raise MienError(
                    "invalid_frames",
                    f"The frames of the {self.role} differ in size: {file.path.name!r} is {size} "
                    f"and {self._files[0].path.name!r} is {first_size}. Remove the images that are "
                    "not frames of this recording.",
                )
        return frame


class ArraySource(SequenceSource):
    """An NPY file of uint8 grey, RGB or RGBA pixels: one image, or images along the first axis."""

    def __init__(self, path: Path, settings: LibrarySettings, role: str, fps: float | None) -> None:
        try:
            pixels = np.load(path, mmap_mode="r")
        except ValueError, EOFError, OverflowError, SyntaxError, TokenError, TypeError:
            raise MienError(
                "not_video", f"The {role} is a damaged NPY file. Save the array again."
            ) from None
        has_channels = pixels.ndim > 2 and pixels.shape[-1] in (1, 3, 4)
        frames = pixels if has_channels else pixels[..., None]
        self._frames = frames[None] if frames.ndim == 3 else frames
        if pixels.dtype != np.uint8 or self._frames.ndim != 4 or not pixels.size:
            raise MienError(
                "not_video",
                f"The {role} is an array of {pixels.dtype} {pixels.shape}. Give uint8 pixels, RGB "
                "or grey, as (height, width, 3) or (frames, height, width, 3).",
            )
        check_frame_size(self._frames.shape[2], self._frames.shape[1], settings, role)
        super().__init__(len(self._frames), fps, settings, role)

    def decode_frame(self, index: int) -> av.VideoFrame:
        image = self._frames[index]
        if image.shape[2] == 1:
            return av.VideoFrame.from_ndarray(np.array(image[..., 0], order="C"), "gray")
        return av.VideoFrame.from_ndarray(np.array(image[..., :3], order="C"), "rgb24")


def _check_one_directory(files: Sequence[FrameFile], role: str) -> None:
    if not files:
        raise MienError(
            "not_video",
            f"The {role} is a zip or directory without images. Give a video file itself, or its "
            "frames as JPEG, PNG, BMP, TIFF or WebP.",
        )
    directories = list(dict.fromkeys(file.path.parent.as_posix() for file in files))
    if len(directories) > 1:
        raise MienError(
            "invalid_frames",
            f"The {role} has images in {len(directories)} directories, such as {directories[0]!r} "
            f"and {directories[1]!r}. Give the frames of one recording.",
        )


def _find_numbering_gap(files: Sequence[FrameFile]) -> tuple[str, str] | None:
    """Return the first two neighbours whose numbers differ by another step than the smallest."""
    numbers = [
        int(match[1]) if (match := re.search(r"(\d+)\D*$", file.path.stem)) else -1
        for file in files
    ]
    steps = [later - earlier for earlier, later in pairwise(numbers)]
    # Timestamps in file names vary a little from step to step.
    max_step = 1.5 * min((step for step in steps if step > 0), default=1)
    for index, step in enumerate(steps):
        if not 0 < step <= max_step:
            return files[index].path.name, files[index + 1].path.name
    return None
