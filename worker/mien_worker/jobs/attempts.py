"""The workers' part of the job store. Repeating a call after a lost reply is safe."""

import json
from collections.abc import Sequence
from typing import Any

from mien.tasks.children import Splitter
from mien.tasks.jobs import Problem
from mien_worker.jobs.metrics import QUEUE_WAIT_BUCKETS
from mien_worker.jobs.schema import MAX_ATTEMPTS, StoredJob
from mien_worker.jobs.script import ScriptClient, compress, decode_all
from mien_worker.jobs.types import Attempt, Claim, HeartbeatResult, NewChild, ProgressUpdate, Slot

_CRASH_PROBLEM = Problem.from_status(
    500,
    "worker_crashed",
    f"The worker crashed or hung on this job in at least {MAX_ATTEMPTS} attempts. The upload may "
    "be damaged, or need more memory than the worker has.",
).model_dump_json()


class AttemptStore(ScriptClient):
    """Claims, leases and heartbeats."""

    def claim_job(self, slot: Slot, token: str, capacity: int) -> Claim | None:
        """Assign the next eligible job to `slot`, whose worker runs `capacity` jobs at a time."""
        reply = self._run_worker_action(
            "claim_job", token=token, capacity=capacity, **slot._asdict()
        )
        if not reply:
            return None
        job_id, fields = reply[0].decode(), reply[1]
        stored = StoredJob.from_hash(job_id, dict(zip(fields[::2], fields[1::2], strict=True)))
        return Claim(Attempt(job_id, token, slot), stored, float(reply[2]))

    def requeue_job(self, attempt: Attempt, cost: float) -> None:
        """Return an unstarted job to the queue with its estimated `cost` in seconds."""
        self._run_attempt_action("requeue_job", attempt, cost=cost)

    def start_job(self, attempt: Attempt, cost: float) -> int | None:
        """Mark the job running. Returns the number of competing jobs, or None for a lost lease."""
        competing_job_count: int | None = self._run_attempt_action(
            "start_job", attempt, cost=cost, wait_buckets=QUEUE_WAIT_BUCKETS
        )
        return competing_job_count

    def update_job(self, attempt: Attempt, update: ProgressUpdate) -> bool:
        """Store rows and progress. Returns False if the lease is lost."""
        return self._write_update("update_job", attempt, update)

    def complete_job(
        self, attempt: Attempt, update: ProgressUpdate, result_json: bytes, summary_json: str | None
    ) -> bool:
        """Store the last update and the result. Returns False if the lease is lost."""
        return self._write_update(
            "update_job",
            attempt,
            update,
            compress(result_json),
            status="succeeded",
            summary=summary_json,
        )

    def fail_job(self, attempt: Attempt, update: ProgressUpdate, problem: Problem) -> bool:
        """Store the last update and the error. Returns False if the lease is lost."""
        return self._write_update(
            "update_job", attempt, update, problem.model_dump_json(), status="failed"
        )

    def create_children(
        self, attempt: Attempt, children: Sequence[NewChild], state: bytes, splitter: Splitter
    ) -> bool:
        """Queue the job's children and free its slot. Returns False if the lease is lost."""
        records = [
            {
                "id": child.job_id,
                "request": child.request.model_dump_json(),
                "kind": child.request.get_task().kind,
                "sources": json.dumps(child.sources),
                "weight": child.weight,
            }
            for child in children
        ]
        return bool(
            self._run_attempt_action(
                "create_children",
                attempt,
                compress(state),
                children=records,
                merges_in_order=splitter.merge is not None,
                are_independent=splitter.has_independent_children,
            )
        )

    def commit_merge(
        self, attempt: Attempt, update: ProgressUpdate, merged_count: int, state: bytes
    ) -> bool:
        """Publish a parent's rows and `state` after `merged_count` children, and free its slot.

        Returns False if the lease is lost.
        """
        return self._write_update(
            "commit_merge", attempt, update, compress(state), merged_count=merged_count
        )

    def release_slot(self, slot: Slot, crashed: bool) -> None:
        """Free `slot` and requeue its job. If `crashed`, this counts towards `MAX_ATTEMPTS`."""
        self._run_worker_action("release_slot", crashed=crashed, **slot._asdict())

    def record_heartbeat(
        self, worker_id: str, capacity: int, is_ready: bool, dead_process_ids: list[str]
    ) -> HeartbeatResult:
        """Renew a worker's lease, and requeue the jobs of dead processes and expired workers."""
        interrupted, stale, has_claimable_job = self._run_worker_action(
            "record_heartbeat",
            worker_id=worker_id,
            capacity=capacity,
            is_ready=is_ready,
            dead_process_ids=dead_process_ids,
            stall_seconds=self.settings.stall_seconds,
        )
        stale_attempts = [(process_id.decode(), token.decode()) for process_id, token in stale]
        return HeartbeatResult(decode_all(interrupted), stale_attempts, bool(has_claimable_job))

    def unregister_worker(self, worker_id: str, crashed: bool) -> list[str]:
        """Remove a worker and requeue its jobs. Returns the ids of the interrupted jobs."""
        return decode_all(
            self._run_worker_action("unregister_worker", worker_id=worker_id, crashed=crashed)
        )

    def _write_update(
        self,
        action: str,
        attempt: Attempt,
        update: ProgressUpdate,
        payload: bytes | str = b"",
        **arguments: object,
    ) -> bool:
        arguments |= update._asdict()
        del arguments["chunk"]
        chunk = compress(b"\n".join(update.chunk)) if update.chunk else b""
        return bool(self._run_attempt_action(action, attempt, chunk, payload, **arguments))

    def _run_attempt_action(
        self, action: str, attempt: Attempt, *payloads: bytes | str, **arguments: object
    ) -> Any:
        arguments |= {"id": attempt.job_id, "token": attempt.token, **attempt.slot._asdict()}
        return self._run_worker_action(action, *payloads, **arguments)

    def _run_worker_action(self, action: str, *payloads: bytes | str, **arguments: object) -> Any:
        return self._run_action(
            action, *payloads, max_attempts=MAX_ATTEMPTS, crash_error=_CRASH_PROBLEM, **arguments
        )
