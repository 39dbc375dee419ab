"""Jobs from a newer release, against a real worker and API."""

import json
from types import SimpleNamespace

from harness.service import run_server
from mien_worker.jobs.schema import OPERATOR
from tests.worker.helpers import make_row, start_job, submit_job

FUTURE_REQUESTS = [
    ("hologram", {"format": 2, "task": "hologram", "inputs": {"a": 1}, "metadata": {"run": 7}}),
    ("emotion", {"format": 2, "task": "emotion", "owner": {"id": 1}, "options": [1]}),
    ("hologram", {"format": 3, "steps": ["a", "b"], "files": [], "metadata": "text"}),
    ("hologram", {"format": 1, "task": "hologram", "owner": OPERATOR}),
]


def submit_future_job(store, kind, fields):
    request = SimpleNamespace(
        owner=OPERATOR,
        webhook_url=None,
        files={},
        model=None,
        metadata=None,
        get_task=lambda: SimpleNamespace(kind=kind),
        model_dump_json=lambda: json.dumps(fields),
    )
    return submit_job(store, request)


def test_future_jobs_fail_with_newer_format_and_remain_readable(store, redis_url, tmp_path):
    succeeded_id = submit_future_job(store, *FUTURE_REQUESTS[0])
    lease = start_job(store)  # In the role of a worker of the newer release.
    lease.emit_row(make_row(0))
    lease.succeed(make_row(0))
    with run_server(tmp_path, redis_url=redis_url) as server:
        job_ids = [submit_future_job(store, *request) for request in FUTURE_REQUESTS]
        jobs = [server.wait_until_finished(job_id) for job_id in job_ids]
        assert [job["kind"] for job in jobs] == [kind for kind, _ in FUTURE_REQUESTS]
        assert {(job["error"]["code"], job["attempt"]) for job in jobs} == {("newer_format", 1)}
        assert jobs[0]["metadata"] == {"run": 7}
        assert store.get_metrics().interruptions == 0
        assert "worker process aborted" not in server.read_log()

        assert server.get_job(succeeded_id)["status"] == "succeeded"
        job_ids.insert(0, succeeded_id)
        assert [job["id"] for job in server.get("/v1/jobs").json()["jobs"]] == job_ids[::-1]
        for job_id in job_ids:
            for route in ("result", "frames", "events", "frames.csv", "plot.png"):
                assert server.http.get(f"/v1/jobs/{job_id}/{route}").status_code < 500, route
            assert server.http.delete(f"/v1/jobs/{job_id}").status_code == 204
