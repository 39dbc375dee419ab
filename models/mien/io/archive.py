"""Safe extraction of untrusted zip archives."""

import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath, PureWindowsPath

from mien.core.context import Context
from mien.core.errors import MienError
from mien.core.settings import LibrarySettings

MAX_MEMBERS = 1_000_000
ZIP_ERRORS = (
    zipfile.BadZipFile, zlib.error, EOFError, OSError, OverflowError,
    RuntimeError, ValueError,
)  # fmt: skip
"""What `zipfile` raises for a damaged or encrypted archive, or an unsupported feature."""


def is_system_file(path: PurePath) -> bool:
    """Return whether a relative path is hidden or is file-manager metadata, such as `__MACOSX`."""
    return any(
        part.startswith((".", "~$")) or part.lower() in ("__macosx", "thumbs.db", "desktop.ini")
        for part in path.parts
    )


def extract_zip(source: Path, target: Path, context: Context) -> None:
    """Extract the zip `source` into the directory `target`, skipping system files.

    Symbolic links become regular files. Raises `MienError`: `invalid_zip` for a damaged or unsafe
    archive, `zip_too_large` if it exceeds the limits or the free disk space.
    """
    with _translate_zip_errors():
        archive = zipfile.ZipFile(source)
    with archive:
        members = list_safe_members(archive, context.settings)
        total_bytes = sum(member.file_size for member, _ in members)
        target.mkdir(parents=True, exist_ok=True)
        if total_bytes > shutil.disk_usage(target).free:
            raise MienError(
                "zip_too_large", f"The zip's {total_bytes:,} bytes exceed the free disk space."
            )
        for member, path in members:
            try:
                (target / path).parent.mkdir(parents=True, exist_ok=True)
                output_file = (target / path).open("xb")
            except FileExistsError, NotADirectoryError:
                raise MienError("invalid_zip", f"The zip contains {str(path)!r} twice.") from None
            with output_file:
                for chunk in _read_chunks(archive, member):
                    output_file.write(chunk)
                    context.report_progress(0)


@contextmanager
def extract_to_temporary_directory(data: Path, context: Context) -> Iterator[Path]:
    """Yield a temporary directory with the contents of the zip `data`, deleted on exit.

    A directory, or a trusted file without the extension `.zip`, is yielded unchanged. Raises
    `MienError`: `not_found`, or an error of `extract_zip`.
    """
    if not data.exists():
        raise MienError("not_found", "The data does not exist: there is no such file or directory.")
    if data.is_dir() or (context.is_trusted and data.suffix.lower() != ".zip"):
        yield data
        return
    with tempfile.TemporaryDirectory(prefix="unzipped-", dir=context.output_directory) as directory:
        extract_zip(data, Path(directory), context)
        yield Path(directory)


def list_safe_members(
    archive: zipfile.ZipFile, settings: LibrarySettings
) -> list[tuple[zipfile.ZipInfo, PurePath]]:
    """Return each file member with its relative path, excluding system files.

    Raises `MienError`: `zip_too_large` if the archive exceeds the limits, `invalid_zip` for an
    unsafe path, encryption or an unsupported compression method.
    """
    members = archive.infolist()
    total_bytes, max_bytes = (
        sum(member.file_size for member in members),
        settings.max_unzipped_bytes,
    )
    if total_bytes > max_bytes or len(members) > MAX_MEMBERS:
        raise MienError(
            "zip_too_large",
            f"The zip expands to {total_bytes:,} bytes in {len(members):,} files. The limits are "
            f"{max_bytes:,} bytes (MIEN_MAX_UNZIPPED_BYTES) and {MAX_MEMBERS:,} files.",
        )
    safe_members = []
    for member in members:
        # Some Windows tools write backslashes, which PureWindowsPath treats as separators.
        name = PureWindowsPath(member.filename)
        too_long = len(name.parts) > 50 or len(str(name).encode()) > 1000
        too_long |= any(len(part.encode()) > 255 for part in name.parts)
        if name.anchor or ".." in name.parts or too_long:
            raise MienError(
                "invalid_zip",
                f"The zip's entry {member.filename[:200]!r} points outside it or is too long.",
            )
        # zipfile does not bound the memory use of the other compression methods.
        if member.compress_type > zipfile.ZIP_DEFLATED:
            raise MienError("invalid_zip", "The zip must be made with Deflate or no compression.")
        if member.flag_bits & 1:
            raise MienError("invalid_zip", "The zip has a password. Create it without one.")
        if name.parts and not member.filename.endswith(("/", "\\")) and not is_system_file(name):
            safe_members.append((member, PurePath(*name.parts)))
    return safe_members


def _read_chunks(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    """Yield a member's bytes. As a generator, it does not report write errors as zip errors."""
    with _translate_zip_errors(), archive.open(member) as stream:
        while chunk := stream.read(2**22):
            yield chunk


@contextmanager
def _translate_zip_errors() -> Iterator[None]:
    try:
        yield
    except ZIP_ERRORS:
        raise MienError("invalid_zip", "The file is not a zip, or it is damaged.") from None
