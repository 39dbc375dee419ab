"""Finding the files of an uploaded study, which have names but lie in no directory."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from mien.core.errors import MienError
from mien.core.schema import Record
from mien.io.manifest import ManifestRow
from mien.io.spelling import normalize_name
from mien.studies.manifest import (
    StudyPlan,
    create_file_rows,
    list_file_columns,
    plan_study,
    read_study_rows,
)
from mien.studies.urls import get_url_path


class Catalog(Record):
    """The names of a study's uploaded files. It is stored, so that the study can be redefined."""

    names: list[str]
    """Each is a result of `normalize_path`."""
    base: str
    """The directory that the manifest's paths are relative to."""

    def list_members(self, directory: Path) -> dict[str, str]:
        """Return the files under `directory`, each with its path relative to it."""
        prefix = f"{directory.as_posix()}/"
        return {name: name.removeprefix(prefix) for name in self.names if name.startswith(prefix)}

    def plan_study(self, manifest: Path | None, options: Mapping[str, Any]) -> StudyPlan:
        """As `plan_study`. A recording's inputs are names from this catalog, never real paths."""
        if manifest:
            kind, rows = read_study_rows(manifest)
        else:
            kind, rows = "emotion", create_file_rows(self._list_media_files(), Path())
        cells = (row.cells.get(name, "") for row in rows for name in list_file_columns(row, kind))
        matches = self._match_names({normalize_path(cell) for cell in cells if cell})

        def resolve_path(row: ManifestRow, column: str) -> Path:
            if column not in row.cells:
                raise MienError("invalid_manifest", f"Line {row.line} has no {column}.")
            if column in row.urls:
                return get_url_path(row.urls[column])
            text = row.cells[column]
            if name := matches.get(normalize_path(text)):
                return Path(name)
            raise MienError("not_found", f"Line {row.line}: there is no file {text!r}.")

        return plan_study(kind, rows, options, resolve_path)

    def _list_media_files(self) -> list[PurePosixPath]:
        from mien.io.video.suffixes import IMAGE_SUFFIXES, VIDEO_SUFFIXES

        paths = sorted(PurePosixPath(name).relative_to(self.base) for name in self.names)
        return [path for path in paths if path.suffix.lower() in VIDEO_SUFFIXES | IMAGE_SUFFIXES]

    def _match_names(self, cells: Iterable[str]) -> dict[str, str]:
        """Return the file or directory that each of `cells` names, where that is unambiguous.

        A browser or curl may send more or fewer leading directories than the manifest has.
        """
        directories = {str(x) for name in self.names for x in PurePosixPath(name).parents[:-1]}
        entries = {*self.names, *directories}
        by_last_part = defaultdict(list)
        for entry in entries:
            by_last_part[_split_path(entry)[-1]].append(entry)
        matches, claims = {}, defaultdict(list)
        for cell in cells:
            joined, parts = normalize_path(posixpath.join(self.base, cell)), _split_path(cell)
            if exact := next((name for name in (joined, cell) if name in entries), None):
                matches[cell] = exact
                continue
            candidates = by_last_part.get(parts[-1], [])
            same = [x for x in candidates if _split_path(x) in (_split_path(joined), parts)]
            similar = [x for x in candidates if _have_same_ending(_split_path(x), parts)]
            if len(same) == 1:
                matches[cell] = same[0]
            elif len(similar) == 1:
                claims[similar[0]].append(cell)
        # One uploaded a.mp4 must not stand for both p1/a.mp4 and p2/a.mp4.
        taken = set(matches.values())
        for entry, claimants in claims.items():
            if entry not in taken and len(set(map(_split_path, claimants))) == 1:
                matches |= dict.fromkeys(claimants, entry)
        return matches


def normalize_path(text: str) -> str:
    """Return `text` with forward slashes, without a leading slash and without `.` components."""
    return posixpath.normpath(text.replace("\\", "/")).lstrip("/") or "."


def find_common_directory(names: Sequence[str]) -> str:
    """Return the directory that contains all `names`, or an empty string."""
    return posixpath.commonpath([posixpath.dirname(name) for name in names]) if names else ""


def _split_path(name: str) -> tuple[str, ...]:
    return tuple(normalize_name(name).split("/"))


def _have_same_ending(left: Sequence[str], right: Sequence[str]) -> bool:
    return all(x == y for x, y in zip(reversed(left), reversed(right), strict=False))
