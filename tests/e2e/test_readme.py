"""The examples in the README and the client's manual, as written, against a real server."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from harness.data import ROOT
from harness.service import DEFAULT_TIMEOUT, MIEN, run_server
from tests.support.browser import drop_files, get_button, open_page, wait_for_displayed_job

DOCUMENTED_URL = "http://127.0.0.1:8000"
SAMPLE_LABEL = "happiness"  # The face in samples/face.mp4 smiles.


def find_examples(document, language, substring=""):
    blocks = re.findall(rf"^```{language}\n(.*?)^```", (ROOT / document).read_text(), re.S | re.M)
    matches = [block for block in blocks if substring in block]
    assert matches, f"{document} has no such example"
    return [pytest.param(block, id=f"{document}-{index}") for index, block in enumerate(matches)]


@pytest.fixture(scope="module")
def open_server(tmp_path_factory):
    with run_server(tmp_path_factory.mktemp("open-server")) as server:
        yield server


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    workspace = tmp_path_factory.mktemp("readme")
    (workspace / ".venv").symlink_to(sys.prefix)
    subprocess.run([*MIEN, "sample", "samples"], cwd=workspace, check=True, capture_output=True)
    return workspace


def run_example(interpreter, example, server, workspace):
    example = example.replace(DOCUMENTED_URL, server.url)
    assert ":8000" not in example.replace(server.url, ""), f"Write the URL as {DOCUMENTED_URL}."
    process = subprocess.run(
        [*interpreter, "-c", example],
        cwd=workspace,
        env={**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        | {"no_proxy": "*"},
        capture_output=True,
        text=True,
        timeout=DEFAULT_TIMEOUT,
    )
    assert process.returncode == 0, process.stderr
    return process.stdout


@pytest.mark.parametrize("example", find_examples("README.md", "sh", "curl"))
def test_curl_example(example, open_server, workspace):
    # The `workspace` fixture has already run_example `mien sample`.
    output = run_example(
        ["bash", "-e"], re.sub(r".*mien sample samples\n", "", example), open_server, workspace
    )
    job, _ = json.JSONDecoder().raw_decode(output, output.index("{"))
    assert job["status"] == "succeeded"
    assert job["result"]["label"] == SAMPLE_LABEL


@pytest.mark.parametrize(
    "example", find_examples("README.md", "python") + find_examples("docs/client.md", "python")
)
def test_python_example(example, open_server, workspace):
    output = run_example([sys.executable], example, open_server, workspace)
    # The live example prints a line for each frame before the result's label.
    assert output.split()[-1 if "client.live(" in example else 0] == SAMPLE_LABEL


def test_dropping_the_sample_on_the_page_needs_no_key(browser, open_server, workspace):
    with open_page(browser, open_server.url) as page:
        page.goto("/")
        drop_files(page, workspace / "samples" / "face.mp4")
        get_button(page, "Analyse").click()
        assert open_server.get_job(wait_for_displayed_job(page))["result"]["label"] == SAMPLE_LABEL
        expect(page.locator(".verdict")).to_contain_text(SAMPLE_LABEL)
        expect(get_button(page, "Change the API key")).to_be_hidden()
