"""Live sessions on loopback: the time from sending a 640x480 JPEG to its row, and memory."""

import os
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice

import cv2
import numpy as np

from benchmarks.common import print_header, print_row
from benchmarks.inputs import read_bgr_frames
from harness.live import encode_image, list_session_processes, open_live_socket
from harness.service import run_server, wait_until

FPS = 30
SESSION_SECONDS = float(os.environ.get("LIVE_SESSION_SECONDS", "30"))
MEMORY_MINUTES = float(os.environ.get("LIVE_MEMORY_MINUTES", "60"))
ALL_CHANNELS = "landmarks,blendshapes,action_units,gaze,pulse"
_SIZE = 640, 480
_MEMORY_SAMPLE_COUNT = 6


def _load_images(inputs):
    """Return the centre of the clip as JPEGs, forward and then backward so that it can loop."""
    images = []
    for frame in islice(read_bgr_frames(inputs.source_clip), 300):
        height, width = frame.shape[:2]
        margin = max(0, width - height * _SIZE[0] // _SIZE[1]) // 2
        images.append(encode_image(cv2.resize(frame[:, margin : width - margin], _SIZE)))
    return images + images[-2:0:-1]


def _run_session(url, images, channels):
    """Send at `FPS` without waiting for rows. Returns each row's latency and the summary."""
    frame_count, send_times, latencies = round(SESSION_SECONDS * FPS), [], []
    with open_live_socket(url, channels=channels, fps=FPS) as live:

        def send_images():
            start_time = time.perf_counter()
            for index, image in enumerate(islice(cycle(images), frame_count)):
                time.sleep(max(0, start_time + index / FPS - time.perf_counter()))
                send_times.append(time.perf_counter())
                live.connection.send(image)
            live.send_json("end")

        threading.Thread(target=send_images, daemon=True).start()
        while "faces" in (message := live.receive_json()):
            latencies.append(time.perf_counter() - send_times[message["frame"]])
    assert message["result"]["frames_with_face"] > len(latencies) / 2, message
    return latencies, message


def _get_cpu_seconds(process):
    return sum(process.cpu_times()[:2])


def measure_latency(inputs):
    """Every row counts, the first included. The sessions send in phase, which is the worst case."""
    images = _load_images(inputs)
    with run_server(inputs.scratch_directory, workers=2) as server:
        api = server.find_process("api")
        with open_live_socket(server.url) as live:  # Waits until the fork server has started.
            live.score_image(images[0])

        def print_case(name, session_count, channels):
            cpu_seconds = _get_cpu_seconds(api)
            with ThreadPoolExecutor(session_count) as executor:
                futures = [
                    executor.submit(_run_session, server.url, images, channels)
                    for _ in range(session_count)
                ]
            sessions = [future.result() for future in futures]
            milliseconds = 1000 * np.concatenate([latencies for latencies, _ in sessions])
            print_row(
                name,
                "all" if channels else "none",
                *(f"{x:.1f}" for x in np.percentile(milliseconds, [50, 95, 99])),
                f"{1000 * max(latencies[0] for latencies, _ in sessions):.0f}",
                sum(summary["skipped"] for _, summary in sessions),
                f"{1000 * (_get_cpu_seconds(api) - cpu_seconds) / len(milliseconds):.2f}",
            )

        print_header(
            f"sessions of {SESSION_SECONDS:g} s at {FPS} fps",
            *("channels", "median ms", "95% ms", "99% ms", "first row ms", "skipped"),
            "API CPU ms a row",
        )
        for session_count in (1, 4):
            for channels in ("", ALL_CHANNELS):
                print_case(session_count, session_count, channels)
        long_clip = inputs.get_looped_clip(inputs.get_scaled_clip("360p", 100), 600)
        for _ in range(2):
            server.submit("/v1/emotion", {"video": long_clip})
        wait_until(lambda: re.search(r"^mien_jobs_running [23]", server.get("/metrics").text, re.M))
        print_case("1, while jobs use both cores", 1, ALL_CHANNELS)


def measure_memory(inputs):
    """One kept session with every channel, whose frames are sent as fast as they are scored."""
    images = cycle(_load_images(inputs))
    step_frame_count = round(MEMORY_MINUTES * 60 * FPS / _MEMORY_SAMPLE_COUNT)
    query = {"channels": ALL_CHANNELS, "baseline": "auto", "fps": FPS, "keep": "optional"}
    with (
        run_server(inputs.scratch_directory) as server,
        open_live_socket(server.url, **query) as live,
    ):
        print_header("minutes of frames", "worker MB", "API MB", "worker CPU ms a frame")
        api, frame_count, cpu_seconds = server.find_process("api"), 0, 0
        for count in [min(300, step_frame_count), *[step_frame_count] * _MEMORY_SAMPLE_COUNT]:
            for image in islice(images, count):
                assert "faces" in live.score_image(image)
            frame_count += count
            (worker,) = list_session_processes(api)
            previous_cpu_seconds, cpu_seconds = cpu_seconds, _get_cpu_seconds(worker)
            print_row(
                f"{frame_count / FPS / 60:.1f}",
                *(f"{process.memory_info().rss / 2**20:.1f}" for process in (worker, api)),
                f"{1000 * (cpu_seconds - previous_cpu_seconds) / count:.2f}",
            )
        assert live.end_session()["result"]["frames_scored"] == frame_count


TABLES = [measure_latency, measure_memory]
