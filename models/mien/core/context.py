"""The execution context that a worker, the command or the library passes to a pipeline."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mien.core.settings import LibrarySettings


def _do_nothing(_: object) -> None:
    pass


@dataclass(frozen=True)
class Context:
    """The callbacks, paths and resources of one run. Options are passed separately."""

    settings: LibrarySettings = field(default_factory=LibrarySettings)
    """Limits, directories and the detector. By default they are read from the environment."""
    emit_row: Callable[[Any], None] = _do_nothing
    """Called with each row, in order. An emitted row is never revised."""
    report_progress: Callable[[float], None] = _do_nothing
    """Called several times a second with the fraction completed. It raises to cancel the run."""
    output_directory: Path | None = None
    """The directory for files that outlive the run, such as features and the annotated video."""
    model_file: Path | None = None
    """The model version that a job pinned. If None, the `model` option is a local name or path."""
    thread_count: int = 1
    """The number of cores that the run may use."""
    is_trusted: bool = True
    """False for uploads, which must not refer to outside files and are never cached."""
