from mien_worker.jobs.schema import generate_job_id
from mien_worker.storage.media import create_media_store
from mien_worker.storage.retention import delete_orphaned_files, run_cleanup
from tests.worker.helpers import REQUEST, submit_job


def create_inputs(media, *job_ids):
    for job_id in job_ids:
        media.create_file(media.get_input_path(job_id, "video")).finish()


def test_orphaned_files_are_deleted_after_the_retention_period(store):
    media = create_media_store(store.settings)
    recent_orphan, old_orphan, old_queued = generate_job_id(), "0" * 32, "0" * 31 + "1"
    store.begin_upload(old_queued)
    store.create_job(old_queued, REQUEST)
    create_inputs(media, recent_orphan, old_orphan, old_queued)
    delete_orphaned_files(store, media)
    assert set(media.list_job_ids()) == {recent_orphan, old_queued}


def test_cleanup_deletes_only_the_files_of_ended_jobs(store):
    media = create_media_store(store.settings)
    cancelled, queued = submit_job(store), submit_job(store)
    create_inputs(media, cancelled, queued)
    store.cancel_job(cancelled)
    run_cleanup(store, media)
    assert media.list_job_ids() == [queued]
    assert store.list_pending_cleanups() == []
