import json
import signal
import subprocess

import pytest

from harness.clips import make_swaying_frames
from harness.live import serve_rtsp_camera
from harness.service import DEFAULT_TIMEOUT, MIEN, get_free_port
from mien import analyze_emotion

FRAMES = make_swaying_frames(50)[0]


def run_live(*arguments):
    command = [*MIEN, "live", *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True, timeout=DEFAULT_TIMEOUT)
    return process, [json.loads(line) for line in process.stdout.splitlines()]


def test_a_file_gives_the_rows_of_its_analysis(clip):
    process, (*rows, summary) = run_live(clip, "--channels", "gaze")
    expected = analyze_emotion(clip, channels="gaze")
    assert (process.returncode, process.stderr) == (0, "")
    assert rows == [row.model_dump(mode="json") for row in expected.frames]
    assert (summary["type"], summary["result"]["label"]) == ("summary", expected.label)


def test_an_rtsp_stream_is_scored_on_a_server_and_kept(server):
    with serve_rtsp_camera(FRAMES, repeat_count=3) as url:
        process, (*rows, summary) = run_live(url, "--server", server.url, "--keep")
    assert (process.returncode, process.stderr) == (0, "")
    assert summary["skipped"] == sum(row.get("skipped", 0) for row in rows)
    assert summary["skipped"] + len(rows) == rows[-1]["frame"] + 1 >= 148
    assert rows[-1]["faces"]
    job = server.wait_until_finished(summary["job"])
    assert (job["frames"], job["result"]) == (len(rows), summary["result"])


def test_interrupting_a_stream_prints_the_summary():
    with (
        serve_rtsp_camera(FRAMES, repeat_count=1000) as url,
        subprocess.Popen([*MIEN, "live", url], stdout=subprocess.PIPE) as process,
    ):
        rows = [json.loads(process.stdout.readline()) for _ in range(20)]
        process.send_signal(signal.SIGINT)
        *later_rows, summary = map(json.loads, process.stdout)
    assert process.returncode == 0
    assert summary["result"]["frames_scored"] == len(rows) + len(later_rows)
    assert len(summary["result"]["faces"]) == 1
    # The times are the camera's, however late each frame was read.
    interval = (rows[-1]["time"] - rows[2]["time"]) / (rows[-1]["frame"] - rows[2]["frame"])
    assert interval == pytest.approx(1 / 25, abs=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["rtsp://me:secret@127.0.0.1:{port}/a"], "Cannot read the stream rtsp://127.0.0.1:"),
        (["987"], "Cannot read the camera 987"),
        (["absent.mp4"], "absent.mp4"),
        (["absent.mp4", "--keep"], "--keep needs --server"),
    ],
)
def test_an_unusable_source_is_one_line_without_a_password(arguments, message):
    process, lines = run_live(*(x.format(port=get_free_port()) for x in arguments))
    assert (process.returncode, lines) == (1, [])
    (line,) = process.stderr.splitlines()
    assert message in line
    assert "secret" not in line
