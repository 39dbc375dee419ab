"""Reads a client's messages as soon as they arrive, whatever the worker is doing."""

from time import monotonic

from pydantic import TypeAdapter, ValidationError

from mien.core.errors import MienError
from mien_service.api.live.inbox import FrameClock, FrameInbox
from mien_service.api.live.peer import Peer
from mien_service.live_protocol import (
    BaselineMessage,
    ClientMessage,
    EndMessage,
    LiveOptions,
    TimeMessage,
)
from mien_worker.live.messages import FrameRequest
from mien_worker.settings import Settings

_CLIENT_MESSAGE = TypeAdapter[ClientMessage](ClientMessage)
_MAX_TEXT_LENGTH = 1024
_MAX_QUOTED_LENGTH = 80


class MessageReceiver:
    """Puts the images from `peer` into `inbox`, and applies the text messages.

    Attributes
    ----------
    should_keep : bool
        Whether the client has asked for the session to be stored as a job.
    clock : FrameClock
    """

    def __init__(
        self,
        peer: Peer,
        inbox: FrameInbox,
        options: LiveOptions,
        settings: Settings,
        has_trained_model: bool,
    ) -> None:
        self.should_keep = options.keep is True
        self._peer, self._inbox, self._options, self._settings = peer, inbox, options, settings
        self._has_trained_model = has_trained_model
        self.clock = FrameClock(options.fps, settings.max_duration)
        self._frame_count = self._baseline_count = 0
        self._is_baseline = self._has_ended = False
        self._capture_time: float | None = None

    async def receive_messages(self) -> None:
        """Run until the client ends the session or disconnects; then close the inbox."""
        try:
            while self._peer.is_connected and not self._has_ended:
                message = await self._peer.websocket.receive()
                if (image := message.get("bytes")) is not None:
                    await self._handle_image(image)
                elif (text := message.get("text")) is not None:
                    await self._handle_text(text)
                else:
                    self._peer.is_connected = False
        finally:
            self._inbox.close()

    async def _handle_image(self, image: bytes) -> None:
        index, self._frame_count = self._frame_count, self._frame_count + 1
        capture_time, self._capture_time = self._capture_time, None
        try:
            time = self.clock.assign_time(capture_time, monotonic())
            if len(image) > (max_bytes := self._settings.live_max_image_bytes):
                raise MienError(
                    "image_too_large",
                    f"The image has {len(image):,} bytes, over the limit of {max_bytes:,} "
                    "(MIEN_LIVE_MAX_IMAGE_BYTES). Scale it down, or send a JPEG.",
                )
        except MienError as error:
            await self._peer.send_error(error, index)
        else:
            self._inbox.put_frame(
                FrameRequest(index, time, image, self._baseline_count, self._is_baseline)
            )

    async def _handle_text(self, text: str) -> None:
        try:
            self._apply_message(_parse_message(text))
        except MienError as error:
            await self._peer.send_error(error)

    def _apply_message(self, message: ClientMessage) -> None:
        match message:
            case TimeMessage():
                self._capture_time = message.time
            case BaselineMessage() if self._has_trained_model:
                raise MienError(
                    "invalid_message",
                    f"A baseline needs the default network, not model={self._options.model!r}.",
                )
            case BaselineMessage():
                self._is_baseline = message.type == "start_baseline"
                self._baseline_count += self._is_baseline
            case EndMessage(keep=True) if not self._options.keep:
                raise MienError(
                    "invalid_message",
                    "keep=true needs a session that began with the option keep=optional or "
                    "keep=true. This one has retained no rows; end it without keep.",
                )
            case EndMessage():
                self._has_ended = True
                self.should_keep = self.should_keep if message.keep is None else message.keep


def _parse_message(text: str) -> ClientMessage:
    try:
        return _CLIENT_MESSAGE.validate_json(text[:_MAX_TEXT_LENGTH])
    except ValidationError:
        raise MienError(
            "invalid_message",
            'A text message must be {"type": "time", "time": SECONDS}, {"type": "start_baseline"}, '
            f'{{"type": "end_baseline"}} or {{"type": "end"}}, not {text[:_MAX_QUOTED_LENGTH]!r}. '
            "Send an image as a binary message.",
        ) from None
