"""Parents and children, with real attempts against a real Redis, on two tasks that count."""

import json
import random
from dataclasses import replace

import numpy as np
import pytest

from mien.core.errors import MienError
from mien.core.schema import Options, Record
from mien.emotion.schema import EmotionRow, FaceScores
from mien.tasks import TASKS
from mien.tasks.children import ChildRequest, Plan, Splitter
from mien.tasks.cost import FixedCost
from mien_worker.jobs.lease import claim_job
from mien_worker.jobs.schema import MAX_ATTEMPTS, JobRequest, generate_job_id
from mien_worker.jobs.types import Slot
from mien_worker.storage.landmarks import open_job_rows
from mien_worker.storage.media import create_media_store
from mien_worker.storage.retention import erase_job, run_cleanup
from mien_worker.tasks.attempt import run_attempt
from tests.worker.helpers import submit_job

SEGMENT_LENGTH = 100


class CountOptions(Options):
    start: int = 0
    end: int
    failing_frame: int | None = None
    channels: list[str] = []  # noqa: RUF012


class BatchOptions(Options):
    recordings: list[dict]


class Outcome(Record):
    label: str


def make_row(frame, channels):
    faces = []
    if channels:
        mesh = (np.arange(478 * 3).reshape(478, 3) + frame).astype(float).tolist()
        faces = [FaceScores(track=0, box=(0, 0, 1, 1), label="a", scores={}, landmarks=mesh)]
    return EmotionRow(frame=frame, time=frame / 10, faces=faces)


def run_count(inputs, options, context):
    for frame in range(options.start, options.end):
        if frame == options.failing_frame:
            raise MienError("undecodable", f"Frame {frame} is damaged.")
        context.emit_row(make_row(frame, options.channels))
    return Outcome(label=inputs["video"].read_text())


def plan_segments(inputs, options, context):
    if options.end - options.start <= SEGMENT_LENGTH:
        return None
    starts = range(options.start, options.end, SEGMENT_LENGTH)
    bounds = [{"start": start, "end": min(start + SEGMENT_LENGTH, options.end)} for start in starts]
    return Plan([ChildRequest("count", dict(options) | b, {"video": "video"}) for b in bounds])


def merge_segment(state, children, options, context):
    child = children[-1]
    for line in child.iter_row_lines():
        context.emit_row(line)
        context.report_progress(0)
    return state + json.loads(child.read_result())["label"].encode()


def plan_batch(inputs, options, context):
    (source := context.output_directory / "source").write_text("y")
    inputs.add_file("unpacked", source)
    sources = {"video": "unpacked"}
    return Plan([ChildRequest("count", recording, sources) for recording in options.recordings])


def combine_batch(state, children, inputs, options, context):
    labels = [c.error.code if c.error else json.loads(c.read_result())["label"] for c in children]
    return Outcome(label=" ".join([*sorted(inputs), *labels]))


@pytest.fixture(autouse=True)
def _register_tasks(monkeypatch):
    segments = Splitter(
        plan=plan_segments, merge=merge_segment, combine=lambda state, *_: Outcome(label=state)
    )
    batch = Splitter(plan=plan_batch, combine=combine_batch, has_independent_children=True)
    base = replace(TASKS["emotion"], run=run_count, estimate_seconds=FixedCost(600))
    monkeypatch.setitem(TASKS, "count", replace(base, options_type=CountOptions, splitter=segments))
    monkeypatch.setitem(TASKS, "batch", replace(base, options_type=BatchOptions, splitter=batch))


@pytest.fixture
def media(store):
    return create_media_store(store.settings)


def submit_task(store, media, task, owner="alice", **options):
    request = JobRequest(
        task=task, owner=owner, options=options, inputs=["video"], webhook_url="http://localhost"
    )
    job_id = submit_job(store, request)
    writer = media.create_file(media.get_input_path(job_id, "video"))
    writer.write(b"x")
    writer.finish()
    return job_id


def claim_next(store, process="1"):
    return claim_job(store, Slot("worker", process), capacity=100)


def run_lease(store, lease):
    run_attempt(lease, store.settings, core_count=1)


def run_all(store):
    while lease := claim_next(store):
        run_lease(store, lease)


def read_rows(store, media, job_id):
    return list(open_job_rows(store, media, store.get_job(job_id)))


def get_label(store, job_id):
    return json.loads(store.get_result(job_id))["label"]


def make_lines(count, channels=()):
    return [make_row(frame, channels).model_dump_json().encode() for frame in range(count)]


@pytest.mark.parametrize("channels", [[], ["landmarks"]])
def test_rows_appear_in_order_while_later_segments_run(store, media, channels):
    job_id = submit_task(store, media, "count", end=330, channels=channels)
    run_lease(store, claim_next(store))
    assert store.get_metrics().running_jobs == 0
    leases = [claim_next(store, f"segment{index}") for index in range(4)]
    expected = make_lines(330, channels)
    for index, row_count, progress in [(1, 0, 0.25), (0, 200, 0.5), (2, 300, 0.75), (3, 330, 1)]:
        run_lease(store, leases[index])
        run_all(store)
        assert read_rows(store, media, job_id) == expected[:row_count]
        assert store.get_job(job_id).job.progress == pytest.approx(progress, abs=0.01)
    assert get_label(store, job_id) == "xxxx"
    run_cleanup(store, media)
    assert read_rows(store, media, job_id) == expected
    assert not any(store.get_job(lease.job_id) for lease in leases)
    assert media.list_job_ids() == ([job_id] if channels else [])
    assert store.claim_due_webhooks(10, 10) == [job_id]
    assert store.get_metrics().frames == 330


def test_interruption_keeps_finished_segments(store, media):
    job_id = submit_task(store, media, "count", end=300)
    for _ in range(5):  # The plan, then two segments, each with its merge.
        run_lease(store, claim_next(store))
    claim_next(store).start(0)
    store.unregister_worker("worker", crashed=True)
    job = store.get_job(job_id).job
    assert (job.status, job.frames, round(job.progress, 2)) == ("running", 200, 0.66)
    assert claim_next(store).request.options["start"] == 200
    run_all(store)
    assert store.get_job(job_id).job.attempt == 2


def test_interrupted_merge_publishes_nothing(store, media):
    job_id = submit_task(store, media, "count", end=300)
    for _ in range(4):
        run_lease(store, claim_next(store))
    merge = claim_next(store)
    merge.start(0)
    for _ in range(300):
        merge.emit_row(make_row(-1, []))
    merge.flush()
    assert read_rows(store, media, job_id) == make_lines(100)
    merge.release(crashed=True)
    run_all(store)
    assert read_rows(store, media, job_id) == make_lines(300)


def test_failed_segment_fails_its_parent_and_stops_the_others(store, media):
    job_id = submit_task(store, media, "count", end=500, failing_frame=150)
    run_all(store)
    job = store.get_job(job_id).job
    assert (job.status, job.error.code, job.frames) == ("failed", "undecodable", 100)
    metrics = store.get_metrics()
    assert (metrics.failures, metrics.queue_depth) == ({"undecodable": 1}, 0)


@pytest.mark.parametrize("damage", [["DEL"], ["HSET", "order", "{"]])
def test_parent_of_an_unreadable_child_fails_and_can_be_deleted(store, media, redis_client, damage):
    job_id = submit_task(store, media, "batch", recordings=[{"end": 1}])
    for _ in range(2):
        run_lease(store, claim_next(store))
    [child_id] = store.list_child_ids(job_id)
    redis_client.execute_command(damage[0], f"mien:job:{child_id}", *damage[1:])
    for _ in range(MAX_ATTEMPTS):
        run_lease(store, claim_next(store))
    assert store.get_job(job_id).job.status == "failed"
    erase_job(store, media, job_id)
    assert store.get_job(job_id) is None


def test_independent_child_fails_alone_and_may_have_segments(store, media):
    recordings = [{"end": 250}, {"end": 250, "failing_frame": 200}, {"end": 5}, {"end": 5}]
    job_id = submit_task(store, media, "batch", recordings=recordings)
    run_lease(store, claim_next(store))
    child_ids = store.list_child_ids(job_id)
    store.cancel_job(child_ids[3])
    run_all(store)
    assert get_label(store, job_id) == "unpacked video yyy undecodable y job_cancelled"
    assert read_rows(store, media, child_ids[0]) == make_lines(250)
    assert [job.id for _, job in store.list_jobs("alice")] == [job_id]
    expected = (job_id, store.get_job(job_id).job.expires_at)
    assert {(c.job.parent_job, c.job.expires_at) for c in store.get_jobs(child_ids)} == {expected}
    assert store.claim_due_webhooks(10, 10) == [job_id]


def test_plan_without_children_is_combined(store, media):
    job_id = submit_task(store, media, "batch", recordings=[])
    run_all(store)
    assert get_label(store, job_id) == "unpacked video"


@pytest.mark.parametrize("action", ["cancel_job", "delete_job"])
def test_cancel_and_delete_reach_all_descendants(store, media, redis_client, action):
    job_id = submit_task(store, media, "batch", recordings=[{"end": 250}, {"end": 250}])
    for _ in range(3):
        run_lease(store, claim_next(store))
    lease = claim_next(store)
    getattr(store, action)(job_id)
    run_lease(store, lease)
    assert claim_next(store) is None
    statuses = [child.job.status for child in store.get_jobs(store.list_child_ids(job_id))]
    assert statuses == (["cancelled"] * 2 if action == "cancel_job" else [])
    store.delete_job(job_id)
    run_cleanup(store, media)
    assert media.list_job_ids() == []
    remaining = {key.decode().split(":")[1] for key in redis_client.scan_iter()}
    counters = {"arrivals", "indexed", "kinds", "last_seen", "metrics", "recently", "served"}
    assert remaining <= {*counters, "workers"}


def test_later_job_gets_a_process_before_an_earlier_parent_gets_a_second(store, media):
    parent_id = submit_task(store, media, "count", end=1000)
    run_lease(store, claim_next(store))
    later_id = submit_task(store, media, "count", end=5)
    jobs = [claim_next(store, str(index)).stored.job for index in range(3)]
    assert [job.parent_job or job.id for job in jobs] == [parent_id, later_id, parent_id]


@pytest.mark.parametrize("seed", range(3))
def test_result_is_independent_of_order_and_interruptions(store, media, seed):
    rng = random.Random(seed)
    job_id = submit_task(store, media, "batch", recordings=[{"end": 430}, {"end": 50}] * 2)
    leases = {}
    for _ in range(1000):
        process = rng.choice("abcd")
        if lease := leases.pop(process, None):
            if rng.random() < 0.3:
                lease.start(0)
                lease.release()
            else:
                run_lease(store, lease)
        else:
            leases[process] = claim_next(store, process)
        if store.get_job(job_id).job.ended:
            break
    assert get_label(store, job_id) == "unpacked video yyyyy y yyyyy y"
    assert read_rows(store, media, store.list_child_ids(job_id)[2]) == make_lines(430)


def test_held_job_starts_only_after_its_release(store, media):
    job_id = generate_job_id()
    store.begin_upload(job_id)
    store.create_job(job_id, JobRequest(task="count", owner="a", options={"end": 1}), held=True)
    assert store.get_job(job_id).job.held
    assert claim_next(store) is None
    writer = media.create_file(media.get_input_path(job_id, "video"))
    writer.write(b"z")
    writer.finish()
    assert store.add_held_input(job_id, "video", "a.mp4")
    assert store.release_held_job(job_id)
    assert not store.add_held_input(job_id, "late", "b.mp4")
    run_all(store)
    assert get_label(store, job_id) == "z"


def test_idle_held_job_fails(store, redis_client):
    job_id = generate_job_id()
    store.begin_upload(job_id)
    store.create_job(job_id, JobRequest(task="count", owner="a"), held=True)
    redis_client.zadd("mien:held", {job_id: 0})
    store.expire_jobs_and_uploads()
    assert store.get_job(job_id).job.error.code == "upload_timeout"
    assert not store.release_held_job(job_id)
