"""The command's time from process start to its first tracked frame, and to its exit."""

import math
import os
import re
import subprocess
import sys
import time
from statistics import median

from benchmarks.common import print_header, print_row
from mien.datasets.simulation import Simulation, draw_scene

REPEAT_COUNT = 7
# The command, with a monitor that prints the clock and the CPU time when a frame has been tracked.
PROGRAM = """
import sys, time
def on_return(code, offset, value):
    if code.co_qualname == "FaceTracker.track_frame":
        print("first frame", time.monotonic(), time.process_time(), flush=True)
    return sys.monitoring.DISABLE
sys.monitoring.use_tool_id(sys.monitoring.PROFILER_ID, "startup")
sys.monitoring.register_callback(
    sys.monitoring.PROFILER_ID, sys.monitoring.events.PY_RETURN, on_return
)
sys.monitoring.set_events(sys.monitoring.PROFILER_ID, sys.monitoring.events.PY_RETURN)
from mien_service.cli import main
main()
"""


def time_command(arguments, variables):
    """Return the wall and CPU seconds to the first frame, if there is one, and then to the exit."""
    command = [sys.executable, "-c", PROGRAM, *map(str, arguments)]
    before, start_time = os.times(), time.monotonic()
    output = subprocess.run(command, env=os.environ | variables, capture_output=True, check=True)
    totals = time.monotonic() - start_time, sum(os.times()[2:4]) - sum(before[2:4])
    if match := re.search(rb"first frame (\S+) (\S+)", output.stdout):
        return float(match[1]) - start_time, float(match[2]), *totals
    return math.nan, math.nan, *totals


def measure_commands(inputs):
    directory, simulation = inputs.scratch_directory, Simulation(seconds=1)
    rgb = simulation.write_rgb(directory / "rgb.mp4")
    thermal = simulation.write_false_colour(directory / "thermal.mp4", draw_scene())
    commands = {
        "`mien --help`": ["--help"],
        "`mien emotion`, one frame": ["emotion", inputs.get_scaled_clip("360p"), "--end", 0.01],
        "`mien stress`, a pair of 1 s": ["stress", rgb, thermal],
    }
    # An installed package has bytecode. The first run writes it, whatever the environment says.
    variables = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(directory / "bytecode")}
    print_header("command", "first frame, seconds", "CPU-seconds", "exit, seconds", "CPU-seconds")
    for name, arguments in commands.items():
        _, *runs = [time_command(arguments, variables) for _ in range(1 + REPEAT_COUNT)]
        print_row(name, *(f"{median(x):.2f}".replace("nan", "") for x in zip(*runs, strict=True)))


TABLES = [measure_commands]
