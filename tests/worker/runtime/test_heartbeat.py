"""The heartbeat thread of a process that forks."""

import os
import threading
import time

import pytest

from mien_worker.runtime.heartbeat import HeartbeatMonitor
from mien_worker.storage.scratch import ScratchDirectory
from tests.worker.helpers import submit_job


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_forked_child_inherits_no_lock_that_a_heartbeat_holds(store, tmp_path):
    library_lock, is_waking, stop_event = threading.Lock(), threading.Event(), threading.Event()

    def wake_workers():
        with library_lock:
            is_waking.set()
            time.sleep(0.2)

    scratch = ScratchDirectory(tmp_path)
    (process_directory := scratch.path / str(os.getpid())).mkdir()
    submit_job(store)
    monitor = HeartbeatMonitor(store, scratch, 1, wake_workers)
    thread = threading.Thread(target=monitor.run, args=[stop_event], daemon=True)
    thread.start()
    try:
        assert is_waking.wait(30)
        if (child_id := os.fork()) == 0:
            os._exit(library_lock.locked())
        assert os.waitpid(child_id, 0)[1] == 0
    finally:
        process_directory.rmdir()  # A monitor that stops kills the processes that it finds.
        stop_event.set()
        thread.join()
