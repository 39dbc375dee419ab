"""Deletion of expired jobs, and of files left by crashes and cancellations."""

from contextlib import suppress
from functools import partial

import redis

from mien.core.retry import call_with_retries
from mien_worker.jobs.schema import get_job_age
from mien_worker.jobs.script import is_persistence_error
from mien_worker.jobs.store import JobStore
from mien_worker.logs import log_exception
from mien_worker.storage.media import MediaStore

_COMPACTION_INTERVAL_SECONDS = 60
_RETRY_SECONDS = 300
_PERSISTENCE_RETRY_SECONDS = 1
_TRANSIENT_RETRY_SECONDS = 10
_ORPHAN_SCAN_INTERVAL_SECONDS = 3600


def delete_job_files(store: JobStore, media: MediaStore, job_id: str) -> bool:
    """Delete a job's files, except the outputs of a job that still exists.

    Returns False, and deletes nothing, if the job is queued or running.
    """
    stored_job = store.get_job(job_id)
    if stored_job and not stored_job.job.ended:
        return False
    media.delete_job_files(job_id, stored_job.output_attempt if stored_job else None)
    return True


def erase_job(store: JobStore, media: MediaStore, job_id: str) -> None:
    """Delete a job's record and files, also while a full disk makes Redis reject writes."""
    children = store.get_jobs(store.list_child_ids(job_id))
    job_ids = [job_id, *(child.job.id for child in children if child.output_attempt)]

    def delete_files() -> None:
        for id in job_ids:
            media.delete_job_files(id)

    call_with_retries(
        partial(store.delete_job, job_id),
        is_transient=is_persistence_error,
        delays=[_PERSISTENCE_RETRY_SECONDS] * 3,
        on_retry=lambda *_: delete_files(),
    )
    delete_files()


def run_cleanup(store: JobStore, media: MediaStore) -> None:
    """Run one cleanup pass. Several processes may do so concurrently."""
    store.expire_jobs_and_uploads()
    for job_id, marked_at in store.list_pending_cleanups():
        retry_delay = _try_cleanup(store, media, job_id, abort_uploads=True)
        store.complete_cleanup(job_id, marked_at, retry_delay)
    store.compact_after_deletions(_COMPACTION_INTERVAL_SECONDS)
    if store.acquire_periodic_lock("orphans", _ORPHAN_SCAN_INTERVAL_SECONDS):
        delete_orphaned_files(store, media)


def delete_orphaned_files(store: JobStore, media: MediaStore) -> None:
    """Apply the retention period to files whose job record is missing from Redis."""
    for job_id in media.list_job_ids():
        is_expired = get_job_age(job_id) > store.settings.retention_seconds
        if is_expired and not store.is_uploading(job_id):
            _try_cleanup(store, media, job_id, abort_uploads=False)


def _try_cleanup(
    store: JobStore, media: MediaStore, job_id: str, abort_uploads: bool
) -> float | None:
    """Return the seconds until a retry if the deletion failed. A Redis error is raised."""
    try:
        if delete_job_files(store, media, job_id) and abort_uploads:
            with suppress(PermissionError):
                media.abort_uploads(job_id)
    except redis.RedisError:
        raise
    except Exception as error:
        log_exception("file deletion failed", job=job_id)
        return _TRANSIENT_RETRY_SECONDS if media.is_transient_error(error) else _RETRY_SECONDS
    return None
