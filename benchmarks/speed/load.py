"""The API under many watchers, jobs and uploads, and what a job costs Redis and the media store."""

import resource
import selectors
import threading
import time
import zipfile
from contextlib import ExitStack, contextmanager
from functools import partial
from statistics import median, quantiles

import httpx
import psutil

from benchmarks.common import measure_interleaved, measure_min_seconds, print_header, print_row
from benchmarks.speed.service import measure_wall_seconds, print_measurement
from benchmarks.speed.study import CLIP_COUNT, CLIP_SECONDS
from harness.jobs import (
    connect_to_redis,
    create_stored_job,
    measure_memory_growth,
    open_request,
    open_stalled_upload,
    run_api,
    start_stored_job,
)
from harness.service import repeat_clip, run_redis, run_server, wait_until
from mien import analyze_emotion
from mien.datasets.sample import write_face_clip
from mien_worker.jobs.store import JobStore
from mien_worker.settings import Settings


def get_cpu_seconds(*processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def start_api(stack, directory):
    """Return an API without workers, and its job store."""
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard_limit, 8192), hard_limit))
    url = stack.enter_context(run_redis(directory))
    store = JobStore(Settings(redis_url=url, max_queued=10**6, lease_seconds=3600))
    return stack.enter_context(run_api(directory, url)), store


def measure_watchers(inputs):
    """Status polls of a job that is updated four times a second, while others watch it."""
    print_header("waits", "event streams", "median", "99th percentile", "the API's cores")
    with ExitStack() as stack:
        api, store = start_api(stack, inputs.scratch_directory)
        path = f"/v1/jobs/{create_stored_job(store)}"
        lease = start_stored_job(store)
        client = stack.enter_context(httpx.Client(base_url=api.url, trust_env=False, timeout=60))
        for wait_count, stream_count in ((0, 0), (1000, 0), (500, 500), (0, 1000)):
            requests = [(path, "Prefer: wait=300\r\n")] * wait_count
            requests += [(f"{path}/events",)] * stream_count
            with watch_updated_job(api, lease, requests):
                client.get(path)
                time.sleep(3)
                start_time, start_cpu = time.perf_counter(), get_cpu_seconds(api.program.process)
                polls = [
                    time.sleep(0.02) or measure_wall_seconds(client.get, path) for _ in range(200)
                ]
                cpu_seconds = get_cpu_seconds(api.program.process) - start_cpu
                core_count = cpu_seconds / (time.perf_counter() - start_time)
            latencies = (f"{1000 * x:.1f} ms" for x in (median(polls), quantiles(polls, n=100)[-1]))
            print_row(wait_count, stream_count, *latencies, f"{core_count:.2f}")


@contextmanager
def watch_updated_job(api, lease, requests):
    """Keep `requests` open and read their responses, while the job of `lease` reports progress."""
    stop_event = threading.Event()

    def update_job():
        while not stop_event.wait(0.25):
            lease.report_progress(lease.store.get_job(lease.job_id).job.progress + 0.001)
            lease.flush()
            for key, _ in selector.select(0):
                key.fileobj.recv(2**20)

    with ExitStack() as stack:
        selector = stack.enter_context(selectors.DefaultSelector())
        for request in requests:
            connection = stack.enter_context(open_request(api, *request))
            selector.register(connection, selectors.EVENT_READ)
        (thread := threading.Thread(target=update_job)).start()
        stack.callback(thread.join)
        stack.callback(stop_event.set)
        yield


def measure_lists(inputs):
    """CPU time of the API and Redis per request. Only the 20 oldest jobs match the rare filters."""
    job_counts, request_count = (2000, 20_000), 20

    def request_list(api, query):
        for _ in range(request_count):
            assert len(api.http.get(f"/v1/jobs?{query}").json()["jobs"]) >= 20

    with ExitStack() as stack:
        apis = []
        for job_count in job_counts:
            (directory := inputs.scratch_directory / str(job_count)).mkdir()
            api, store = start_api(stack, directory)
            apis.append(api)
            for _ in range(20):
                job_id = create_stored_job(store, task="stress", files={"rgb": "pilot.mp4"})
                store.cancel_job(job_id)
            for index in range(20, job_count):
                create_stored_job(store, files={"video": f"clip {index}.mp4"})
        clock = partial(get_cpu_seconds, *psutil.Process().children())
        print_header("filter", *(f"{job_count:,} jobs" for job_count in job_counts))
        for query in ("", "status=cancelled", "kind=stress", "search=pilot", "search=clip"):
            times = measure_interleaved([partial(request_list, x, query) for x in apis], 5, clock)
            print_row(query or "none", *(f"{1000 * x / request_count:.1f} ms" for x in times))


def measure_buffers(inputs):
    clip = write_face_clip(inputs.scratch_directory / "clip.mp4", 1, (320, 180))
    row = analyze_emotion(clip).frames[-1].model_dump_json().encode()
    with ExitStack() as stack:
        api, store = start_api(stack, inputs.scratch_directory)
        job_id, lease = create_stored_job(store), start_stored_job(store)
        for _ in range(500_000):
            lease.emit_row(row)
        lease.flush()
        store.cancel_job(job_id)
        block_times = [time.perf_counter()]

        def download_csv():
            with api.http.stream("GET", f"/v1/jobs/{job_id}/frames.csv") as response:
                block_times.extend(time.perf_counter() for _ in response.iter_bytes())

        def pause_uploads():
            for _ in range(300):
                stack.enter_context(open_stalled_upload(api))
            time.sleep(3)

        measure_growth = partial(measure_memory_growth, api.program.process)
        print_measurement(
            "frames.csv of 500,000 lines: the API's growth, the first byte",
            f"{measure_growth(download_csv) / 1e6:.0f} MB, {block_times[1] - block_times[0]:.2f} s",
        )
        print_measurement("300 paused uploads", f"{measure_growth(pause_uploads) / 1e6:.0f} MB")


def measure_capacity(inputs):
    """What one busy worker process costs the private Redis, with one face at 360p."""
    directory = inputs.scratch_directory
    short_clip = write_face_clip(directory / "short.mp4", 2, (640, 360))
    long_clip = repeat_clip(short_clip, directory / "long.mp4", 40)
    print_header(
        *("per job", "frames", "worker CPU", "API CPU", "Redis CPU", "writes"),
        *("Redis memory", "append-only file", "upload", "files kept"),
    )
    with run_server(directory) as server, connect_to_redis(server) as client:

        def read_counters():
            info = client.info("all")
            return (
                1000 * get_cpu_seconds(*server.find_process("worker").children()),
                1000 * get_cpu_seconds(server.find_process("api")),
                1000 * (info["used_cpu_sys"] + info["used_cpu_user"]),
                info["cmdstat_evalsha"]["calls"],
                sum(client.memory_usage(key, samples=0) or 0 for key in client.scan_iter()) / 1000,
                info["aof_current_size"] / 1000,
                sum(path.stat().st_size for path in server.data_dir.glob("media/jobs/*/*/*"))
                / 1000,
            )

        for _ in range(3):
            server.run("/v1/emotion", {"video": short_clip})
        for name, clip, count, fields in (
            ("2 s clip", short_clip, 30, {}),
            ("80 s video", long_clip, 1, {}),
            ("with landmarks", long_clip, 1, {"channels": "landmarks"}),
        ):
            before = read_counters()
            job_ids = [
                server.submit("/v1/emotion", {"video": clip}, **fields) for _ in range(count)
            ]
            frame_count = server.wait_until_finished(job_ids[-1])["frames"]
            wait_until(lambda: not list(server.data_dir.glob("media/jobs/*/in")))
            worker, api, redis, writes, memory, log, kept = (
                (after - start) / count
                for after, start in zip(read_counters(), before, strict=True)
            )
            sizes = (memory, log, clip.stat().st_size / 1000, kept)
            print_row(
                *(name, frame_count, f"{worker:.0f} ms", f"{api:.0f} ms", f"{redis:.1f} ms"),
                *(f"{writes:.0f}", *(f"{size:.0f} kB" for size in sizes)),
            )


def measure_children(inputs):
    """The CPU time of all service processes for a study, against a warm library loop."""
    clip = write_face_clip(inputs.scratch_directory / "clip.mp4", CLIP_SECONDS)
    archive_path = inputs.scratch_directory / "study.zip"

    def run_study(clip_count):
        with zipfile.ZipFile(archive_path, "w") as archive:
            for index in range(clip_count):
                archive.write(clip, f"{index}.mp4")
        job_id = server.submit("/v1/studies", {"data": archive_path})
        server.http.get(f"/v1/jobs/{job_id}/events")
        assert server.get_job(job_id)["status"] == "succeeded"

    analyze_emotion(clip)
    library_seconds = measure_min_seconds(
        lambda: [analyze_emotion(clip) for _ in range(CLIP_COUNT)], repeat_count=1
    )
    with run_server(inputs.scratch_directory, workers=2) as server:
        run_study(6)
        initial_seconds = get_cpu_seconds(*server.list_processes())
        run_study(CLIP_COUNT)
        seconds = get_cpu_seconds(*server.list_processes()) - initial_seconds
    print_measurement(
        f"a study of {CLIP_COUNT} clips on the service, over a library loop",
        f"{seconds / library_seconds:.2f} times ({seconds:.1f} against {library_seconds:.1f} s)",
    )


TABLES = [measure_watchers, measure_lists, measure_buffers, measure_capacity, measure_children]
