import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mien.core.errors import MienError
from mien.emotion.schema import EMOTIONS, EmotionRow, FaceScores
from mien_worker.jobs.rows import JobRows
from tests.worker.helpers import make_row, start_job, submit_job


def store_rows(store, row_count):
    job_id = submit_job(store)
    lease = start_job(store)
    for index in range(row_count):
        lease.emit_row(make_row(index))
    lease.flush()
    return store.get_job(job_id).job


def test_any_time_range_selects_exactly_its_rows(store):
    rows = JobRows(store, store_rows(store, 700))
    times = st.floats(0, 80) | st.integers(0, 800).map(lambda tenths: tenths / 10)

    @given(times, times)
    def check_range(start, end):
        expected = [index for index in range(700) if start <= index / 10 < end]
        assert list(rows.find_index_range(start, end)) == expected

    check_range()


def test_reading_rows_of_a_deleted_job_raises(store):
    job = store_rows(store, 3)
    store.delete_job(job.id)
    with pytest.raises(MienError) as error:
        list(JobRows(store, job))
    assert error.value.code == "rows_gone"


def test_rows_and_result_in_a_newer_format_are_not_parsed(store, redis_client):
    job_id = submit_job(store)
    lease = start_job(store)
    lease.emit_row(make_row(0))
    lease.succeed(make_row(0))
    redis_client.hset(f"mien:job:{job_id}", "order", '{"format": 2}')
    rows = JobRows(store, store.get_job(job_id).job)
    for read in (lambda: list(rows), lambda: store.get_result(job_id)):
        with pytest.raises(MienError) as error:
            read()
        assert error.value.code == "newer_format"


def test_one_hour_of_one_face_needs_under_10_mb(store, redis_client):
    """The scores are random, and so compress worse than real ones."""
    rng, job_id = random.Random(1), submit_job(store)
    lease = start_job(store)
    minutes = 6
    for index in range(minutes * 60 * 30):
        scores = {label: round(rng.random(), 4) for label in EMOTIONS}
        box = tuple(rng.randrange(100, 999) for _ in range(4))
        face = FaceScores(track=0, box=box, label=rng.choice(EMOTIONS), scores=scores)
        lease.emit_row(EmotionRow(frame=index, time=round(index / 30, 6), faces=[face]))
        if index % 20 == 0:
            lease.flush()
    assert redis_client.memory_usage(f"mien:rows:{job_id}", samples=0) * 60 / minutes < 10e6
