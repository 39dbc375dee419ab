"""The service's overhead over the library, its scaling on two cores, and its recovery times."""

import os
import re
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from statistics import median

import httpx
import redis

import mien
from benchmarks.common import measure_interleaved, run_process
from harness.jobs import (
    MULTIPART_CONTENT_TYPE,
    MULTIPART_PREFIX,
    MULTIPART_SUFFIX,
    ONE_SEGMENT,
    find_job_process,
    wait_until_running,
)
from harness.service import (
    MIEN,
    ApiClient,
    ManagedProcess,
    create_environment,
    get_free_port,
    is_listening,
    repeat_clip,
    run_redis,
    run_server,
    wait_until,
)
from mien.datasets.sample import write_face_clip
from mien.datasets.simulation import write_sample_pair
from mien_worker.jobs.lease import claim_job
from mien_worker.jobs.schema import JobRequest, generate_job_id
from mien_worker.jobs.store import JobStore
from mien_worker.jobs.types import Slot
from mien_worker.settings import Settings


def print_measurement(label, value):
    print(f"- {label}: {value}", flush=True)


def measure_wall_seconds(workload, *arguments):
    started = time.perf_counter()
    workload(*arguments)
    return time.perf_counter() - started


def measure_speedup(baseline, candidate, work_ratio=1):
    """Format the median and range of per-round ratios; a shared machine's capacity varies."""
    baseline(), candidate()
    ratios = [
        work_ratio * measure_wall_seconds(baseline) / measure_wall_seconds(candidate)
        for _ in range(7)
    ]
    return f"{median(ratios):.2f} times ({min(ratios):.2f} to {max(ratios):.2f})"


def score_over_http(server, video):
    with video.open("rb") as file:
        job = server.http.post("/v1/emotion", files={"video": file}, headers={"Prefer": "wait=300"})
    assert job.json()["status"] == "succeeded", job.text


def get_peak_memory_mb(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


@contextmanager
def pin_to_one_core():
    """Pin this process, and the processes that it starts in the block, to one core."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def measure_overhead(inputs):
    directory = inputs.scratch_directory
    clip = inputs.get_scaled_clip("360p", 50)
    # On one core, so that the service cannot hide its cost by decoding on another.
    with pin_to_one_core(), run_server(directory) as server:
        pairs = [
            (
                measure_wall_seconds(mien.analyze_emotion, clip),
                measure_wall_seconds(score_over_http, server, clip),
            )
            for _ in range(25)
        ]
    library, service = (1000 * median(times[5:]) for times in zip(*pairs, strict=True))
    print_measurement(
        "2 s clip, POST to result, over the library call",
        f"{service - library:.0f} ms ({service:.0f} against {library:.0f})",
    )


def measure_many_clips(inputs):
    directory = inputs.scratch_directory
    clip = inputs.get_scaled_clip("360p", 150)

    def run_batch(server, clip_count):
        job_ids = [server.submit("/v1/emotion", {"video": clip}) for _ in range(clip_count)]
        assert all(server.wait_until_finished(job_id)["result"] for job_id in reversed(job_ids))

    with (
        run_server(directory / "1", workers=1) as single_core_server,
        run_server(directory / "2", workers=2) as dual_core_server,
    ):
        workloads = [
            partial(run_batch, server, 30) for server in (single_core_server, dual_core_server)
        ]
        print_measurement("30 clips of 6 s, two workers against one", measure_speedup(*workloads))


def measure_long_video(inputs):
    with ExitStack() as stack:
        with pin_to_one_core():
            single_core_server = stack.enter_context(
                run_server(inputs.scratch_directory / "1", workers=2)
            )
        dual_core_server = stack.enter_context(
            run_server(inputs.scratch_directory / "2", workers=2)
        )
        for size in ("360p", "720p", "1080p"):
            video = inputs.get_looped_clip(inputs.get_scaled_clip(size), 3)
            workloads = [
                partial(score_over_http, server, video)
                for server in (single_core_server, dual_core_server)
            ]
            print_measurement(
                f"one 57 s video at {size}, two cores against one", measure_speedup(*workloads)
            )


def measure_machine(inputs):
    """Measure the scaling limit: two virtual cores may be hyperthreads of one physical core."""
    clip = inputs.get_scaled_clip("360p")
    with ProcessPoolExecutor(2) as pool:
        workloads = [lambda n=n: list(pool.map(_analyze_repeatedly, [clip] * n)) for n in (1, 2)]
        print_measurement(
            "for scale: two library calls at once against one",
            measure_speedup(*workloads, work_ratio=2),
        )


def _analyze_repeatedly(clip):
    return [mien.analyze_emotion(clip).label for _ in range(3)]


def measure_interfaces(inputs):
    directory, clip = (
        inputs.scratch_directory,
        inputs.get_looped_clip(inputs.get_scaled_clip("360p"), 3),
    )
    rgb, thermal = write_sample_pair(directory)
    cases = {
        "emotion": (mien.analyze_emotion, {"video": clip}),
        "stress": (mien.analyze_stress, {"rgb": rgb, "thermal": thermal}),
    }
    with pin_to_one_core(), run_server(directory) as server:
        for kind, (analyze, files) in cases.items():
            workloads = [
                partial(analyze, *files.values()),
                partial(run_process, *MIEN, kind, *files.values()),
                partial(server.run, f"/v1/{kind}", files),
            ]
            # More rounds than worker processes, as each loads the stress code on first use.
            library, command, http = measure_interleaved(workloads, 7, time.perf_counter)
            print_measurement(
                f"{kind}, a minute on one core: library, command, HTTP",
                f"{library:.2f}, {command:.2f} and {http:.2f} s",
            )


def measure_memory(inputs):
    directory = inputs.scratch_directory
    short = inputs.get_scaled_clip("1080p")
    peaks = []
    for video in (short, inputs.get_looped_clip(short, 10)):
        with run_server(directory) as server:
            score_over_http(server, video)
            peaks.append(max(map(get_peak_memory_mb, server.find_process("worker").children())))
    print_measurement(
        "a worker process's peak at 1080p, 19 s and ten times that",
        "{:.0f} and {:.0f} MB".format(*peaks),
    )


def measure_paging(inputs):
    """Measure Redis memory and page latency for an hour of rows, repeated from a 20 s clip."""
    directory = inputs.scratch_directory
    analysis = mien.analyze_emotion(write_face_clip(directory / "clip.mp4", 20, (320, 180)))
    row_count, job_id, port = 3600 * 30, generate_job_id(), get_free_port()
    api = ApiClient(f"http://127.0.0.1:{port}")
    with run_redis(directory) as url:
        store = JobStore(Settings(redis_url=url))
        store.begin_upload(job_id)
        store.create_job(job_id, JobRequest(task="emotion", owner="operator"))
        lease = claim_job(store, Slot("benchmark", "1"), capacity=1)
        for index in range(row_count):
            row = analysis.frames[index % len(analysis.frames)]
            lease.emit_row(row.model_copy(update={"frame": index, "time": round(index / 30, 4)}))
        lease.flush()
        with redis.Redis.from_url(url) as client:
            size = client.memory_usage(f"mien:rows:{job_id}", samples=0)

        def fetch_page(cursor):
            api.get(f"/v1/jobs/{job_id}/frames", cursor=cursor)

        env = create_environment(redis_url=url, data_dir=directory)
        with ManagedProcess([*MIEN, "api", "--port", port], directory / "api.log", env):
            wait_until(lambda: is_listening(port))
            pairs = [
                (
                    measure_wall_seconds(fetch_page, 0),
                    measure_wall_seconds(fetch_page, row_count - 1000),
                )
                for _ in range(50)
            ]
    first, last = (1000 * median(times) for times in zip(*pairs, strict=True))
    print_measurement("an hour of one face in Redis", f"{size / 1e6:.1f} MB")
    print_measurement("its first and last 1,000 rows", f"{first:.1f} and {last:.1f} ms")


def measure_large_upload(inputs):
    directory = inputs.scratch_directory
    clip = write_face_clip(directory / "clip.mp4", 1)
    body = [MULTIPART_PREFIX, *[os.urandom(2**20)] * 2048, MULTIPART_SUFFIX]
    with run_server(directory) as server:
        job_id = server.run("/v1/emotion", {"video": clip})["id"]
        initial_memory_mb, responses, poll_seconds = (
            server.find_process("api").memory_info().rss / 2**20,
            [],
            [],
        )

        def send_upload():
            headers = {"Content-Type": MULTIPART_CONTENT_TYPE}
            url = f"{server.url}/v1/emotion"
            responses.append(httpx.post(url, content=iter(body), headers=headers, timeout=300))

        sender = threading.Thread(target=send_upload)
        started = time.perf_counter()
        sender.start()
        while sender.is_alive():
            poll_seconds.append(measure_wall_seconds(server.get_job, job_id))
            time.sleep(0.05)
        rate = 2**31 / 1e6 / (time.perf_counter() - started)
        assert responses[0].status_code == 202
        print_measurement(
            "a 2 GiB upload: the API's growth, the slowest status poll, the rate",
            f"{get_peak_memory_mb(server.find_process('api')) - initial_memory_mb:.0f} MB, "
            f"{1000 * max(poll_seconds):.0f} ms, {rate:.0f} MB/s",
        )


def measure_recovery(inputs):
    directory = inputs.scratch_directory
    video = repeat_clip(write_face_clip(directory / "clip.mp4", 2), directory / "long.mp4", 600)
    with run_server(directory) as server:

        def restart_server():
            server.kill()
            server.start()

        faults = {
            "its process": lambda: find_job_process(server.find_process("worker"), job_id).kill(),
            "its worker": lambda: server.find_process("worker").kill(),
            "everything": restart_server,
        }
        for name, inject_fault in faults.items():
            job_id = server.submit("/v1/emotion", {"video": video}, **ONE_SEGMENT)
            wait_until_running(server, job_id)
            inject_fault()
            recovery_seconds = measure_wall_seconds(wait_until_running, server, job_id, 2)
            print_measurement(
                f"from `kill -9` of {name} to a job's first new rows", f"{recovery_seconds:.1f} s"
            )
            server.http.post(f"/v1/jobs/{job_id}/cancel")
            cancel_seconds = measure_wall_seconds(
                wait_until, lambda: "running 0.0" in server.get("/metrics").text
            )
        print_measurement("from cancel to an idle worker", f"{cancel_seconds:.2f} s")


TABLES = [
    measure_overhead,
    measure_interfaces,
    measure_machine,
    measure_many_clips,
    measure_long_video,
    measure_memory,
    measure_paging,
    measure_large_upload,
    measure_recovery,
]
