"""Input by URL through a real service, from the test's own HTTPS server on loopback."""

import io
import json
import zipfile
from contextlib import suppress

import pytest

from harness.https import Reply, create_authority, run_https_server
from harness.jobs import get_error
from harness.service import run_server, wait_until
from mien import MienError, analyze_study
from mien_service.client import Client

SECRET = "s3cr3t"


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("urls")


@pytest.fixture(scope="module")
def origin(directory, clip):
    with run_https_server(create_authority(directory / "ca.pem")) as origin:
        origin.replies["/p1/take%201.mp4"] = origin.replies["/get"] = [Reply(clip.read_bytes())]
        yield origin


@pytest.fixture(scope="module")
def server(directory, origin):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SSL_CERT_FILE", str(directory / "ca.pem"))
        with run_server(directory, webhook_networks="127.0.0.1/32") as server:
            yield server


@pytest.fixture
def make_url(origin):
    base_url = origin.url.replace("://", f"://me:{SECRET}@")
    return lambda path, query="": f"{base_url}{path}?signature={SECRET}{query}"


def assert_no_credentials(server):
    """Search the job list, the log and, once inputs are deleted, every stored file."""
    assert SECRET not in server.get("/v1/jobs").text + server.read_log()
    wait_until(lambda: not list(server.data_dir.glob("media/jobs/*/in")))
    wait_until(lambda: not list(server.data_dir.glob("scratch/*/*/*")))
    contents = {}
    for path in server.data_dir.rglob("*"):
        with suppress(OSError):  # A directory, a socket, or a file that was deleted meanwhile.
            contents[path] = path.read_bytes()
    for path in [path for path in contents if path.suffix == ".zip"]:
        with zipfile.ZipFile(io.BytesIO(contents[path])) as archive:
            contents[path] = b"".join(map(archive.read, archive.namelist()))
    assert any(".aof" in path.name for path in contents)
    assert [path for path, content in contents.items() if SECRET.encode() in content] == []


def test_a_url_gives_the_result_of_an_upload(server, make_url, clip):
    url = make_url("/p1/take%201.mp4")
    expected = server.run("/v1/emotion", {"video": clip})["result"]
    job = server.run("/v1/emotion", video_url=url)
    assert (job["result"], job["files"], job["options"]) == (expected, {"video": "take 1.mp4"}, {})
    response = server.http.post("/v1/emotion", json={"video_url": url, "end": 0.5})
    assert server.wait_until_finished(response.json()["id"])["frames"] == 13
    with Client(server.url) as client:
        for client_job in (client.emotion(url), client.emotion(video_url=url)):
            assert client_job.result.model_dump(mode="json") == expected
    assert_no_credentials(server)


def test_an_upload_and_a_url_can_be_mixed(server, origin, make_url, stress_pair):
    for name, path in stress_pair.items():
        origin.replies[f"/{name}"] = [Reply(path.read_bytes())]
    with Client(server.url) as client:
        first = client.stress(stress_pair["rgb"], thermal_url=make_url("/thermal"))
        second = client.stress(make_url("/rgb"), stress_pair["thermal"])
    assert first.result == second.result
    assert first.result.episodes


def test_a_failed_download_fails_the_job_without_credentials(server, make_url):
    job = server.run("/v1/emotion", video_url=make_url("/absent.mp4"))
    assert (job["error"]["code"], job["attempt"]) == ("download_failed", 1)
    assert "'absent.mp4'" in job["error"]["detail"] and "HTTP 404" in job["error"]["detail"]
    assert_no_credentials(server)


def test_unusable_requests_are_refused_at_once(server, origin, make_url, clip, tmp_path):
    url = make_url("/get")
    with run_https_server(create_authority(tmp_path / "ca.pem"), "127.0.0.2") as forbidden:
        for files, value, code in [
            ({"video": clip}, url, "invalid_option"),
            ({}, [url, url], "invalid_option"),
            ({}, url.replace("https", "http"), "invalid_url"),
            ({}, f"{forbidden.url}/a?{SECRET}", "url_forbidden"),
        ]:
            response = server.post("/v1/emotion", files, video_url=value)
            assert get_error(response) == (422, code)
            assert SECRET not in response.text
    assert_no_credentials(server)


def test_an_idempotency_key_covers_the_url(server, make_url):
    def submit(url):
        return server.post("/v1/emotion", headers={"Idempotency-Key": "url"}, video_url=url)

    job_id = submit(make_url("/get")).json()["id"]
    assert submit(make_url("/get")).json()["id"] == job_id
    assert get_error(submit(make_url("/get", "&id=2"))) == (422, "idempotency_key_reused")


def test_a_manifest_mixes_urls_and_files(server, origin, make_url, clip, tmp_path):
    first, second = make_url("/get", "&id=1"), make_url("/get", "&id=2")
    (tmp_path / "local.mp4").write_bytes(clip.read_bytes())
    lines = [
        "video,subject,event,end",
        f"{first},p1,baseline,0.5",
        f"{first},p1,film,",
        f"{second},,film,",
        "",
        f"{make_url('/absent')},p3,film,",
        "local.mp4,p4,film,",
    ]
    (manifest := tmp_path / "manifest.csv").write_text("\n".join(lines))
    origin.requests.clear()
    with Client(server.url) as client:
        job = client.study(manifest)
        redefined = client.redefine_study(job, bin_seconds=0.25)
    summary = server.get_job(job.id)["result"]["summary"]
    assert len(origin.requests) == 3
    assert [bool(line["error"]) for line in summary] == [False, False, False, True, False]
    assert "HTTP 404" in summary[3]["error"]
    assert summary[1]["neutral_mean"] == summary[2]["neutral_mean"] == summary[4]["neutral_mean"]
    assert server.get_job(redefined.id)["result"]["summary"] == summary
    children = server.get(f"/v1/studies/{job.id}/recordings").text
    assert SECRET not in json.dumps(server.get_job(job.id)) + children
    assert_no_credentials(server)
    local_lines = analyze_study(manifest).summary
    assert "--server" in local_lines[0]["error"] and not local_lines[4]["error"]


def test_a_manifest_without_a_header_reports_no_credentials(server, make_url):
    content = f"{make_url('/get')},p1\n{make_url('/get')},p2\n".encode()
    job = server.run("/v1/studies", {"manifest": ("manifest.csv", content)})
    assert job["status"] == "failed"
    assert_no_credentials(server)


def test_the_client_needs_exactly_one_source(server, make_url, clip):
    with Client(server.url) as client:
        for arguments, code in [({}, "missing_file"), ({"video": clip}, "invalid_option")]:
            with pytest.raises(MienError) as raised:
                client.emotion(**arguments, video_url=make_url("/get") if arguments else None)
            assert raised.value.code == code
