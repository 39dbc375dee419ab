import json
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice

import httpx
import pandas
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import mien
from harness.service import get_free_port
from mien_service import Client
from mien_service.client import jobs as jobs_module
from mien_service.client.models import _build_model_route


def get_error_code(call, *arguments, **options):
    with pytest.raises(mien.MienError) as raised:
        call(*arguments, **options)
    return raised.value.code


@contextmanager
def run_faulty_proxy(server, faults):
    """Proxy requests to `server`, injecting the next of `faults[METHOD]` into each.

    Yields the proxy's URL and the list of request methods that it has received.
    """
    methods = []

    class Handler(BaseHTTPRequestHandler):
        def forward_request(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            fault = next(faults.get(self.command, iter([])), None)
            methods.append(self.command)
            if isinstance(fault, int):
                response = httpx.Response(fault, text="<html>Sorry</html>")
            else:
                request = {"content": body, "headers": dict(self.headers)}
                response = server.http.request(self.command, self.path, **request)
            if fault != "drop response":
                self.send_response_only(response.status_code)
                self.send_header("Content-Length", len(response.content))
                self.end_headers()
                self.wfile.write(response.content[: 10 if fault == "truncate response" else None])

        do_GET = do_POST = do_DELETE = forward_request

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.02]).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}", methods
        finally:
            proxy.shutdown()


def test_import_loads_no_server_worker_or_numerical_module():
    script = "import sys; from mien_service import Client; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "httpx" in loaded
    assert not loaded & {"numpy", "pandas", "fastapi", "celery", "redis", "av", "mien_worker"}


def test_result_and_paginated_rows_equal_the_library_output(client, clip, monkeypatch):
    monkeypatch.setattr(jobs_module, "_ROWS_PER_PAGE", 7)
    stages = []
    job = client.emotion(
        clip, start=0.5, metadata={"who": 7}, progress=lambda *stage: stages.append(stage)
    )
    local = mien.analyze_emotion(clip, start=0.5)
    assert job.result.model_dump() == local.model_dump(exclude={"frames"})
    assert list(client.rows(job)) == local.frames
    assert [row.frame for row in client.rows(job.id, start=1, end=1.3)] == [10, 11, 12]
    assert job.metadata == {"who": 7}
    uploaded = [fraction for stage, fraction in stages if stage == "uploading"]
    assert uploaded == sorted(uploaded)
    assert (uploaded[0], uploaded[-1], stages[-1]) == (0, 1, ("succeeded", 1))


def test_dataframe_equals_the_csv_export(client, clip, pair, tmp_path):
    stress = client.stress(*pair, baseline=(1, 12))
    assert stress.result.baseline == [(1, 12)]
    rescored = client.rescore(stress, calm=[(0, 6), "7-14"], stressed="0:18-0:28")
    assert (rescored.result.calm, rescored.result.stressed) == ([(0, 6), (7, 14)], [(18, 28)])
    for job in (client.emotion(clip, wait=False), stress):
        frame = client.dataframe(job)
        path = client.download(job, "frames.csv", tmp_path / "new" / "rows.csv")
        assert frame.isna().any(axis=None)
        pandas.testing.assert_frame_equal(frame, pandas.read_csv(path, dtype=dict(frame.dtypes)))


def test_a_thermal_file_object_alone_gives_the_library_result(client, pair):
    with pair[1].open("rb") as thermal:
        job = client.stress(thermal=thermal)
        expected = mien.analyze_stress(thermal=thermal)
    assert (job.result.label, job.result.streams) == ("stressed", ["thermal"])
    assert list(client.rows(job)) == expected.frames


def test_dataframe_without_pandas_raises_missing_package(client, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    assert get_error_code(client.dataframe, "any") == "missing_package"


def test_rows_stream_from_a_running_job_and_raise_when_it_is_cancelled(client, long_clip):
    job = client.emotion(long_clip, wait=False)
    rows = client.rows(job)
    assert [row.frame for row in islice(rows, 20)] == list(range(20))
    assert get_error_code(client.wait, job, timeout=0) == "job_not_finished"
    row_count = client.cancel(job).frames
    assert get_error_code(list, rows) == get_error_code(client.dataframe, job) == "job_cancelled"
    assert len(list(client.rows(job))) >= row_count >= 20


def test_errors_carry_the_servers_code(client, server, clip, tmp_path):
    (tmp_path / "text.mp4").write_text("not a video")
    assert get_error_code(client.emotion, tmp_path / "text.mp4") == "not_video"
    assert get_error_code(client.emotion, clip, model="absent") == "model_not_found"
    assert get_error_code(Client(server.url, "a-wrong-key").models) == "unauthorized"
    with pytest.raises(mien.MienError, match="set MIEN_API_KEY"):
        Client(server.url, api_key="").models()


def test_invalid_arguments_raise_before_any_request(server, clip, tmp_path):
    (tmp_path / "empty.mp4").touch()
    with run_faulty_proxy(server, {}) as (url, methods), Client(url) as client:
        assert get_error_code(client.emotion, clip, sample_fsp=5) == "invalid_option"
        assert get_error_code(client.emotion, tmp_path / "absent.mp4") == "unreadable_file"
        assert get_error_code(client.emotion, tmp_path / "empty.mp4") == "empty_file"
        assert get_error_code(client.train, clip, "no spaces") == "invalid_option"
        assert get_error_code(client.train, clip, "name", "mood") == "invalid_option"
        assert get_error_code(Client, url, "schlüssel") == "unauthorized"
        assert get_error_code(Client, url.removeprefix("http://")) == "invalid_url"
    assert not methods


def test_a_large_file_is_not_sent_with_a_wrong_key(server, clip, monkeypatch):
    monkeypatch.setattr(jobs_module, "_LARGE_UPLOAD_BYTES", 1000)
    with run_faulty_proxy(server, {}) as (url, methods):
        assert get_error_code(Client(url, "a-wrong-key").emotion, clip) == "unauthorized"
    assert methods == ["GET"]


def test_retries_create_one_job_and_download_complete_files(server, client, clip, tmp_path):
    faults = {"POST": iter(["drop response", 503]), "DELETE": iter(["drop response"])}
    with run_faulty_proxy(server, faults) as (url, methods), Client(url) as proxied_client:
        job = proxied_client.emotion(clip)
        assert methods.count("POST") == 3
        assert [listed.id for listed in client.jobs()] == [job.id]
        faults["GET"] = iter(["truncate response"])
        saved = proxied_client.download(job, "result.json", tmp_path / "result.json")
        assert len(json.loads(saved.read_text())["frames"]) == 30
        proxied_client.delete(job)
    assert get_error_code(client.delete, job) == "job_not_found"


def test_a_failed_download_leaves_the_old_file(server, client, clip, tmp_path):
    job, target = client.emotion(clip), tmp_path / "rows.csv"
    target.write_text("previous content")
    with run_faulty_proxy(server, {"GET": iter(["truncate response"] * 99)}) as (url, _):
        short_retry_client = Client(url, retry_seconds=0.3)
        assert (
            get_error_code(short_retry_client.download, job, "frames.csv", target) == "unreachable"
        )
    assert [file.read_text() for file in tmp_path.iterdir()] == ["previous content"]


def test_a_wrong_url_is_not_retried(server, monkeypatch):
    monkeypatch.setattr("mien.core.retry.time.sleep", pytest.fail)
    assert get_error_code(Client(f"http://127.0.0.1:{get_free_port()}").models) == "unreachable"
    with run_faulty_proxy(server, {"GET": iter([200, 404])}) as (url, _):
        assert (
            get_error_code(Client(url).models)
            == get_error_code(Client(url).models)
            == "unexpected_answer"
        )


def test_loopback_does_not_go_through_a_proxy(server, key, monkeypatch):
    with run_faulty_proxy(server, {"GET": iter([500])}) as (url, methods):
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", url)
        assert Client(server.url).models() == []
    assert not methods


def test_jobs_are_paginated_and_an_idempotency_key_deduplicates(client, clip):
    ids = [client.emotion(clip, end=0.1, idempotency_key=key).id for key in "abca"]
    assert ids[3] == ids[0]
    assert [job.id for job in client.jobs(limit=2)] == ids[2::-1]
    assert not list(client.jobs(kind="stress"))


@given(st.text())
@example("..")
@example("")
def test_any_model_name_is_one_path_segment(name):
    url = httpx.URL(f"http://127.0.0.1{_build_model_route(name)}")
    assert url.raw_path.count(b"/") == 3
    assert url.path == f"/v1/models/{name or ' '}"
