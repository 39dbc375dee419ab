import csv

import pytest


@pytest.fixture
def write_manifest(tmp_path):
    """Return a function that writes (video, label, subject) rows to a manifest."""

    def write_rows(rows):
        with (tmp_path / "manifest.csv").open("w") as file:
            csv.writer(file).writerows([("video", "label", "subject"), *rows])
        return tmp_path / "manifest.csv"

    return write_rows
