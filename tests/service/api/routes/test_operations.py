"""Metrics and logs."""

import json

from prometheus_client.parser import text_string_to_metric_families

from harness.service import wait_until


def test_metrics_count_jobs_frames_failures_and_waits(server, clip):
    def read_metrics():
        families = text_string_to_metric_families(server.get("/metrics").text)
        return {
            (sample.name, *sample.labels.values()): sample.value
            for family in families
            for sample in family.samples
        }

    wait_until(
        lambda: not read_metrics()["mien_jobs_running",] + read_metrics()["mien_queue_depth",]
    )
    before = read_metrics()
    server.run("/v1/emotion", {"video": clip})
    server.run("/v1/emotion", {"video": ("a", b"no video")})
    increments = {name: value - before.get(name, 0) for name, value in read_metrics().items()}
    assert increments["mien_frames_total",] == 25
    assert increments["mien_jobs_total", "emotion", "succeeded"] == 1
    assert increments["mien_failures_total", "not_video"] == 1
    assert increments["mien_queue_wait_seconds_count",] == 2


def test_logs_are_json_with_the_job_id_and_no_user_data(server, clip):
    upload = {"video": ("Ada-Example.mp4", clip.read_bytes())}
    job_id = server.run("/v1/emotion", upload, metadata='{"who": "Ada-Example"}')["id"]

    def read_log_events():
        lines = [json.loads(line) for line in server.read_log().splitlines() if job_id in line]
        return {line["event"] for line in lines if line["job"] == job_id}

    wait_until(lambda: read_log_events() == {"job accepted", "job started", "job succeeded"})
    assert "Ada-Example" not in server.read_log()
