import csv
import shutil
import subprocess
from datetime import UTC, datetime

import cv2
import numpy as np
import pytest

from harness.service import MIEN
from mien.core.context import Context
from mien.io.thermal.palettes import load_palette_variants
from mien.studies.schema import StudyOptions
from mien_service.cli.backends.remote import RemoteBackend


def run_command(*arguments):
    return subprocess.run([*MIEN, *arguments], capture_output=True, text=True)


def read_records(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_a_stress_manifest_gives_its_verdicts_and_its_study_from_one_analysis(
    stress_pair, tmp_path
):
    files = f"{stress_pair['rgb']},{stress_pair['thermal']}"
    (manifest := tmp_path / "m.csv").write_text(
        f"rgb,thermal,event,start,end\n{files},baseline,0,13\n{files},speech,22,30\n"
    )
    output, table = tmp_path / "out", tmp_path / "pairs.csv"
    process = run_command("stress", manifest, "--output", output, "--csv", table)
    assert process.returncode == 0, process.stderr
    assert [record["label"] for record in read_records(table)] == ["stressed"]
    assert float(read_records(output / "summary.csv")[1]["score_change"]) > 0.5
    assert len(list(output.glob("analyses/*/*"))) == 1


def test_a_study_on_a_server_names_its_failed_line_and_exits_with_1(server, clip, tmp_path):
    (manifest := tmp_path / "m.csv").write_text(f"video\n{clip}\nabsent.mp4\n")
    process = run_command("study", manifest, "--output", tmp_path / "out", "--server", server.url)
    assert process.returncode == 1
    assert "Line 3: there is no file 'absent.mp4'" in process.stderr
    records = read_records(tmp_path / "out" / "summary.csv")
    assert [record["frame_count"] for record in records] == ["25", ""]


def test_a_study_on_a_server_is_one_job_that_resumes_and_repeats_no_work(server, clip, tmp_path):
    def run_study(*lines):
        manifest.write_text("\n".join(["video,event,start", *lines]))
        return RemoteBackend(server.url).run_study(manifest, StudyOptions(), context)

    def interrupt_after_upload(fraction):
        if any(not job["held"] for job in list_new_jobs()):
            raise KeyboardInterrupt

    def list_new_jobs():
        return server.get("/v1/jobs", created_after=start_time).json()["jobs"]

    manifest, start_time = tmp_path / "m.csv", datetime.now(UTC).isoformat()
    first, second, broken = (shutil.copy(clip, tmp_path / f"{name}.mp4").name for name in "abc")
    (tmp_path / broken).write_text("not a video")
    lines = f"{first},x,0", f"{broken},x,0", f"{first},y,0.5"
    context = Context(output_directory=tmp_path / "out", report_progress=interrupt_after_upload)
    with pytest.raises(KeyboardInterrupt):
        run_study(*lines)
    context = Context(output_directory=tmp_path / "out")
    summary = run_study(*lines).summary
    assert [bool(record["error"]) for record in summary] == [False, True, False]
    assert [job["kind"] for job in list_new_jobs()] == ["study"]
    assert run_study(f"{first},z,0.2").summary[0]["frame_count"] == 20
    assert not any(record["error"] for record in run_study(*lines[::2], f"{second},x,0").summary)
    newest, _ = list_new_jobs()
    assert len(server.get(f"/v1/studies/{newest['id']}/recordings").json()["jobs"]) == 1


def test_a_changed_stress_baseline_is_rescored_on_the_server(server, stress_pair, tmp_path):
    manifest, context = tmp_path / "m.csv", Context(output_directory=tmp_path / "out")
    colours = load_palette_variants("iron")[-1].bgr.astype(np.uint8)
    cv2.imwrite(tmp_path / "bar.png", colours[None].repeat(9, axis=0))
    options = StudyOptions(palette=str(tmp_path / "bar.png"))
    for end in (13, 11):
        manifest.write_text(f"thermal,event,end\n{stress_pair['thermal']},baseline,{end}\n")
        result = RemoteBackend(server.url).run_study(manifest, options, context)
    (newest,) = server.get("/v1/jobs", limit=1).json()["jobs"]
    assert newest["source_job"] and newest["summary"]["baseline"] == [[0, 11]]
    assert server.get_job(result.lines[0].job)["result"]["palette"] == "colour bar"
