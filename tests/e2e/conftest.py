import pytest

from harness.clips import make_blank_image, make_swaying_frames, write_clip
from harness.labelled_clips import write_talkers
from harness.service import repeat_clip, run_server
from mien.datasets.simulation import Simulation, draw_scene
from mien_service import Client
from tests.support.browser import launch_chromium, open_page

OPERATOR_KEY = "key-of-the-operator"
_KEYS = [f"key-of-owner-{number}" for number in range(200)]
_unused_keys = iter(_KEYS)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    keys = ",".join(f"owner{number}:{key}" for number, key in enumerate(_KEYS))
    with run_server(tmp_path_factory.mktemp("web"), api_keys=f"{keys},{OPERATOR_KEY}") as server:
        yield server


@pytest.fixture
def key(monkeypatch):
    """An unused API key, so that each test sees only its own jobs and models."""
    monkeypatch.setenv("MIEN_API_KEY", key := next(_unused_keys))
    return key


@pytest.fixture
def client(server, key):
    with Client(server.url) as client:
        yield client
        for job in list(client.jobs(status=["queued", "running"])):
            client.delete(job)


# Module scope: Playwright's event loop in this thread would break asyncio in other test files.
@pytest.fixture(scope="module")
def browser():
    flags = "--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"
    with launch_chromium(*flags) as browser:
        yield browser


@pytest.fixture
def page(browser, server, key):
    with open_page(browser, server.url) as page:
        page.add_init_script(f"sessionStorage.setItem('mien-key', '{key}')")
        yield page


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    """At 10 frames a second: two seconds of a moving smile, then one without a face."""
    frames = make_swaying_frames(20, smile=1)[0] + [make_blank_image()] * 10
    return write_clip(tmp_path_factory.mktemp("clip") / "smile.mp4", frames, fps=10)


@pytest.fixture(scope="session")
def long_clip(clip):
    """Long enough that its job is still running when a test inspects it."""
    return repeat_clip(clip, clip.with_name("long.mp4"), 400)


@pytest.fixture(scope="session")
def pair(tmp_path_factory):
    """Simulated: the nose cools from 16 s on, and the thermal recording ends 4 s early."""
    directory = tmp_path_factory.mktemp("pair")
    parameters = {"onset": 16, "rgb_fps": 5, "thermal_fps": 4}
    return (
        Simulation(seconds=34, **parameters).write_rgb(directory / "visible.mp4"),
        Simulation(seconds=30, **parameters).write_false_colour(
            directory / "flir.mp4", draw_scene()
        ),
    )


@pytest.fixture(scope="session")
def talkers(tmp_path_factory):
    return write_talkers(tmp_path_factory.mktemp("talkers"))
