"""Mixed jobs under random `kill -9`: `python -m benchmarks.soak [--jobs 300] [--kills 20]`.

It exits with 1 if a job is lost or duplicated, differs from an undisturbed run, or leaves a file.
"""

import argparse
import hashlib
import json
import random
import re
import shutil
import sys
import zipfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

import httpx
import psutil

from benchmarks.common import print_header, print_row
from harness.clips import make_blank_image, make_swaying_frames, write_clip
from harness.jobs import count_log_events
from harness.labelled_clips import write_talker, write_talkers
from harness.service import repeat_clip, run_server, wait_until
from mien.datasets.simulation import Simulation, draw_scene
from mien.studies.schema import ANALYSES_ARCHIVE, STUDY_ARCHIVE

KILL_TARGETS = ("child", "worker", "api", "redis", "everything")
MAX_UNFINISHED_JOBS = 12
POLL_INTERVAL = 0.25


class Request(NamedTuple):
    weight: float
    route: str
    files: dict
    fields: dict


def make_requests(server, directory):
    """Return each type of request. The inputs are small, so that kills hit every phase of a job."""
    frames = make_swaying_frames(10)[0]
    clip = write_clip(directory / "clip.mp4", frames)
    broken_clip = "broken.mp4", clip.read_bytes()[:500]
    faceless_clip = write_clip(directory / "faceless.mp4", [make_blank_image()] * 5)
    multi_chunk_clip = repeat_clip(clip, directory / "chunks.mp4", 30)
    # 40 s at one frame per second: four segments for the cost of a short video.
    slow_clip = write_clip(directory / "slow.mp4", frames, fps=1, options={"g": "5"})
    segmented_clip = repeat_clip(slow_clip, directory / "segmented.mp4", 4)
    segmented = {"segment_seconds": 10}
    study = directory / "study.zip"
    with zipfile.ZipFile(study, "w") as archive:
        archive.write(clip, "p1.mp4")
        archive.write(segmented_clip, "p2.mp4")
        archive.writestr(*broken_clip)
    simulation = Simulation(seconds=30, onset=16, rgb_fps=2, thermal_fps=2)
    pair = {
        "rgb": simulation.write_rgb(directory / "rgb.mp4"),
        "thermal": simulation.write_false_colour(directory / "thermal.mp4", draw_scene()),
    }
    stress_job_id = server.run("/v1/stress", pair)["id"]
    data = Path(shutil.make_archive(directory / "data", "zip", write_talkers(directory / "data")))
    server.run("/v1/models", {"data": data}, name="faces", paper="true")
    talker = write_talker(directory / "talker.mp4", "talking")
    return [
        Request(40, "/v1/emotion", {"video": clip}, {}),
        Request(6, "/v1/emotion", {"video": clip}, {"annotate": "true"}),
        Request(10, "/v1/emotion", {"video": faceless_clip}, {}),
        Request(10, "/v1/emotion", {"video": broken_clip}, {}),
        Request(3, "/v1/emotion", {"video": multi_chunk_clip}, {}),
        Request(12, "/v1/emotion", {"video": segmented_clip}, segmented),
        Request(4, "/v1/emotion", {"video": segmented_clip}, segmented | {"channels": "landmarks"}),
        Request(3, "/v1/emotion", {"video": talker}, {"model": "faces"}),
        Request(4, "/v1/studies", {"data": study}, segmented),
        Request(2, "/v1/stress", pair, {}),
        Request(5, f"/v1/jobs/{stress_job_id}/rescore", {}, {"baseline": "0-12"}),
        Request(1, "/v1/models", {"data": data}, {"name": "another", "paper": "true"}),
    ]


def submit_with_retry(server, job_index, request):
    """Retry the request with one idempotency key until it is accepted; return the job id."""
    headers, metadata = {"Idempotency-Key": f"soak-{job_index}"}, json.dumps({"number": job_index})

    def try_submit():
        with suppress(httpx.TransportError):
            response = server.post(
                request.route, request.files, headers, metadata=metadata, **request.fields
            )
            assert response.status_code in (202, 503), response.text
            return response.json().get("id")

    return wait_until(try_submit, interval=POLL_INTERVAL)


def get_outcome(server, job_id):
    job = server.wait_until_finished(job_id)
    result = job["result"]
    if result and job["kind"] == "training":
        result = result["report"]
    elif result and job["kind"] == "study":
        children = server.get(f"/v1/studies/{job_id}/recordings").json()["jobs"]
        result = result["summary"], [get_outcome(server, child["id"]) for child in children]
    outcome = json.dumps([job["error"], result, server.get_rows(job_id)])
    return job["status"], hashlib.sha256(outcome.encode()).hexdigest()


def list_all_jobs(server):
    jobs, cursor = [], ""
    while cursor is not None:
        page = server.get("/v1/jobs", limit=1000, cursor=cursor).json()
        jobs += page["jobs"]
        cursor = page["next_cursor"]
    return jobs


def count_finished_jobs(server):
    """Return the number of transitions to a final state, or 0 while the API is unreachable."""
    with suppress(httpx.TransportError):
        counts = re.findall(r"^mien_jobs_total\S* (\S+)", server.http.get("/metrics").text, re.M)
        return round(sum(map(float, counts)))
    return 0


def kill_target(server, target, rng):
    if target == "everything":
        server.kill()
        server.start()
        return
    process = wait_until(lambda: server.find_process("worker" if target == "child" else target))
    with suppress(psutil.NoSuchProcess):
        (rng.choice(wait_until(process.children)) if target == "child" else process).kill()


def list_orphaned_files(server, jobs):
    expected_files = {job["id"]: {"features.mien"} for job in jobs if job["kind"] == "stress"}
    expected_files |= {
        job["id"]: {"annotated.mp4"} for job in jobs if job["options"].get("annotate")
    }
    expected_files |= {
        job["id"]: {ANALYSES_ARCHIVE, STUDY_ARCHIVE} for job in jobs if job["kind"] == "study"
    }
    expected_files |= {job["id"]: {"landmarks"} for job in jobs if job["options"].get("channels")}

    def list_names(directory):
        return {re.sub(r"-\d+\.zst", "", file.name) for file in directory.glob("*/*")}

    return [
        path
        for path in server.list_job_files()
        if list_names(path) != expected_files.get(path.name) or len(list(path.glob("*"))) != 1
    ]


def submit_under_kills(server, requests, targets, rng):
    """Submit `requests`, and kill `targets` at random times in between. Returns the job ids."""
    initial_count = count_finished_jobs(server)

    def wait_for_finished_jobs(count):
        wait_until(
            lambda: count_finished_jobs(server) - initial_count >= count, interval=POLL_INTERVAL
        )

    def submit_throttled(job_index, request):
        # Throttled, so that kills interrupt uploads as well as running jobs.
        wait_for_finished_jobs(job_index - MAX_UNFINISHED_JOBS)
        return submit_with_retry(server, job_index, request)

    clients = ThreadPoolExecutor(2)
    try:
        job_ids = clients.map(submit_throttled, range(len(requests)), requests)
        for kill_index, target in enumerate(targets):
            wait_for_finished_jobs((kill_index + rng.random()) * len(requests) / (len(targets) + 1))
            kill_target(server, target, rng)
            print(f"kill {kill_index + 1} of {len(targets)}: {target}", file=sys.stderr)
        return list(job_ids)
    finally:
        clients.shutdown(cancel_futures=True)


def run_soak_test(server, directory, job_count, kill_count, rng):
    """Print the count of each kind of fault, and return whether all are 0."""
    requests = make_requests(server, directory)
    expected = [get_outcome(server, server.submit(x.route, x.files, **x.fields)) for x in requests]
    statuses = Counter(status for status, _ in expected)
    assert statuses == {"succeeded": len(requests) - 1, "failed": 1}, statuses
    assert count_log_events(server, "job split").total() == 4, "A video was not segmented."
    initial_count = count_finished_jobs(server)
    indices = rng.choices(range(len(requests)), [x.weight for x in requests], k=job_count)
    targets = list(islice(cycle(KILL_TARGETS), kill_count))
    rng.shuffle(targets)
    job_ids = submit_under_kills(server, [requests[index] for index in indices], targets, rng)

    different_ids = [
        job_id
        for job_id, index in zip(job_ids, indices, strict=True)
        if get_outcome(server, job_id) != expected[index]
    ]
    jobs = list_all_jobs(server)
    soak_jobs = [job for job in jobs if job["metadata"]]
    with suppress(AssertionError):
        wait_until(lambda: not list_orphaned_files(server, jobs), 30, POLL_INTERVAL)
    orphaned_files = list_orphaned_files(server, jobs)
    fault_counts = {
        "lost": len(set(job_ids) - {job["id"] for job in soak_jobs}),
        "duplicated": len(soak_jobs) - len({job["metadata"]["number"] for job in soak_jobs}),
        "ended twice": count_finished_jobs(server) - initial_count - len(soak_jobs),
        "different": len(different_ids),
        "orphaned files": len(orphaned_files),
    }
    print_header("jobs", "kills", "retried", *fault_counts)
    retried_count = sum(job["attempt"] > 1 for job in soak_jobs)
    print_row(len(job_ids), len(targets), retried_count, *fault_counts.values())
    for fault in [*map(server.get_job, different_ids), *orphaned_files]:
        print(fault, file=sys.stderr)
    return not any(fault_counts.values())


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=300)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args(arguments)
    directory, rng = Path(mkdtemp(prefix="mien-soak-")), random.Random(options.seed)
    print(f"After a failure, the log and the data stay in {directory}.", file=sys.stderr)
    with run_server(directory, workers=2) as server:
        if not run_soak_test(server, directory, options.jobs, options.kills, rng):
            sys.exit(1)
    shutil.rmtree(directory)


if __name__ == "__main__":
    main()
