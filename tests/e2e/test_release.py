"""Compatibility with release 0.1: its stored data opens, and its public names still exist.

The fixtures were written by that release from the `mien sample` inputs. Never regenerate them.
"""

import csv
import gzip
import io
import json
import tarfile
from xml.etree import ElementTree

import pytest
import typer.main
from PIL import Image

import mien
from harness.data import ROOT
from harness.service import run_server
from harness.thermal import convert_to_released_result
from mien.datasets.sample import write_face_clip
from mien_service import Client
from mien_service.cli import app
from mien_worker.settings import Settings

FIXTURES = ROOT / "tests" / "fixtures" / "release_0_1"
PUBLIC_NAMES = json.loads((FIXTURES / "public_names.json").read_text())
# Maps a name to {"job": ..., "rows": ...}, as the release's API returned them.
STORED = json.loads(gzip.decompress((FIXTURES / "expected.json.gz").read_bytes()))
ANALYSES = ["emotion", "emotion_with_model", "stress", "rescore_calibrated", "rescore_with_model"]


def assert_contains(actual, expected, tolerance=0.0, path="$"):
    """Compare JSON values recursively, allowing keys that a later release added to `actual`."""
    if isinstance(expected, dict):
        assert isinstance(actual, dict), path
        assert expected.keys() <= actual.keys(), path
        for key, value in expected.items():
            assert_contains(actual[key], value, tolerance, f"{path}.{key}")
    elif isinstance(expected, list):
        assert isinstance(actual, list) and len(actual) == len(expected), path
        for index, value in enumerate(expected):
            assert_contains(actual[index], value, tolerance, f"{path}[{index}]")
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, rel=0, abs=tolerance), path
    else:
        assert actual == expected, path


def get_job_route(name):
    return f"/v1/jobs/{STORED[name]['job']['id']}"


def collect_flags(command, path="mien"):
    flags = {path: {option for parameter in command.params for option in parameter.opts}}
    for name, subcommand in getattr(command, "commands", {}).items():
        flags |= collect_flags(subcommand, f"{path} {name}")
    return flags


@pytest.fixture(scope="module")
def upgraded_server(tmp_path_factory):
    """The current server on the release's data directory."""
    directory = tmp_path_factory.mktemp("release")
    with tarfile.open(FIXTURES / "data_directory.tar.xz") as archive:
        archive.extractall(directory / "data")
    with run_server(directory) as server:
        yield server


@pytest.fixture(scope="module")
def openapi_spec(upgraded_server):
    return upgraded_server.get("/openapi.json").json()


@pytest.fixture(scope="module")
def sample_clip(tmp_path_factory):
    return write_face_clip(tmp_path_factory.mktemp("sample") / "face.mp4")


def test_stored_jobs_are_listed_newest_first(upgraded_server):
    jobs = [entry["job"] for entry in reversed(STORED.values())]
    expected = [{key: job[key] for key in job.keys() - {"result"}} for job in jobs]
    stored_ids = {job["id"] for job in jobs}
    listed = upgraded_server.get("/v1/jobs").json()["jobs"]
    assert_contains([job for job in listed if job["id"] in stored_ids], expected)


@pytest.mark.parametrize("name", STORED)
def test_stored_job_is_served_with_its_result_and_rows(upgraded_server, name):
    expected = STORED[name]["job"]
    assert_contains(upgraded_server.get_job(expected["id"]), expected)
    assert_contains(upgraded_server.get_rows(expected["id"]), STORED[name]["rows"])
    if expected["result"]:
        result = upgraded_server.get(f"{get_job_route(name)}/result").json()
        assert_contains(result, expected["result"])


@pytest.mark.parametrize("name", ANALYSES)
def test_stored_job_exports_its_rows_as_json_and_csv(upgraded_server, name):
    job, rows = STORED[name]["job"], STORED[name]["rows"]
    document = upgraded_server.get(f"{get_job_route(name)}/result.json").json()
    assert_contains(document, {**job["result"], "frames": rows})

    text = upgraded_server.get(f"{get_job_route(name)}/frames.csv").text
    records = list(csv.DictReader(io.StringIO(text)))
    for record, row in zip(records, rows, strict=True):
        if job["kind"] == "stress":
            expected = {key: row[key] for key in ("rgb_score", "thermal_score", "score", "nose")}
        else:
            [face] = row["faces"]
            expected = {"x": face["box"][0], **face["scores"]}
        expected |= {"frame": row["frame"], "time": row["time"]}
        assert {key: float(record[key]) for key in expected} == expected


@pytest.mark.parametrize("name", ANALYSES)
def test_stored_job_exports_subtitles_and_plots(upgraded_server, name):
    job, route = STORED[name]["job"], get_job_route(name)
    result = job["result"]
    cues = result["episodes"] if job["kind"] == "stress" else result["faces"][0]["segments"]
    assert upgraded_server.get(f"{route}/segments.vtt").text.count(" --> ") == len(cues) > 0
    assert Image.open(io.BytesIO(upgraded_server.get(f"{route}/plot.png").content)).format == "PNG"
    svg = ElementTree.fromstring(upgraded_server.get(f"{route}/plot.svg").content)
    assert svg.tag == "{http://www.w3.org/2000/svg}svg"


@pytest.mark.parametrize("name", ["stress", "rescore_calibrated", "rescore_with_model"])
def test_stored_stress_features_rescore_as_in_the_release(upgraded_server, name):
    expected = STORED[name]["job"]
    job = upgraded_server.run(f"{get_job_route('stress')}/rescore", **expected["options"])
    assert job["status"] == "succeeded", job["error"]
    # Scores have four decimals, and the last ones depend on the CPU's floating-point kernels.
    result = convert_to_released_result(job["result"], expected["result"])
    assert_contains(result, expected["result"], tolerance=0.002)
    assert_contains(upgraded_server.get_rows(job["id"]), STORED[name]["rows"], tolerance=0.002)


@pytest.mark.parametrize("name", ["train_emotion", "train_stress"])
def test_stored_model_is_listed_and_can_be_imported_again(upgraded_server, name):
    expected = STORED[name]["job"]["result"]
    route = f"/v1/models/{expected['name']}"
    assert_contains(upgraded_server.get(route).json(), expected)
    models = upgraded_server.get("/v1/models").json()["models"]
    assert expected["version"] in [m["version"] for m in models if m["name"] == expected["name"]]

    upload = ("model.mien", upgraded_server.get(f"{route}/download").content)
    job = upgraded_server.run(f"{route}-copy/import", {"file": upload})
    assert job["status"] == "succeeded", job["error"]
    assert_contains(job["result"]["report"], expected["report"])


def test_stored_emotion_model_with_the_embedding_view_scores_a_video(upgraded_server, sample_clip):
    settings = STORED["train_emotion"]["job"]["result"]["settings"]
    assert "embedding" in settings["constants"]["views"]
    expected = STORED["emotion_with_model"]
    job = upgraded_server.run("/v1/emotion", {"video": sample_clip}, model="smiles")
    assert job["status"] == "succeeded", job["error"]
    assert job["model_version"] == expected["job"]["model_version"]
    assert job["result"]["label"] == expected["job"]["result"]["label"]
    # The clip is encoded anew, so its pixels and scores vary slightly with the encoder's version.
    errors = [
        abs(row["faces"][0]["scores"]["smiling"] - expected_row["faces"][0]["scores"]["smiling"])
        for row, expected_row in zip(
            upgraded_server.get_rows(job["id"]), expected["rows"], strict=True
        )
    ]
    assert sum(errors) / len(errors) < 0.05


def test_released_routes_keep_their_operation_ids(openapi_spec):
    operations = {
        operation["operationId"]: f"{method.upper()} {path}"
        for path, methods in openapi_spec["paths"].items()
        for method, operation in methods.items()
    }
    assert_contains(operations, PUBLIC_NAMES["operations"])


def test_released_schemas_keep_their_names_and_fields(openapi_spec):
    schemas = openapi_spec["components"]["schemas"]
    for name, fields in PUBLIC_NAMES["schemas"].items():
        assert set(fields) <= schemas[name].get("properties", {}).keys(), name


def test_released_commands_keep_their_flags():
    flags = collect_flags(typer.main.get_command(app))
    for command, expected in PUBLIC_NAMES["flags"].items():
        assert set(expected) <= flags[command], command


def test_released_environment_variables_are_settings():
    assert set(PUBLIC_NAMES["variables"]) <= {f"MIEN_{n.upper()}" for n in Settings.model_fields}


def test_released_error_codes_occur_in_the_source():
    """The tests of each error check when it is raised; this one catches a renamed code."""
    packages = ["models/mien", "service/mien_service", "worker/mien_worker"]
    source = "".join(path.read_text() for name in packages for path in (ROOT / name).rglob("*.py"))
    assert [code for code in PUBLIC_NAMES["error_codes"] if f'"{code}"' not in source] == []


@pytest.mark.parametrize(
    ("group", "namespace"), [("library", mien), ("features", mien.features), ("client", Client)]
)
def test_released_python_names_exist(group, namespace):
    assert [name for name in PUBLIC_NAMES[group] if not hasattr(namespace, name)] == []
