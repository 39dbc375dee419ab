"""Reading job records, results and rows by id."""

import zlib
from collections.abc import Sequence

from mien_worker.jobs.schema import JobRequest, StoredJob, require_supported_format
from mien_worker.jobs.script import ScriptClient, decode_all
from mien_worker.logs import log_event


class RecordStore(ScriptClient):
    """The job store's reads by id."""

    def get_job(self, job_id: str) -> StoredJob | None:
        fields = self._redis.hgetall(f"mien:job:{job_id}")
        return StoredJob.from_hash(job_id, fields) if fields else None

    def get_jobs(self, job_ids: Sequence[str]) -> list[StoredJob]:
        """Return those of `job_ids` that exist, in order, in one round trip.

        An unreadable record is logged and skipped.
        """
        pipeline = self._redis.pipeline(transaction=False)
        for job_id in job_ids:
            pipeline.hgetall(f"mien:job:{job_id}")
        return list(filter(None, map(_parse_record, job_ids, pipeline.execute(), strict=True)))

    def list_child_ids(self, job_id: str) -> list[str]:
        """Return the ids of a job's children, in plan order."""
        return decode_all(self._redis.lrange(f"mien:children:{job_id}", 0, -1))

    def get_parent_state(self, job_id: str) -> bytes | None:
        """Return the state that a parent's last hook returned, or None once the job has ended."""
        return self._read_compressed(job_id, "GET", f"mien:state:{job_id}")

    def get_result(self, job_id: str) -> bytes | None:
        """Return the result as JSON, or None if there is none. Raises `newer_format`."""
        return self._read_compressed(job_id, "GET", f"mien:result:{job_id}")

    def get_row_chunk(self, job_id: str, chunk_index: int) -> list[bytes]:
        """Return a chunk's rows as JSON, or an empty list. Raises `newer_format`."""
        lines = self._read_compressed(job_id, "HGET", f"mien:rows:{job_id}", chunk_index)
        return lines.split(b"\n") if lines else []

    def _read_compressed(self, job_id: str, *command: str | int) -> bytes | None:
        pipeline = self._redis.pipeline(transaction=False)
        pipeline.hget(f"mien:job:{job_id}", "order").execute_command(*command)
        request_json, compressed = pipeline.execute()
        if not request_json or not compressed:
            return None
        require_supported_format(JobRequest.read_format(request_json))
        return zlib.decompress(compressed)


def _parse_record(job_id: str, fields: dict[bytes, bytes]) -> StoredJob | None:
    try:
        return StoredJob.from_hash(job_id, fields) if fields else None
    except KeyError, ValueError:
        log_event("unreadable job record skipped", job=job_id)
        return None
