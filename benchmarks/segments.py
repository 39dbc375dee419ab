"""A long video on two workers: `python -m benchmarks.segments [--minutes 30]`.

The reference is what two independent library calls gain over one, each on one core. It needs two
idle cores, and exits with 1 if rows differ, one person has several tracks, or a kill at 90% redoes
more than one segment per worker.
"""

import argparse
import hashlib
import json
import math
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import cv2
import psutil

from benchmarks.common import decode_all_frames, print_header, print_row, run_process
from benchmarks.inputs import BenchmarkInputs, read_bgr_frames
from harness.data import SHARED
from harness.jobs import count_log_events
from harness.service import run_server, wait_until

WORKER_COUNT = 2
KILL_PROGRESS = 0.9
CLIP_FPS = 25
TIMEOUT_SECONDS = 3600
_LIBRARY_CALL = """
import hashlib, json, sys, time, mien
mien.analyze_emotion(sys.argv[1], end=1)
start_time = time.perf_counter()
analysis = mien.analyze_emotion(sys.argv[1], segment_seconds=sys.argv[2])
seconds = time.perf_counter() - start_time
rows = json.dumps(analysis.model_dump(mode="json")["frames"])
print(json.dumps([seconds, hashlib.sha256(rows.encode()).hexdigest(), len(analysis.faces)]))
"""


class Run(NamedTuple):
    seconds: float
    digest: str
    """Of all rows."""
    track_count: int


def run_library(video, segment_seconds, core_count=1):
    command = sys.executable, "-c", _LIBRARY_CALL, video, segment_seconds
    variables = {"PYTHON_CPU_COUNT": str(core_count), "OPENBLAS_NUM_THREADS": "1"}
    return Run(*json.loads(run_process(*command, **variables).output))


def run_job(server, video, segment_seconds, kill_progress=None):
    """Return the `Run` of a job. At `kill_progress`, the worker and its processes are killed."""
    job_id = server.submit("/v1/emotion", {"video": video}, segment_seconds=segment_seconds)

    def wait_for_job(condition, interval):
        wait_until(lambda: condition(server.get_job(job_id)), TIMEOUT_SECONDS, interval)

    if kill_progress:
        wait_for_job(lambda job: job["progress"] >= kill_progress or job["finished_at"], 0.1)
        assert not server.get_job(job_id)["finished_at"], "The job ended before the kill."
        worker = server.find_process("worker")
        for process in [worker, *worker.children()]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
    wait_for_job(lambda job: job["finished_at"], 1)
    job = server.get_job(job_id)
    assert job["status"] == "succeeded", job["error"]
    start, end = (datetime.fromisoformat(job[name]) for name in ("started_at", "finished_at"))
    digest = hashlib.sha256(json.dumps(server.get_rows(job_id)).encode()).hexdigest()
    return Run((end - start).total_seconds(), digest, len(job["result"]["faces"]))


def measure_scaling(video, segment_seconds, directory):
    """Print each run as it ends, and return whether the rows, tracks and redone work pass."""
    reference, runs = run_library(video, segment_seconds), []

    def record_run(name, run):
        runs.append(run)
        gain = f"{reference.seconds / run.seconds:.2f}"
        print_row(name, f"{run.seconds:.1f}", gain, run.digest == reference.digest, run.track_count)
        return run.seconds

    print_header("run", "seconds", "gain over the first", "identical rows", "tracks")
    record_run("one library call, on one core", reference)
    with ThreadPoolExecutor(WORKER_COUNT) as executor:
        calls = [executor.submit(run_library, video, segment_seconds) for _ in range(WORKER_COUNT)]
    slowest = max(call.result() for call in calls)
    library_seconds = record_run(
        "two such calls at once, per video",
        slowest._replace(seconds=slowest.seconds / WORKER_COUNT),
    )
    with run_server(directory, workers=WORKER_COUNT) as server:
        worker_seconds = record_run("two workers", run_job(server, video, segment_seconds))
        earlier_starts = count_log_events(server, "job started")
        killed_run = run_job(server, video, segment_seconds, KILL_PROGRESS)
        record_run("two workers, killed at 90%", killed_run)
        starts = count_log_events(server, "job started") - earlier_starts
    record_run("one library call, on two cores", run_library(video, segment_seconds, WORKER_COUNT))

    redone_count = starts.total() - len(starts)
    print_header("the workers' gain over that of two calls", "segments", "redone after the kill")
    print_row(f"{library_seconds / worker_seconds:.0%}", len(starts) - 1, redone_count)
    is_identical = all(run.digest == reference.digest and run.track_count == 1 for run in runs)
    return is_identical and redone_count <= WORKER_COUNT


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30, help="the video's duration")
    parser.add_argument("--segment-seconds", type=float, default=120)
    parser.add_argument("--height", type=int, default=180, help="of a 16:9 frame, in pixels")
    parser.add_argument("--clip", type=Path, help="a video with one face, which is looped")
    parser.set_defaults(data=SHARED, yunet=None, fer2013=None, fairface=None, image_count=None)
    options = parser.parse_args(arguments)
    with TemporaryDirectory() as name:
        directory = Path(name)
        inputs = BenchmarkInputs(options, directory / "clips", directory)
        size = options.height * 8 // 9 * 2, options.height
        frames = (cv2.resize(image, size) for image in read_bgr_frames(inputs.source_clip))
        clip = inputs.get_encoded_clip("scaled", frames)
        repeat_count = math.ceil(options.minutes * 60 * CLIP_FPS / decode_all_frames(clip))
        video = inputs.get_looped_clip(clip, repeat_count)
        sys.exit(not measure_scaling(video, options.segment_seconds, directory))


if __name__ == "__main__":
    main()
