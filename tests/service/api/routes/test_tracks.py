"""Names and merges of tracks, and what else tells one job from another in the page."""

import csv
import re

import numpy as np
import pytest

from harness.clips import make_swaying_frames, write_clip
from harness.jobs import get_error
from mien_service import Client


@pytest.fixture(scope="module")
def two_face_job(server, tmp_path_factory):
    frames = [np.hstack([frame, frame]) for frame in make_swaying_frames(10)[0]]
    clip = write_clip(tmp_path_factory.mktemp("tracks") / "two.mp4", frames)
    return server.run("/v1/emotion", {"video": ('the "first" 100%.mp4', clip.read_bytes())})


def test_edits_are_stored_and_replaced(server, two_face_job):
    path = f"/v1/jobs/{two_face_job['id']}/tracks"
    first, second = (face["track"] for face in two_face_job["result"]["faces"])
    assert server.get(path).json() == {"names": {}, "merges": {}}
    for edits in (
        {"names": {str(first): "Zoë <b>"}, "merges": {str(second): first}},
        {"names": {str(second): "Ana"}, "merges": {}},
    ):
        assert server.http.put(path, json=edits).json() == edits == server.get(path).json()
    for invalid in (
        {"names": {"99": "a"}},
        {"names": {first: "a" * 101}},
        {"merges": {first: first}},
        {"merges": {first: second, second: first}},
        [],
    ):
        assert get_error(server.http.put(path, json=invalid)) == (422, "invalid_option")
    assert get_error(server.http.put(path, content=bytes(70_000))) == (413, "upload_too_large")
    assert server.get(path).json() == edits


def test_names_and_merges_reach_the_exports(server, two_face_job):
    def get_export(name):
        return server.get(f"/v1/jobs/{two_face_job['id']}/{name}").text

    first, second = (face["track"] for face in two_face_job["result"]["faces"])
    edits = {"names": {first: "=Zoë $_$ <b>"}, "merges": {second: first}}
    server.http.put(f"/v1/jobs/{two_face_job['id']}/tracks", json=edits)
    records = list(csv.DictReader(get_export("frames.csv").splitlines()))
    assert {record["track"] for record in records} == {str(first), str(second)}
    assert {record["person_name"] for record in records} == {"'=Zoë $_$ <b>"}
    with Client(server.url) as client:
        assert list(client.dataframe(two_face_job["id"])) == list(records[0])
    openface_records = csv.DictReader(get_export("openface.csv").splitlines())
    assert {record["face_id"] for record in openface_records} == {str(first)}
    for name in ("segments.vtt", "annotations.eaf", "plot.svg"):
        text = get_export(name)
        assert "=Zoë $_$ &lt;b&gt;" in text and not re.search(r"(?i)face \d", text)
    server.http.put(f"/v1/jobs/{two_face_job['id']}/tracks", json={})
    assert "person_name" not in get_export("frames.csv")


def test_list_shows_the_name_as_typed_and_the_label(server, two_face_job):
    (job,) = server.get("/v1/jobs", search='"first" 100%').json()["jobs"]
    assert job["files"] == {"video": 'the "first" 100%.mp4'}
    assert job["summary"]["label"] == two_face_job["result"]["label"] is not None


def test_list_shows_the_method_and_spans_of_a_stress_job(server, stress_pair):
    result = server.run("/v1/stress", stress_pair, baseline="0-12")["result"]
    (job,) = server.get("/v1/jobs", kind="stress", limit=1).json()["jobs"]
    expected = {"method": "baseline", "baseline": [[0, 12]], "calm": [], "stressed": []}
    assert job["summary"] == {"label": result["label"], **expected}
