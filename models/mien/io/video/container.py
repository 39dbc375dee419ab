"""Opening a media file without following references to other files or URLs."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from io import FileIO
from pathlib import Path
from typing import IO

import av
from av.container import InputContainer
from av.stream import Disposition

from mien.core.errors import MienError

type VideoFile = Path | Callable[[], IO[bytes]]
"""A path, or a function that opens a new seekable stream of a container each time."""

# Playlists and concat lists are excluded, because they refer to other files and URLs. Audio
# formats are included so that an audio file gets a more specific error than a non-media file.
_ALLOWED_FORMATS = (
    "mov,matroska,avi,flv,gif,apng,mpegts,mpeg,asf,ogg,mxf,nut,dv,ivf,yuv4mpegpipe,h264,hevc,"
    "vvc,obu,m4v,mpegvideo,mjpeg,mpjpeg,jpeg_pipe,jpeg_mpf,png_pipe,bmp_pipe,tiff_pipe,webp_pipe,"
    "webp_anim,jpegls_pipe,j2k_pipe,pgm_pipe,ppm_pipe,wav,mp3,flac,aac,aiff"
)
# FFmpeg decodes a frame while it probes, before MIEN_MAX_PIXELS can be checked.
_MAX_PROBE_PIXELS = 2**27
# Formats whose duration counts from timestamp 0, not from the first packet.
_ABSOLUTE_DURATION_FORMATS = ("matroska,webm", "nut", "asf")


@contextmanager
def open_container(source: VideoFile | IO[bytes], role: str = "video") -> Iterator[InputContainer]:
    """Open a path or binary file, detecting its format from its content and not from its name.

    `role` names the input in errors. Raises `MienError`: `empty_file`, `unreadable_file` or
    `not_video`.
    """
    with ExitStack() as stack:
        file: IO[bytes]
        if isinstance(source, Path):
            file = stack.enter_context(open_file(source, role))
        else:
            file = stack.enter_context(source()) if callable(source) else source
        try:
            container = av.open(
                file,
                "r",
                options={"max_pixels": str(_MAX_PROBE_PIXELS)},
                container_options={
                    "format_whitelist": _ALLOWED_FORMATS,
                    "protocol_whitelist": "none",
                },
            )
        except av.FFmpegError, OSError:
            raise MienError(
                "not_video",
                f"The {role} is not in a supported video or image format, or was truncated before "
                "its index. Convert it to a supported format: MP4, MOV, MKV, WebM, AVI, MPEG-TS, "
                "GIF, JPEG, PNG, WebP, HEIC or AVIF. Playlists are not followed.",
            ) from None
        yield stack.enter_context(container)


def select_video_stream(container: InputContainer, role: str = "video") -> av.VideoStream:
    """Return the stream that a player shows: a moving one, the default, then the largest.

    Raises `MienError`: `no_video_stream`, or `undecodable` if its codec is unknown.
    """
    thumbnail_flags = Disposition.attached_pic | Disposition.timed_thumbnails
    streams = [x for x in container.streams.video if not x.disposition & thumbnail_flags]
    if not streams:
        content = "audio only" if container.streams.audio else "no media"
        raise MienError(
            "no_video_stream",
            f"The {role} has no video stream: it holds {content}. Give a video or an image.",
        )
    stream = max(streams, key=_get_stream_priority)
    if stream.cctx is None:
        raise MienError("undecodable", f"The {role} uses an unknown codec. Convert it to H.264.")
    return stream


def read_header_duration(container: InputContainer, stream: av.VideoStream) -> tuple[float, float]:
    """Return the duration that the header claims and the timestamp of its end, in seconds.

    The second is 0 if the header does not state it, so that it cannot indicate truncation.
    """
    if container.format.name == "avi":
        # For a truncated AVI, FFmpeg shortens the duration but keeps the frame count.
        duration = stream.frames * float(stream.time_base or 0)
        return duration, duration
    duration = max(container.duration or 0, 0) / av.time_base
    start = max(container.start_time or 0, 0) / av.time_base
    if container.format.name in _ABSOLUTE_DURATION_FORMATS and duration > start:
        return duration - start, duration
    return duration, duration if container.duration_estimation_method == "stream" else 0


def _get_stream_priority(stream: av.VideoStream) -> tuple[bool, bool, int]:
    pixel_count = 0 if stream.cctx is None else stream.cctx.width * stream.cctx.height
    return stream.frames != 1, bool(stream.disposition & Disposition.default), pixel_count


def open_file(path: Path, role: str) -> FileIO:
    """Open `path` for reading. Raises `MienError`: `empty_file` or `unreadable_file`."""
    try:
        if not path.stat().st_size:
            raise MienError("empty_file", f"The {role} is an empty file. Copy or export it again.")
        file = FileIO(path)
    except OSError as error:
        raise MienError(
            "unreadable_file",
            f"The {role} cannot be read: {error.strerror}. Check its path and permissions.",
        ) from None
    # FFmpeg would take a hint from the suffix, and an upload has none.
    file.name = "media"
    return file
