"""Parallel maps over independent items, with progress reporting and cancellation."""

import os
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Thread
from typing import Any

from mien.core.context import Context

_POLL_INTERVAL_SECONDS = 0.2
_PROGRESS_STEPS = 255


class _Cancelled(BaseException):
    """Raised from the progress callback to unwind a thread after a failure or cancellation."""


def scale_progress(context: Context, start: float, end: float) -> Context:
    """Return a context whose progress from 0 to 1 maps to `start` to `end` of `context`'s."""
    return replace(
        context,
        report_progress=lambda fraction: context.report_progress(start + fraction * (end - start)),
    )


def map_in_threads[Item, Result](
    function: Callable[[Item, Context], Result], items: Sequence[Item], context: Context
) -> list[Result]:
    """Return `function(item, item_context)` for each item, in order, computed in threads.

    `function` reports its own progress from 0 to 1. The mean is reported to `context`, from the
    calling thread only. The first exception cancels the other items and propagates.
    """
    if context.thread_count == 1:
        return [
            function(item, scale_progress(context, index / len(items), (index + 1) / len(items)))
            for index, item in enumerate(items)
        ]
    fractions = [0.0] * len(items)
    cancelled = Event()

    def record_progress(index: int, fraction: float) -> None:
        if cancelled.is_set():
            raise _Cancelled
        fractions[index] = fraction

    executor = ThreadPoolExecutor(context.thread_count)
    try:
        futures = [
            executor.submit(
                function,
                item,
                replace(context, thread_count=1, report_progress=partial(record_progress, index)),
            )
            for index, item in enumerate(items)
        ]
        return _wait_for_results(futures, fractions, context)
    finally:
        cancelled.set()
        executor.shutdown(cancel_futures=True)


def map_in_processes[Item, Result](
    function: Callable[[Item, Context], Result], items: Sequence[Item], context: Context
) -> list[Result]:
    """As `map_in_threads`, for a function that holds the GIL. Progress counts completed items.

    A process takes a second or two to start.
    """
    child_context = Context(settings=context.settings, is_trusted=context.is_trusted)
    with _open_process_pool(min(context.thread_count, len(items))) as executor:
        futures = [executor.submit(function, item, child_context) for item in items]
        return _wait_for_results(futures, [0.0] * len(items), context)


def iter_in_processes[Item, Result](
    function: Callable[[Item, Context], Result], items: Sequence[Item], context: Context
) -> Generator[Result]:
    """As `map_in_processes`, but yield each result in order while later items still run.

    Progress includes that of running items. With one thread, no process is started. Closing the
    generator cancels the remaining items.
    """
    if context.thread_count == 1:
        for index, item in enumerate(items):
            start, end = index / len(items), (index + 1) / len(items)
            yield function(item, scale_progress(context, start, end))
        return
    process_count = min(context.thread_count, len(items))
    child_context = Context(
        settings=context.settings,
        thread_count=context.thread_count // process_count,
        is_trusted=context.is_trusted,
    )
    with TemporaryDirectory(prefix="mien-") as name, _open_process_pool(process_count) as executor:
        (path := Path(name, "progress")).write_bytes(bytes(len(items)))
        submissions = (
            executor.submit(
                function, item, replace(child_context, report_progress=_ProgressWriter(path, index))
            )
            for index, item in enumerate(items)
        )
        # A longer backlog would hold results, and makes loky print a traceback when it is killed.
        futures = deque(islice(submissions, 2 * process_count))
        while futures:
            future = futures.popleft()
            while not wait([future], _POLL_INTERVAL_SECONDS).done:
                context.report_progress(sum(path.read_bytes()) / _PROGRESS_STEPS / len(items))
            futures.extend(islice(submissions, 1))
            yield future.result()


@dataclass
class _ProgressWriter:
    """Reports an item's progress from another process, as the byte at `index` of a shared file."""

    path: Path
    index: int
    step: int = 0

    def __call__(self, fraction: float) -> None:
        if (step := min(int(fraction * _PROGRESS_STEPS), _PROGRESS_STEPS)) > self.step:
            self.step = step
            with self.path.open("r+b") as file:
                file.seek(self.index)
                file.write(bytes([step]))


@contextmanager
def _open_process_pool(process_count: int) -> Iterator[Any]:
    # Unlike multiprocessing, loky does not run the caller's script again in each child.
    from joblib.externals.loky import ProcessPoolExecutor

    executor = ProcessPoolExecutor(
        process_count,
        initializer=_exit_with_parent,
        initargs=(os.getpid(),),
        env={"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
    )
    try:
        yield executor
    finally:
        executor.shutdown(kill_workers=True)


def _exit_with_parent(parent_id: int) -> None:
    """After SIGKILL of its parent, a pool's process would otherwise wait for work forever."""

    def poll_parent() -> None:
        while os.getppid() == parent_id or os.name == "nt":
            time.sleep(1)
        os._exit(1)

    Thread(target=poll_parent, daemon=True).start()


def _wait_for_results[Result](
    futures: list[Future[Result]], fractions: list[float], context: Context
) -> list[Result]:
    pending = {future: index for index, future in enumerate(futures)}
    while pending:
        for future in wait(pending, _POLL_INTERVAL_SECONDS, FIRST_EXCEPTION).done:
            future.result()
            fractions[pending.pop(future)] = 1
        context.report_progress(sum(fractions) / len(fractions))
    return [future.result() for future in futures]
