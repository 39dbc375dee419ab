"""The job store against a real Redis: the job life cycle as a state machine, and scheduling."""

import json
from collections import Counter
from dataclasses import dataclass

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    Bundle,
    RuleBasedStateMachine,
    initialize,
    invariant,
    multiple,
    rule,
    run_state_machine_as_test,
)

from mien.tasks.jobs import Problem
from mien_worker.jobs.lease import LeaseLost, claim_job
from mien_worker.jobs.rows import JobRows
from mien_worker.jobs.schema import MAX_ATTEMPTS, generate_job_id
from mien_worker.jobs.types import Slot
from tests.worker.helpers import REQUEST, make_row, start_job, submit_job

PENALTIES = {"process_crash": 3, "lease_expiry": 1, "shutdown": 0}
FATAL_PENALTY = MAX_ATTEMPTS * PENALTIES["process_crash"]
FINAL_STATUSES = ("succeeded", "failed", "cancelled", "deleted")


@dataclass
class ExpectedJob:
    status: str = "queued"
    attempt: int = 0
    penalty: int = 0
    interruptions: int = 0
    frames: int = 0
    lease: object = None

    def interrupt(self, penalty):
        self.lease = None
        self.penalty += penalty
        self.interruptions += 1
        if self.penalty >= FATAL_PENALTY:
            self.status = "failed"
        else:
            self.status, self.frames = "queued", 0


class JobLifeCycle(RuleBasedStateMachine):
    """Two workers with one slot each. Stale leases keep attempting to write."""

    workers = st.sampled_from(["left", "right"])
    lease_ages = st.sampled_from([1, 1, 1, 2, 3])
    jobs = Bundle("jobs")

    def __init__(self, store, redis_client, state_counts):
        super().__init__()
        redis_client.flushall()
        self.store, self.redis, self.state_counts = store, redis_client, state_counts
        self.expected, self.leases, self.slots = {}, [], {}

    def get_leased_job(self, lease):
        job = self.expected[lease.job_id]
        return job if job.lease is lease else None

    def release_slot(self, worker, penalty):
        if (lease := self.slots.pop(worker, None)) and (job := self.get_leased_job(lease)):
            job.interrupt(penalty)

    @initialize(target=jobs)
    def start_with_a_running_job(self):
        job_ids = [self.submit_job() for _ in range(4)]
        self.start_next_job("left")
        self.write_rows(lease_age=1, row_count=1, status="succeeded")
        self.start_next_job("left")
        return multiple(*job_ids)

    @rule(target=jobs)
    def submit_job(self):
        job_id = submit_job(self.store)
        self.expected[job_id] = ExpectedJob()
        return job_id

    @rule(worker=workers)
    def start_next_job(self, worker):
        self.release_slot(worker, penalty=0)
        queued_ids = [job_id for job_id, job in self.expected.items() if job.status == "queued"]
        queued_ids.sort(key=lambda job_id: -self.expected[job_id].interruptions)
        lease = claim_job(self.store, Slot(worker, "1"), capacity=1)
        assert ([lease.job_id] if lease else []) == queued_ids[:1]
        if lease:
            lease.start(cost=1)
            job = self.expected[lease.job_id]
            job.status, job.attempt, job.lease = "running", job.attempt + 1, lease
            self.slots[worker] = lease
            self.leases.append(lease)

    @rule(
        lease_age=lease_ages,
        row_count=st.sampled_from([0, 1, 255, 300]),
        status=st.sampled_from(["running", "running", "succeeded", "failed"]),
    )
    def write_rows(self, lease_age, row_count, status):
        if len(self.leases) < lease_age:
            return
        lease = self.leases[-lease_age]
        job = self.get_leased_job(lease)
        try:
            for index in range(lease.row_count, lease.row_count + row_count):
                lease.emit_row(make_row(index))
            if status == "running":
                lease.flush()
                lease.flush()  # A retry after a lost reply.
            elif status == "failed":
                lease.fail(Problem.from_status(422, "not_video", "No."))
            else:
                lease.succeed(make_row(lease.row_count))
        except LeaseLost:
            assert job is None
            self.state_counts["rejected"] += 1
        else:
            job.frames, job.status = lease.row_count, status
            job.lease = lease if status == "running" else None

    @rule(worker=workers, cause=st.sampled_from(list(PENALTIES)))
    def interrupt_worker(self, worker, cause):
        if cause == "process_crash":
            self.store.record_heartbeat(worker, 1, is_ready=False, dead_process_ids=["1"])
        elif cause == "shutdown":
            self.store.unregister_worker(worker, crashed=False)
        else:
            self.redis.zadd("mien:workers", {worker: 0}, xx=True)
            self.store.record_heartbeat("other", 1, is_ready=False, dead_process_ids=[])
        self.release_slot(worker, PENALTIES[cause])

    @rule(worker=workers)
    def crash_repeatedly(self, worker):
        for _ in range(2):
            self.start_next_job(worker)
            self.interrupt_worker(worker, "process_crash")

    @rule(job_id=jobs, action=st.sampled_from(["cancel", "delete"]))
    def cancel_or_delete_job(self, job_id, action):
        getattr(self.store, f"{action}_job")(job_id)
        job = self.expected[job_id]
        job.lease = None
        if action == "delete" or job.status not in FINAL_STATUSES:
            job.status = "deleted" if action == "delete" else "cancelled"

    @invariant()
    def check_store_matches_model(self):
        for job_id, expected in self.expected.items():
            self.state_counts[
                "crashed" if expected.penalty >= FATAL_PENALTY else expected.status
            ] += 1
            if expected.status == "deleted":
                assert not self.redis.keys(f"*{job_id}*")
                continue
            job = self.store.get_job(job_id).job
            assert (job.status, job.attempt) == (expected.status, expected.attempt)
            assert (job.expires_at is not None) == (job.status in FINAL_STATUSES)
            assert (job.error is not None) == (job.status == "failed")
            assert (self.store.get_result(job_id) is not None) == (job.status == "succeeded")
            frames = [json.loads(text)["frame"] for text in JobRows(self.store, job)]
            assert frames == list(range(expected.frames))


def test_job_life_cycle_matches_the_model(store, redis_client):
    state_counts = Counter()
    run_settings = settings(max_examples=40, stateful_step_count=30)
    run_state_machine_as_test(
        lambda: JobLifeCycle(store, redis_client, state_counts), settings=run_settings
    )
    assert set(state_counts) == {"queued", "running", *FINAL_STATUSES, "crashed", "rejected"}


def test_reserve_process_runs_only_much_shorter_jobs(store):
    _, long_id, short_id = submit_job(store), submit_job(store), submit_job(store)
    start_job(store, cost=600)
    lease = claim_job(store, Slot("worker", "2"), capacity=1)
    assert (lease.job_id, lease.stored.cost, lease.cost_limit) == (long_id, None, 60)
    lease.requeue(cost=600)
    assert start_job(store, process="2", cost=0.2).job_id == short_id
    submit_job(store)
    assert claim_job(store, Slot("worker", "3"), capacity=1) is None


def test_interrupted_job_is_requeued_first(store):
    _, _, short_id = submit_job(store), submit_job(store), submit_job(store)
    first = start_job(store, cost=600)
    claim_job(store, Slot("worker", "2"), capacity=1).requeue(cost=600)
    start_job(store, process="2").release(crashed=True)
    first.succeed(make_row(0))
    assert start_job(store).job_id == short_id


def test_reserve_process_is_idle_while_only_short_jobs_run(store):
    submit_job(store), submit_job(store)
    start_job(store, cost=0.2)
    assert claim_job(store, Slot("worker", "2"), capacity=1) is None


def test_attempt_restarts_after_redis_loses_its_rows(store, redis_client):
    job_id = submit_job(store)
    lease = start_job(store)
    lease.emit_row(make_row(0))
    lease.flush()
    redis_client.hset(f"mien:job:{job_id}", "frames", 0)
    with pytest.raises(LeaseLost):
        lease.flush()
    lease.release()
    assert store.get_job(job_id).job.status == "queued"


def test_expired_upload_cannot_become_a_job(store, redis_client):
    job_id = generate_job_id()
    store.begin_upload(job_id)
    redis_client.zadd("mien:uploading", {job_id: 0})
    store.expire_jobs_and_uploads()
    assert [pending_id for pending_id, _ in store.list_pending_cleanups()] == [job_id]
    assert store.create_job(job_id, REQUEST).outcome == "abandoned"


def test_cleanup_mark_is_kept_if_the_job_is_marked_again(store):
    job_id = submit_job(store)
    store.cancel_job(job_id)
    (first_mark,) = store.list_pending_cleanups()
    store.delete_job(job_id)
    store.complete_cleanup(*first_mark)
    (second_mark,) = store.list_pending_cleanups()
    store.complete_cleanup(*second_mark)
    assert store.list_pending_cleanups() == []


def test_metrics_count_jobs_by_state(store):
    for _ in range(4):
        submit_job(store)
    start_job(store).fail(Problem.from_status(422, "not_video", "No."))
    lease = start_job(store)
    lease.emit_row(make_row(0))
    lease.succeed(make_row(0))
    start_job(store)
    store.record_heartbeat("worker", 1, is_ready=True, dead_process_ids=[])
    metrics = store.get_metrics()
    assert (metrics.queue_depth, metrics.running_jobs, metrics.ready_workers) == (1, 1, 1)
    assert metrics.jobs == {("emotion", "failed"): 1, ("emotion", "succeeded"): 1}
    assert (metrics.failures, metrics.frames, metrics.interruptions) == ({"not_video": 1}, 1, 0)
    assert metrics.queue_wait_buckets[-1] == ("+Inf", 3)
