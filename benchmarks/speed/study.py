"""The CPU time of a study of many short clips, against a loop over `analyze_emotion`."""

import os
import resource
import shutil
import sys

from benchmarks.common import MIEN, print_header, print_row, run_process
from mien.datasets.sample import write_face_clip

CLIP_COUNT = int(os.environ.get("STUDY_CLIP_COUNT", "500"))
CLIP_SECONDS = 2
_LIBRARY_LOOP = """
import pathlib, sys, mien
for path in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    mien.analyze_emotion(path)
"""


def _measure_process(*command):
    """Return the CPU seconds and the peak memory in MB of `command`, start-up included."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    process = run_process(*command, MIEN_DETECTOR="")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, process.peak_mb


def measure_clips(inputs):
    """Copies of the 360p sample clip; the study writes all of its files."""
    directory = inputs.scratch_directory
    clip = write_face_clip(directory / "clip.mp4", CLIP_SECONDS)
    (clips := directory / "clips").mkdir()
    for index in range(CLIP_COUNT):
        shutil.copyfile(clip, clips / f"{index:04}.mp4")
    study = [MIEN, "study", clips, "--output", directory / "study"]
    runs = {
        "library loop": _measure_process(sys.executable, "-c", _LIBRARY_LOOP, clips),
        "`mien study`": _measure_process(*study),
        "the same again": _measure_process(*study),
    }
    print_header(f"{CLIP_COUNT} clips of {CLIP_SECONDS} s", "CPU seconds", "ratio", "peak MB")
    for name, (seconds, peak_mb) in runs.items():
        ratio = seconds / runs["library loop"][0]
        print_row(name, f"{seconds:.1f}", f"{ratio:.2f}", f"{peak_mb:.0f}")


TABLES = [measure_clips]
