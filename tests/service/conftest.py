import shutil
from pathlib import Path

import pytest

from harness.clips import make_swaying_frames, write_clip
from harness.labelled_clips import write_talker, write_talkers
from harness.service import repeat_clip, run_server
from mien.datasets.simulation import Simulation, draw_scene, write_study


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    """One face for 25 frames, which is one second."""
    path = tmp_path_factory.mktemp("clips") / "clip.mp4"
    return write_clip(
        path, make_swaying_frames(25)[0], options={"preset": "veryfast", "crf": "26", "bf": "0"}
    )


@pytest.fixture(scope="session")
def multi_chunk_clip(clip):
    """800 frames: several chunks of rows, and long enough to interrupt while the job runs."""
    return repeat_clip(clip, clip.with_name("recording.mp4"), 32)


@pytest.fixture(scope="session")
def hour_long_clip(clip):
    """A clip whose job is still running when any test ends."""
    return repeat_clip(clip, clip.with_name("hour.mp4"), 3600)


@pytest.fixture(scope="session")
def stress_pair(tmp_path_factory):
    """The files of a simulated 30 s stress upload, in which the nose cools at 16 s."""
    directory = tmp_path_factory.mktemp("pair")
    simulation = Simulation(seconds=30, onset=16, rgb_fps=6, thermal_fps=4)
    return {
        "rgb": simulation.write_rgb(directory / "rgb.mp4"),
        "thermal": simulation.write_false_colour(directory / "thermal.mp4", draw_scene()),
    }


def _zip_directory(directory):
    return Path(shutil.make_archive(directory, "zip", directory))


@pytest.fixture(scope="session")
def emotion_dataset_zip(tmp_path_factory):
    """Simulated face clips of three people, each talking and frowning."""
    return _zip_directory(write_talkers(tmp_path_factory.mktemp("talkers")))


@pytest.fixture(scope="session")
def unseen_subject_clip(tmp_path_factory):
    """A talking subject who is not in `emotion_dataset_zip`."""
    return write_talker(tmp_path_factory.mktemp("talker") / "new.mp4", "talking", person=9)


@pytest.fixture(scope="session")
def stress_dataset_zip(tmp_path_factory):
    return _zip_directory(write_study(tmp_path_factory.mktemp("study"), people=2).parent)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A service with the default settings and one worker, shared by non-destructive tests."""
    with run_server(tmp_path_factory.mktemp("service")) as server:
        yield server
