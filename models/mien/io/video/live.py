"""Cameras and network streams, of which only the newest frame is kept."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import av
from av.video.reformatter import VideoReformatter

from mien.core.errors import MienError
from mien.core.settings import LibrarySettings
from mien.io.urls import is_url, redact_url
from mien.io.video.frame import DisplayTransform, Frame
from mien.io.video.source import check_frame_size

READ_TIMEOUT_SECONDS = 10.0
_POLL_INTERVAL_SECONDS = 0.1
# TCP avoids the lost packets of UDP, which smear a face until the next key frame.
_OPTIONS_BY_SCHEME: dict[str, dict[str, str]] = {
    "rtsp": {"rtsp_transport": "tcp"},
    "rtsps": {"rtsp_transport": "tcp"},
    "http": {},
    "https": {},
}
_PROBE_MICROSECONDS = "500000"
# This demuxer of motion JPEG over HTTP invents timestamps at 25 fps.
_FORMAT_WITHOUT_TIMESTAMPS = "mpjpeg"


def is_live_source(source: str) -> bool:
    """Return whether `source` is a URL, a camera's number or a camera's device path."""
    if source.isdecimal():
        return not Path(source).is_file()
    return is_url(source) or source.startswith("/dev/video") or Path(source).is_char_device()


class LiveReader:
    """Decodes a live source in a thread, so that a slow consumer skips frames and never lags.

    Parameters
    ----------
    source
        A string for which `is_live_source` is true.
    settings
        The limit on pixels.
    """

    def __init__(self, source: str, settings: LibrarySettings) -> None:
        self._arguments = _build_open_arguments(source)
        self._name = f"stream {redact_url(source)}" if is_url(source) else f"camera {source}"
        self._settings = settings
        self._condition = threading.Condition()
        self._newest_frame: Frame | None = None
        self._error: Exception | None = None
        self._has_ended = False

    def iter_frames(self, stop_event: threading.Event) -> Iterator[Frame]:
        """Yield the newest frame repeatedly, until the source ends or `stop_event` is set.

        `Frame.index` counts the skipped frames too, and times are in seconds from the first frame.
        Raises `MienError`: `source_unavailable` or `too_many_pixels`.
        """
        threading.Thread(target=self._read_source, args=[stop_event], daemon=True).start()
        deadline = time.monotonic() + 2 * READ_TIMEOUT_SECONDS  # Opening has a timeout of its own.
        while not stop_event.is_set():
            with self._condition:
                self._condition.wait_for(
                    lambda: self._newest_frame or self._has_ended, _POLL_INTERVAL_SECONDS
                )
                frame, self._newest_frame, has_ended = self._newest_frame, None, self._has_ended
            if frame:
                yield frame
                deadline = time.monotonic() + READ_TIMEOUT_SECONDS
            elif has_ended:
                if self._error:
                    raise self._error
                return
            elif time.monotonic() > deadline:  # A camera's driver may ignore FFmpeg's timeout.
                raise self._make_error(f"no frame arrived for {READ_TIMEOUT_SECONDS:g} s")

    def _read_source(self, stop_event: threading.Event) -> None:
        error: Exception | None = None
        try:
            for frame in self._decode_frames():
                with self._condition:
                    self._newest_frame = frame
                    self._condition.notify()
                if stop_event.is_set():
                    break
        except av.error.ExitError:
            error = self._make_error(f"no frame arrived for {READ_TIMEOUT_SECONDS:g} s")
        except av.FFmpegError as cause:  # Its text would contain the URL's password.
            error = self._make_error(cause.strerror or type(cause).__name__)
        except Exception as cause:
            error = cause
        with self._condition:
            self._has_ended, self._error = True, error
            self._condition.notify()

    def _decode_frames(self) -> Iterator[Frame]:
        reformatter, index, elapsed = VideoReformatter(), 0, 0.0
        last_timestamp: float | None = None
        last_arrival_time = 0.0
        with av.open(**self._arguments, timeout=READ_TIMEOUT_SECONDS) as container:
            if not container.streams.video:
                raise self._make_error("it has no video")
            has_timestamps = container.format.name != _FORMAT_WITHOUT_TIMESTAMPS
            for packet in container.demux(video=0):
                for source in _decode_packet(packet):
                    check_frame_size(source.width, source.height, self._settings, "frame")
                    arrival_time = time.monotonic()
                    timestamp = source.time if has_timestamps else None
                    interval = arrival_time - last_arrival_time if index else 0.0
                    if timestamp is not None and last_timestamp is not None:
                        # Otherwise the camera's clock has jumped.
                        is_plausible = 0 < timestamp - last_timestamp < READ_TIMEOUT_SECONDS
                        interval = timestamp - last_timestamp if is_plausible else interval
                    elapsed += interval
                    display = DisplayTransform.from_video_frame(source, pixel_aspect=1)
                    yield Frame(source, index, elapsed, display, reformatter)
                    index, last_timestamp, last_arrival_time = index + 1, timestamp, arrival_time
        if not index:
            raise self._make_error("it ended before its first frame")

    def _make_error(self, cause: str) -> MienError:
        return MienError("source_unavailable", f"Cannot read the {self._name}: {cause}.")


def _decode_packet(packet: av.Packet[Any]) -> list[av.VideoFrame]:
    """A stream that is joined between key frames, or has lost data, recovers by itself."""
    with suppress(av.error.InvalidDataError):
        return [frame for frame in packet.decode() if isinstance(frame, av.VideoFrame)]
    return []


def _build_open_arguments(source: str) -> dict[str, Any]:
    if is_url(source):
        if (scheme := source.partition(":")[0]) not in _OPTIONS_BY_SCHEME:
            raise MienError(
                "invalid_url",
                f"A stream's URL must start with {', '.join(_OPTIONS_BY_SCHEME)}, not {scheme!r}.",
            )
        options = {"analyzeduration": _PROBE_MICROSECONDS, **_OPTIONS_BY_SCHEME[scheme]}
        return {"file": source, "container_options": options}
    if sys.platform == "darwin":
        options = {"framerate": "30"}
        return {"file": f"{source}:none", "format": "avfoundation", "container_options": options}
    return {"file": f"/dev/video{source}" if source.isdecimal() else source, "format": "v4l2"}
