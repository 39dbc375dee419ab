"""Trained models by name, as immutable versions in the media store.

    models/shared/NAME/VERSION.mien          the operator's models, visible to every owner
    models/owners/OWNER/NAME/VERSION.mien

Nothing is cached in memory, so every process sees a change immediately. A model reference is
`NAME` for the latest version, or `NAME@VERSION`.
"""

import hashlib
import re
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import IO, Self
from urllib.parse import quote, unquote

from mien.core.context import Context
from mien.core.errors import MienError
from mien.core.settings import DEFAULT_MODEL
from mien.registry.filesystem import open_filesystem
from mien.registry.model_file import Kind, ModelInfo, read_info

NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"
_VERSION_PATTERN = re.compile(r"(\d+)-[0-9a-f]{12}")


class StoredModel(ModelInfo):
    name: str
    version: str
    """A serial number and a digest of the file."""
    versions: list[str]
    """All versions under this name, oldest first. `NAME@VERSION` selects one."""
    shared: bool
    """True if the model is visible to every owner."""


def check_name(name: str) -> str:
    """Return `name` if it is a valid model name; otherwise raise `invalid_option`."""
    if not re.fullmatch(NAME_PATTERN, name) or name.lower() == DEFAULT_MODEL:
        raise MienError(
            "invalid_option",
            "name: use 1 to 64 letters, digits, dots, dashes and underscores, beginning with a "
            f"letter or digit, and not the reserved name {DEFAULT_MODEL!r}; got {name[:100]!r}.",
        )
    return name


class Registry:
    """The models visible to one owner: their own first, then the shared ones.

    Methods that take a `reference` raise `model_not_found` if it matches no visible model.

    Parameters
    ----------
    root : str
        The media root: a local directory or `s3://bucket/prefix`.
    owner : str, optional
        None means the operator, whose models are the shared ones.
    """

    def __init__(self, root: str, owner: str | None = None) -> None:
        self._root = root
        self._filesystem = open_filesystem(root)
        self._shared_directory = f"{self._filesystem.root}/models/shared"
        self._owners_directory = f"{self._filesystem.root}/models/owners"
        self._owner_directory = (
            self._shared_directory
            if owner is None
            else f"{self._owners_directory}/{_encode_owner(owner)}"
        )

    def add_model(self, name: str, file: Path) -> StoredModel:
        """Store `file` as the latest version of `name`, unless it is that version already.

        Only the header is validated here. `mien.tasks.check_model` validates the arrays.

        Raises
        ------
        MienError
            `invalid_option` for an invalid name, `invalid_model` for an invalid header,
            `model_name_taken` if `name` belongs to a model of another kind.
        """
        directory = f"{self._owner_directory}/{check_name(name)}"
        self.check_kind(name, read_info(file).kind)
        with file.open("rb") as stream:
            digest = hashlib.file_digest(stream, "sha256").hexdigest()[:12]
        versions = self._list_versions(directory)
        if not versions or not versions[-1].endswith(digest):
            serial_number = _parse_serial_number(versions[-1]) + 1 if versions else 1
            self._filesystem.upload_file(file, f"{directory}/{serial_number}-{digest}.mien")
        return self.describe_model(name)

    def check_kind(self, name: str, kind: Kind) -> None:
        """Raise `model_name_taken` if a model of `kind` would hide one of another kind."""
        try:
            existing_kind = self.describe_model(name).kind
        except MienError:
            return
        if existing_kind != kind:
            raise MienError(
                "model_name_taken",
                f"name: {name!r} is a model for {existing_kind}, so it cannot get a version for "
                f"{kind}. Choose another name.",
            )

    def list_models(self) -> list[StoredModel]:
        """Return the latest version of each visible model, sorted by name."""
        names = {
            *self._filesystem.list_names(self._owner_directory),
            *self._filesystem.list_names(self._shared_directory),
        }
        models = []
        for name in sorted(names):
            # A corrupt or concurrently deleted model must not fail the whole listing.
            with suppress(MienError):
                models.append(self.describe_model(name))
        return models

    def describe_model(self, reference: str) -> StoredModel:
        """Return a model's header and versions, without reading its arrays."""
        path = self._resolve_reference(reference)
        with self._open_path(reference, path) as stream:
            info = read_info(stream)
        file = PurePosixPath(path)
        return StoredModel(
            **dict(info),
            name=file.parent.name,
            version=file.stem,
            versions=self._list_versions(str(file.parent)),
            shared=path.startswith(f"{self._shared_directory}/"),
        )

    def open_model(self, reference: str) -> IO[bytes]:
        """Open a model's file for reading."""
        return self._open_path(reference, self._resolve_reference(reference))

    def delete_model(self, reference: str) -> None:
        """Delete all versions of `NAME`, or the one version `NAME@VERSION`.

        Raises `model_is_shared` if an owner other than the operator names a shared model.
        """
        path = self._resolve_reference(reference)
        if not path.startswith(f"{self._owner_directory}/"):
            raise MienError(
                "model_is_shared", f"Only the operator can delete the shared model {reference!r}."
            )
        self._filesystem.delete_path(path if "@" in reference else str(PurePosixPath(path).parent))

    def list_owners(self) -> dict[str, Self]:
        """Return each owner's registry, by owner name. For the operator only."""
        owners = sorted(map(unquote, self._filesystem.list_names(self._owners_directory)))
        return {owner: type(self)(self._root, owner) for owner in owners}

    def has_model(self, reference: str) -> bool:
        try:
            self._resolve_reference(reference)
        except MienError:
            return False
        return True

    def get_local_path(self, reference: str, cache_dir: Path) -> Path:
        """Return a local path of the model's file. A remote one is cached under `cache_dir`."""
        path = self._resolve_reference(reference)
        try:
            return self._filesystem.get_cached_path(path, cache_dir / "models")
        except FileNotFoundError:
            raise _make_not_found_error(reference) from None

    def _resolve_reference(self, reference: str) -> str:
        name, separator, version = reference.partition("@")
        if re.fullmatch(NAME_PATTERN, name):
            for directory in (self._owner_directory, self._shared_directory):
                versions = self._list_versions(f"{directory}/{name}")
                if versions and (not separator or version in versions):
                    return f"{directory}/{name}/{version or versions[-1]}.mien"
        raise _make_not_found_error(reference)

    def _open_path(self, reference: str, path: str) -> IO[bytes]:
        try:
            return self._filesystem.open_for_reading(path)
        except FileNotFoundError:
            raise _make_not_found_error(reference) from None

    def _list_versions(self, directory: str) -> list[str]:
        stems = [name.removesuffix(".mien") for name in self._filesystem.list_names(directory)]
        return sorted(
            filter(_VERSION_PATTERN.fullmatch, stems),
            key=lambda version: (_parse_serial_number(version), version),
        )


def get_operator_registry(root: str, reference: str) -> Registry:
    """Return the registry in which the operator finds `reference`.

    That is the shared registry, unless the model exists only in one owner's registry. Raises
    `ambiguous_model` if it exists in several owners' registries and is not shared.
    """
    shared_registry = Registry(root)
    if shared_registry.has_model(reference):
        return shared_registry
    matches = {
        owner: registry
        for owner, registry in shared_registry.list_owners().items()
        if registry.has_model(reference)
    }
    if len(matches) > 1:
        raise MienError(
            "ambiguous_model",
            f"Several owners have a model named {reference!r}: {', '.join(matches)}. Save one as "
            "a file with `mien models export --owner`.",
        )
    return next(iter(matches.values()), shared_registry)


def locate_model(reference: str, context: Context) -> Path:
    """Return the local file of the model that a pipeline should load.

    Parameters
    ----------
    reference : str
        `NAME`, `NAME@VERSION` or, if no stored model matches, the path of a model file.
    context : Context
        Its pinned `model_file` takes precedence. An untrusted context can use no other model.

    Raises
    ------
    MienError
        `model_not_found` or `ambiguous_model`.
    """
    if context.model_file is not None:
        return context.model_file
    if not context.is_trusted:
        raise _make_not_found_error(reference)
    registry = get_operator_registry(context.settings.media_root, reference)
    if not registry.has_model(reference) and Path(reference).is_file():
        return Path(reference)
    return registry.get_local_path(reference, context.settings.cache_dir)


def _encode_owner(owner: str) -> str:
    """Percent-encode `owner` as a single path segment that is never empty, `.` or `..`."""
    return quote(owner, safe="").replace(".", "%2E") or "%"


def _parse_serial_number(version: str) -> int:
    return int(version.partition("-")[0])


def _make_not_found_error(reference: str) -> MienError:
    return MienError("model_not_found", f"There is no model named {reference[:100]!r}.")
