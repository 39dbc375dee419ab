"""CPU time of the default pipeline against release 0.1 with YuNet, in alternating processes."""

import shutil
import sys
from statistics import median

from benchmarks.common import ROOT, print_header, print_row, run_process

RELEASE_COMMIT = "22d16ad"
REPEAT_COUNT = 3
# The first, short analysis loads the libraries and the networks.
PROGRAM = """
import sys, time, mien
mien.analyze_emotion(sys.argv[1], end=0.2)
start_time = time.process_time()
result = mien.analyze_emotion(sys.argv[1])
print(result.frames_scored / (time.process_time() - start_time))
"""


def measure_throughput(inputs):
    directory = inputs.scratch_directory
    archive = directory / "release.tar"
    run_process("git", "-C", ROOT, "archive", "--output", archive, RELEASE_COMMIT, "models")
    shutil.unpack_archive(archive, directory, filter="data")
    environments = (
        {"PYTHONPATH": str(ROOT / "models"), "MIEN_DETECTOR": "auto"},
        {"PYTHONPATH": str(directory / "models"), "MIEN_DETECTOR": inputs.yunet},
    )
    clips = {"360p": inputs.get_scaled_clip("360p"), "720p": inputs.get_scaled_clip("720p", 250)}
    clips["720p busy scene, 1 face"] = inputs.get_crowd_clip(1)
    print_header("frames per CPU-second", "default", "release 0.1 with YuNet", "ratio")
    for name, clip in clips.items():
        rounds = [
            [
                float(run_process(sys.executable, "-c", PROGRAM, clip, **variables).output)
                for variables in environments
            ]
            for _ in range(REPEAT_COUNT)
        ]
        current, release = map(median, zip(*rounds, strict=True))
        print_row(name, f"{current:.0f}", f"{release:.0f}", f"{current / release:.2f}")


TABLES = [measure_throughput]
