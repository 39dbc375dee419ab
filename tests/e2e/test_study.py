"""A simulated study of 12 subjects, from its XLSX manifest through every interface."""

import io
import shutil
import subprocess
import zipfile

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import mien
from harness.service import MIEN, ApiClient
from harness.study import (
    assert_same_numbers,
    compute_group_course,
    compute_summary,
    convert_to_workbook,
)
from mien.datasets.simulation import Simulation, draw_scene
from mien.datasets.study import write_emotion_study

MEASURES = list(mien.EMOTIONS)
OPTIONS = {"sample_fps": 4, "split_by": "group", "bin_seconds": 1}


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    source = write_emotion_study(tmp_path_factory.mktemp("study") / "recordings")
    workbook = convert_to_workbook(source)
    source.rename(source.parent.parent / "lines.csv")
    return workbook


@pytest.fixture(scope="module")
def lines(manifest):
    return pd.read_csv(manifest.parent.parent / "lines.csv", dtype={"subject": str})


@pytest.fixture(scope="module")
def frames(manifest, lines):
    """The frame rows of separate library calls, which share no code with the study's tables."""
    records = [
        {"file": name, "time": row.time, "counts": bool(row.faces) and row.faces[0].quality >= 0.5}
        | (row.faces[0].scores if row.faces else {})
        for name in lines.video.unique()
        for row in mien.analyze_emotion(manifest.parent / name, sample_fps=4).frames
    ]
    return pd.DataFrame(records)


@pytest.fixture
def api(server, key):
    return ApiClient(server.url, key)


def check_study_files(directory, lines, frames):
    summary = pd.read_csv(directory / "summary.csv", dtype={"Group": str, "subject": str})
    assert list(summary.columns[:8]) == [
        "video", "subject", "Group", "event", "start", "end", "valid_fraction", "error",
    ]  # fmt: skip
    assert summary.subject.tolist() == lines.subject.tolist()
    assert summary.subject[18] == "007"
    assert summary.error.isna().all()
    assert summary.valid_fraction.min() > 0.5
    assert_same_numbers(summary, compute_summary(lines, frames, MEASURES))
    change = summary.groupby("event").happiness_change.mean()
    assert change["joke"] > change["news"] + 0.1
    stored = pd.read_parquet(directory / "frames.parquet")
    np.testing.assert_allclose(stored[MEASURES], frames[MEASURES])
    for event in ("baseline", "joke", "news"):
        assert Image.open(directory / "figures" / f"{event}.png").width > 1000


def check_group_course(course, lines, frames):
    expected = compute_group_course(lines, frames, "joke", "happiness", "group", 1)
    assert course["times"] == [0, 1, 2]
    assert [series["group"] for series in course["series"]] == ["naive", "familiar"]
    for series in course["series"]:
        assert series["subject_count"] == [6, 6, 6]
        actual = pd.DataFrame({name: series[name] for name in ("mean", "lower", "upper")})
        np.testing.assert_allclose(actual, expected.loc[series["group"], actual.columns], atol=1e-5)


def post_files(api, route, files, **fields):
    parts = [(field, (name, content)) for field, name, content in files]
    return api.http.post(route, files=parts or None, data=fields)


def test_the_library_agrees_with_pandas(manifest, lines, frames):
    study = mien.analyze_study(manifest, **OPTIONS)
    check_study_files(study.directory, lines, frames)
    assert_same_numbers(study.to_dataframe(), compute_summary(lines, frames, MEASURES))
    course = study.compute_group_course("joke", measures="happiness")
    check_group_course(course.model_dump(), lines, frames)


def test_the_command_agrees_with_pandas(manifest, lines, frames, tmp_path):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in OPTIONS.items()]
    subprocess.run([*MIEN, "study", manifest, "--output", tmp_path, *flags], check=True)
    check_study_files(tmp_path, lines, frames)


def test_the_client_agrees_with_pandas_and_redefines_without_analysis(
    client, manifest, lines, frames, tmp_path
):
    job = client.study(manifest, **OPTIONS)
    check_study_files(client.download_study(job, tmp_path / "first").directory, lines, frames)
    assert_same_numbers(client.dataframe(job), compute_summary(lines, frames, MEASURES))
    child = client.job(job.result.lines[18].job)
    assert (child.parent_job, child.files) == (job.id, {"video": "p007.mp4"})
    assert len({line.job for line in job.result.lines}) == 12
    assert [listed.id for listed in client.jobs()] == [job.id]

    swapped = lines.replace({"event": {"baseline": "rest", "news": "baseline"}})
    swapped.to_csv(tmp_path / "swapped.csv", index=False)
    redefined = client.redefine_study(job, tmp_path / "swapped.csv", bin_seconds=2)
    assert_same_numbers(redefined.result.to_dataframe(), compute_summary(swapped, frames, MEASURES))
    assert [x.job for x in redefined.result.lines] == [x.job for x in job.result.lines]
    assert redefined.result.options["bin_seconds"] == 2

    client.delete(job)
    with pytest.raises(mien.MienError, match="no such job"):
        client.job(child.id)
    again = client.redefine_study(redefined, split_by="subject")
    assert again.result.summary == redefined.result.summary


def test_a_posted_zip_agrees_with_pandas(api, manifest, lines, frames, tmp_path):
    archive = shutil.make_archive(tmp_path / "upload", "zip", manifest.parent.parent, "recordings")
    job = api.run("/v1/studies", {"data": tmp_path / archive}, **OPTIONS)
    assert (job["kind"], job["status"]) == ("study", "succeeded"), job["error"]
    route = f"/v1/studies/{job['id']}"
    zipfile.ZipFile(io.BytesIO(api.http.get(f"{route}/study.zip").content)).extractall(tmp_path)
    check_study_files(tmp_path, lines, frames)
    served = api.http.get(f"{route}/files/summary.csv")
    assert served.content == (tmp_path / "summary.csv").read_bytes()
    assert api.http.get(f"{route}/files/absent.csv").json()["code"] == "no_such_export"
    check_group_course(
        api.get(f"{route}/timecourse", event="joke", measures="happiness").json(), lines, frames
    )
    figure = api.http.get(f"{route}/figure.svg", params={"measures": "happiness", "relative": True})
    assert b"<svg" in figure.content
    refused = api.http.get(f"{route}/figure.png", params={"split_by": "grup"})
    assert refused.status_code == 422
    assert "'Group'" in refused.json()["detail"]
    assert len(api.get(f"{route}/recordings").json()["jobs"]) == 12


def test_dropped_files_are_a_study_in_which_a_bad_file_fails_alone(api, clip):
    contents = {
        'in/"a".mp4': clip.read_bytes(),
        "in/b.mp4": b"text",
        "in/c.mp4": b"",
        "in/x.txt": b"x",
    }
    files = [("files", name, content) for name, content in contents.items()]
    job = api.wait_until_finished(post_files(api, "/v1/studies", files).json()["id"])
    summary = job["result"]["summary"]
    assert [line["video"] for line in summary] == ['"a".mp4', "b.mp4", "c.mp4"]
    assert [bool(line["error"]) for line in summary] == [False, True, True]
    assert summary[0]["valid_fraction"] == pytest.approx(2 / 3, abs=0.1)


def test_a_draft_takes_files_until_it_is_started(api, clip):
    manifest = ("manifest", "m.csv", b"video,subject\nclips/a.mp4,1\nabsent.mp4,2\n")
    draft = post_files(api, "/v1/studies/drafts", [manifest]).json()
    route = f"/v1/studies/{draft['id']}"
    assert draft["held"]
    for content in (b"an interrupted upload", clip.read_bytes()):
        assert post_files(api, f"{route}/files", [("files", "a.mp4", content)]).status_code == 204
    assert not api.http.post(f"{route}/start").json()["held"]
    assert post_files(api, f"{route}/files", [("files", "b.mp4", b"x")]).status_code == 409
    summary = api.wait_until_finished(draft["id"])["result"]["summary"]
    assert [line["error"] for line in summary] == [None, "Line 3: there is no file 'absent.mp4'."]


def test_a_manifest_is_previewed_as_the_study_reads_it(api, manifest):
    preview = api.http.post("/v1/studies/preview", content=manifest.read_bytes()).json()
    assert preview["columns"] == ["video", "subject", "Group", "event", "start", "end"]
    assert preview["rows"][0] == ["p001.mp4", "001", "naive", "baseline", "0", "1"]
    assert api.http.post("/v1/studies/preview", content=b"a,b\n1,2").json()["code"] == "no_manifest"


def test_a_stress_study_is_rescored_when_its_baseline_changes(client, tmp_path):
    simulation = Simulation(seconds=30, onset=18, rgb_fps=2, thermal_fps=2)
    simulation.write_rgb(tmp_path / "rgb.mp4")
    simulation.write_false_colour(tmp_path / "thermal.mp4", draw_scene())
    files = "rgb.mp4,thermal.mp4"
    text = f"rgb,thermal,event,start,end\n{files},baseline,0,{{}}\n{files},task,24,30\n"
    (manifest := tmp_path / "manifest.csv").write_text(text.format(12))
    job = client.study(manifest)
    assert client.job(job.result.lines[0].job).result.baseline == [(0, 12)]
    manifest.write_text(text.format(16))
    summary = client.redefine_study(job, manifest).result.summary
    assert summary == mien.analyze_study(manifest).summary
    assert summary[1]["score_change"] > 0


def test_a_single_job_has_elan_and_openface_exports(client, clip, tmp_path):
    job = client.emotion(clip, channels="action_units")
    table = pd.read_csv(client.download(job, "openface.csv", tmp_path / "rows.csv"))
    assert table.frame.tolist() == list(range(1, 31))
    assert table.AU12_r[:20].notna().all()
    assert (
        b'TIER_ID="face '
        in client.download(job, "annotations.eaf", tmp_path / "a.eaf").read_bytes()
    )
    local = mien.analyze_emotion(clip, channels="action_units").to_dataframe()
    pd.testing.assert_frame_equal(local, client.dataframe(job))
