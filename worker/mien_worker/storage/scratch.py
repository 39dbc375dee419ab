"""Scratch directories, `scratch/WORKER/PID`, which also show which local workers are alive."""

import fcntl
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


class ScratchDirectory:
    """A worker's scratch directory. The worker holds a file lock on it until it exits."""

    def __init__(self, data_dir: Path) -> None:
        self.worker_id = secrets.token_hex(8)
        self.path = data_dir.expanduser().resolve() / "scratch" / self.worker_id
        # Lock before renaming, so that no other worker can see the directory unlocked.
        hidden_path = self.path.with_name(f".{self.worker_id}")
        hidden_path.mkdir(parents=True)
        fcntl.flock(os.open(hidden_path, os.O_RDONLY), fcntl.LOCK_EX)
        hidden_path.rename(self.path)

    def list_process_ids(self) -> list[str]:
        """Return the initialised child processes, including dead ones not yet deleted."""
        return [directory.name for directory in self.path.iterdir()]

    def delete_process_directory(self, process_id: str) -> None:
        shutil.rmtree(self.path / process_id, ignore_errors=True)

    def delete_all(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)

    def reap_dead_workers(self) -> Iterator[str]:
        """Yield the id of each dead local worker, and delete its directory on resumption."""
        for directory in self.path.parent.glob("[!.]*"):
            if directory != self.path and _is_unlocked(directory):
                yield directory.name
                shutil.rmtree(directory, ignore_errors=True)


def _is_unlocked(directory: Path) -> bool:
    with suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        finally:
            os.close(descriptor)
    return False
