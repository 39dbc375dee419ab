"""The page's live view, with a face video as Chromium's camera."""

import json

import pytest
from playwright.sync_api import expect

from harness.clips import make_swaying_frames, write_clip
from tests.support.browser import (
    count_painted_pixels,
    get_button,
    get_horizontal_overflow,
    launch_chromium,
    seek,
    wait_for_displayed_job,
)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    path = tmp_path_factory.mktemp("camera") / "smile.y4m"
    write_clip(path, make_swaying_frames(50, smile=1)[0], fps=10, codec="wrapped_avframe")
    flags = "--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"
    with launch_chromium(*flags, f"--use-file-for-fake-video-capture={path}") as browser:
        yield browser


def test_a_session_is_drawn_and_is_stored_only_when_kept(page, client, key):
    sockets, messages = [], []

    def record_socket(socket):
        sockets.append(socket)
        socket.on("framereceived", lambda payload: messages.append(json.loads(payload)))

    def wait_for_rows(count):
        for _ in range(count):
            sockets[-1].wait_for_event("framereceived")

    page.on("websocket", record_socket)
    page.goto("/#/live")
    get_button(page, "Start the camera").click()
    expect(page.locator(".box")).to_contain_text("happiness")
    expect(page.locator(".verdict")).to_have_text("happiness")
    expect(page.locator(".values")).to_contain_text("yaw")
    assert key not in sockets[0].url
    camera = page.locator("video").evaluate_handle("video => video.srcObject")
    frame, box = (
        page.locator(".picture").bounding_box(),
        page.locator(".overlay").evaluate(
            "overlay => overlay.querySelector('.box').getBoundingClientRect().toJSON()"
        ),
    )
    assert box["x"] + box["width"] / 2 > frame["x"] + frame["width"] / 2, "the view is mirrored"
    overlay = page.locator(".overlay canvas")
    pixel_count_with_mesh = count_painted_pixels(overlay)
    page.get_by_label("Mesh").uncheck()
    assert 0 < count_painted_pixels(overlay) < pixel_count_with_mesh / 2
    expect(page.locator(".lane-title strong")).to_have_text(
        ["Scores", "Valence and arousal", "Head pose"]
    )
    get_button(page, "Discard").click()
    expect(page.locator(".summary")).to_contain_text("on average")
    assert not camera.evaluate("stream => stream.active")
    assert not list(client.jobs())

    messages.clear()
    page.set_viewport_size({"width": 320, "height": 640})
    get_button(page, "Start the camera").click()
    get_button(page, "Record a baseline").click()
    wait_for_rows(12)
    get_button(page, "End the baseline").click()
    expect(page.locator(".verdict")).to_have_text("neutral")
    assert get_horizontal_overflow(page) <= 0
    get_button(page, "Stop and keep").click()
    job = client.job(wait_for_displayed_job(page))
    expect(page.locator("h1")).to_have_text("Live session")
    assert job.result.faces[0].has_baseline
    seek(page, job.result.duration / 2)
    expect(page.locator(".box")).to_have_count(1)
    rows = [message for message in messages if "type" not in message]
    assert [row.time for row in client.rows(job)] == [row["time"] for row in rows]
