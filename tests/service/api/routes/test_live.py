import base64
import io
import json
import socket
from contextlib import ExitStack, suppress

import av
import numpy as np
import psutil
import pytest
from PIL import Image
from websockets.exceptions import ConnectionClosed, InvalidStatus

from harness.clips import draw_face, make_blank_image, make_swaying_frames, write_clip
from harness.jobs import connect_to_redis, get_error
from harness.live import encode_image, list_session_processes, open_live_socket
from harness.service import ApiClient, is_alive, run_server, wait_until
from mien import EmotionSession

ALICE_KEY, BOB_KEY = "alice-key/?>>~0123", "bob-key-0123456789"
ALL_CHANNELS = "landmarks,blendshapes,action_units,gaze,pulse"
FACE = encode_image(make_swaying_frames(1)[0][0])


def authorize(key):
    return {"additional_headers": {"Authorization": f"Bearer {key}"}}


def get_error_code(message, fatal=False):
    assert (message["type"], message["fatal"]) == ("error", fatal)
    return message["error"]["code"]


def get_close_code(live):
    with pytest.raises(ConnectionClosed) as closure:
        live.receive_json()
    return closure.value.rcvd.code


def get_refusal(url, connect_options=(), **query):
    with pytest.raises(InvalidStatus) as refusal, open_live_socket(url, connect_options, **query):
        pass
    response = refusal.value.response
    return response.status_code, json.loads(response.body)["code"]


def read_jpegs(clip):
    with av.open(clip) as container:
        return [encode_image(x.to_ndarray(format="bgr24")) for x in container.decode(video=0)]


def find_new_session_process(server, live, old_processes):
    assert "faces" in live.score_image(FACE)
    (process,) = set(list_session_processes(server.find_process("api"))) - set(old_processes)
    return process


@pytest.fixture(scope="module")
def limited_server(tmp_path_factory):
    with run_server(
        tmp_path_factory.mktemp("limited"),
        api_keys=f"alice:{ALICE_KEY},bob:{BOB_KEY}",
        key=ALICE_KEY,
        live_max_owner_sessions=2,
        live_max_sessions=3,
        live_max_image_bytes=100_000,
        live_max_pixels=640 * 480,
        live_idle_seconds=4,
    ) as server:
        yield server


def assert_live_matches_file_job(server, clip, send_times):
    job = server.run("/v1/emotion", {"video": clip}, channels=ALL_CHANNELS)
    expected_rows = server.get_rows(job["id"])
    with open_live_socket(server.url, channels=ALL_CHANNELS) as live:
        rows = [
            live.score_image(image, 1.8e9 + expected["time"] if send_times else None)
            for image, expected in zip(read_jpegs(clip), expected_rows, strict=True)
        ]
        summary = live.end_session()
        assert get_close_code(live) == 1000
    assert summary["result"]["label"] == job["result"]["label"] is not None
    assert summary["result"].keys() == job["result"].keys()
    assert (summary["skipped"], summary["job"]) == (0, None)
    assert len(summary["result"]["faces"]) == len(job["result"]["faces"])
    differences = []
    for row, expected in zip(rows, expected_rows, strict=True):
        assert row.keys() == expected.keys()
        assert row["frame"] == expected["frame"]
        assert not send_times or row["time"] == pytest.approx(expected["time"], abs=2e-4)
        for face, expected_face in zip(row["faces"], expected["faces"], strict=False):
            assert face.keys() == expected_face.keys()
            scores = expected_face["scores"].items()
            differences.append(max(abs(face["scores"][label] - x) for label, x in scores))
    assert len(differences) >= 0.9 * job["result"]["frames_with_face"]
    assert np.mean(differences) < 0.05


@pytest.mark.parametrize("send_times", [True, False])
def test_a_clip_sent_frame_by_frame_matches_its_file_job(server, tmp_path, send_times):
    smiles = np.clip(np.arange(60) / 10 - 1, 0, 1).round(1)
    frames = [draw_face(make_blank_image(), 120 + i, 105, smile=x) for i, x in enumerate(smiles)]
    assert_live_matches_file_job(server, write_clip(tmp_path / "a.mp4", frames), send_times)


def test_a_real_recording_sent_frame_by_frame_matches_its_file_job(server, shared):
    assert_live_matches_file_job(server, shared / "faces" / "WolfgangLanger_Pexels.mp4", True)


def test_formats_and_sizes_may_change_and_exif_rotation_is_applied(server):
    image = draw_face(make_blank_image(), 120, 105)
    sideways, exif = io.BytesIO(), Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(image[..., ::-1])).save(sideways, "JPEG", exif=exif)
    images = [encode_image(image, suffix) for suffix in (".jpg", ".png", ".webp")]
    with open_live_socket(server.url, fps=5) as live:
        live.score_image(images[0])
        rows = [live.score_image(x) for x in [*images, sideways.getvalue()]]
        blank_row = live.score_image(encode_image(make_blank_image((65, 33))))
    assert [row["time"] for row in rows] == [0.2, 0.4, 0.6, 0.8]
    for row in rows:
        (face,) = row["faces"]
        assert face["track"] == rows[0]["faces"][0]["track"]
        assert face["box"] == pytest.approx(rows[0]["faces"][0]["box"], abs=4)
    assert blank_row == {"frame": 5, "time": 1.0, "faces": []}


def test_a_bad_message_gets_an_error_and_the_session_continues(server):
    png = encode_image(make_swaying_frames(1)[0][0], ".png")
    with open_live_socket(server.url) as live:
        live.score_image(FACE, time=5)
        bad_images = [b"", b"text", FACE[:100], FACE[: len(FACE) // 2], png[: len(png) // 2]]
        for index, image in enumerate(bad_images, 1):
            message = live.score_image(image, time=5)
            assert (get_error_code(message), message["frame"]) == ("invalid_image", index)
        assert get_error_code(live.score_image(FACE, time=4)) == "invalid_time"
        assert get_error_code(live.score_image(FACE, time=1e12)) == "too_long"
        for text in ("", "[]", '{"type": "stop"}', '{"type": "time", "time": NaN}', "{" * 9999):
            live.connection.send(text)
            message = live.receive_json()
            assert (get_error_code(message), message["frame"]) == ("invalid_message", None)
        assert get_error_code(live.end_session(keep=True)) == "invalid_message"
        row = live.score_image(FACE, time=6)
        assert (row["frame"], row["time"], len(row["faces"])) == (8, 1, 1)
        assert live.end_session()["result"]["frames_scored"] == 2


def test_only_the_newest_frame_waits_for_a_busy_worker(server):
    old_processes = list_session_processes(server.find_process("api"))
    with open_live_socket(server.url) as live:
        process = find_new_session_process(server, live, old_processes)
        process.suspend()
        for _ in range(50):
            live.connection.send(FACE)
        live.connection.send("the answer to this shows that the API has read every image")
        live.receive_json()
        process.resume()
        live.send_json("end")
        *rows, summary = map(json.loads, live.connection)
    assert len(rows) <= 2
    assert rows[-1]["frame"] == 50
    assert sum(row.get("skipped", 0) for row in rows) == summary["skipped"] == 50 - len(rows)


def test_baseline_messages_give_the_rows_of_the_library(server):
    frames = make_swaying_frames(12, smile=1)[0]
    session = EmotionSession()
    with open_live_socket(server.url) as live:
        for index, image in enumerate(frames):
            if action := {4: "start_baseline", 8: "end_baseline"}.get(index):
                live.send_json(action)
                getattr(session, action)()
            expected = session.process(image[..., ::-1], index / 8).model_dump(mode="json")
            assert live.score_image(encode_image(image, ".png"), index / 8) == expected
        result = live.end_session()["result"]
    assert result["faces"][0]["has_baseline"]
    assert result == session.finish().model_dump(mode="json")


def test_a_session_without_frames_has_no_result(server):
    with open_live_socket(server.url, keep="true") as live:
        assert live.end_session() == {"type": "summary", "result": None, "skipped": 0, "job": None}


@pytest.mark.parametrize(
    ("query", "code"),
    [
        ({"channels": "mood"}, "invalid_option"),
        ({"annotate": "true"}, "invalid_option"),
        ({"metadata": "[1"}, "invalid_option"),
        ({"model": "absent"}, "model_not_found"),
    ],
)
def test_a_bad_option_is_a_fatal_error(server, query, code):
    with open_live_socket(server.url, **query) as live:
        assert get_error_code(live.receive_json(), fatal=True) == code
        assert get_close_code(live) == 1008


def test_a_kept_session_is_a_job_with_the_same_rows_and_result(server):
    query = {"keep": "optional", "channels": "landmarks", "metadata": '{"booth": 2}', "fps": 25}
    with open_live_socket(server.url, **query) as live:
        rows = [live.score_image(FACE) for _ in range(260)]
        summary = live.end_session(keep=True)
    job = server.wait_until_finished(summary["job"])
    assert (job["kind"], job["status"], job["metadata"]) == ("emotion", "succeeded", {"booth": 2})
    assert job["result"] == summary["result"]
    assert server.get_rows(job["id"]) == rows
    assert len(server.get(f"/v1/jobs/{job['id']}/frames.csv").text.splitlines()) == 261


def test_nothing_is_stored_unless_the_caller_asks_and_never_an_image(limited_server):
    server, marker = limited_server, b"a comment that identifies this image"
    image = FACE[:2] + b"\xff\xfe" + (len(marker) + 2).to_bytes(2) + marker + FACE[2:]
    for keep, fields in (("false", {}), ("optional", {}), ("true", {"keep": False})):
        with open_live_socket(server.url, authorize(ALICE_KEY), keep=keep) as live:
            assert "faces" in live.score_image(image)
            assert live.end_session(**fields)["job"] is None
    assert server.list_job_files() == []
    assert connect_to_redis(server).keys("mien:job:*") == []

    with open_live_socket(server.url, authorize(ALICE_KEY), keep="true") as live:
        live.score_image(image)  # The client then disconnects without ending the session.
    (job,) = wait_until(lambda: server.get("/v1/jobs").json()["jobs"])
    assert server.wait_until_finished(job["id"])["frames"] == 1
    assert ApiClient(server.url, BOB_KEY).get("/v1/jobs").json()["jobs"] == []
    files = [path for path in server.data_dir.rglob("*.*") if path.is_file()]
    assert any(path.suffix == ".aof" for path in files)
    assert not any(marker in path.read_bytes() for path in [*files, server.log_file])


def test_a_session_does_not_wait_for_jobs_or_load_libraries_in_the_api(server, hour_long_clip):
    job_ids = [server.submit("/v1/emotion", {"video": hour_long_clip}) for _ in range(2)]
    try:
        with open_live_socket(server.url) as live:
            assert "faces" in live.score_image(FACE)
        assert not any(server.get_job(job_id)["finished_at"] for job_id in job_ids)
    finally:
        for job_id in job_ids:
            server.http.delete(f"/v1/jobs/{job_id}")
    if psutil.LINUX:
        libraries = " ".join(x.path for x in server.find_process("api").memory_maps())
        assert "numpy" not in libraries


def test_a_dead_worker_ends_only_its_session_and_the_rows_are_kept(server):
    api = server.find_process("api")
    with open_live_socket(server.url) as other:
        other.score_image(FACE)
        old_processes = list_session_processes(api)
        with open_live_socket(server.url, keep="true") as live:
            find_new_session_process(server, live, old_processes).kill()
            assert get_error_code(live.receive_json(), fatal=True) == "worker_crashed"
            summary = live.receive_json()
            assert get_close_code(live) == 1011
        (fork_server,) = api.children()
        fork_server.kill()
        assert "faces" in other.score_image(FACE)
    assert summary["result"] is None
    job = server.wait_until_finished(summary["job"])
    assert (job["error"]["code"], job["frames"]) == ("worker_crashed", 1)
    with open_live_socket(server.url) as live:
        assert "faces" in live.score_image(FACE)
    wait_until(lambda: not list_session_processes(api))


def test_an_unresponsive_worker_is_killed(server):
    old_processes = list_session_processes(server.find_process("api"))
    with open_live_socket(server.url) as live:
        process = find_new_session_process(server, live, old_processes)
        process.suspend()
        message = live.score_image(FACE)
    assert get_error_code(message, fatal=True) == "worker_crashed"
    assert "did not answer" in message["error"]["detail"]
    wait_until(lambda: not process.is_running())


def test_without_keys_only_local_pages_and_hosts_may_connect(server):
    port = int(server.url.rpartition(":")[2])
    assert get_refusal(server.url, {"origin": "https://site.example"}) == (403, "forbidden_origin")
    proxied = {"additional_headers": {"X-Forwarded-For": "192.0.2.1"}}
    assert get_refusal(server.url, proxied) == (403, "forbidden_host")
    # The name is only the Host header: the socket is already connected to the test's server.
    with socket.create_connection(("127.0.0.1", port)) as connection:
        refusal = get_refusal(f"http://site.example:{port}", {"sock": connection})
    assert refusal == (403, "forbidden_host")
    assert get_refusal(f"{server.url}/static") == (404, "not_found")
    assert get_error(server.http.get("/v1/live")) == (426, "upgrade_required")
    with open_live_socket(server.url, {"origin": server.url}) as live:
        assert "faces" in live.score_image(FACE)


def test_the_key_goes_in_a_header_or_a_subprotocol_and_never_in_the_url(limited_server):
    url = limited_server.url

    def offer(key):
        encoded = base64.urlsafe_b64encode(key.encode()).decode().rstrip("=")
        return {"subprotocols": ["mien", f"bearer.{encoded}"]}

    malformed = {"subprotocols": ["mien", "bearer.x"]}
    for options in ({}, authorize("wrong-key"), offer("wrong-key"), malformed):
        assert get_refusal(url, options, api_key=ALICE_KEY) == (401, "unauthorized")
    with open_live_socket(url, offer(ALICE_KEY)) as live:
        assert live.connection.subprotocol == "mien"
        assert "faces" in live.score_image(FACE)
        live.end_session()


def test_sessions_are_limited_by_owner_and_in_total(limited_server):
    with ExitStack() as stack:

        def open_session(key):
            live = stack.enter_context(open_live_socket(limited_server.url, authorize(key)))
            with suppress(ConnectionClosed):
                live.connection.send("an error answers this without the worker")
            return live, live.receive_json()["error"]

        keys = [ALICE_KEY] * 3 + [BOB_KEY] * 2
        sessions, errors = zip(*map(open_session, keys), strict=True)
        assert [x["code"] == "too_many_sessions" for x in errors] == [0, 0, 1, 0, 1]
        assert "MIEN_LIVE_MAX_OWNER_SESSIONS" in errors[2]["detail"]
        assert "MIEN_LIVE_MAX_SESSIONS" in errors[4]["detail"]
        sessions[0].end_session()
        assert open_session(ALICE_KEY)[1]["code"] == "invalid_message"


def test_images_over_a_limit_are_refused(limited_server):
    with open_live_socket(limited_server.url, authorize(BOB_KEY)) as live:
        assert get_error_code(live.score_image(bytes(100_001))) == "image_too_large"
        for size, suffix in (((641, 480), ".jpg"), ((2000, 900), ".png"), ((2000, 900), ".webp")):
            message = live.score_image(encode_image(make_blank_image(size), suffix))
            assert get_error_code(message) == "too_many_pixels"
            assert "{}x{}".format(*size) in message["error"]["detail"]
        assert live.score_image(encode_image(make_blank_image((640, 480))))["faces"] == []
        live.connection.send(bytes(200_001))
        assert get_close_code(live) == 1009


def test_an_idle_session_ends_with_its_summary(limited_server):
    with open_live_socket(limited_server.url, authorize(BOB_KEY)) as live:
        live.score_image(FACE)
        assert get_error_code(live.receive_json(), fatal=True) == "idle_timeout"
        assert live.receive_json()["result"]["frames_scored"] == 1
        assert get_close_code(live) == 1008


def test_stopping_the_service_keeps_an_open_session_and_leaves_no_process(limited_server):
    server = limited_server
    with open_live_socket(server.url, authorize(BOB_KEY), keep="true") as live:
        live.score_image(FACE)
        api = server.find_process("api")
        descendants = api.children(recursive=True)
        api.terminate()
        assert get_close_code(live) == 1012
    wait_until(lambda: not any(map(is_alive, descendants)))
    server.wait_until_ready()
    (job,) = ApiClient(server.url, BOB_KEY).get("/v1/jobs").json()["jobs"]
    assert ApiClient(server.url, BOB_KEY).wait_until_finished(job["id"])["status"] == "succeeded"
