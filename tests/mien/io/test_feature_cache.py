from functools import partial

import numpy as np

from mien.core.context import Context
from mien.core.settings import LibrarySettings
from mien.io.feature_cache import extract_with_cache


def test_extraction_is_cached_by_content_and_parameters(tmp_path):
    calls, context = [], Context(LibrarySettings(cache_dir=tmp_path / "cache"))

    def extract(path, _):
        calls.append(path.name)
        return {"size": np.array(path.stat().st_size)}

    def extract_size(name, content, recipe):
        (tmp_path / name).write_text(content)
        run = partial(
            extract_with_cache, get_paths=lambda path: [path], get_parameter_key=lambda _: recipe
        )
        return run(extract, [tmp_path / name], context)[0]["size"]

    sizes = [
        extract_size("a", "x", "r"),
        extract_size("b", "x", "r"),
        extract_size("a", "xy", "r"),
        extract_size("c", "x", "s"),
    ]
    assert (sizes, calls) == ([1, 1, 2, 1], ["a", "a", "c"])
    for entry in context.settings.cache_dir.rglob("*.npz"):
        entry.write_bytes(entry.read_bytes()[:40])
    assert (extract_size("d", "x", "r"), calls[-1]) == (1, "d")
