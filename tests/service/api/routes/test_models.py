"""Models trained, used, imported and deleted through HTTP, and shared with the command."""

import io
import json
import subprocess
import zipfile

import pytest

from harness.jobs import ONE_SEGMENT, get_error, wait_until_running
from harness.service import MIEN, create_environment, wait_until


@pytest.fixture(scope="module")
def training_job(server, emotion_dataset_zip):
    return server.run("/v1/models", {"data": emotion_dataset_zip}, name="faces")


@pytest.fixture(scope="module")
def model_file(server, training_job):
    return ("faces.mien", server.get("/v1/models/faces/download").content)


def run_command(server, *arguments):
    env = create_environment(data_dir=server.data_dir)
    return subprocess.run([*MIEN, *arguments], env=env, capture_output=True, check=True).stdout


def test_a_model_trained_on_face_clips_classifies_a_new_person(
    server, training_job, unseen_subject_clip
):
    model = server.get("/v1/models/faces").json()
    assert (training_job["kind"], training_job["result"]) == ("training", model)
    assert model["report"]["person_independent"]
    assert model in server.get("/v1/models").json()["models"]
    assert server.get("/v1/models/faces/confusion.png").content.startswith(b"\x89PNG")
    wait_until(lambda: not server.list_job_files(training_job["id"]))

    job = server.run("/v1/emotion", {"video": unseen_subject_clip}, model="faces")
    assert (job["result"]["label"], job["model_version"]) == ("talking", model["version"])
    header = server.get(f"/v1/jobs/{job['id']}/frames.csv").text.splitlines()[0]
    assert ",label,frowning,talking," in header


def test_the_command_uses_a_model_that_the_service_trained(
    server, training_job, unseen_subject_clip
):
    job = server.run("/v1/emotion", {"video": unseen_subject_clip}, model="faces")
    output = json.loads(
        run_command(server, "emotion", unseen_subject_clip, "--model", "faces", "--json")
    )
    assert (output["scores"], output["frames"]) == (
        job["result"]["scores"],
        server.get_rows(job["id"]),
    )


def test_a_running_service_uses_a_model_that_the_command_trained(
    server, emotion_dataset_zip, unseen_subject_clip
):
    run_command(server, "train", "emotion", emotion_dataset_zip, "--name", "by-command", "--paper")
    job = server.run("/v1/emotion", {"video": unseen_subject_clip}, model="by-command")
    assert job["result"]["labels"] == ["frowning", "talking"]


def test_accepted_job_keeps_its_pinned_version_after_replace_and_delete(
    server, model_file, emotion_dataset_zip, unseen_subject_clip, hour_long_clip
):
    first_version = server.run("/v1/models/moving/import", {"file": model_file})["result"][
        "version"
    ]
    expected = server.run("/v1/emotion", {"video": unseen_subject_clip}, model="moving")["result"]
    replaced = server.run("/v1/models", {"data": emotion_dataset_zip}, name="moving", paper="true")
    assert replaced["result"]["versions"] == [first_version, replaced["result"]["version"]]
    newer = server.run("/v1/emotion", {"video": unseen_subject_clip}, model="moving")["result"]
    assert newer["faces"] != expected["faces"]

    blocking_job_ids = []
    for video, end in ((hour_long_clip, None), (hour_long_clip, 300)):  # Occupy both processes.
        blocking_job_ids.append(
            server.submit("/v1/emotion", {"video": video}, end=end, **ONE_SEGMENT)
        )
        wait_until_running(server, blocking_job_ids[-1])
    queued_job_id = server.submit(
        "/v1/emotion", {"video": unseen_subject_clip}, model=f"moving@{first_version}"
    )
    assert server.http.delete("/v1/models/moving").status_code == 204
    assert get_error(server.http.get("/v1/models/moving")) == (404, "model_not_found")
    assert server.get_job(queued_job_id)["status"] == "queued"
    for job_id in blocking_job_ids:
        server.http.delete(f"/v1/jobs/{job_id}")
    assert server.wait_until_finished(queued_job_id)["result"]["faces"] == expected["faces"]


def test_model_option_is_never_treated_as_a_path(server, model_file, unseen_subject_clip, tmp_path):
    (tmp_path / "faces.mien").write_bytes(model_file[1])
    for name in (tmp_path / "faces.mien", "../shared/faces", "faces@../faces"):
        response = server.post("/v1/emotion", {"video": unseen_subject_clip}, model=str(name))
        assert get_error(response) == (404, "model_not_found")
    assert server.run("/v1/emotion", {"video": unseen_subject_clip}, model="default")["result"][
        "label"
    ]


def test_model_of_the_wrong_kind_is_rejected_at_submission(server, training_job, stress_pair):
    assert get_error(server.post("/v1/stress", stress_pair, model="faces")) == (
        422,
        "wrong_model_kind",
    )


@pytest.mark.parametrize(
    "fields",
    [{}, {"name": "../up"}, {"name": "default"}, {"name": "a", "kind": "stress", "region": "face"}],
)
def test_invalid_training_request_is_rejected(server, emotion_dataset_zip, fields):
    response = server.post("/v1/models", {"data": emotion_dataset_zip}, **fields)
    assert get_error(response) == (422, "invalid_option")


def test_invalid_model_file_or_dataset_creates_no_model(server, clip):
    imported = server.run("/v1/models/bad/import", {"file": clip})
    assert imported["error"]["code"] == "invalid_model"
    assert server.run("/v1/models", {"data": clip}, name="bad")["error"]["code"] == "invalid_zip"
    assert get_error(server.http.get("/v1/models/bad")) == (404, "model_not_found")


def test_manifest_cannot_reference_server_files(server, emotion_dataset_zip):
    clips = sorted(emotion_dataset_zip.with_suffix("").glob("*.mp4"))
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        lines = [f"{clip},{clip.stem[:-1]}" for clip in clips]
        archive.writestr("manifest.csv", "\n".join(["video,label", *lines]))
    job = server.run("/v1/models", {"data": ("a.zip", buffer.getvalue())}, name="outside")
    assert (len(clips), job["status"], job["error"]["status"]) == (6, "failed", 422)


def test_features_are_extracted_without_a_model(server, unseen_subject_clip):
    features = server.run("/v1/emotion", {"video": unseen_subject_clip}, features="true")["result"][
        "features"
    ]
    assert (len(features["lbp_mcf"]), len(features["mhh_eoh"])) == (768, 1920)


def test_training_under_the_name_of_another_kind_is_refused(server, training_job):
    response = server.post("/v1/models", {"data": ("a.zip", b"zip")}, name="faces", kind="stress")
    assert get_error(response) == (409, "model_name_taken")
