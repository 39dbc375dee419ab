"""The background tasks' part of the job store: metrics, webhooks and cleanup."""

from contextlib import suppress
from itertools import batched

import redis

from mien.tasks.jobs import Problem
from mien_worker.jobs.metrics import QUEUE_WAIT_BUCKETS, ServiceMetrics
from mien_worker.jobs.script import ScriptClient, decode_all

_CLEANUP_BATCH_SIZE = 500
_HOLD_PROBLEM = Problem.from_status(
    408, "upload_timeout", "The upload was not completed, and no file has arrived for a day."
).model_dump_json()


class MaintenanceStore(ScriptClient):
    """Metrics, webhook deliveries and cleanup marks."""

    def count_ready_workers(self) -> int:
        return int(self._run_action("count_ready_workers"))

    def get_metrics(self) -> ServiceMetrics:
        fields = sorted(self._redis.hgetall("mien:metrics").items())
        # A field is a counter name followed by its label values, separated by spaces.
        counters = {tuple(field.decode().split()): float(value) for field, value in fields}
        return ServiceMetrics(
            queue_depth=self._run_action("count_claimable_jobs"),
            running_jobs=self._run_action("count_running_jobs"),
            ready_workers=self.count_ready_workers(),
            jobs={(key[1], key[2]): value for key, value in counters.items() if key[0] == "jobs"},
            failures={key[1]: value for key, value in counters.items() if key[0] == "failures"},
            frames=counters.get(("frames",), 0),
            interruptions=counters.get(("interruptions",), 0),
            queue_wait_buckets=[
                (bound, counters.get(("wait", bound), 0)) for bound in (*QUEUE_WAIT_BUCKETS, "+Inf")
            ],
            queue_wait_sum=counters.get(("wait_sum",), 0),
        )

    # Webhooks

    def claim_due_webhooks(self, limit: int, lease_seconds: float) -> list[str]:
        """Return up to `limit` job ids. Each is due again after `lease_seconds` if unrecorded."""
        return decode_all(
            self._run_action("claim_due_webhooks", limit=limit, claim_seconds=lease_seconds)
        )

    def record_webhook_attempt(self, job_id: str, error: str, retry_delay: float | None) -> None:
        """Record a delivery. `error` is empty on success; `retry_delay` None means no retry."""
        self._run_action("record_webhook_attempt", id=job_id, error=error, retry_delay=retry_delay)

    def get_or_create_webhook_secret(self, owner: str, candidate: str) -> str:
        """Return the owner's signing secret, storing `candidate` if there is none yet."""
        self._redis.hsetnx("mien:webhook_secrets", owner, candidate)
        return str(self._redis.hget("mien:webhook_secrets", owner).decode())

    # Cleanup

    def expire_jobs_and_uploads(self) -> None:
        """Delete expired jobs and upload leases, and mark their files for cleanup."""
        self._run_action("expire_jobs_and_uploads", hold_error=_HOLD_PROBLEM)

    def list_pending_cleanups(self) -> list[tuple[str, float]]:
        """Return `(job_id, marked_at)` for the oldest jobs that may have obsolete files."""
        reply = self._run_action("list_pending_cleanups", limit=_CLEANUP_BATCH_SIZE)
        return [(job_id.decode(), float(time)) for job_id, time in batched(reply, 2, strict=True)]

    def complete_cleanup(
        self, job_id: str, marked_at: float, retry_delay: float | None = None
    ) -> None:
        """Clear a job's cleanup mark, unless it was marked again after `marked_at`.

        With `retry_delay`, the mark is postponed by that many seconds instead.
        """
        self._run_action(
            "complete_cleanup", id=job_id, marked_at=marked_at, retry_delay=retry_delay
        )

    def is_uploading(self, job_id: str) -> bool:
        return self._redis.zscore("mien:uploading", job_id) is not None

    def acquire_periodic_lock(self, name: str, interval_seconds: int) -> bool:
        """Return True at most once per `interval_seconds` for `name`, across all processes."""
        return bool(self._redis.set(f"mien:recently:{name}", 1, nx=True, ex=interval_seconds))

    def compact_after_deletions(self, min_interval_seconds: int) -> None:
        """Rewrite the append-only file, which otherwise retains the data of deleted jobs."""
        has_deletions = self._redis.exists("mien:erased")
        if not has_deletions or not self.acquire_periodic_lock("compact", min_interval_seconds):
            return
        self._redis.delete("mien:erased")
        try:
            if self._redis.info("persistence").get("aof_enabled"):
                self._redis.bgrewriteaof()
        except redis.ResponseError:  # A rewrite is in progress, or a hosted Redis forbids it.
            with suppress(redis.ResponseError):
                self._redis.set("mien:erased", 1)
