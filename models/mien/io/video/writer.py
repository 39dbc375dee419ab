"""Writing H.264 in MP4, which every browser and player opens."""

from fractions import Fraction
from pathlib import Path
from typing import Self

import av
from av.video.reformatter import VideoReformatter

from mien.core.arrays import Image

_TIME_BASE = Fraction(1, 90_000)


class VideoWriter:
    """Encodes images with variable timestamps. Use it as a context manager.

    `size` is (width, height) in pixels. H.264 requires it to be rounded down to even numbers.
    """

    def __init__(self, path: Path, size: tuple[int, int]) -> None:
        self._container = av.open(path, "w", "mp4", container_options={"movflags": "faststart"})
        self._stream = self._container.add_stream(
            "libx264", 30, {"preset": "ultrafast", "crf": "23"}
        )
        assert isinstance(self._stream, av.VideoStream)
        self._codec = self._stream.cctx
        self._codec.width, self._codec.height = (max(side // 2 * 2, 2) for side in size)
        self._codec.time_base = self._stream.time_base = _TIME_BASE
        self._codec.thread_count = 1
        self._reformatter = VideoReformatter()
        self._last_timestamp = -1

    def write(self, image: Image, time: float) -> None:
        """Append a BGR uint8 (h, w, 3) image at `time` in seconds, scaled to the video's size."""
        frame = self._reformatter.reformat(
            av.VideoFrame.from_ndarray(image, "bgr24"),
            self._codec.width,
            self._codec.height,
            "yuv420p",
            threads=1,
        )
        frame.pts = self._last_timestamp = max(round(time / _TIME_BASE), self._last_timestamp + 1)
        frame.time_base = _TIME_BASE
        self._container.mux(self._stream.encode(frame))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._container:
            self._container.mux(self._stream.encode(None))
