"""Downloads from the test's own HTTPS servers on loopback. The policy allows only 127.0.0.1."""

import base64
import socket
import traceback

import pytest

from harness.https import Reply, create_authority, run_https_server
from mien import MienError
from mien_worker import addresses
from mien_worker.jobs.schema import OPERATOR
from mien_worker.settings import Settings
from mien_worker.storage import downloads
from mien_worker.storage.downloads import Downloader, validate_input_url
from mien_worker.storage.media import create_media_store

SECRET = "s3cr3t"
MAX_BYTES = 1000


@pytest.fixture
def authority(tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    addresses.get_ssl_context.cache_clear()
    yield create_authority(tmp_path / "ca.pem")
    addresses.get_ssl_context.cache_clear()


@pytest.fixture
def origin(authority):
    with run_https_server(authority) as server:
        server.replies["/a.mp4"] = [Reply(b"content")]
        yield server


@pytest.fixture
def download(tmp_path, monkeypatch):
    monkeypatch.setattr(downloads, "_RETRY_DELAYS", (0, 0, 0))
    settings = Settings(
        data_dir=tmp_path, webhook_networks="127.0.0.1/32", max_upload_bytes=MAX_BYTES
    )
    downloader = Downloader(OPERATOR, settings, create_media_store(settings), lambda: None)

    def download_content(url):
        downloader.download_file(url, "video", tmp_path / "target")
        return (tmp_path / "target").read_bytes()

    return download_content


@pytest.fixture
def dns(monkeypatch):
    """Answers for `files.test`, one for each lookup. Any other name must be a loopback address."""
    answers, resolve = [], socket.getaddrinfo

    def resolve_test_host(host, *arguments, **keywords):
        hosts = answers.pop(0) if host == "files.test" else [host]
        assert all(name.startswith("127.") for name in hosts)
        return [record for name in hosts for record in resolve(name, *arguments, **keywords)]

    monkeypatch.setattr(socket, "getaddrinfo", resolve_test_host)
    return answers


def add_credentials(url):
    return url.replace("://", f"://me:{SECRET}@") + f"?signature={SECRET}"


def get_failure(download, url):
    url = add_credentials(url)
    with pytest.raises(MienError) as raised:
        download(url)
    assert SECRET not in "".join(traceback.format_exception(raised.value))
    return raised.value


def redirect_to(url):
    return [Reply(status=302, headers={"Location": url})]


def test_credentials_reach_their_origin_but_not_a_redirects_target(authority, origin, download):
    with run_https_server(authority) as first:
        first.replies = {"/a": redirect_to("/b"), "/b": redirect_to(f"{origin.url}/a.mp4")}
        assert download(add_credentials(f"{first.url}/a")) == b"content"
    expected = "Basic " + base64.b64encode(f"me:{SECRET}".encode()).decode()
    assert [headers["Authorization"] for _, headers in first.requests] == [expected] * 2
    assert first.requests[0][0] == f"/a?signature={SECRET}"
    assert "Authorization" not in origin.requests[0][1]


def test_a_forbidden_address_is_refused_directly_by_redirect_and_by_name(
    authority, origin, download, dns
):
    with run_https_server(authority, "127.0.0.2", ["127.0.0.2", "files.test"]) as forbidden:
        by_name = f"https://files.test:{forbidden.server_port}"
        origin.replies |= {"/ip": redirect_to(forbidden.url), "/name": redirect_to(by_name)}
        dns += [["127.0.0.2"]] * 2
        for url in (forbidden.url, by_name, f"{origin.url}/ip", f"{origin.url}/name"):
            assert get_failure(download, url).code == "url_forbidden"
    assert not forbidden.requests


def test_the_connection_goes_to_the_checked_address_and_verifies_the_name(authority, download, dns):
    with run_https_server(authority, names=["files.test"]) as server:
        server.replies["/a"] = [Reply(b"content")]
        dns += [["127.0.0.2", "127.0.0.1"], ["127.0.0.2"]]
        assert download(f"https://files.test:{server.server_port}/a") == b"content"
        assert len(dns) == 1
        assert server.requests[0][1]["Host"] == f"files.test:{server.server_port}"
        assert "certificate" in get_failure(download, f"{server.url}/a").message


@pytest.mark.parametrize(
    ("reply", "code", "text", "request_count"),
    [
        (Reply(status=404), "download_failed", "HTTP 404", 1),
        (Reply(status=403), "download_failed", "expired", 1),
        (Reply(status=503), "download_failed", "HTTP 503", 4),
        (Reply(b"half", headers={"Content-Length": 8}), "download_failed", "transfer", 4),
        (Reply(b"<p>", headers={"Content-Type": "text/html"}), "download_failed", "web page", 1),
        (Reply(b"x", headers={"Content-Encoding": "gzip"}), "download_failed", "compressed", 1),
        (Reply(), "empty_file", "no content", 1),
        (Reply(headers={"Content-Length": 10**15}), "upload_too_large", "1,000", 1),
        (Reply(bytes(1001), headers={"Content-Length": None}), "upload_too_large", "1,000", 1),
        (*redirect_to("/b"), "download_failed", "redirects over", 6),
        (*redirect_to("file:///a.mp4"), "url_forbidden", "not https", 1),
    ],
)
def test_a_failure_names_its_cause(origin, download, reply, code, text, request_count):
    origin.replies["/b"] = [reply]
    error = get_failure(download, f"{origin.url}/b")
    assert (error.code, len(origin.requests)) == (code, request_count)
    assert text in error.message


def test_a_redirect_to_plain_http_is_refused(origin, download):
    origin.replies["/b"] = redirect_to(origin.url.replace("https", "http"))
    assert get_failure(download, f"{origin.url}/b").code == "url_forbidden"


def test_a_truncated_transfer_starts_again(origin, download):
    origin.replies["/b"] = [Reply(b"truncated", headers={"Content-Length": 99}), Reply(b"whole")]
    assert download(f"{origin.url}/b") == b"whole"


def test_the_limit_applies_to_the_sum_of_a_jobs_downloads(origin, download):
    origin.replies["/b"] = [Reply(bytes(600))]
    download(f"{origin.url}/b")
    assert get_failure(download, f"{origin.url}/b").code == "upload_too_large"


@pytest.mark.parametrize(
    ("owner", "url", "code"),
    [
        ("alice", "s3://lab/alice/p1/a.mp4", None),
        (OPERATOR, "s3://store/inbox/a.mp4", None),
        ("bob", "s3://lab/alice/a.mp4", "url_forbidden"),
        ("alice", "s3://store/inbox/a.mp4", "url_forbidden"),
        ("alice", "s3://lab/alice2/a.mp4", "url_forbidden"),
        (OPERATOR, "s3://store/mien/jobs/1/in/video", "url_forbidden"),
        ("alice", "s3://lab/alice/../bob/a.mp4", "invalid_url"),
        ("alice", "s3://lab/alice/a.mp4::file:a", "invalid_url"),
        ("alice", "s3://key:secret@lab/alice/a.mp4", "invalid_url"),
        ("alice", "http://lab.example/a.mp4", "invalid_url"),
        ("alice", "a.mp4", "invalid_url"),
        ("alice", "https://lab.example/a.mp4", None),
        ("alice", "https://localhost/a.mp4", "url_forbidden"),
        ("alice", "https://[::ffff:127.0.0.1]/a.mp4", "url_forbidden"),
    ],
)
def test_validation_without_a_connection(owner, url, code):
    settings = Settings(
        s3_prefixes="Alice:s3://lab/alice, s3://store/", media_url="s3://store/mien"
    )
    try:
        validate_input_url(url, "video", owner, settings)
    except MienError as error:
        actual_code = error.code
    else:
        actual_code = None
    assert actual_code == code


def test_none_disables_https_inputs():
    with pytest.raises(MienError, match="MIEN_WEBHOOK_NETWORKS"):
        validate_input_url("https://lab.example/a", "video", "a", Settings(webhook_networks="none"))
