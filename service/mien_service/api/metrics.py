"""Prometheus metrics. Counters are stored in Redis, so any API process reports all workers."""

from collections.abc import Iterator

from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from mien_worker.jobs.store import JobStore


class JobStoreCollector(Collector):
    """Converts the job store's metrics to Prometheus metric families."""

    def __init__(self, store: JobStore) -> None:
        self._store = store

    def collect(self) -> Iterator[Metric]:
        metrics = self._store.get_metrics()
        yield GaugeMetricFamily("mien_queue_depth", "Queued jobs.", metrics.queue_depth)
        yield GaugeMetricFamily("mien_jobs_running", "Running jobs.", metrics.running_jobs)
        yield GaugeMetricFamily("mien_workers", "Ready workers.", metrics.ready_workers)
        jobs = CounterMetricFamily("mien_jobs", "Ended jobs.", labels=["kind", "status"])
        for labels, count in sorted(metrics.jobs.items()):
            jobs.add_metric(labels, count)
        yield jobs
        failures = CounterMetricFamily("mien_failures", "Failed jobs.", labels=["code"])
        for code, count in sorted(metrics.failures.items()):
            failures.add_metric([code], count)
        yield failures
        yield CounterMetricFamily("mien_frames", "Rows of ended jobs.", metrics.frames)
        yield CounterMetricFamily(
            "mien_interruptions",
            "Attempts whose worker crashed, hung or was stopped.",
            metrics.interruptions,
        )
        yield HistogramMetricFamily(
            "mien_queue_wait_seconds",
            "Time from a job's acceptance to its first start.",
            metrics.queue_wait_buckets,
            metrics.queue_wait_sum,
        )
