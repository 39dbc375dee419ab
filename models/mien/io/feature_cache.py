"""Parallel feature extraction with a content-addressed disk cache."""

import hashlib
import uuid
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mien.core.context import Context
from mien.core.errors import MienError
from mien.core.parallel import map_in_processes, map_in_threads, scale_progress
from mien.io.archive import ZIP_ERRORS

NamedArrays = dict[str, NDArray[Any]]

# Below this input size, process start-up costs more than it saves over threads.
_MIN_BYTES_FOR_PROCESSES = 8 * 2**20


def extract_with_cache[Item](
    extract: Callable[[Item, Context], NamedArrays],
    items: Sequence[Item],
    context: Context,
    *,
    get_paths: Callable[[Item], Iterable[Path]],
    get_parameter_key: Callable[[Item], str],
) -> list[NamedArrays | MienError]:
    """Extract features from each item, reusing cached results.

    Parameters
    ----------
    extract : callable
        Returns one item's arrays. It may run in another thread or process.
    items : sequence
        The inputs.
    context : Context
        Threads, progress and the cache directory. Untrusted input is never cached.
    get_paths : callable
        Returns the paths whose content is part of an item's cache key.
    get_parameter_key : callable
        Returns a string with every other parameter that an item's arrays depend on.

    Returns
    -------
    list
        For each item in order, its arrays or the `MienError` that `extract` raised.
    """
    if not context.is_trusted:
        # A Celery worker process cannot have child processes.
        return map_in_threads(
            partial(_extract_and_store, extract), [(i, None) for i in items], context
        )
    cache_directory = context.settings.cache_dir / "features" / version("mien")

    def get_cache_path(item: Item, _: Context) -> Path:
        key = "\n".join([get_parameter_key(item), *map(compute_content_digest, get_paths(item))])
        return cache_directory / f"{hashlib.sha256(key.encode()).hexdigest()}.npz"

    cache_paths = map_in_threads(get_cache_path, items, scale_progress(context, 0, 0.02))
    cached = [_load_entry(path) for path in cache_paths]
    missing = [(items[i], cache_paths[i]) for i, arrays in enumerate(cached) if arrays is None]
    total_bytes = sum(
        path.stat().st_size for item, _ in missing for path in get_paths(item) if path.exists()
    )
    use_processes = (
        min(context.thread_count, len(missing)) > 1 and total_bytes > _MIN_BYTES_FOR_PROCESSES
    )
    map_items = map_in_processes if use_processes else map_in_threads
    extracted = iter(
        map_items(partial(_extract_and_store, extract), missing, scale_progress(context, 0.02, 1))
    )
    return [next(extracted) if arrays is None else arrays for arrays in cached]


def compute_content_digest(path: Path) -> str:
    """Return a digest of a file's content, or of a directory's file names and contents.

    An unreadable path gets a random digest, so the cache misses and extraction reports the error.
    """
    try:
        if path.is_dir():
            return "".join(
                f"{child.name}{compute_content_digest(child)}" for child in sorted(path.iterdir())
            )
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError:
        return uuid.uuid4().hex


def _extract_and_store[Item](
    extract: Callable[[Item, Context], NamedArrays], job: tuple[Item, Path | None], context: Context
) -> NamedArrays | MienError:
    item, cache_path = job
    try:
        arrays = extract(item, context)
    except MienError as error:
        return error.with_traceback(None)
    if cache_path is not None:
        _store_entry(cache_path, arrays)
    return arrays


def _load_entry(cache_path: Path) -> NamedArrays | None:
    try:
        with cache_path.open("rb") as stream, np.load(stream) as stored:
            return dict(stored)
    except ZIP_ERRORS:
        return None


def _store_entry(cache_path: Path, arrays: NamedArrays) -> None:
    # A failed write only causes a cache miss: a partial entry fails to load.
    with suppress(OSError):
        cache_path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        np.savez(cache_path, allow_pickle=False, **arrays)
