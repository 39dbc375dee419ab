"""The uploads of a study job: a manifest, single files and the members of a zip, all by name."""

import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath, PurePosixPath

from mien.core.context import Context
from mien.core.errors import MienError
from mien.io.archive import ZIP_ERRORS, extract_zip, is_system_file, list_safe_members
from mien.io.manifest import MANIFEST_SUFFIXES, MAX_MANIFEST_BYTES
from mien.studies.catalog import Catalog, find_common_directory, normalize_path
from mien.studies.manifest import find_study_manifest
from mien.tasks.children import JobInputs

_MAX_MANIFEST_CANDIDATES = 100


class StudyInputs:
    """Lists the `inputs` of a study job without downloading any recording.

    Attributes
    ----------
    manifest : Path or None
        A local copy of the manifest, if the study has one.
    catalog : Catalog
    """

    def __init__(self, inputs: JobInputs, context: Context, temporary_directory: Path) -> None:
        self._inputs, self._context, self._directory = inputs, context, temporary_directory
        # Input names grow with time, so a file that was uploaded again replaces the earlier one.
        self._input_names = {
            normalize_path(filename): name
            for name, filename in sorted(inputs.get_filenames().items())
            if name.startswith("files-") and not is_system_file(PurePath(PurePath(filename).name))
        }
        self._members: dict[str, zipfile.ZipInfo] = {}
        self._url_count = 0
        if "data" in inputs:
            with self._open_zip() as archive:
                members = list_safe_members(archive, context.settings)
            self._members = {path.as_posix(): member for member, path in members}
        names = sorted({*self._input_names, *self._members})
        self.catalog = Catalog(names=names, base=find_common_directory(names))
        self.manifest = inputs["manifest"] if "manifest" in inputs else self._find_manifest()

    def provide_input(self, path: Path) -> str:
        """Return the input that holds the catalog's `path`, and add it if it was not uploaded.

        A directory of frames becomes a zip.
        """
        name = path.as_posix()
        if name not in self._input_names:
            input_name = f"derived-{len(self._input_names)}"
            source = self._fetch_file(name) if name in self._members else self._pack_frames(path)
            self._inputs.add_file(input_name, source)
            self._input_names[name] = input_name
            self._context.report_progress(0)
        return self._input_names[name]

    def provide_url(self, url: str) -> str:
        """Return a new input whose content is `url`."""
        self._url_count += 1
        source = self._directory / f"url-{self._url_count}"
        source.write_text(url, "utf-8")
        self._inputs.add_file(source.name, source)
        self._context.report_progress(0)
        return source.name

    def _fetch_file(self, name: str) -> Path:
        if name in self._input_names:
            return self._inputs[self._input_names[name]]
        extracted = self._directory / "extracted"
        if not extracted.exists():
            extract_zip(self._inputs["data"], extracted, self._context)
        return extracted / name

    def _pack_frames(self, directory: Path) -> Path:
        target = self._directory / f"frames-{len(self._input_names)}.zip"
        with zipfile.ZipFile(target, "w", strict_timestamps=False) as archive:
            for name, member in self.catalog.list_members(directory).items():
                archive.write(self._fetch_file(name), member)
                self._context.report_progress(0)
        return target

    def _find_manifest(self) -> Path | None:
        """Search the tables in the top directory, as `mien study DIRECTORY` does."""
        directory = self._directory / "tables"
        directory.mkdir()
        tables = [
            path
            for path in map(PurePosixPath, self.catalog.names)
            if path.suffix.lower() in MANIFEST_SUFFIXES
            and path.parent == PurePosixPath(self.catalog.base)
            and len(path.name.encode(errors="replace")) < 256
            and "\0" not in path.name
        ]
        tables.sort(key=lambda path: path.stem.lower() != "manifest")
        for path in tables[:_MAX_MANIFEST_CANDIDATES]:
            if (name := str(path)) in self._input_names:
                shutil.copyfile(self._fetch_file(name), directory / path.name)
            else:
                with self._open_zip() as archive, archive.open(self._members[name]) as stream:
                    content = stream.read(MAX_MANIFEST_BYTES + 1)
                (directory / path.name).write_bytes(content)
        return find_study_manifest(directory)

    @contextmanager
    def _open_zip(self) -> Iterator[zipfile.ZipFile]:
        with self._inputs.open_file("data") as file:
            try:
                with zipfile.ZipFile(file) as archive:
                    yield archive
            except ZIP_ERRORS:
                raise MienError("invalid_zip", "data is not a zip, or it is damaged.") from None
