"""How a task divides a job into child jobs, such as a study's recordings or a video's segments.

A worker calls `plan`. The children then run on all workers, while the parent occupies none. The
parent runs again to `merge` the children that have ended, in plan order, and finally to `combine`
them. A hook runs again after an interruption, possibly on another machine, so it must be
deterministic and keep everything that a later hook needs in `state`.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Protocol

from pydantic import BaseModel

from mien.core.context import Context

if TYPE_CHECKING:
    from mien.tasks.jobs import Problem


class JobInputs(Mapping[str, Path]):
    """A job's input files by name. Indexing downloads a file from a remote store, once."""

    @abstractmethod
    def open_file(self, name: str) -> IO[bytes]:
        """Open the input `name` as a seekable binary stream, without downloading all of it."""

    @abstractmethod
    def add_file(self, name: str, source: Path) -> None:
        """Store the local file `source` as the input `name`, for the children that `plan` returns.

        `name` becomes part of a path, so it must not be a user's text.
        """

    @abstractmethod
    def get_filenames(self) -> dict[str, str]:
        """Return the client's file name for each uploaded input, by input name."""


@dataclass(frozen=True)
class ChildRequest:
    """One child job. It has its parent's owner and pinned model."""

    task: str
    """A key of `mien.tasks.TASKS`."""
    options: Mapping[str, Any]
    """The task's options, as JSON values."""
    inputs: Mapping[str, str]
    """The parent's input name for each of the child's input names. No file is copied."""
    files: Mapping[str, str] = field(default_factory=dict)
    """The file names to display, by input name."""
    weight: float = 1
    """The child's positive share of the parent's progress, relative to the other children."""


@dataclass(frozen=True)
class Plan:
    children: Sequence[ChildRequest]
    state: bytes = b""
    """Passed to the first `merge`, or to `combine`. It is stored in Redis, so keep it small."""


class ChildOutcome(Protocol):
    """A child job that has ended."""

    @property
    def id(self) -> str: ...

    @property
    def error(self) -> Problem | None:
        """Why the child failed or that it was cancelled, or None if it succeeded."""

    @property
    def outputs(self) -> Mapping[str, Path]:
        """The files that the child wrote to its output directory, fetched when indexed."""

    def read_result(self) -> bytes:
        """Return the result of a child that succeeded, as JSON."""

    def iter_row_lines(self) -> Iterator[bytes]:
        """Yield each row as JSON. The rows of a child that `merge` has consumed are deleted."""


@dataclass(frozen=True, kw_only=True)
class Splitter:
    """The hooks of a task whose jobs can have children. `options` is the task's parsed options."""

    plan: Callable[[JobInputs, Any, Context], Plan | None]
    """`plan(inputs, options, context)`. None runs the job whole, with the task's `run`."""
    combine: Callable[[bytes, Sequence[ChildOutcome], JobInputs, Any, Context], BaseModel]
    """`combine(state, children, inputs, options, context)` returns the parent's result, once all
    children have ended. It may emit rows and write output files."""
    merge: Callable[[bytes, Sequence[ChildOutcome], Any, Context], bytes] | None = None
    """`merge(state, children, options, context)` adds the last of `children` and returns the new
    state; the others are already merged. It is called for each child in plan order while later ones
    still run. The rows that it emits are published atomically with the state, and are final. It
    has no output directory."""
    has_independent_children: bool = False
    """If True, a child's failure is confined to it, and clients can read a child by its id until
    the parent expires. If False, a failure fails the parent, and the children are internal and
    are deleted when the parent ends."""
