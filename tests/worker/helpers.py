"""Builders for jobs and rows in a job store."""

from mien.emotion.schema import EmotionRow
from mien_worker.jobs.lease import claim_job
from mien_worker.jobs.schema import JobRequest, generate_job_id
from mien_worker.jobs.types import Slot

REQUEST = JobRequest(task="emotion", owner="alice")


def submit_job(store, request=REQUEST):
    job_id = generate_job_id()
    store.begin_upload(job_id, request.owner)
    assert store.create_job(job_id, request).outcome == "created"
    return job_id


def start_job(store, process="1", cost=1, capacity=1):
    lease = claim_job(store, Slot("worker", process), capacity)
    lease.start(cost)
    return lease


def make_row(index):
    return EmotionRow(frame=index, time=index / 10, faces=[])
