"""One live session in the API: it relays frames to a worker process and rows to the client."""

import asyncio
from contextlib import AsyncExitStack
from typing import Any

from fastapi.concurrency import run_in_threadpool
from pydantic_core import to_json

from mien.core.errors import MienError
from mien.core.settings import DEFAULT_MODEL
from mien.tasks import TASKS
from mien_service.api.dependencies import Caller
from mien_service.api.live.inbox import FrameClock, FrameInbox
from mien_service.api.live.peer import Peer
from mien_service.api.live.receiver import MessageReceiver
from mien_service.api.live.spool import RowSpool
from mien_service.api.uploads.builder import describe_task_model
from mien_service.live_protocol import LiveOptions
from mien_worker.jobs.schema import JobRequest
from mien_worker.live.launcher import START_TIMEOUT_SECONDS, LiveWorker
from mien_worker.live.messages import FinishRequest, FrameRequest, StartRequest
from mien_worker.logs import log_event

_TASK = TASKS["live"]
_REPLY_TIMEOUT_SECONDS = 10
# A trained model compiles its kernels on the first frames of an installation.
_MODEL_REPLY_TIMEOUT_SECONDS = 60


class LiveSession:
    """The session of `peer`. `metadata` goes to the job, if the session is kept."""

    def __init__(
        self, peer: Peer, caller: Caller, options: LiveOptions, metadata: dict[str, Any] | None
    ) -> None:
        self._peer, self._caller, self._options, self._metadata = peer, caller, options, metadata
        self._has_trained_model = options.model not in (None, DEFAULT_MODEL)
        self._timeout = (
            _MODEL_REPLY_TIMEOUT_SECONDS if self._has_trained_model else _REPLY_TIMEOUT_SECONDS
        )
        self._inbox = FrameInbox()
        self._spool: RowSpool | None = None
        self._row_count = 0

    async def run(self) -> str:
        """Serve the client until the session ends, and return the summary message.

        Raises `MienError` if the session cannot start. Later errors are sent to the client.
        """
        service, inbox = self._caller.service, self._inbox
        receiver = MessageReceiver(
            self._peer, inbox, self._options, service.settings, self._has_trained_model
        )
        async with AsyncExitStack() as stack:
            stack.callback(asyncio.create_task(receiver.receive_messages()).cancel)
            request = await run_in_threadpool(self._build_job_request)
            if self._options.keep:
                self._spool = await run_in_threadpool(RowSpool, service, request)
                stack.callback(self._spool.close)
            async with service.live_workers.open_worker(on_failure=inbox.close) as worker:
                reference = request.model and f"{request.model}@{request.model_version}"
                await worker.send_request(
                    StartRequest(service.settings, request.owner, request.options, reference),
                    START_TIMEOUT_SECONDS,
                )
                result_json = await self._score_frames(worker, receiver.clock)
            if inbox.error:
                await self._peer.send_fatal_error(inbox.error)
            job_id = await self._keep_rows(result_json) if receiver.should_keep else None
        log_event("live session ended", frames=self._row_count, skipped=inbox.skipped_total)
        # A long session's result is large, so its JSON is embedded without being parsed.
        return (
            f'{{"type":"summary","result":{result_json or "null"},'
            f'"skipped":{inbox.skipped_total},"job":{to_json(job_id).decode()}}}'
        )

    def _build_job_request(self) -> JobRequest:
        model = describe_task_model(self._caller, self._options.model, _TASK)
        return JobRequest(
            task=_TASK.name,
            owner=self._caller.owner,
            options=self._options.to_keywords(),
            metadata=self._metadata,
            model=model.name if model else None,
            model_version=model.version if model else None,
        )

    async def _score_frames(self, worker: LiveWorker, clock: FrameClock) -> str | None:
        """Answer frames until the inbox closes. Returns the result as JSON, if there is one."""
        idle_seconds = self._caller.service.settings.live_idle_seconds
        while entry := await self._inbox.take_frame(idle_seconds):
            await self._answer_frame(worker, *entry)
        try:
            result_json: str = await worker.send_request(
                FinishRequest(clock.get_warnings()), self._timeout
            )
        except MienError:  # There was no row, or the inbox has the worker's error.
            return None
        return result_json

    async def _answer_frame(
        self, worker: LiveWorker, frame: FrameRequest, skipped_count: int
    ) -> None:
        try:
            row_json: str = await worker.send_request(frame, self._timeout)
        except MienError as error:
            if not worker.error:
                await self._peer.send_error(error, frame.frame_index, skipped_count)
            return
        self._row_count += 1
        await self._peer.send_text(
            f'{row_json[:-1]},"skipped":{skipped_count}}}' if skipped_count else row_json
        )
        if self._spool:
            try:
                await run_in_threadpool(self._spool.add_row, row_json)
            except OSError as error:
                detail = f"The server cannot store further rows: {error.strerror}."
                self._inbox.close(MienError("disk_full", detail))

    async def _keep_rows(self, result_json: str | None) -> str | None:
        """Return the id of the new job, or None if there is no row or it cannot be stored."""
        if self._spool and self._spool.row_count:
            try:
                return await run_in_threadpool(self._spool.submit_job, result_json)
            except Exception as error:
                await self._peer.send_fatal_error(error)
        return None
