"""The client works with only the files and the dependencies of the `mien-client` distribution."""

import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import distribution
from pathlib import Path

from packaging.requirements import Requirement
from PIL import Image

from mien.datasets.sample import load_portrait

ROOT = Path(__file__).parents[2]
DIRECTORY = ROOT / "service" / "client_distribution"
CONFIGURATION = tomllib.loads((DIRECTORY / "pyproject.toml").read_text())
PROGRAM = """
import importlib.util, sys
from mien_service import Client

url, clip, image, recordings, training_data = sys.argv[1:]
assert not any(map(importlib.util.find_spec, ["numpy", "av", "cv2", "fastapi", "mien_worker"]))
with Client(url) as client:
    job = client.emotion(clip, sample_fps=2)
    print(job.result.frames_scored, len(list(client.rows(job))))
    with client.live() as session:
        print(len(session.process(open(image, "rb").read()).faces))
    for job in client.study(recordings, wait=False), client.train(training_data, "a", wait=False):
        client.delete(job)
"""


def link_requirements(requirements, target):
    """Link the installed packages of `requirements` and of their dependencies into `target`."""
    for requirement in map(Requirement, requirements):
        if requirement.marker is None or requirement.marker.evaluate({"extra": ""}):
            installed = distribution(requirement.name)
            for name in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}:
                if not (target / name).exists():
                    (target / name).symlink_to(installed.locate_file(name))
            link_requirements(installed.requires or [], target)


def test_version_and_requirements_match_the_full_distribution():
    full = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert CONFIGURATION["project"]["version"] == full["version"]
    assert set(CONFIGURATION["project"]["dependencies"]) < set(full["dependencies"])


def test_jobs_and_live_sessions_need_no_other_package(server, key, clip, talkers, tmp_path):
    packages, recordings = tmp_path / "packages", tmp_path / "recordings"
    included = CONFIGURATION["tool"]["hatch"]["build"]["targets"]["wheel"]["force-include"]
    for source, target in included.items():
        (packages / target).parent.mkdir(parents=True, exist_ok=True)
        (DIRECTORY / source).copy(packages / target)
    link_requirements(CONFIGURATION["project"]["dependencies"], packages)
    recordings.mkdir()
    shutil.copy(clip, recordings)
    Image.fromarray(load_portrait()).save(image := tmp_path / "portrait.png")
    arguments = server.url, clip, image, recordings, talkers
    # -S hides site-packages, and the working directory takes its place.
    command = [sys.executable, "-S", "-E", "-c", PROGRAM, *arguments]
    assert subprocess.check_output(command, cwd=packages, text=True).split() == ["6", "6", "1"]
