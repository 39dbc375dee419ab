import json
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mien.core.errors import MienError
from mien.emotion.face_fields import round_values
from mien.emotion.schema import EmotionRow, FaceScores
from mien_worker.jobs.schema import JobRequest
from mien_worker.storage.landmarks import LandmarkWriter, open_job_rows
from mien_worker.storage.media import create_media_store
from mien_worker.storage.retention import delete_job_files
from mien_worker.tasks.files import FileTransfers
from mien_worker.tasks.rows import open_row_sink
from tests.worker.helpers import start_job, submit_job

REQUEST = JobRequest(task="emotion", owner="alice", options={"channels": ["landmarks"]})
# A label that imitates the stored placeholder must not be taken for it.
LABEL = '"landmarks":[]'


def make_row(index, meshes):
    fields = {"box": (0, 0, 1, 1), "label": LABEL, "scores": {LABEL: 1}}
    faces = [
        FaceScores(track=track, landmarks=round_values(mesh, 1), **fields)
        for track, mesh in enumerate(meshes)
    ]
    return EmotionRow(frame=index, time=index / 10, faces=faces)


def make_random_rows(face_counts):
    rng = np.random.default_rng(0)
    return [
        make_row(index, rng.uniform(-20_000, 20_000, (count, 478, 3)))
        for index, count in enumerate(face_counts)
    ]


@contextmanager
def open_sink(lease, media):
    with (
        TemporaryDirectory() as directory,
        open_row_sink(lease, FileTransfers(lease, media, Path(directory))) as emit_row,
    ):
        yield emit_row


def store_rows(store, rows):
    job_id, media = submit_job(store, REQUEST), create_media_store(store.settings)
    lease = start_job(store)
    with open_sink(lease, media) as emit_row:
        for row in rows:
            emit_row(row)
    lease.flush()
    return job_id, media, lease


def test_any_range_of_rows_is_restored_exactly(store, redis_client):
    rows = make_random_rows([1, 0, 3, 2] * 3 + [0] * 505 + [2, 1] + [0] * 247 + [1] * 5)
    job_id, media, _ = store_rows(store, rows)
    expected = [row.model_dump_json().encode() for row in rows]
    stored_rows = open_job_rows(store, media, store.get_job(job_id))
    assert list(stored_rows) == expected
    assert redis_client.memory_usage(f"mien:rows:{job_id}", samples=0) < 20_000

    @given(st.integers(0, len(rows)), st.integers(0, len(rows)))
    def check_range(start, stop):
        assert list(stored_rows.iter_range(range(start, stop))) == expected[start:stop]

    check_range()


def test_cancelled_job_keeps_its_landmarks_until_it_is_deleted(store, tmp_path):
    job_id, media, _ = store_rows(store, make_random_rows([1, 1]))
    store.cancel_job(job_id)
    delete_job_files(store, media, job_id)
    rows = open_job_rows(store, media, store.get_job(job_id))
    assert [len(json.loads(row)["faces"][0]["landmarks"]) for row in rows] == [478, 478]
    store.delete_job(job_id)
    delete_job_files(store, media, job_id)
    assert list(tmp_path.rglob("landmarks-*")) == []
    with pytest.raises(MienError) as raised:
        list(rows)
    assert raised.value.code == "rows_gone"


def test_requeued_job_forgets_the_interrupted_attempts_files(store):
    job_id, _, lease = store_rows(store, make_random_rows([1]))
    assert store.get_job(job_id).output_attempt == lease.output_token
    lease.release()
    assert store.get_job(job_id).output_attempt is None


def test_failing_job_keeps_the_rows_before_the_error(store):
    submit_job(store, REQUEST)
    lease, media = start_job(store), create_media_store(store.settings)
    with pytest.raises(MienError, match="damaged"), open_sink(lease, media) as emit_row:
        emit_row(make_random_rows([1])[0])
        raise MienError("undecodable", "The video is damaged.")
    assert (lease.row_count, lease.has_outputs) == (1, True)


def test_one_hour_of_one_large_face_needs_under_200_mb():
    """Simulated: a moving mesh of 1,000 pixels, with independent noise of 3 pixels per value."""
    rng, sizes = np.random.default_rng(0), []
    writer = LandmarkWriter(lambda name, content: sizes.append(len(content)), lambda row: None)
    mesh = rng.uniform(0, 1000, (478, 3))
    for index in range(256):
        writer.add_row(make_row(index, [mesh + 5 * index + rng.normal(0, 3, mesh.shape)]))
    assert 0 < sum(sizes) * 30 * 3600 / 256 < 200e6
