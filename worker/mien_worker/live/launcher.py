"""The API's side of the live worker processes. It loads no numerical library."""

import asyncio
import os
import pickle
import signal
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

from mien.core.errors import MienError
from mien_worker.live.messages import LENGTH_PREFIX, encode_message
from mien_worker.logs import log_event

START_TIMEOUT_SECONDS = 60


class LiveWorker:
    """One session's process.

    Attributes
    ----------
    error : MienError or None
        `worker_crashed`, once the process has exited or has been killed.
    """

    def __init__(
        self,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        on_failure: Callable[[MienError], None],
    ) -> None:
        self.error: MienError | None = None
        self._writer, self._on_failure = writer, on_failure
        self._process_id: int | None = None
        self._replies: asyncio.Queue[Any] = asyncio.Queue()
        # Reading continuously detects an exit even while no request is open.
        self._read_task = asyncio.create_task(self._read_replies(reader))

    async def send_request(self, request: object, timeout: float) -> Any:
        """Return the reply, or raise the `MienError` that the process returned, or `error`.

        A process that does not reply within `timeout` seconds is killed.
        """
        if self.error:
            raise self.error
        self._writer.write(encode_message(request))
        try:
            async with asyncio.timeout(timeout):
                reply = await self._replies.get()
        except TimeoutError:
            if self._process_id and not self.error:
                with suppress(ProcessLookupError):
                    os.kill(self._process_id, signal.SIGKILL)
            reply = self._record_failure(f"did not answer within {timeout:g} s")
        if isinstance(reply, MienError):
            raise reply
        return reply

    def close(self) -> None:
        """Close the socket, upon which the process exits."""
        self._read_task.cancel()
        self._writer.transport.abort()

    async def _read_replies(self, reader: asyncio.StreamReader) -> None:
        async def read_message() -> Any:
            (length,) = LENGTH_PREFIX.unpack(await reader.readexactly(LENGTH_PREFIX.size))
            return pickle.loads(await reader.readexactly(length))

        with suppress(asyncio.IncompleteReadError, ConnectionError):
            self._process_id = await read_message()
            while True:
                self._replies.put_nowait(await read_message())
        self._replies.put_nowait(self._record_failure("exited unexpectedly"))

    def _record_failure(self, cause: str) -> MienError:
        if self.error is None:
            log_event("live worker lost", cause=cause)
            self.error = MienError(
                "worker_crashed", f"The session's worker process {cause}. Start a new session."
            )
            self._on_failure(self.error)
        return self.error


class LiveWorkerLauncher:
    """Owns the fork server, and starts it again if it has exited."""

    def __init__(self) -> None:
        self._server: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    def start(self) -> socket.socket:
        """Return the control socket of a running fork server, without waiting for its imports."""
        if self._server is None or self._server[0].poll() is not None:
            self.stop()
            control, server_end = socket.socketpair()
            control.setblocking(False)
            with server_end:
                process = subprocess.Popen(
                    [sys.executable, "-P", "-m", "mien_worker.live"],
                    stdin=server_end.fileno(),
                    env={**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
                    # Ctrl-C reaches only the API, which needs the processes to end its sessions.
                    process_group=0,
                )
            self._server = process, control
        return self._server[1]

    def stop(self) -> None:
        """Stop the fork server. The processes of open sessions continue."""
        if self._server:
            (process, control), self._server = self._server, None
            control.close()
            process.kill()
            process.wait()

    @asynccontextmanager
    async def open_worker(
        self, on_failure: Callable[[MienError], None]
    ) -> AsyncIterator[LiveWorker]:
        """Yield a new process. `on_failure` is called once if it exits or stops answering."""
        connection, worker_end = socket.socketpair()
        # After an error, `connection` reads end-of-file, which is reported like any other exit.
        with worker_end, suppress(OSError):
            socket.send_fds(self.start(), [b"s"], [worker_end.fileno()])
        worker = LiveWorker(*await asyncio.open_unix_connection(sock=connection), on_failure)
        try:
            yield worker
        finally:
            worker.close()
