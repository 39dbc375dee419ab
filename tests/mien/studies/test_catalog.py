import pytest

from mien.studies.catalog import Catalog, find_common_directory


@pytest.mark.parametrize(
    ("names", "cells", "expected"),
    [
        (["s/p1/a.mp4", "s/p2/a.mp4"], ["p2\\A.MP4", "./p1/a.mp4"], ["s/p2/a.mp4", "s/p1/a.mp4"]),
        (["a.mp4"], ["C:\\data\\a.mp4"], ["a.mp4"]),
        (["a.mp4"], ["p1/a.mp4", "p2/a.mp4"], []),
        (["p1/a.mp4"], ["p2/a.mp4"], []),
        (["p1/a.mp4", "p2/a.mp4"], ["a.mp4"], []),
        (["take/1.png", "take/2.png"], ["take"], ["take"]),
        (["a.mp4"], [__file__], []),
    ],
)
def test_a_cell_names_one_upload_or_none(names, cells, expected, tmp_path):
    (manifest := tmp_path / "manifest.csv").write_text("\n".join(["video", *cells]))
    plan = Catalog(names=names, base=find_common_directory(names)).plan_study(manifest, {})
    assert [str(recording.inputs["video"]) for recording in plan.recordings] == expected
    assert sum(bool(line.error) for line in plan.lines) == len(cells) - len(expected)
