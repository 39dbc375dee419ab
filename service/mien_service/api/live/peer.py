"""Sending to a session's client, which may disconnect or stop reading at any time."""

import asyncio
from collections.abc import Awaitable, Callable

from starlette import status
from starlette.websockets import WebSocket, WebSocketDisconnect

from mien_service.api.problems import build_problem
from mien_service.live_protocol import ErrorMessage


class Peer:
    """An accepted `websocket`. Once a send fails or takes `timeout` seconds, sends do nothing."""

    def __init__(self, websocket: WebSocket, timeout: float) -> None:
        self.websocket = websocket
        self.is_connected = True
        self._timeout = timeout
        self._close_code = status.WS_1000_NORMAL_CLOSURE

    async def send_text(self, text: str) -> None:
        await self._transmit(lambda: self.websocket.send_text(text))

    async def send_error(
        self, error: Exception, frame_index: int | None = None, skipped_count: int = 0
    ) -> None:
        """Report an error after which the session continues."""
        message = ErrorMessage(frame=frame_index, error=build_problem(error), skipped=skipped_count)
        await self.send_text(message.model_dump_json())

    async def send_fatal_error(self, error: Exception) -> None:
        """Report an error that ends the session. It determines the code that `close` sends."""
        problem = build_problem(error)
        is_client_error = problem.status < status.HTTP_500_INTERNAL_SERVER_ERROR
        self._close_code = (
            status.WS_1008_POLICY_VIOLATION if is_client_error else status.WS_1011_INTERNAL_ERROR
        )
        await self.send_text(ErrorMessage(error=problem, fatal=True).model_dump_json())

    async def close(self) -> None:
        await self._transmit(lambda: self.websocket.close(self._close_code))

    async def _transmit(self, send: Callable[[], Awaitable[None]]) -> None:
        if self.is_connected:
            try:
                async with asyncio.timeout(self._timeout):
                    await send()
            # uvicorn raises RuntimeError once it has closed the socket itself.
            except WebSocketDisconnect, OSError, RuntimeError:
                self.is_connected = False
