"""Simulated stress pairs through HTTP: the three methods, and rescoring."""

import io

import av
import cv2
import matplotlib
import numpy as np
import pytest

import mien
from harness.jobs import get_error
from harness.service import wait_until
from mien.datasets.simulation import Simulation, draw_scene


@pytest.fixture(scope="module")
def job(server, stress_pair):
    return server.run("/v1/stress", stress_pair, annotate="true", metadata='{"participant": 1}')


def test_result_equals_the_library_result(server, job, stress_pair):
    expected = mien.analyze_stress(stress_pair["rgb"], stress_pair["thermal"]).model_dump(
        mode="json"
    )
    assert server.get_rows(job["id"]) == expected.pop("frames")
    assert job["result"] == expected
    assert (expected["label"], expected["method"]) == ("stressed", "baseline")
    assert expected["episodes"][0]["start"] == pytest.approx(16, abs=5)


def test_a_stress_job_has_every_export(server, job):
    url = f"/v1/jobs/{job['id']}"
    table = server.get(f"{url}/frames.csv").text.splitlines()
    assert ("thermal_score" in table[0], len(table)) == (True, job["frames"] + 1)
    assert "stressed" in server.get(f"{url}/segments.vtt").text
    assert server.get(f"{url}/plot.png").content.startswith(b"\x89PNG")
    with av.open(io.BytesIO(server.get(f"{url}/annotated.mp4").content)) as video:
        assert video.streams.video[0].cctx.width > job["result"]["width"]


def test_rescore_needs_no_upload_and_survives_deletion_of_its_source(server, stress_pair):
    source = server.run("/v1/stress", stress_pair)
    wait_until(lambda: not (server.list_job_files(source["id"])[0] / "in").exists())
    spans = {"calm": ["0-6", "6-13"], "stressed": "19-30"}
    rescored = server.run(f"/v1/jobs/{source['id']}/rescore", **spans)
    assert (rescored["source_job"], rescored["files"]) == (source["id"], source["files"])
    assert rescored["result"]["method"] == "calibrated"
    assert server.get_rows(rescored["id"]) == server.get_rows(
        server.run("/v1/stress", stress_pair, **spans)["id"]
    )

    server.http.delete(f"/v1/jobs/{source['id']}")
    response = server.http.post(f"/v1/jobs/{rescored['id']}/rescore", json={"baseline": "0-12"})
    assert server.wait_until_finished(response.json()["id"])["result"]["baseline"] == [[0, 12]]


def test_only_a_finished_stress_job_can_be_rescored(server, job, stress_pair, clip):
    def get_rescore_error(job_id, **fields):
        return get_error(server.post(f"/v1/jobs/{job_id}/rescore", **fields))

    swapped = server.run(
        "/v1/stress", {"rgb": stress_pair["thermal"], "thermal": stress_pair["rgb"]}
    )
    assert "swapped" in swapped["error"]["detail"]
    assert get_rescore_error(swapped["id"]) == (409, "job_failed")
    assert get_rescore_error(server.run("/v1/emotion", {"video": clip})["id"]) == (
        409,
        "not_rescorable",
    )
    assert get_rescore_error(job["id"], calm="0-5") == (422, "invalid_option")
    assert get_rescore_error(job["id"], thermal_fps=9) == (422, "invalid_option")


def test_colour_bar_must_be_an_uploaded_file(server, stress_pair, tmp_path):
    simulation = Simulation(seconds=30, onset=16, rgb_fps=6, thermal_fps=4)
    thermal = simulation.write_false_colour(tmp_path / "thermal.mp4", draw_scene(), "cividis")
    colours = matplotlib.colormaps["cividis"](np.linspace(1, 0, 256), bytes=True)
    bar = tmp_path / "bar.png"
    cv2.imwrite(bar, np.repeat(colours[:, None, 2::-1], 20, axis=1))
    files = {"rgb": stress_pair["rgb"], "thermal": thermal}
    job = server.run("/v1/stress", {**files, "colour_bar": bar})
    assert (job["result"]["label"], job["result"]["palette"]) == ("stressed", "colour bar")
    assert "no palette" in server.run("/v1/stress", files, palette=str(bar))["error"]["detail"]
    assert get_error(server.post("/v1/stress", files, colour_bar=str(bar)))[0] == 422


def test_a_trained_stress_model_scores_a_pair_and_a_rescore(
    server, stress_dataset_zip, stress_pair, tmp_path
):
    model = server.run("/v1/models", {"data": stress_dataset_zip}, name="study", kind="stress")[
        "result"
    ]
    assert (model["kind"], model["report"]["subjects"]) == ("stress", 2)
    simulation = Simulation(seconds=30, onset=16, rgb_fps=6, thermal_fps=4)
    files = {**stress_pair, "thermal": simulation.write_npy(tmp_path / "t.npy", draw_scene())}
    thermal_options = {"thermal_fps": 4, "thermal_scale": "centikelvin"}
    model_job = server.run("/v1/stress", files, model="study", **thermal_options)
    baseline_job = server.run("/v1/stress", files, **thermal_options)
    rescored = server.run(f"/v1/jobs/{baseline_job['id']}/rescore", model="study")
    assert (rescored["result"]["method"], rescored["model_version"]) == ("model", model["version"])
    assert server.get_rows(rescored["id"]) == server.get_rows(model_job["id"])


def test_a_thermal_recording_alone_with_custom_regions(server, stress_pair):
    regions = ["chin:0,0.42,0.2,0.12", "brow:0,-0.4,0.3,0.1"]
    job = server.run("/v1/stress", {"thermal": stress_pair["thermal"]}, regions=regions)
    result = job["result"]
    assert (result["label"], result["streams"], result["pulse"]) == ("stressed", ["thermal"], [])
    header, first, *_ = server.get(f"/v1/jobs/{job['id']}/frames.csv").text.splitlines()
    assert header.endswith("region_chin,region_brow")
    assert first.startswith(stress_pair["thermal"].name) and float(first.split(",")[-1]) > 0
    assert server.run(f"/v1/jobs/{job['id']}/rescore")["result"] == result
    response = server.post("/v1/stress", {"rgb": stress_pair["rgb"]})
    assert get_error(response) == (422, "missing_file")
