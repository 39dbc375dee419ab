import os
import subprocess
import sys

import psutil
import pytest

from harness.service import is_alive, wait_until
from mien.core.context import Context
from mien.core.parallel import map_in_processes, map_in_threads


def test_map_in_processes_preserves_order():
    results = map_in_processes(lambda n, _: (n, os.getpid()), range(3), Context(thread_count=2))
    assert [n for n, _ in results] == [0, 1, 2]
    assert os.getpid() not in {pid for _, pid in results}


def test_cancellation_stops_map_in_threads():
    def run_forever(_, context):
        while True:
            context.report_progress(0)

    def cancel(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        map_in_threads(run_forever, range(4), Context(report_progress=cancel, thread_count=2))


def test_pool_processes_yield_in_order_and_exit_when_their_parent_is_killed():
    script = """
import time
from mien.core.context import Context
from mien.core.parallel import iter_in_processes
for x in iter_in_processes(lambda x, _: x * x, range(7), Context(thread_count=2)):
    print(x, flush=True)
    time.sleep(300 if x == 36 else 0)
"""
    with psutil.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        values = [int(parent.stdout.readline()) for _ in range(7)]
        children = parent.children()
        parent.kill()
    assert values == [x * x for x in range(7)] and len(children) >= 2
    wait_until(lambda: not any(map(is_alive, children)))
