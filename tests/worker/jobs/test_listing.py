"""The job list's indexes, against a plain filter over all jobs."""

import json
import random

import pytest

from harness.jobs import create_stored_job, start_stored_job
from mien.tasks.jobs import JobSummary
from mien_worker.jobs import listing
from mien_worker.jobs.listing import JobQuery
from mien_worker.jobs.schema import OPERATOR, generate_job_id

WORDS = ["alpha", "alpine", "beta", "gamma"]


def list_ids(store, query, before=None):
    return [job.id for _, job in store.list_jobs(OPERATOR, query, before)]


@pytest.mark.parametrize("max_candidate_count", [0, 2000])
def test_indexes_agree_with_a_scan(store, monkeypatch, max_candidate_count):
    monkeypatch.setattr(listing, "_MAX_CANDIDATE_COUNT", max_candidate_count)
    monkeypatch.setattr(listing, "_BATCH_SIZE", 7)
    rng = random.Random(0)
    for _ in range(60):
        files = {"video": "_".join(rng.sample(WORDS, 2))}
        job_id = create_stored_job(store, task=rng.choice(["emotion", "stress"]), files=files)
        create_stored_job(store, owner="bob", files=files)
        if action := rng.choice([None, None, store.cancel_job, store.delete_job]):
            action(job_id)
    for _ in range(20):
        start_stored_job(store)
    entries = list(store.list_jobs(OPERATOR))
    times = [None] * len(entries) + [job.created_at for _, job in entries]
    match_count = 0
    for _ in range(100):
        statuses = rng.sample(["queued", "running", "cancelled"], rng.randrange(3))
        kinds = rng.sample(["emotion", "stress"], rng.randrange(2))
        prefixes = rng.sample(["alp", *WORDS], rng.randrange(3))
        query = JobQuery(statuses, kinds, rng.choice(times), rng.choice(times), " ".join(prefixes))
        before = rng.choice([None, rng.choice(entries)[0]])
        expected = [
            job.id
            for number, job in entries
            if query.matches_job(job)
            and number < (before or 1000)
            and all(prefix in job.files["video"] for prefix in prefixes)
        ]
        assert list_ids(store, query, before) == expected
        match_count += len(expected)
    assert match_count > 200


def test_search_finds_words_as_people_type_them(store):
    metadata = {"site": "Zürich", "tags": ["被験者A"], "age": 41}
    job_id = create_stored_job(store, files={"video": "P007_funnyClip.MP4"}, metadata=metadata)
    for text in ("p007", "P007_fun", "7", "clip", "funnyclip.mp4", "zurich", "験者", "age 41"):
        assert list_ids(store, JobQuery(text=text)) == [job_id], text
    for text in ("p008", "zurich bern", "*"):
        assert list_ids(store, JobQuery(text=text)) == [], text


def test_jobs_of_release_0_1_are_indexed_summarised_and_claimed(store, redis_client):
    request = json.dumps({"task": "emotion", "owner": OPERATOR, "files": {"video": "old.mp4"}})
    fields = {"order": request, "owner": OPERATOR, "kind": "emotion", "status": "queued"}
    fields |= {"rank": 1, "attempt": 0, "created_at": 1, "retention": 9, "progress": 0, "frames": 0}
    old_id = generate_job_id()
    redis_client.hset(f"mien:job:{old_id}", mapping=fields)
    for key in (f"mien:owner:{OPERATOR}", "mien:queue", "mien:by_cost"):
        redis_client.zadd(key, {old_id: 1})
    redis_client.set("mien:arrivals", 1)
    create_stored_job(store)
    lease = start_stored_job(store)
    assert lease.job_id == old_id
    lease.succeed(JobSummary(label="happy"))
    redis_client.hdel(f"mien:job:{old_id}", "summary")
    ((_, job),) = store.list_jobs(OPERATOR, JobQuery(["succeeded"], text="old"))
    assert (job.id, job.summary.label) == (old_id, "happy")
