"""A live session on a service: images in, rows out, over one WebSocket."""

import io
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import urlencode

from pydantic import BaseModel
from pydantic_core import from_json, to_json
from websockets.exceptions import ConnectionClosed

from mien.core.errors import MienError
from mien_service.client.connection import Connection
from mien_service.live_protocol import (
    BaselineMessage,
    EndMessage,
    ErrorMessage,
    LiveOptions,
    LiveRow,
    LiveSummary,
    SessionOptions,
    TimeMessage,
)

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_JPEG_QUALITY = 90


class LiveSession:
    """An open session, which `Client.live` creates. Use it as a context manager.

    One thread may send while another receives. Every failure raises `MienError`.
    """

    def __init__(self, connection: Connection, options: Mapping[str, Any]) -> None:
        fields = dict(options)
        metadata = fields.pop("metadata", None)
        self._options = LiveOptions.parse(fields)
        query = self._options.model_dump(exclude_defaults=True)
        if metadata is not None:
            query["metadata"] = to_json(metadata).decode()
        self._resources = ExitStack()
        self._socket = self._resources.enter_context(
            connection.open_websocket(f"/v1/live?{urlencode(query, doseq=True)}")
        )
        self._image_count = 0
        self._summary: LiveSummary | None = None
        self._fatal_error: MienError | None = None

    def process(self, image: bytes | ArrayLike, time: float | None = None) -> LiveRow:
        """Send an image as `send_image` does, and return its row.

        The session continues after a `MienError` that concerns only this image.
        """
        index = self.send_image(image, time)
        while (row := self.receive_row()).frame < index:
            pass
        return row

    def send_image(self, image: bytes | ArrayLike, time: float | None = None) -> int:
        """Send an image without waiting, and return the `frame` that its row will have.

        Parameters
        ----------
        image : bytes or (height, width, 3) uint8 array
            The content of a JPEG, PNG or WebP file, or RGB pixels, which are sent as a JPEG.
        time
            The capture time in seconds, on any clock. By default the service uses the option
            `fps`, or else the arrival time.
        """
        content = (
            image if isinstance(image, bytes | bytearray | memoryview) else _encode_jpeg(image)
        )
        if time is not None:
            try:
                self._send_message(TimeMessage(time=float(time)))
            except TypeError, ValueError:
                raise MienError(
                    "invalid_time", f"time must be a finite number, not {time!r}."
                ) from None
        self._send_data(content)
        self._image_count += 1
        return self._image_count - 1

    def receive_row(self) -> LiveRow:
        """Wait for the next row. The newest image always gets one, or an error."""
        while not self._summary:
            message = self._receive_message()
            if isinstance(message, LiveRow):
                return message
            if isinstance(message, ErrorMessage):
                raise MienError(message.error.code, message.error.detail)
        raise self._fatal_error or MienError("session_finished", "The session is finished.")

    def start_baseline(self) -> None:
        """Take the images from now until `end_baseline` as each person's rest face."""
        SessionOptions.parse({"model": self._options.model, "baseline": "auto"})
        self._send_message(BaselineMessage(type="start_baseline"))

    def end_baseline(self) -> None:
        """End the span that `start_baseline` began."""
        self._send_message(BaselineMessage(type="end_baseline"))

    def finish(self, keep: bool | None = None) -> LiveSummary:
        """End the session and return its summary. Rows that were not received are discarded.

        `keep` overrides the option of that name, unless that was false. A fatal error that has
        not been raised yet is raised first; a second call then returns the summary, if any.
        """
        if keep and not self._options.keep:
            raise MienError(
                "invalid_option", "keep=True needs a session that began with keep='optional'."
            )
        self._send_message(EndMessage(keep=keep))
        while not self._summary:
            message = self._receive_message()
            if isinstance(message, ErrorMessage) and message.fatal:
                raise MienError(message.error.code, message.error.detail)
        return self._summary

    def close(self) -> None:
        """Disconnect. A session with `keep=True` is kept all the same."""
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _send_message(self, message: BaseModel) -> None:
        self._send_data(message.model_dump_json())

    def _send_data(self, data: str | bytes | bytearray | memoryview) -> None:
        with suppress(ConnectionClosed):  # Receiving reports the cause.
            self._socket.send(data)

    def _receive_message(self) -> LiveRow | ErrorMessage | LiveSummary:
        try:
            fields = from_json(self._socket.recv())
        except ConnectionClosed as closure:
            raise self._fatal_error or MienError(
                "session_closed", f"The live session's connection closed: {closure}."
            ) from None
        if fields.get("type") == "summary":
            self._summary = LiveSummary.model_validate(fields)
            return self._summary
        if fields.get("type") == "error":
            message = ErrorMessage.model_validate(fields)
            if message.fatal:
                self._fatal_error = MienError(message.error.code, message.error.detail)
            return message
        return LiveRow.model_validate(fields)


def _encode_jpeg(image: ArrayLike) -> bytes:
    from PIL import Image

    from mien.core.arrays import check_rgb_image

    stream = io.BytesIO()
    Image.fromarray(check_rgb_image(image)).save(stream, "JPEG", quality=_JPEG_QUALITY)
    return stream.getvalue()
