"""An API and a worker that share only Redis and a bucket on a real S3 server."""

import io
import json
import shutil
from contextlib import ExitStack, suppress

import av
import pytest

from harness.clips import make_swaying_frames, write_clip
from harness.jobs import get_error, open_stalled_upload
from harness.service import (
    MIEN,
    ApiClient,
    ManagedProcess,
    create_environment,
    get_free_port,
    is_listening,
    run_redis,
    wait_until,
)
from mien import analyze_emotion

s3fs = pytest.importorskip("s3fs")
pytestmark = pytest.mark.skipif(not shutil.which("weed"), reason="SeaweedFS is not installed")
ACCESS_KEY, SECRET_KEY = "test-key", "test-secret"


def create_seaweedfs_process(directory, port):
    credentials = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
    identity = {"name": "test", "credentials": credentials, "actions": ["Admin", "Read", "Write"]}
    (directory / "s3.json").write_text(json.dumps({"identities": [identity]}))
    flags = {
        **{"ip": "127.0.0.1", "ip.bind": "127.0.0.1", "master.telemetry": "false"},
        **{"dir": directory, "master.peers": "none", "master.volumeSizeLimitMB": 64},
        **{"volume.preStopSeconds": 0, "volume.max": 20, "volume.minFreeSpace": "100MiB"},
        **{f"{component}.port": get_free_port() for component in ("master", "volume", "filer")},
        **{
            f"{component}.port.grpc": get_free_port()
            for component in ("master", "volume", "filer", "s3")
        },
        **{"s3": "true", "s3.port": port, "s3.port.iceberg": 0, "s3.config": "s3.json"},
        **{"s3.localSocket": "s3.sock", "filer.localSocket": "filer.sock"},
    }
    command = ["weed", "server", *(f"-{name}={value}" for name, value in flags.items())]
    return ManagedProcess(command, directory / "log", cwd=directory)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    s3_port, port, make_directory = get_free_port(), get_free_port(), tmp_path_factory.mktemp
    endpoint = f"http://127.0.0.1:{s3_port}"
    with ExitStack() as stack:
        stack.callback(create_seaweedfs_process(make_directory("weed"), s3_port).start().kill)
        variables = create_environment(
            redis_url=stack.enter_context(run_redis(make_directory("redis"))), lease_seconds=4
        )
        variables = {
            name: value for name, value in variables.items() if not name.startswith("AWS_")
        } | {
            "MIEN_MEDIA_URL": "s3://mien/lab",
            "MIEN_S3_PREFIXES": "s3://mien/inbox,s3://mien/lab,alice:s3://mien/alice",
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        bucket = s3fs.S3FileSystem(
            key=ACCESS_KEY,
            secret=SECRET_KEY,
            endpoint_url=endpoint,
            client_kwargs={"region_name": "us-east-1"},
            use_listings_cache=False,
        )

        def accepts_writes():
            with suppress(OSError):
                bucket.makedirs("mien", exist_ok=True)
                bucket.pipe_file("mien/ready", b"yes")
                return True

        wait_until(lambda: is_listening(s3_port) and accepts_writes())
        api = ApiClient(f"http://127.0.0.1:{port}")
        api.bucket, api.data_directories, api.programs = (
            bucket,
            [make_directory("api"), make_directory("worker")],
            [],
        )
        for data_directory, role in zip(
            api.data_directories, (["api", "--port", port], ["worker", "--workers", 1]), strict=True
        ):
            program = ManagedProcess(
                [*MIEN, *role, "--data-dir", data_directory], data_directory / "log", variables
            )
            api.programs.append(stack.enter_context(program))
        wait_until(api.is_ready)
        yield api


def list_job_files(cluster):
    paths = cluster.bucket.find("mien/lab")
    return [path.rpartition("/")[2] for path in paths if "/jobs/" in path]


def test_job_files_are_stored_in_the_bucket_and_deleted_afterwards(cluster, clip):
    padded = clip.read_bytes() + (20_000_000).to_bytes(4) + b"free" + bytes(20_000_000 - 8)
    job = cluster.run("/v1/emotion", {"video": ("in parts.mp4", padded)}, annotate="true")
    assert job["result"]["frames_with_face"] == 25
    video = cluster.get(f"/v1/jobs/{job['id']}/annotated.mp4").content
    with av.open(io.BytesIO(video)) as container:
        assert len(list(container.decode(video=0))) == 25
    wait_until(lambda: list_job_files(cluster) == ["annotated.mp4"])
    cluster.http.delete(f"/v1/jobs/{job['id']}")
    assert list_job_files(cluster) == []
    assert not [
        path for data_directory in cluster.data_directories for path in data_directory.glob("media")
    ]


def test_a_segmented_video_is_read_from_an_allowed_prefix(cluster, tmp_path):
    video = write_clip(tmp_path / "a.mp4", make_swaying_frames(50)[0], fps=2, options={"g": "4"})
    cluster.bucket.pipe_file("mien/inbox/take [1].mp4", video.read_bytes())
    job = cluster.run("/v1/emotion", video_url="s3://mien/inbox/take [1].mp4", segment_seconds=10)
    expected = analyze_emotion(video, segment_seconds=10).model_dump(mode="json")
    assert job["result"] | {"frames": cluster.get_rows(job["id"])} == expected
    assert f'"job split", "job": "{job["id"]}"' in cluster.programs[1].read_log()
    wait_until(lambda: list_job_files(cluster) == [])
    error = cluster.run("/v1/emotion", video_url="s3://mien/inbox/absent.mp4")["error"]
    assert error["code"] == "download_failed" and "no such S3 object" in error["detail"]
    response = cluster.post("/v1/emotion", video_url="s3://mien/alice/a.mp4")
    assert get_error(response) == (422, "url_forbidden")


def test_models_and_rescoring_work_with_the_bucket(
    cluster, emotion_dataset_zip, unseen_subject_clip, stress_pair
):
    assert cluster.run("/v1/models", {"data": emotion_dataset_zip}, name="faces", paper="true")[
        "result"
    ]
    job = cluster.run("/v1/emotion", {"video": unseen_subject_clip}, model="faces")
    assert job["result"]["labels"] == ["frowning", "talking"]
    first = cluster.run("/v1/stress", stress_pair)
    second = cluster.run(f"/v1/jobs/{first['id']}/rescore")
    assert second["result"]["episodes"] == first["result"]["episodes"] != []
    for finished_job in (first, second):
        cluster.http.delete(f"/v1/jobs/{finished_job['id']}")
    wait_until(lambda: list_job_files(cluster) == [])


@pytest.mark.parametrize("interrupted_side", ["client", "api"])
def test_interrupted_upload_leaves_no_multipart_parts(cluster, interrupted_side):
    with open_stalled_upload(cluster, sent=20_000_000):
        wait_until(lambda: cluster.bucket.list_multipart_uploads("mien"))
        if interrupted_side == "api":
            cluster.programs[0].kill()
            cluster.programs[0].start()
    wait_until(lambda: not cluster.bucket.list_multipart_uploads("mien"))
    assert list_job_files(cluster) == []


def test_worker_that_the_bucket_refuses_fails_the_job_and_continues(cluster, clip):
    worker = cluster.programs[1]
    worker.stop()
    environment = {**worker.env, "AWS_SECRET_ACCESS_KEY": "another-secret"}
    try:
        with ManagedProcess(worker.command, worker.log_file, environment):
            for _ in range(2):
                job = cluster.run("/v1/emotion", {"video": clip})
                assert (job["error"]["code"], job["attempt"]) == ("media_refused", 1)
    finally:
        worker.start()
