"""The retry loop for transient failures of Redis, the media store and HTTP requests."""

import math
import time
from collections.abc import Callable, Iterable


def call_with_retries[Result](
    operation: Callable[[], Result],
    *,
    is_transient: Callable[[Exception], bool],
    delays: Iterable[float],
    timeout: float = math.inf,
    on_retry: Callable[[Exception, int], None] | None = None,
) -> Result:
    """Call `operation` until it returns, and return its result.

    Parameters
    ----------
    operation
        The call to repeat. It must be idempotent.
    is_transient
        Whether an exception justifies a retry. Any other exception propagates at once.
    delays
        Seconds to sleep before each retry; `itertools.repeat(1)` retries without limit.
    timeout
        Seconds, counted from the first failure, after which no retry starts.
    on_retry
        Called before each delay with the exception and the failure count, starting at 1. It runs
        in the `except` block, so it can log the traceback, and it can raise to stop retrying.

    Raises
    ------
    Exception
        The last exception of `operation`, once `delays` or `timeout` is exhausted.
    """
    remaining_delays = iter(delays)
    failure_count = 0
    deadline = math.inf
    while True:
        try:
            return operation()
        except Exception as error:
            if not is_transient(error):
                raise
            failure_count += 1
            if failure_count == 1:
                deadline = time.monotonic() + timeout
            delay = next(remaining_delays, None)
            if delay is None or time.monotonic() + delay > deadline:
                raise
            if on_retry:
                on_retry(error, failure_count)
        time.sleep(delay)
