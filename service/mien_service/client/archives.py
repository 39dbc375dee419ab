"""Packing directories and manifests into temporary zip files for upload."""

import csv
import io
import os
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from mien.core.errors import MienError
from mien.io.archive import is_system_file
from mien.io.manifest import find_manifest, read_manifest
from mien.registry.model_file import Kind

type Members = dict[Path, Path]
"""Files on disk, by their path inside the zip."""


class _ManifestLayout(NamedTuple):
    required_columns: tuple[str, ...]
    optional_columns: tuple[str, ...]
    aliases: Mapping[str, str]
    file_columns: tuple[str, ...]


def pack_frame_directory(directory: Path) -> AbstractContextManager[Path]:
    """Provide a zip of the RGB or thermal frames in `directory`, without its other files."""
    return _create_zip(directory, _list_frames(directory, Path()))


def pack_training_data(data: Path, kind: Kind) -> AbstractContextManager[Path]:
    """Provide `data` as a zip for training a model of `kind`.

    A zip is provided unchanged. For a manifest, or a directory with one, the zip holds the manifest
    and only the files that it names. Any other directory is packed whole.
    """
    if not data.exists():
        raise MienError("not_found", "The data does not exist: there is no such file or directory.")
    if data.is_file() and data.suffix.lower() == ".zip":
        return nullcontext(data)
    layout = _get_manifest_layout(kind)
    manifest = find_manifest(data, layout.required_columns, aliases=layout.aliases)
    if manifest is None:
        return _create_zip(data, _list_files(data))
    return _create_zip(data, *_relocate_manifest(manifest, layout))


def _get_manifest_layout(kind: Kind) -> _ManifestLayout:
    if kind == "emotion":
        from mien.emotion.training import dataset

        return _ManifestLayout(dataset.COLUMNS, (), dataset.ALIASES, ("video",))
    from mien.stress import manifest

    return _ManifestLayout(
        ("thermal",),
        manifest.OPTIONAL_COLUMNS,
        manifest.ALIASES,
        ("rgb", "thermal", "palette"),
    )


def _relocate_manifest(manifest: Path, layout: _ManifestLayout) -> tuple[Members, str]:
    """Return the files that `manifest` names, and its text with their paths inside the zip."""
    rows = read_manifest(
        manifest, layout.required_columns, optional=layout.optional_columns, aliases=layout.aliases
    )
    members: Members = {}
    text = io.StringIO()
    columns = [*layout.required_columns, *(column for row in rows for column in row.cells)]
    writer = csv.DictWriter(text, list(dict.fromkeys(columns)))
    writer.writeheader()
    next_line = 2
    for row in rows:
        # Empty lines keep the line numbers in the server's messages equal to the user's.
        text.write("\n" * (row.line - next_line))
        next_line = row.line + 1
        cells = {name: " ".join(cell.splitlines()) for name, cell in row.cells.items()}
        for column in layout.file_columns:
            # A cell that names no file is sent unchanged, so that the server reports it.
            with suppress(MienError):
                path = row.resolve_path(column)
                member = _get_member_path(path, row.directory)
                members |= _list_frames(path, member) if path.is_dir() else {member: path}
                cells[column] = member.as_posix()
        writer.writerow(cells)
    return members, text.getvalue()


def _get_member_path(path: Path, manifest_directory: Path) -> Path:
    """Return `path` relative to the manifest, with `..` and hidden components escaped."""
    parts = Path(os.path.relpath(path, manifest_directory)).parts
    return Path(*(f"_{part}" if is_system_file(Path(part)) else part for part in parts))


def _list_frames(directory: Path, prefix: Path) -> Members:
    from mien.io.thermal.suffixes import FRAME_SUFFIXES, TEXT_SUFFIXES
    from mien.io.video.suffixes import IMAGE_SUFFIXES

    return {
        prefix / member: path
        for member, path in _list_files(directory).items()
        if path.suffix.lower() in IMAGE_SUFFIXES | FRAME_SUFFIXES
        # A text file without a frame number is a note, which is not uploaded.
        and (path.suffix.lower() not in TEXT_SUFFIXES or any(map(str.isdigit, path.stem)))
    }


def _list_files(directory: Path) -> Members:
    # Label directories are often symbolic links, so links are followed at the top level.
    paths = (path for child in sorted(directory.iterdir()) for path in (child, *child.rglob("*")))
    members = {path.relative_to(directory): path for path in paths if path.is_file()}
    return {member: path for member, path in members.items() if not is_system_file(member)}


@contextmanager
def _create_zip(source: Path, members: Members, manifest_text: str = "") -> Iterator[Path]:
    with TemporaryDirectory(prefix="mien-") as directory:
        target = Path(directory) / f"{source.resolve().stem}.zip"
        with zipfile.ZipFile(target, "w", strict_timestamps=False) as archive:
            if manifest_text:
                archive.writestr("manifest.csv", manifest_text)
            for member, path in members.items():
                archive.write(path, member.as_posix().encode(errors="replace").decode())
        yield target
