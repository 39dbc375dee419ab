"""URLs in a manifest. Their credentials are kept apart from the cells, which reach the results."""

import csv
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from mien.io.manifest import ManifestRow
from mien.io.urls import is_url, redact_url


def separate_urls(row: ManifestRow, columns: Collection[str]) -> ManifestRow:
    """Return `row` with the URLs of `columns` in `urls`, and redacted in its cells."""
    urls = {name: row.cells[name] for name in columns if is_url(row.cells.get(name))}
    if not urls:
        return row
    redacted = {name: redact_url(url) for name, url in urls.items()}
    return replace(
        row, cells=row.cells | redacted, original_cells=row.original_cells | redacted, urls=urls
    )


def get_url_path(url: str) -> Path:
    """Return the name that stands for `url` among a recording's inputs. It has no credentials."""
    return Path(quote(redact_url(url), safe=""))


def resolve_path_or_url(row: ManifestRow, column: str) -> Path:
    """As `ManifestRow.resolve_path`, but a URL gives its `get_url_path`."""
    return get_url_path(row.urls[column]) if column in row.urls else row.resolve_path(column)


def index_urls(rows: Iterable[ManifestRow]) -> dict[Path, str]:
    """Return each URL of `rows`, by its `get_url_path`."""
    return {get_url_path(url): url for row in rows for url in row.urls.values()}


def write_manifest(rows: Sequence[ManifestRow], target: Path, *, redact: bool) -> None:
    """Write `rows` as CSV, each on its original line. With `redact`, URLs lose credentials."""
    with target.open("w", encoding="utf-8", errors="replace", newline="") as file:
        writer, line_count = csv.writer(file), 1
        writer.writerow(rows[0].original_cells)
        for row in rows:
            writer.writerows([[]] * (row.line - line_count - 1))
            writer.writerow((row.original_cells | ({} if redact else row.urls)).values())
            line_count = row.line
