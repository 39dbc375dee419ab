"""Authentication, isolation between owners, and security headers."""

import pytest

from harness.jobs import get_error, open_stalled_upload
from harness.service import ApiClient, run_server

ALICE_KEY, ALICE_SECOND_KEY, BOB_KEY, OPERATOR_KEY = (letter * 20 for letter in "acbo")


@pytest.fixture(scope="module")
def keyed_server(tmp_path_factory):
    keys = f"alice:{ALICE_KEY}, Alice:{ALICE_SECOND_KEY},bob:{BOB_KEY},{OPERATOR_KEY}"
    directory = tmp_path_factory.mktemp("keyed")
    with run_server(
        directory, key=ALICE_KEY, api_keys=keys, cors_origins="https://lab.example"
    ) as server:
        yield server


def test_protected_routes_require_a_valid_key(keyed_server):
    spec = keyed_server.get("/openapi.json").json()
    protected_routes = [
        (method, path)
        for path, operations in spec["paths"].items()
        for method, operation in operations.items()
        if operation.get("security") != []
    ]
    assert {*spec["paths"]} - {path for _, path in protected_routes} == {"/healthz", "/readyz"}
    for unauthenticated_client in (
        ApiClient(keyed_server.url),
        ApiClient(keyed_server.url, key="z" * 20),
    ):
        for method, path in protected_routes:
            response = unauthenticated_client.http.request(method, path)
            assert get_error(response) == (401, "unauthorized")
            assert response.headers["www-authenticate"] == "Bearer"
    for path in ("/healthz", "/readyz", "/docs"):
        ApiClient(keyed_server.url).get(path)
    assert (
        ApiClient(keyed_server.url).http.get("/v1/jobs", headers={"X-API-Key": BOB_KEY}).status_code
        == 200
    )


def test_the_key_is_checked_before_the_body_is_read(keyed_server):
    with open_stalled_upload(keyed_server, sent=1000) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 401")
        assert not keyed_server.list_job_files()


def test_jobs_are_isolated_by_owner(keyed_server, clip):
    bob, idempotency_header = ApiClient(keyed_server.url, BOB_KEY), {"Idempotency-Key": "the same"}
    job = keyed_server.wait_until_finished(
        keyed_server.submit("/v1/emotion", {"video": clip}, headers=idempotency_header)
    )
    for path, operations in keyed_server.get("/openapi.json").json()["paths"].items():
        for method in operations if "{id}" in path else ():
            response = bob.http.request(method, path.format(id=job["id"], path="a"))
            assert get_error(response) == (404, "job_not_found")
    assert job["id"] in keyed_server.get("/v1/jobs").text
    assert job["id"] not in bob.get("/v1/jobs").text
    assert ApiClient(keyed_server.url, ALICE_SECOND_KEY).get_job(job["id"]) == job
    assert (
        bob.wait_until_finished(
            bob.submit("/v1/emotion", {"video": clip}, headers=idempotency_header)
        )["id"]
        != job["id"]
    )
    assert bob.get("/v1/webhook-secret").json() != keyed_server.get("/v1/webhook-secret").json()


def test_models_are_isolated_by_owner_except_for_the_operators(
    keyed_server, emotion_dataset_zip, unseen_subject_clip
):
    bob, operator = ApiClient(keyed_server.url, BOB_KEY), ApiClient(keyed_server.url, OPERATOR_KEY)
    keyed_server.run("/v1/models", {"data": emotion_dataset_zip}, name="mine", paper="true")
    file = ("m", keyed_server.get("/v1/models/mine/download").content)
    operator.run("/v1/models/for-all/import", {"file": file})

    def list_model_names(api):
        return [model["name"] for model in api.get("/v1/models").json()["models"]]

    assert (list_model_names(keyed_server), list_model_names(bob)) == (
        ["for-all", "mine"],
        ["for-all"],
    )
    for response in (
        *(
            bob.http.get(f"/v1/models/mine{suffix}")
            for suffix in ("", "/download", "/confusion.png")
        ),
        bob.http.delete("/v1/models/mine"),
        bob.post("/v1/emotion", {"video": unseen_subject_clip}, model="mine"),
    ):
        assert get_error(response) == (404, "model_not_found")
    assert (
        bob.run("/v1/emotion", {"video": unseen_subject_clip}, model="for-all")["status"]
        == "succeeded"
    )
    assert get_error(bob.http.delete("/v1/models/for-all")) == (403, "model_is_shared")


def test_cors_allows_only_listed_origins(keyed_server):
    def get_allowed_origin(origin):
        headers = {"Origin": origin, "Access-Control-Request-Method": "POST"}
        response = ApiClient(keyed_server.url).http.options("/v1/emotion", headers=headers)
        return response.headers.get("access-control-allow-origin")

    assert get_allowed_origin("https://lab.example") == "https://lab.example"
    assert get_allowed_origin("https://other.example") is None


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({"Host": "other.example"}, "forbidden_host"),
        ({"Host": "localhost.other.example:8000"}, "forbidden_host"),
        ({"X-Forwarded-For": "127.0.0.9"}, "forbidden_host"),
        ({"Origin": "https://other.example"}, "forbidden_origin"),
        ({"Origin": "http://127.0.0.1:1"}, "forbidden_origin"),
        ({"Origin": "null"}, "forbidden_origin"),
        ({"Sec-Fetch-Site": "cross-site"}, "forbidden_origin"),
    ],
)
def test_foreign_hosts_and_origins_are_rejected_without_keys(server, clip, headers, code):
    assert get_error(server.post("/v1/emotion", {"video": clip}, headers)) == (403, code)
    assert get_error(server.http.get("/v1/jobs", headers=headers)) == (403, code)


@pytest.mark.parametrize("host", ["localhost:8000", "127.0.0.1:8000", "[::1]:8000"])
def test_same_origin_requests_are_accepted_without_keys(server, host):
    headers = {"Host": host, "Origin": f"http://{host}"}
    assert server.http.get("/v1/jobs", headers=headers).status_code == 200


def test_security_headers_depend_on_the_path(server):
    page = server.http.get("/", headers={"Sec-Fetch-Site": "cross-site"})
    assert (page.status_code, page.headers["content-type"][:9]) == (200, "text/html")
    assert "unsafe" not in page.headers["content-security-policy"]
    docs = server.get("/docs")
    sources = docs.headers["content-security-policy"].split(";")[0]
    assert "https://cdn.jsdelivr.net/" in docs.text
    assert "https://cdn.jsdelivr.net" in sources and "'unsafe-inline'" in sources
    assert server.get("/v1/jobs").headers["cache-control"] == "no-store"
