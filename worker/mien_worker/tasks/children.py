"""The attempts at a parent job, which call the hooks of `mien.tasks.children`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from mien.core.context import Context
from mien.core.schema import Options
from mien.tasks.children import Plan, Splitter
from mien.tasks.jobs import Problem
from mien_worker.jobs.lease import Lease, LeaseLost, retry_redis_call
from mien_worker.jobs.schema import JobRequest, StoredJob, generate_job_id
from mien_worker.jobs.store import JobStore
from mien_worker.jobs.types import NewChild
from mien_worker.logs import log_event
from mien_worker.tasks.files import FileTransfers, StoredInputs, StoredOutputs
from mien_worker.tasks.rows import iter_stored_rows

_CANCELLED_PROBLEM = Problem.from_status(409, "job_cancelled", "The job was cancelled.")


class Checkpoint(NamedTuple):
    """A parent's state after it has merged its first `merged_count` children."""

    merged_count: int
    state: bytes


def create_children(lease: Lease, plan: Plan, inputs: StoredInputs) -> None:
    """Queue the children of `plan`, and end the parent's attempt."""
    parent = lease.request
    splitter = parent.get_task().splitter
    assert splitter
    pinned_model = {"model": "model"} if "model" in inputs else {}
    total_weight = sum(child.weight for child in plan.children)
    children = []
    for child in plan.children:
        parent_names = pinned_model | dict(child.inputs)
        request = JobRequest(
            task=child.task,
            owner=parent.owner,
            options=dict(child.options),
            files=dict(child.files),
            model=parent.model,
            model_version=parent.model_version,
        )
        sources = {name: inputs.get_source(source) for name, source in parent_names.items()}
        children.append(NewChild(generate_job_id(), request, sources, child.weight / total_weight))
    lease.create_children(children, plan.state, splitter)
    log_event("job split", job=lease.job_id, children=len(children))


def resume_parent(
    lease: Lease, splitter: Splitter, inputs: StoredInputs, options: Options, context: Context
) -> BaseModel | Checkpoint:
    """Merge the children that have ended. Returns the result, unless others still run."""
    store = lease.store
    state = retry_redis_call(partial(store.get_parent_state, lease.job_id))
    child_ids = retry_redis_call(partial(store.list_child_ids, lease.job_id))
    children = retry_redis_call(partial(store.get_jobs, child_ids))
    if state is None or len(children) < len(child_ids):
        raise LeaseLost
    outcomes = [
        StoredChildOutcome(store, child, inputs.transfers)
        for child in takewhile(lambda child: child.job.ended, children)
    ]
    if splitter.merge:
        merge_context = replace(context, output_directory=None)
        for index in range(lease.stored.merged_count, len(outcomes)):
            state = splitter.merge(state, outcomes[: index + 1], options, merge_context)
    if len(outcomes) < len(children):
        return Checkpoint(len(outcomes), state)
    return splitter.combine(state, outcomes, inputs, options, context)


class StoredChildOutcome:
    """A `ChildOutcome` in the job store. A read raises `LeaseLost` once the child is deleted."""

    def __init__(self, store: JobStore, child: StoredJob, transfers: FileTransfers) -> None:
        self.id = child.job.id
        self.error = _CANCELLED_PROBLEM if child.job.status == "cancelled" else child.job.error
        self._store = store
        self._child = child
        self._transfers = transfers

    @cached_property
    def outputs(self) -> Mapping[str, Path]:
        token = self._child.output_attempt
        return StoredOutputs(self._transfers, self.id, token) if token else {}

    def read_result(self) -> bytes:
        self._child.job.require_success()
        result = retry_redis_call(partial(self._store.get_result, self.id))
        if result is None:
            raise LeaseLost
        return result

    def iter_row_lines(self) -> Iterator[bytes]:
        return iter_stored_rows(self._store, self._transfers, self._child)
