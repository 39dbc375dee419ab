import numpy as np
import pytest

from harness.clips import make_swaying_frames
from harness.live import encode_image, list_session_processes
from harness.service import get_free_port, run_server
from mien import MienError
from mien.core.settings import LibrarySettings
from mien.io.video import VideoReader
from mien_service import Client

FRAMES = make_swaying_frames(12)[0]
KEY = "0123456789"


def get_error_code(operation, *arguments, **keywords):
    with pytest.raises(MienError) as raised:
        operation(*arguments, **keywords)
    return raised.value.code


@pytest.fixture(scope="module")
def keyed_server(tmp_path_factory):
    with run_server(tmp_path_factory.mktemp("keyed"), api_keys=KEY, key=KEY) as server:
        yield server


@pytest.fixture
def client(keyed_server):
    with Client(keyed_server.url, KEY) as client:
        yield client


def test_arrays_and_files_give_rows_that_can_be_kept(client):
    with client.live(channels=["gaze", "pulse"], keep="optional", metadata={"a": "&"}) as session:
        session.start_baseline()
        rows = [session.process(x[..., ::-1], np.float32(i / 8)) for i, x in enumerate(FRAMES)]
        session.end_baseline()
        assert get_error_code(session.process, b"text", 2) == "invalid_image"
        assert get_error_code(session.process, FRAMES[0][..., 0]) == "invalid_image"
        assert get_error_code(session.process, FRAMES[0], float("nan")) == "invalid_time"
        rows.append(session.process(encode_image(FRAMES[-1], ".webp"), 2))
        summary = session.finish(keep=True)
        assert get_error_code(session.process, FRAMES[0]) == "session_finished"
    assert (rows[-1].frame, rows[-1].time) == (13, 2)
    assert rows[-1].faces[0].gaze is not None
    assert summary.result.faces[0].has_baseline
    job = client.wait(summary.job)
    assert (job.result, job.metadata) == (summary.result, {"a": "&"})
    assert [row.faces for row in client.rows(job)] == [row.faces for row in rows]


def test_sending_without_waiting_reports_the_skipped_images(client):
    with client.live() as session:
        for _ in range(40):
            last_index = session.send_image(encode_image(FRAMES[0]))
        rows = [session.receive_row()]
        while rows[-1].frame < last_index:
            rows.append(session.receive_row())
        assert get_error_code(session.finish, keep=True) == "invalid_option"
        assert session.finish().skipped == sum(row.skipped for row in rows) == 40 - len(rows)


def test_failures_are_mien_errors(client, keyed_server):
    assert get_error_code(Client(keyed_server.url, "wrong-key").live) == "unauthorized"
    assert get_error_code(Client(f"http://127.0.0.1:{get_free_port()}").live) == "unreachable"
    assert get_error_code(client.live, channels="mood") == "invalid_option"
    with client.live(model="absent") as session:
        assert get_error_code(session.process, FRAMES[0]) == "model_not_found"
        assert get_error_code(session.finish) == "model_not_found"
    with client.live() as session:
        session.process(FRAMES[0])
        for process in list_session_processes(keyed_server.find_process("api")):
            process.kill()
        assert get_error_code(session.receive_row) == "worker_crashed"
        assert session.finish().result is None


def test_a_trained_model_scores_a_session(server, emotion_dataset_zip, unseen_subject_clip):
    with Client(server.url) as client:
        model = client.train(emotion_dataset_zip, "live-model", "emotion").result
        try:
            expected = client.emotion(unseen_subject_clip, model=model.name).result
            with (
                client.live(model=model.name) as session,
                VideoReader(unseen_subject_clip, LibrarySettings()) as video,
            ):
                assert get_error_code(session.start_baseline) == "invalid_option"
                for frame in video.iter_frames():
                    session.process(encode_image(frame.to_bgr(), ".png"), frame.time)
                result = session.finish().result
        finally:
            client.delete_model(model.name)
    assert (result.model, result.labels) == (expected.model, expected.labels)
    assert result.label == expected.label
