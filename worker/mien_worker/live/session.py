"""A session's process: it decodes and scores the frames that the API sends it."""

import os
import pickle
import socket
from collections.abc import Iterator

from av.video.reformatter import VideoReformatter

from mien.core.context import Context
from mien.core.errors import MienError
from mien.emotion.session import EmotionSession
from mien.io.video.frame import DisplayTransform, Frame
from mien.io.video.images import decode_image, read_image_size
from mien_worker.live.messages import (
    LENGTH_PREFIX,
    FinishRequest,
    FrameRequest,
    StartRequest,
    encode_message,
)
from mien_worker.storage.media import create_media_store


class _RequestHandler:
    def handle_request(self, request: StartRequest | FrameRequest | FinishRequest) -> str | None:
        match request:
            case StartRequest():
                self._start_session(request)
                return None
            case FrameRequest():
                return self._score_frame(request)
            case FinishRequest():
                result = self._session.finish()
                result.warnings += request.warnings
                return result.model_dump_json()

    def _start_session(self, request: StartRequest) -> None:
        settings, model_file = request.settings, None
        if request.model_reference:
            registry = create_media_store(settings).get_registry(request.owner)
            model_file = registry.get_local_path(request.model_reference, settings.cache_dir)
        max_pixels = min(settings.max_pixels, settings.live_max_pixels)
        self._settings = settings.model_copy(update={"max_pixels": max_pixels})
        context = Context(self._settings, model_file=model_file, is_trusted=False)
        self._session = EmotionSession(context, **request.options)
        self._reformatter = VideoReformatter()
        self._baseline_count = 0

    def _score_frame(self, request: FrameRequest) -> str:
        frame = self._decode_frame(request)
        if request.baseline_count > self._baseline_count:
            self._baseline_count = request.baseline_count
            self._session.start_baseline()
        if not request.is_baseline:
            self._session.end_baseline()
        return self._session.process_frame(frame).model_dump_json()

    def _decode_frame(self, request: FrameRequest) -> Frame:
        try:
            source = decode_image(request.image, self._settings, "image", is_strict=True)
        except MienError as error:
            if error.code != "too_many_pixels":
                raise
            source = None  # Its message names the limit of files.
        if source is None:
            raise self._explain_rejection(request.image)
        display = DisplayTransform.from_video_frame(source, pixel_aspect=1)
        return Frame(source, request.frame_index, request.time, display, self._reformatter)

    def _explain_rejection(self, image: bytes) -> MienError:
        width, height = read_image_size(image) or (0, 0)
        if width * height > self._settings.max_pixels:
            return MienError(
                "too_many_pixels",
                f"The image is {width}x{height}, over the limit of {self._settings.max_pixels:,} "
                "pixels (MIEN_LIVE_MAX_PIXELS, MIEN_MAX_PIXELS). Scale it down.",
            )
        return MienError(
            "invalid_image",
            f"The message of {len(image):,} bytes is not a complete JPEG, PNG or WebP image.",
        )


def serve_session(connection: socket.socket) -> None:
    """Answer the requests on `connection` until the API closes it."""
    handler = _RequestHandler()
    connection.sendall(encode_message(os.getpid()))
    for request in _iter_requests(connection):
        try:
            reply = encode_message(handler.handle_request(request))
        except MienError as error:
            reply = encode_message(error)
        connection.sendall(reply)


def _iter_requests(
    connection: socket.socket,
) -> Iterator[StartRequest | FrameRequest | FinishRequest]:
    with connection.makefile("rb") as stream:
        while prefix := stream.read(LENGTH_PREFIX.size):
            (length,) = LENGTH_PREFIX.unpack(prefix)
            if len(payload := stream.read(length)) < length:
                return
            yield pickle.loads(payload)
