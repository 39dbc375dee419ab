"""Exports of an emotion job."""

import csv
import io
import xml.etree.ElementTree as xml

import av
import pytest

from harness.jobs import get_error


@pytest.fixture(scope="module")
def job(server, clip):
    return server.run("/v1/emotion", {"video": clip}, annotate="true")


def test_csv_and_json_contain_the_same_rows(server, job):
    rows = server.get_rows(job["id"])
    response = server.get(f"/v1/jobs/{job['id']}/frames.csv")
    table = list(csv.DictReader(io.StringIO(response.text)))
    assert response.headers["content-disposition"] == 'attachment; filename="clip.csv"'
    assert [(line["file"], int(line["frame"]), float(line["neutral"])) for line in table] == [
        ("clip.mp4", row["frame"], row["faces"][0]["scores"]["neutral"]) for row in rows
    ]
    exported = server.get(f"/v1/jobs/{job['id']}/result.json").json()
    assert exported == {**job["result"], "frames": rows}


def test_segments_and_plots_are_exported(server, job):
    url = f"/v1/jobs/{job['id']}"
    assert job["result"]["label"] in server.get(f"{url}/segments.vtt").text
    assert server.get(f"{url}/plot.png").content.startswith(b"\x89PNG")
    svg = xml.fromstring(server.get(f"{url}/plot.svg").text)
    assert svg.tag == "{http://www.w3.org/2000/svg}svg"


def test_annotated_video_is_opt_in_and_supports_range_requests(server, job, clip):
    url = f"/v1/jobs/{job['id']}/annotated.mp4"
    with av.open(io.BytesIO(server.get(url).content)) as video:
        assert len(list(video.decode(video=0))) == 25
    assert server.http.get(url, headers={"Range": "bytes=0-99"}).status_code == 206
    unannotated_job_id = server.run("/v1/emotion", {"video": clip})["id"]
    assert get_error(server.http.get(f"/v1/jobs/{unannotated_job_id}/annotated.mp4")) == (
        404,
        "no_such_export",
    )


@pytest.mark.parametrize("name", ["../../up.mp4", "=1+1 <b>é;.mp4", "x" * 400])
def test_uploaded_filename_is_never_interpreted(server, clip, name):
    job = server.run("/v1/emotion", {"video": (name, clip.read_bytes())}, end=0.1)
    response = server.get(f"/v1/jobs/{job['id']}/frames.csv")
    assert (job["status"], job["files"]["video"]) == ("succeeded", name[:255])
    assert not set(response.headers["content-disposition"]) & set("/<é")
    assert not response.text.splitlines()[1].startswith("=")
    assert not list(server.data_dir.parent.rglob("up.mp4"))


def test_api_process_loads_no_numerical_library(server, job):
    server.get(f"/v1/jobs/{job['id']}/plot.png")
    if not hasattr(server.process, "memory_maps"):
        pytest.skip("needs Linux")
    libraries = " ".join(mapped.path for mapped in server.find_process("api").memory_maps())
    assert "pydantic_core" in libraries
    assert [name for name in ("numpy", "cv2", "onnxruntime", "/av/") if name in libraries] == []
