"""The job store: the only code that knows Redis keys.

Reads use plain Redis commands. Every state transition is one atomic action of the script in `lua/`.
"""

from collections.abc import AsyncGenerator

import redis.asyncio

from mien_worker.jobs.attempts import AttemptStore
from mien_worker.jobs.listing import ListingStore, extract_request_terms
from mien_worker.jobs.maintenance import MaintenanceStore
from mien_worker.jobs.schema import OPERATOR, JobRequest
from mien_worker.jobs.types import SubmissionResult

BROKER_KEY_PREFIX = "mien:celery:"
_HOLD_SECONDS = 24 * 3600


class JobStore(AttemptStore, ListingStore, MaintenanceStore):
    """Job records, the queue and leases. Every method may raise `redis.RedisError`."""

    def begin_upload(
        self, job_id: str, owner: str = OPERATOR, idempotency_key: str | None = None
    ) -> bool:
        """Acquire an upload lease on the job's directory. False means `owner`'s queue is full."""
        return bool(
            self._run_action(
                "begin_upload", id=job_id, owner=owner, idempotency_key=idempotency_key
            )
        )

    def renew_upload(self, job_id: str) -> None:
        """Extend an upload lease, or the deadline of a held job."""
        self._run_action("renew_upload", id=job_id, hold_seconds=_HOLD_SECONDS)

    def create_job(
        self,
        job_id: str,
        request: JobRequest,
        idempotency_key: str | None = None,
        fingerprint: str | None = None,
        held: bool = False,
    ) -> SubmissionResult:
        """Queue a job that holds an upload lease. One `idempotency_key` creates one job.

        A `held` job starts only after `release_held_job`, and fails after a day without an upload.
        """
        outcome, result_id = self._run_action(
            "create_job",
            request.model_dump_json(),
            id=job_id,
            owner=request.owner,
            kind=request.get_task().kind,
            has_webhook=bool(request.webhook_url),
            retention_seconds=self.settings.retention_seconds,
            idempotency_key=idempotency_key,
            fingerprint=fingerprint,
            terms=extract_request_terms(request),
            hold_seconds=_HOLD_SECONDS if held else None,
        )
        return SubmissionResult(outcome.decode(), result_id.decode())

    def add_held_input(self, job_id: str, name: str, filename: str) -> bool:
        """Record that the input `name` is stored. Returns False if the job is no longer held."""
        return bool(
            self._run_action(
                "add_held_input",
                id=job_id,
                name=name,
                filename=filename,
                hold_seconds=_HOLD_SECONDS,
            )
        )

    def get_held_inputs(self, job_id: str) -> dict[str, str]:
        """Return the file name of each input that `add_held_input` recorded, by input name."""
        entries = self._redis.hgetall(f"mien:files:{job_id}").items()
        return {name.decode(): filename.decode() for name, filename in sorted(entries)}

    def release_held_job(self, job_id: str) -> bool:
        """Let a held job start. Returns False if it is not held."""
        return bool(self._run_action("release_held_job", id=job_id))

    def set_track_edits(self, job_id: str, edits_json: str) -> bool:
        """Replace a job's track names and merges. Returns False if the job does not exist."""
        return bool(self._run_action("set_track_edits", edits_json, id=job_id))

    def get_track_edits(self, job_id: str) -> bytes | None:
        edits_json: bytes | None = self._redis.get(f"mien:edits:{job_id}")
        return edits_json

    def cancel_job(self, job_id: str) -> None:
        self._run_action("cancel_job", id=job_id)

    def delete_job(self, job_id: str) -> None:
        self._run_action("delete_job", id=job_id)

    async def subscribe_to_changes(self) -> AsyncGenerator[str | None]:
        """Yield a job's id whenever the job changes, over one dedicated connection.

        None means that the subscription has just begun, so any job may have changed unnoticed.
        """
        async with (
            redis.asyncio.Redis.from_url(self.settings.require_redis_url()) as client,
            client.pubsub() as subscription,
        ):
            await subscription.subscribe("mien:changes")
            while True:
                if message := await subscription.get_message(timeout=60):
                    yield message["data"].decode() if message["type"] == "message" else None
