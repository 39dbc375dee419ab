"""Webhooks, sent only to a listener of the test's own on loopback."""

import asyncio
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address, ip_network

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from harness.jobs import create_stored_job, get_error
from harness.service import run_redis, run_server, wait_until
from mien.core.errors import MienError
from mien_service.server.webhooks import start_due_deliveries, validate_webhook_url
from mien_worker.addresses import is_address_allowed
from mien_worker.jobs.store import JobStore
from mien_worker.settings import Settings


@pytest.fixture
def receiver():
    """An HTTP server that responds with each of `statuses` in order, then with 204."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            listener.requests.append((self.path, dict(self.headers), body))
            self.send_response(listener.statuses.pop(0) if listener.statuses else 204)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        listener.requests, listener.statuses = [], []
        threading.Thread(target=listener.serve_forever, args=[0.01], daemon=True).start()
        yield listener
        listener.shutdown()


@pytest.fixture(scope="module")
def webhook_server(tmp_path_factory):
    directory = tmp_path_factory.mktemp("webhooks")
    with run_server(directory, webhook_networks="127.0.0.1/32", webhook_delays="0.1,0.1") as server:
        yield server


def run_job_with_webhook(server, video, url):
    job_id = server.submit("/v1/emotion", {"video": video}, webhook_url=url, metadata='{"n": 7}')
    wait_until(lambda: server.get_job(job_id)["webhook"]["status"] != "pending")
    return server.get_job(job_id)


def test_a_webhook_is_retried_and_verifies_with_the_standard_library(
    webhook_server, receiver, clip
):
    receiver.statuses = [500]
    host = f"localhost:{receiver.server_port}"
    job = run_job_with_webhook(webhook_server, clip, f"http://{host}/hook?a=1")
    assert job["webhook"] == {"status": "delivered", "tries": 2, "error": None}
    (_, first_headers, _), (path, headers, body) = receiver.requests
    assert (path, headers["Host"]) == ("/hook?a=1", host)
    assert headers["webhook-id"] == first_headers["webhook-id"]

    verifier = Webhook(webhook_server.get("/v1/webhook-secret").json()["secret"])
    event = verifier.verify(body, headers)
    assert event["type"] == "job.succeeded"
    assert (event["data"]["id"], event["data"]["metadata"]) == (job["id"], {"n": 7})
    with pytest.raises(WebhookVerificationError):
        verifier.verify(body + b" ", headers)


def test_retries_are_bounded_and_no_redirect_is_followed(webhook_server, receiver):
    receiver.statuses = [307] * 10
    job = run_job_with_webhook(
        webhook_server, ("a", b"no video"), f"http://127.0.0.1:{receiver.server_port}/hook"
    )
    assert job["webhook"] == {
        "status": "failed",
        "tries": 3,
        "error": "The receiver returned HTTP 307.",
    }
    assert [path for path, _, _ in receiver.requests] == ["/hook"] * 3
    assert b'"job.failed"' in receiver.requests[0][2]


def test_loopback_is_rejected_by_default_in_every_notation(server, receiver, clip):
    port = receiver.server_port
    for host in ("127.0.0.1", "localhost", "[::ffff:127.0.0.1]"):
        response = server.post("/v1/emotion", {"video": clip}, webhook_url=f"http://{host}:{port}")
        assert get_error(response) == (422, "webhook_forbidden")
    # 127.1 passes URL validation, and resolves to 127.0.0.1 at delivery.
    webhook = run_job_with_webhook(server, clip, f"http://127.1:{port}/")["webhook"]
    assert (webhook["status"], webhook["tries"]) == ("failed", 1)
    assert "MIEN_WEBHOOK_NETWORKS" in webhook["error"]
    assert receiver.requests == []


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.1.1", "100.64.0.1"),
        *("0.0.0.0", "224.0.0.1", "::1", "::", "fe80::1", "fd00::1", "fec0::1", "ff0e::1"),
        *("::ffff:10.1.2.3", "::10.1.2.3", "64:ff9b::10.1.2.3", "2002:a01:203::"),
    ],
)
def test_non_public_addresses_are_not_allowed(address):
    assert not is_address_allowed(ip_address(address), ["public"])


def test_allowed_networks_are_configurable():
    lab, public = ip_network("10.1.0.0/16"), ip_address("9.9.9.9")
    assert is_address_allowed(public, ["public"]) and is_address_allowed(
        ip_address("2600::1"), ["public"]
    )
    assert is_address_allowed(ip_address("10.1.2.3"), ["public", lab])
    assert not is_address_allowed(ip_address("10.2.2.3"), ["public", lab])
    assert not is_address_allowed(public, [lab])
    with pytest.raises(MienError, match="disabled"):
        validate_webhook_url("https://lab.example/hook", ["none"])


@pytest.mark.parametrize("url", ["file:///a", "lab.example", "http://", "http://a:99999"])
def test_non_http_url_is_rejected(url):
    with pytest.raises(MienError, match="http:// or https://"):
        validate_webhook_url(url, ["public"])


def test_every_allowed_address_of_a_host_is_tried(receiver, tmp_path, monkeypatch):
    resolve = socket.getaddrinfo

    def resolve_test_host(host, *arguments, **options):
        # The receiver listens only on the last one.
        hosts = ["127.0.0.2", "127.0.0.1"] if host == "receiver.test" else [host]
        return [record for host in hosts for record in resolve(host, *arguments, **options)]

    async def deliver_webhooks():
        await start_due_deliveries(store, tasks := set())
        await asyncio.gather(*tasks)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_test_host)
    with run_redis(tmp_path) as url:
        store = JobStore(Settings(redis_url=url, webhook_networks="127.0.0.0/8"))
        job_id = create_stored_job(
            store, webhook_url=f"http://receiver.test:{receiver.server_port}"
        )
        store.cancel_job(job_id)
        asyncio.run(deliver_webhooks())
        assert store.get_job(job_id).job.webhook.status == "delivered"
    assert len(receiver.requests) == 1
