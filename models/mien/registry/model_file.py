"""The model file format: a zip archive of a `model.json` header and numeric `.npy` arrays.

Model files are untrusted input, so every part is validated when it is read. NumPy is imported
lazily, because the API lists models without it.
"""

import io
import math
import tokenize
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AwareDatetime, BaseModel, Field, JsonValue, ValidationError, field_validator

from mien.core.errors import MienError
from mien.core.schema import Record, format_validation_error
from mien.io.archive import ZIP_ERRORS

if TYPE_CHECKING:
    from numpy.typing import NDArray

FORMAT_VERSION = 1
MODEL_FILE = "model.mien"
MAX_MODEL_BYTES = 256 * 2**20
MAX_LABELS = 200
MAX_LABEL_LENGTH = 100
_HEADER_NAME = "model.json"
_MAX_HEADER_BYTES = 16 * 2**20
_MAX_MEMBER_COUNT = 1000
# Larger than any trained weight, and small enough that no dot product overflows.
_MAX_MAGNITUDE = 1e30

Kind = Literal["emotion", "stress"]
Label = Annotated[str, Field(max_length=MAX_LABEL_LENGTH, pattern=r"^[^\x00-\x1f\x7f-\x9f]+$")]


class _VersionHeader(Record):
    format_version: int = Field(ge=1, strict=True)


class ModelInfo(_VersionHeader):
    kind: Kind
    created: AwareDatetime
    labels: list[Label] = Field(min_length=2, max_length=MAX_LABELS)
    settings: dict[str, JsonValue]
    """The training settings, which also apply to the input at inference."""
    report: dict[str, JsonValue]
    """The evaluation on clips held out of training."""

    @field_validator("labels")
    @classmethod
    def _validate_unique_labels(cls, labels: list[str]) -> list[str]:
        if len(set(labels)) < len(labels):
            raise ValueError("a label is repeated")
        return labels


def make_invalid_model_error(reason: str) -> MienError:
    """Return an `invalid_model` error. `reason` is a clause without a final full stop."""
    return MienError("invalid_model", f"The model file cannot be used: {reason}.")


@dataclass(frozen=True)
class ModelFile:
    """A loaded model file. Its methods raise `invalid_model` if the content does not match."""

    info: ModelInfo
    arrays: dict[str, NDArray[Any]]
    """Numeric, finite arrays by name. `get_array` also validates the shape."""

    def parse_settings[Parsed: BaseModel](self, schema: type[Parsed]) -> Parsed:
        return _parse_section(schema, self.info.settings, "settings")

    def parse_report[Parsed: BaseModel](self, schema: type[Parsed]) -> Parsed:
        return _parse_section(schema, self.info.report, "report")

    def get_array(self, name: str, *shape: int | None) -> NDArray[Any]:
        """Return the array `name`, which must have `shape`. None matches any axis length."""
        if name not in self.arrays:
            raise make_invalid_model_error(f"it has no array {name!r}")
        actual_shape = self.arrays[name].shape
        if len(actual_shape) != len(shape) or any(
            expected not in (None, length)
            for expected, length in zip(shape, actual_shape, strict=True)
        ):
            raise make_invalid_model_error(
                f"the array {name!r} has the shape {actual_shape}, not {shape}"
            )
        return self.arrays[name]


def write_model(
    path: Path,
    kind: Kind,
    labels: list[str],
    settings: BaseModel,
    report: BaseModel,
    arrays: Mapping[str, NDArray[Any]],
) -> None:
    """Write a model file in the current format.

    Parameters
    ----------
    path : Path
        The file to create or overwrite.
    kind : {"emotion", "stress"}
    labels : list of str
        The class names, 2 to `MAX_LABELS`, without duplicates.
    settings, report : BaseModel
        The training settings and the evaluation, stored as JSON in the header.
    arrays : mapping of str to ndarray
        Numeric arrays of any shape, each stored as `NAME.npy`.
    """
    import numpy as np

    info = ModelInfo(
        format_version=FORMAT_VERSION,
        kind=kind,
        created=datetime.now(UTC).replace(microsecond=0),
        labels=labels,
        settings=settings.model_dump(mode="json"),
        report=report.model_dump(mode="json"),
    )
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(_HEADER_NAME, info.model_dump_json(indent=1))
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, array, allow_pickle=False)


def read_info(source: Path | IO[bytes]) -> ModelInfo:
    """Read and validate only the header of a model file. Raises `invalid_model`."""
    with _open_archive(source) as archive:
        return _read_header(archive)


def read_model(path: Path, kind: Kind) -> ModelFile:
    """Read and validate the header and all arrays of a model file.

    Raises
    ------
    MienError
        `invalid_model` if the file is corrupt, exceeds a size limit or has a newer format;
        `wrong_model_kind` if its kind is not `kind`.
    """
    with _open_archive(path) as archive:
        info = _read_header(archive)
        if info.kind != kind:
            raise MienError("wrong_model_kind", f"This model is for {info.kind}, not for {kind}.")
        names = [name for name in archive.namelist() if name != _HEADER_NAME]
        return ModelFile(
            info, {name.removesuffix(".npy"): _read_array(archive, name) for name in names}
        )


@contextmanager
def _open_archive(source: Path | IO[bytes]) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(source) as archive:
            members = archive.infolist()
            total_bytes = sum(member.file_size for member in members)
            if len(members) > _MAX_MEMBER_COUNT or total_bytes > MAX_MODEL_BYTES:
                raise make_invalid_model_error(
                    f"it holds over {MAX_MODEL_BYTES >> 20} MiB or {_MAX_MEMBER_COUNT:,} arrays"
                )
            if any(member.compress_type > zipfile.ZIP_DEFLATED for member in members):
                raise make_invalid_model_error("it is compressed with something other than Deflate")
            yield archive
    except ZIP_ERRORS:
        raise make_invalid_model_error("it is damaged, or not a Mien model") from None


def _read_member(archive: zipfile.ZipFile, name: str) -> bytes:
    # An unbounded read would fully decompress a member whose declared size is too small.
    with archive.open(name) as member:
        return member.read(archive.getinfo(name).file_size + 1)


def _read_header(archive: zipfile.ZipFile) -> ModelInfo:
    if _HEADER_NAME not in archive.namelist():
        raise make_invalid_model_error(f"it has no {_HEADER_NAME}, so it is not a Mien model")
    if archive.getinfo(_HEADER_NAME).file_size > _MAX_HEADER_BYTES:
        raise make_invalid_model_error(f"its {_HEADER_NAME} is over {_MAX_HEADER_BYTES >> 20} MiB")
    text = _read_member(archive, _HEADER_NAME)
    try:
        version = _VersionHeader.model_validate_json(text).format_version
        if version > FORMAT_VERSION:
            raise make_invalid_model_error(
                f"it has format version {version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade Mien"
            )
        return ModelInfo.model_validate_json(text)
    except ValidationError as error:
        raise make_invalid_model_error(
            f"in {_HEADER_NAME}, {format_validation_error(error)[:500]}"
        ) from None


def _read_array(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    import numpy as np

    content = _read_member(archive, name)
    stream = io.BytesIO(content)
    try:
        np.lib.format.read_magic(stream)
        shape, is_fortran_order, dtype = np.lib.format.read_array_header_1_0(stream)
    except ValueError, TypeError, SyntaxError, tokenize.TokenError:
        raise make_invalid_model_error(f"{name!r} is not a NumPy array") from None
    if dtype.kind not in "biuf" or dtype.itemsize > 8:
        raise make_invalid_model_error(f"{name!r} holds something other than plain numbers")
    if math.prod(shape) * dtype.itemsize != len(content) - stream.tell():
        raise make_invalid_model_error(f"{name!r} is not as long as its header says")
    array = np.frombuffer(content, dtype, offset=stream.tell())
    if dtype.kind == "f" and not float(np.abs(array).max(initial=0)) < _MAX_MAGNITUDE:
        raise make_invalid_model_error(
            f"{name!r} holds a value that is infinite, huge or not a number"
        )
    return array.reshape(shape, order="F" if is_fortran_order else "C").astype(
        dtype.newbyteorder("=")
    )


def _parse_section[Parsed: BaseModel](
    schema: type[Parsed], values: dict[str, JsonValue], section: str
) -> Parsed:
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        raise make_invalid_model_error(
            f"in its {section}, {format_validation_error(error)[:500]}"
        ) from None
