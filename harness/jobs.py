"""Helpers that inspect jobs, workers and error responses of a running server."""

import re
import secrets
import socket
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress

import httpx
import psutil
import redis

from harness.service import (
    MIEN,
    ApiClient,
    ManagedProcess,
    create_environment,
    get_free_port,
    is_listening,
    wait_until,
)
from mien_worker.jobs.lease import claim_job
from mien_worker.jobs.schema import OPERATOR, JobRequest, generate_job_id
from mien_worker.jobs.types import Slot

ONE_SEGMENT = {"segment_seconds": 10**6}
"""Options with which a long video occupies one process, and publishes rows from its start."""
MULTIPART_CONTENT_TYPE = "multipart/form-data; boundary=edge"
MULTIPART_PREFIX = (
    b'--edge\r\nContent-Disposition: form-data; name="video"; filename="a.mp4"\r\n\r\n'
)
MULTIPART_SUFFIX = b"\r\n--edge--\r\n"


def get_error(response):
    """Assert that `response` is a problem document, and return its status and code."""
    assert response.headers["content-type"] == "application/problem+json", response.text
    problem = response.json()
    assert problem["status"] == response.status_code
    assert problem["title"] and problem["detail"]
    return response.status_code, problem["code"]


def connect_to_redis(server):
    return redis.Redis.from_url(server.find_process("worker").environ()["MIEN_REDIS_URL"])


def find_job_process(worker, job_id):
    """Wait for the child process of `worker` that has the job's upload open, and return it."""

    def find_process():
        for child in worker.children():
            with suppress(psutil.Error):
                if any(job_id in file.path for file in child.open_files()):
                    return child

    return wait_until(find_process)


def count_log_events(server, event):
    """Return how often the log has `event` for each job id."""
    return Counter(re.findall(f'"{event}", "job": "(\\w+)"', server.read_log()))


def wait_until_running(api, job_id, attempt=1):
    """Wait until `attempt` of the job has published rows, and return the job."""

    def get_running_job():
        with suppress(httpx.TransportError):
            job = api.http.get(f"/v1/jobs/{job_id}").json()
            assert not job.get("finished_at"), job
            return job.get("attempt") == attempt and job["frames"] and job

    return wait_until(get_running_job)


@contextmanager
def open_stalled_upload(server, length=50_000_000, sent=3_000_000):
    """Yield a socket that declared a body of `length` bytes and stalled after `sent` of them."""
    url = httpx.URL(server.url)
    with socket.create_connection((url.host, url.port), timeout=60) as connection:
        request_head = (
            f"POST /v1/emotion HTTP/1.1\r\nHost: {url.host}\r\n"
            f"Content-Type: {MULTIPART_CONTENT_TYPE}\r\nContent-Length: {length}\r\n\r\n"
        )
        connection.sendall(request_head.encode() + MULTIPART_PREFIX + bytes(sent))
        yield connection


@contextmanager
def open_request(server, path, headers=""):
    """Yield a socket on which a GET request was sent. `headers` are complete header lines."""
    url = httpx.URL(server.url)
    with socket.create_connection((url.host, url.port), timeout=60) as connection:
        connection.sendall(f"GET {path} HTTP/1.1\r\nHost: {url.host}\r\n{headers}\r\n".encode())
        yield connection


@contextmanager
def run_api(directory, redis_url, command_prefix=(), **settings):
    """Run `mien api` without a worker. Yields its client, with the process as `program`."""
    port = get_free_port()
    environment = create_environment(redis_url=redis_url, data_dir=directory, **settings)
    command = [*command_prefix, *MIEN, "api", "--port", port]
    with ManagedProcess(command, directory / "api.log", environment) as program:
        wait_until(lambda: program.process.poll() is not None or is_listening(port))
        api = ApiClient(f"http://127.0.0.1:{port}")
        api.program = program
        api.get("/healthz")
        yield api


def create_stored_job(store, owner=OPERATOR, task="emotion", **fields):
    """Queue a job without inputs directly in the job store, and return its id."""
    job_id = generate_job_id()
    store.begin_upload(job_id, owner)
    outcome, _ = store.create_job(job_id, JobRequest(task=task, owner=owner, **fields))
    assert outcome == "created"
    return job_id


def start_stored_job(store):
    """Claim and start the next job in the role of a worker, and return its lease."""
    lease = claim_job(store, Slot("harness", secrets.token_hex(4)), capacity=10**6)
    lease.start(cost=1)
    return lease


def measure_memory_growth(process, operation):
    """Return by how many bytes the resident memory of `process` peaks while `operation` runs."""
    initial = peak = process.memory_info().rss
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(operation)
        while not wait([future], timeout=0.005).done:
            peak = max(peak, process.memory_info().rss)
        future.result()
    return max(peak, process.memory_info().rss) - initial
