"""The Compose file's commands and health checks, run as processes with directories as volumes."""

import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from harness.clips import make_blank_image
from harness.data import ROOT
from harness.jobs import get_error
from harness.live import encode_image, open_live_socket
from harness.service import ApiClient, ManagedProcess, get_free_port, wait_until

COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())
SERVICES = COMPOSE["services"]


def test_image_disables_onnxruntime_telemetry():
    final_stage = (ROOT / "Dockerfile").read_text().rpartition("\nFROM ")[2]
    assert "ORT_DISABLE_TELEMETRY=1" in final_stage


def test_only_the_api_is_published_and_only_on_loopback():
    ports = {name: service["ports"] for name, service in SERVICES.items() if "ports" in service}
    assert ports == {"api": ["127.0.0.1:${MIEN_PORT:-8000}:8000"]}
    assert SERVICES["redis"]["network_mode"] == "none"


class Container(ManagedProcess):
    def __init__(self, name, volumes, port, replica=0):
        service, private_directory = SERVICES[name], volumes / f"{name}-{replica}"
        mounts, files = {"/tmp": private_directory}, {}
        for mount in service["volumes"]:
            volume, _, target = mount.partition(":")
            if volume.startswith("./"):
                files[target.partition(":")[0]] = (ROOT / volume).resolve(strict=True)
                continue
            assert volume in COMPOSE["volumes"]
            mounts[target] = volumes / volume
        for directory in mounts.values():
            directory.mkdir(exist_ok=True)
        mounts |= files

        def substitute(text):
            text = re.sub(r"\$\{\w+:-(.*?)\}", r"\1", text).replace("8000", str(port))
            # The image's own entry point only changes the user.
            text = text.replace("$$", "$").replace("docker-entrypoint.sh ", "")
            return re.sub("|".join(mounts), lambda match: str(mounts[match[0]]), text)

        env = {name: substitute(value) for name, value in service.get("environment", {}).items()}
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        env = {**os.environ, "PATH": path, "MIEN_WORKERS": "1", **env}
        super().__init__(
            [
                substitute(argument)
                for argument in service.get("entrypoint", []) + service["command"]
            ],
            private_directory / "log",
            env,
        )
        kind, *check = map(substitute, service["healthcheck"]["test"])
        self._check = check if kind == "CMD" else ["sh", "-c", *check]

    def is_healthy(self):
        return subprocess.run(self._check, env=self.env, capture_output=True).returncode == 0


def test_dotenv_overrides_every_setting_that_is_not_a_path_in_the_container():
    # `environment` takes precedence over `env_file`, but interpolation reads .env too.
    for service in (SERVICES["api"], SERVICES["worker"]):
        environment = service["environment"].items()
        fixed_names = {name for name, value in environment if not value.startswith(f"${{{name}:-")}
        assert fixed_names == {"MIEN_DATA_DIR", "MIEN_HEARTBEAT_FILE"}


def test_redis_starts_after_a_power_cut():
    with TemporaryDirectory(dir="/tmp") as volumes:
        with Container("redis", Path(volumes), port=0) as redis:
            wait_until(redis.is_healthy)
        (path,) = Path(volumes).rglob("*.incr.aof")
        path.write_bytes(path.read_bytes() + bytes(4096))
        with redis:
            wait_until(redis.is_healthy, timeout=30)
        assert "repaired the append-only file" in redis.read_log()


def test_services_become_healthy_and_require_the_generated_key(clip):
    port = get_free_port()
    with ExitStack() as stack:
        # pytest's directories can exceed the length limit of a Unix socket path.
        volumes = Path(stack.enter_context(TemporaryDirectory(dir="/tmp")))
        redis, api = Container("redis", volumes, port), Container("api", volumes, port)
        workers = [Container("worker", volumes, port, replica) for replica in range(2)]
        assert not any(container.is_healthy() for container in (redis, api, *workers))
        wait_until(stack.enter_context(redis).is_healthy)
        wait_until(stack.enter_context(api).is_healthy)
        anonymous_client = ApiClient(f"http://127.0.0.1:{port}")
        assert get_error(anonymous_client.http.get("/readyz")) == (503, "no_worker")
        assert get_error(anonymous_client.post("/v1/emotion", {"video": clip})) == (
            401,
            "unauthorized",
        )

        (key,) = re.findall(r"API key: (\S+)", api.read_log())
        assert (volumes / "data" / "api-key").read_text().strip() == key
        authorized_client = ApiClient(anonymous_client.url, key)
        with open_live_socket(
            anonymous_client.url, {"additional_headers": {"X-API-Key": key}}
        ) as live:
            assert live.score_image(encode_image(make_blank_image()))["faces"] == []
        job_id = authorized_client.submit("/v1/emotion", {"video": clip})
        for worker in [stack.enter_context(worker) for worker in workers]:
            wait_until(worker.is_healthy)
        assert authorized_client.wait_until_finished(job_id)["result"]["frames_with_face"] == 20
        wait_until(lambda: authorized_client.http.get("/readyz").json().get("workers") == 2)
