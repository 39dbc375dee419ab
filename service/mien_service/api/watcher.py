"""Waiting for jobs to change, for long polling and server-sent events.

Each changed job is read once, however many requests watch it.
"""

import asyncio
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager
from dataclasses import dataclass, field
from itertools import islice

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from redis import RedisError

from mien.core.errors import MienError
from mien.tasks.jobs import Job
from mien_worker.jobs.store import JobStore

# Polling covers notifications that are lost without the subscription failing.
_POLL_INTERVAL_SECONDS = 10
# Work is done in small batches with pauses between them, so that other requests stay fast.
_READ_BATCH_SIZE = 32
_NOTIFY_BATCH_SIZE = 8
_PAUSE_SECONDS = 0.005


@dataclass
class _WatchedJob:
    job: Job | None
    """The last known state, or None once the job is deleted."""
    watcher_count: int = 0
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    """Set when the job has ended or is deleted."""
    streams: set[asyncio.Event] = field(default_factory=set)


class _UniqueQueue[T]:
    """A FIFO queue that holds each item at most once."""

    def __init__(self) -> None:
        self._items: dict[T, None] = {}
        self._has_items = asyncio.Event()

    def put_all(self, *items: T) -> None:
        self._items |= dict.fromkeys(items)
        self._has_items.set()

    async def take_batch(self, limit: int) -> list[T]:
        while not self._items:
            self._has_items.clear()
            await self._has_items.wait()
        batch = list(islice(self._items, limit))
        for item in batch:
            del self._items[item]
        return batch


class JobWatcher:
    """Shares one change subscription of the job store between all waiting requests.

    `dispatch_changes`, `refresh_jobs`, `poll_jobs` and `notify_streams` must run in the background.
    """

    def __init__(self, store: JobStore) -> None:
        self._store = store
        self._watched: dict[str, _WatchedJob] = {}
        self._stale_job_ids = _UniqueQueue[str]()
        self._stale_streams = _UniqueQueue[asyncio.Event]()

    async def dispatch_changes(self) -> None:
        """Mark each changed job as stale, until cancelled or disconnected."""
        async with aclosing(self._store.subscribe_to_changes()) as changed_job_ids:
            async for job_id in changed_job_ids:
                if job_id is None:
                    self._stale_job_ids.put_all(*self._watched)
                elif job_id in self._watched:
                    self._stale_job_ids.put_all(job_id)

    async def poll_jobs(self) -> None:
        """Mark all watched jobs as stale, after a delay."""
        await asyncio.sleep(_POLL_INTERVAL_SECONDS)
        self._stale_job_ids.put_all(*self._watched)

    async def refresh_jobs(self) -> None:
        """Read stale jobs, until cancelled or Redis fails."""
        while job_ids := await self._stale_job_ids.take_batch(_READ_BATCH_SIZE):
            entries = {id: self._watched[id] for id in job_ids if id in self._watched}
            try:
                stored_jobs = await run_in_threadpool(self._store.get_jobs, list(entries))
            except RedisError:
                self._stale_job_ids.put_all(*entries)
                raise
            jobs = {stored.job.id: stored.job for stored in stored_jobs}
            for job_id, watched in entries.items():
                if (job := jobs.get(job_id)) != watched.job:
                    watched.job = job
                    self._stale_streams.put_all(*watched.streams)
                if job is None or job.ended:
                    watched.ended.set()
            await asyncio.sleep(_PAUSE_SECONDS)

    async def notify_streams(self) -> None:
        """Wake the event streams of changed jobs, until cancelled."""
        while streams := await self._stale_streams.take_batch(_NOTIFY_BATCH_SIZE):
            for changed in streams:
                changed.set()
            await asyncio.sleep(_PAUSE_SECONDS)

    async def watch_job(self, job: Job) -> AsyncGenerator[Job]:
        """Yield the state of `job` now and after each change, until it ends or is deleted.

        Changes in quick succession may be combined into one.
        """
        if job.ended:
            yield job
            return
        changed = asyncio.Event()
        with self._register_watcher(job) as watched:
            watched.streams.add(changed)
            try:
                while state := watched.job:
                    yield state
                    if state.ended:
                        return
                    while watched.job is state:
                        changed.clear()
                        await changed.wait()
            finally:
                watched.streams.discard(changed)

    async def wait_for_end(self, job: Job, timeout_seconds: int, request: Request) -> Job:
        """Return the final state of `job`, or its last known state after `timeout_seconds`.

        The wait also ends when the client of `request`, whose body has been read, disconnects.
        Raises `job_not_found` if the job is deleted meanwhile.
        """
        if not timeout_seconds or job.ended:
            return job
        with self._register_watcher(job) as watched:
            conditions = [watched.ended.wait(), _wait_for_disconnect(request)]
            tasks = [asyncio.create_task(condition) for condition in conditions]
            try:
                await asyncio.wait(tasks, timeout=timeout_seconds, return_when="FIRST_COMPLETED")
            finally:
                for task in tasks:
                    task.cancel()
        if watched.job is None:
            raise MienError("job_not_found", f"Job {job.id} has been deleted.")
        return watched.job

    @contextmanager
    def _register_watcher(self, job: Job) -> Iterator[_WatchedJob]:
        if job.id not in self._watched:
            self._watched[job.id] = _WatchedJob(job)
            self._stale_job_ids.put_all(job.id)  # It may have changed since it was read.
        watched = self._watched[job.id]
        watched.watcher_count += 1
        try:
            yield watched
        finally:
            watched.watcher_count -= 1
            if not watched.watcher_count:
                del self._watched[job.id]


async def _wait_for_disconnect(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
