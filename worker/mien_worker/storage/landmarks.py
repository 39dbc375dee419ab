"""Landmarks in the media store, since an hour of them is 800 MB of JSON.

A job has one file for each chunk of its rows, named by the row count at its end. A parent that
continues a chunk therefore overwrites nothing. In Redis, each face has an empty list instead.

A file is a Zstandard frame of little-endian int32 residuals, stored as four planes of bytes. A
mesh is 1,434 integers in tenths of a pixel: every x, every y, then every z. Its residuals are its
change since the last mesh at the same index in a row, differenced along the mesh, plus 128.
"""

import struct
from collections.abc import Callable, Iterator, Sequence
from compression import zstd
from itertools import accumulate, repeat
from operator import add, sub, truediv
from typing import TYPE_CHECKING

from pydantic_core import to_json

from mien.core.errors import MienError
from mien.core.mesh import LANDMARK_COUNT, LANDMARK_DECIMALS
from mien.emotion.schema import EmotionRow
from mien_worker.jobs.rows import ROWS_PER_CHUNK, JobRows
from mien_worker.jobs.schema import StoredJob
from mien_worker.jobs.store import JobStore
from mien_worker.storage.media import MediaStore

if TYPE_CHECKING:
    from mien.core.arrays import Array

_PLACEHOLDER = b'"landmarks":[]'
_UNITS_PER_PIXEL = 10**LANDMARK_DECIMALS
_MESH = struct.Struct(f"<{3 * LANDMARK_COUNT}i")
_PLANE_COUNT = 4
# Small residuals of either sign then differ in their lowest byte alone.
_BIAS = 128


def has_landmarks(options: dict[str, object]) -> bool:
    """Return whether a job with these stored `options` has landmarks in its rows."""
    channels = options.get("channels")
    return isinstance(channels, list) and "landmarks" in channels


def open_job_rows(store: JobStore, media: MediaStore, stored: StoredJob) -> JobRows:
    """Return the complete rows of a job, wherever their parts are stored."""
    if has_landmarks(stored.job.options):
        return _RowsWithLandmarks(store, media, stored)
    return JobRows(store, stored.job)


class LandmarkWriter:
    """Splits rows into landmark files and the rest. Rows are held until their file is stored.

    Parameters
    ----------
    save_file
        Stores an output file durably, given its name and content.
    emit_row
        Receives each row without its landmarks.
    row_count
        The number of rows that the job already has.
    last_rows
        Those of them that follow the last full chunk, with their landmarks.
    """

    def __init__(
        self,
        save_file: Callable[[str, bytes], None],
        emit_row: Callable[[EmotionRow], None],
        row_count: int = 0,
        last_rows: Sequence[bytes] = (),
    ) -> None:
        self._save_file, self._emit_row = save_file, emit_row
        self._row_count = row_count - len(last_rows)
        self._emitted_row_count = row_count
        self._rows: list[EmotionRow] = []
        self._residuals = bytearray()
        self._previous_meshes: dict[int, Array] = {}
        for row in last_rows:
            self.add_row(row)

    def add_row(self, row: EmotionRow | bytes) -> None:
        import numpy as np  # The API imports this module too.

        if isinstance(row, bytes):
            row = EmotionRow.model_validate_json(row)
        meshes = [face.landmarks for face in row.faces if face.landmarks]
        for index, landmarks in enumerate(meshes):
            mesh = np.rint(np.multiply(landmarks, _UNITS_PER_PIXEL)).T.ravel()
            change = mesh - self._previous_meshes.get(index, 0)
            self._residuals += (np.diff(change, prepend=0) + _BIAS).astype("<i4").tobytes()
            self._previous_meshes[index] = mesh
        faces = [
            face.model_copy(update={"landmarks": []}) if face.landmarks else face
            for face in row.faces
        ]
        self._rows.append(row.model_copy(update={"faces": faces}))
        if len(self._rows) == ROWS_PER_CHUNK:
            self.end_chunk()

    def end_chunk(self) -> None:
        """Store and emit the rows that are held. A caller does this once, after the last row."""
        rows, residuals, self._rows, self._residuals = self._rows, self._residuals, [], bytearray()
        new_rows = rows[self._emitted_row_count - self._row_count :]
        self._emitted_row_count = self._row_count = self._row_count + len(rows)
        if residuals:
            planes = (residuals[index::_PLANE_COUNT] for index in range(_PLANE_COUNT))
            self._save_file(_get_file_name(self._row_count), zstd.compress(b"".join(planes), 1))
        for row in new_rows:
            self._emit_row(row)
        self._previous_meshes = {}


class _RowsWithLandmarks(JobRows):
    def __init__(self, store: JobStore, media: MediaStore, stored: StoredJob) -> None:
        super().__init__(store, stored.job)
        self._media = media
        self._attempt_token = stored.output_attempt or ""

    def iter_range(self, indices: range) -> Iterator[bytes]:
        chunk_start = indices.start - indices.start % ROWS_PER_CHUNK
        for first in range(chunk_start, indices.stop if indices else 0, ROWS_PER_CHUNK):
            rows = list(super().iter_range(range(first, min(first + ROWS_PER_CHUNK, indices.stop))))
            yield from self._restore_chunk(first // ROWS_PER_CHUNK, rows, indices.start - first)

    def _restore_chunk(self, chunk_index: int, rows: list[bytes], skipped: int) -> Iterator[bytes]:
        """Yield `rows[skipped:]` with their landmarks. Earlier rows are only decoded."""
        if not any(_PLACEHOLDER in row for row in rows):
            yield from rows[max(skipped, 0) :]
            return
        residuals = _MESH.iter_unpack(self._read_residuals(chunk_index))
        meshes: dict[int, Sequence[int]] = {}
        for row_index, row in enumerate(rows):
            head, *tails = row.split(_PLACEHOLDER)
            for index in range(len(tails)):
                change = accumulate(map(sub, next(residuals), repeat(_BIAS)))
                previous = meshes.get(index, repeat(0))
                meshes[index] = list(map(add, change, previous, strict=False))
            if row_index >= skipped:
                yield head + b"".join(_format_mesh(meshes[i]) + t for i, t in enumerate(tails))

    def _read_residuals(self, chunk_index: int) -> bytearray:
        name = _get_file_name(min((chunk_index + 1) * ROWS_PER_CHUNK, len(self)))
        path = self._media.get_output_path(self._job.id, self._attempt_token, name)
        try:
            with self._media.open_file(path) as file:
                planes = zstd.decompress(file.read())
        except FileNotFoundError:
            raise MienError("rows_gone", "The job's landmarks are no longer stored.") from None
        residuals, length = bytearray(len(planes)), len(planes) // _PLANE_COUNT
        for index in range(_PLANE_COUNT):
            residuals[index::_PLANE_COUNT] = planes[index * length : (index + 1) * length]
        return residuals


def _format_mesh(mesh: Sequence[int]) -> bytes:
    pixels = list(map(truediv, mesh, repeat(_UNITS_PER_PIXEL)))
    axes = (pixels[start : start + LANDMARK_COUNT] for start in range(0, len(mesh), LANDMARK_COUNT))
    return b'"landmarks":' + to_json(list(zip(*axes, strict=True)))


def _get_file_name(row_count: int) -> str:
    return f"landmarks-{row_count}.zst"
