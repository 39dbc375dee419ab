"""Benchmark utilities: timing, the decode-only baseline, the peers and Markdown tables."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

import av

from mien.core.context import Context
from mien.core.settings import LibrarySettings

ROOT = Path(__file__).resolve().parents[1]
MIEN = Path(sys.executable).with_name("mien")
PEERS_DIRECTORY = ROOT / ".peers"
# TensorFlow 2.22 fails to import with NumPy 2.6.
_FER_REQUIREMENTS = [
    "tensorflow-cpu", "setuptools<80", "opencv-contrib-python-headless<5", "numpy<2.6",
    "matplotlib", "pandas", "pillow", "requests", "tqdm",
]  # fmt: skip


def measure_min_seconds(workload, repeat_count=3, clock=time.process_time):
    """Return the minimum time of several runs, which excludes warm-up and most noise."""
    durations = []
    for _ in range(repeat_count):
        start_time = clock()
        workload()
        durations.append(clock() - start_time)
    return min(durations)


def measure_interleaved(workloads, repeat_count=3, clock=time.process_time):
    """Return each workload's median time, alternating them so that load affects all equally."""
    rounds = [
        [measure_min_seconds(workload, 1, clock) for workload in workloads]
        for _ in range(repeat_count)
    ]
    return [median(durations) for durations in zip(*rounds, strict=True)]


def create_context(detector, **fields):
    return Context(LibrarySettings(detector=detector), **fields)


def decode_all_frames(path):
    """Return the frame count. This is the decode-only baseline: one thread, no conversion."""
    with av.open(path) as container:
        container.streams.video[0].cctx.thread_count = 1
        return sum(1 for _ in container.decode(video=0))


class ProcessResult(NamedTuple):
    output: bytes
    seconds: float
    peak_mb: float


def run_process(*command, **variables):
    """Run `command` with extra environment `variables`; return its output, time and peak memory."""
    # A child inherits its parent's peak memory, so it is started from a small launcher.
    launcher = (
        "import resource, subprocess, sys, time; started = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True); print(); print(time.perf_counter() - started,"
        "resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024, end='')"
    )
    command = [sys.executable, "-c", launcher, *map(str, command)]
    completed = subprocess.run(command, env=os.environ | variables, capture_output=True)
    if completed.returncode:
        raise RuntimeError(completed.stderr.decode())
    output, _, measurements = completed.stdout.rpartition(b"\n")
    return ProcessResult(output, *map(float, measurements.split()))


def install_peer(name, *requirement_groups):
    """Return the Python of the environment `.peers/NAME`, which is created on first use."""
    environment = PEERS_DIRECTORY / name
    python = environment / "bin" / "python"
    if not (environment / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        install = [python, "-m", "pip", "install", "--quiet", "--no-warn-conflicts"]
        for packages in requirement_groups:
            subprocess.run([*install, *packages], check=True)
        (environment / "ready").touch()
    return python


def run_fer(*arguments):
    """Run fer_peer.py; return its JSON output and `ProcessResult`. Installs `fer` on first use."""
    python = install_peer("fer", ["--no-deps", "fer==25.10.3"], _FER_REQUIREMENTS)
    process = run_process(python, ROOT / "benchmarks" / "fer_peer.py", *arguments)
    return json.loads(process.output.strip().splitlines()[-1]), process


def run_mediapipe(data_directory, *arguments):
    """Run mediapipe_peer.py with the Face Landmarker. Installs MediaPipe on first use."""
    python = install_peer("mediapipe", ["mediapipe==1.5.0"])
    model = data_directory / "mediapipe" / "face_landmarker.task"
    return run_process(python, ROOT / "benchmarks" / "mediapipe_peer.py", model, *arguments)


def describe_processor():
    """Return the processor's name, and the vector extensions that int8 inference depends on."""
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    fields = {name.strip(): value.strip() for name, _, value in (x.partition(":") for x in lines)}
    flags = (fields.get("flags") or fields.get("Features", "")).split()
    relevant = ("avx2", "avx512f", "avx_vnni", "avx512_vnni", "amx_int8", "asimddp", "i8mm")
    return f"{fields.get('model name', 'Arm')} with {', '.join(x for x in relevant if x in flags)}"


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*names):
    print()
    print_row(*names)
    print_row(*["---"] * len(names))
