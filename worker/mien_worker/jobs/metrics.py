"""Service-wide counters and gauges, as the job store reports them."""

from dataclasses import dataclass

QUEUE_WAIT_BUCKETS = ("0.1", "1", "10", "60", "600", "3600")
"""Upper bounds in seconds of the histogram of the time from acceptance to first start."""


@dataclass(frozen=True)
class ServiceMetrics:
    queue_depth: int
    running_jobs: int
    ready_workers: int
    jobs: dict[tuple[str, str], float]
    """Ended jobs, by kind and status."""
    failures: dict[str, float]
    """Failed jobs, by error code."""
    frames: float
    """Rows of ended jobs."""
    interruptions: float
    """Attempts whose worker died, hung or was stopped."""
    queue_wait_buckets: list[tuple[str, float]]
    """The cumulative job count for each of `QUEUE_WAIT_BUCKETS`, and for `+Inf`."""
    queue_wait_sum: float
    """The total queue wait, in seconds."""
