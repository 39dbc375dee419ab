"""Finished analyses on disk, so that a study resumes and its events change at no cost."""

import hashlib
import json
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from mien.core.context import Context
from mien.core.errors import MienError
from mien.core.spool import SpooledAnalysis, spool_analysis
from mien.registry.store import locate_model
from mien.stress.schema import FEATURES_FILE, RescoreOptions, StressOptions
from mien.studies.manifest import Recording

type RecordingIdentifier = Callable[[Recording], object]
"""Returns JSON data that changes whenever a recording's files or their analysis would."""

_RECORD_FILE = "analysis.json"
_PARTIAL_PREFIX = "partial-"
_SAMPLE_BYTES = 2**16
_PACKAGES = ("mien", "av", "numpy", "onnxruntime")


class AnalysisStore:
    """One subdirectory of `directory` per analysis. It appears only once it is complete."""

    def __init__(self, directory: Path, identify_recording: RecordingIdentifier) -> None:
        self.directory = directory
        self._identify_recording = identify_recording
        self._paths: dict[Recording, Path] = {}
        directory.mkdir(parents=True, exist_ok=True)

    def has_analysis(self, recording: Recording) -> bool:
        return (self._get_path(recording) / _RECORD_FILE).exists()

    def get_key(self, recording: Recording) -> str:
        """Return a text that changes whenever `recording` would be analysed differently."""
        return self._get_path(recording).relative_to(self.directory).as_posix()

    def load_analysis(self, recording: Recording) -> SpooledAnalysis:
        """Return the stored analysis, or raise the `MienError` that was stored in its place."""
        record = self._read_record(self._get_path(recording))
        if "error" in record:
            raise MienError(*record["error"])
        return SpooledAnalysis(record["result"], self._get_path(recording))

    def get_job_id(self, recording: Recording) -> str | None:
        """Return the job that analysed the files of `recording`, with any scoring options."""
        job_ids = (self._read_record(path).get("job") for path in self._list_variants(recording))
        return next(filter(None, job_ids), None)

    def find_features(self, recording: Recording) -> Path | None:
        """Return the stress features of an analysis that differs only in its scoring options."""
        paths = (path / FEATURES_FILE for path in self._list_variants(recording))
        return next((path for path in paths if path.exists()), None)

    def save_analysis(
        self,
        recording: Recording,
        run: Callable[[Context], object],
        context: Context,
        job_id: str | None = None,
    ) -> None:
        """Call `run`, and store the rows that it emits, its output files and its result."""
        partial_path = Path(mkdtemp(prefix=_PARTIAL_PREFIX, dir=self.directory))
        try:
            result = spool_analysis(run, context, partial_path).result
            self._commit_record(recording, partial_path, {"result": result, "job": job_id})
        finally:
            shutil.rmtree(partial_path, ignore_errors=True)

    def save_error(self, recording: Recording, error: MienError, job_id: str | None) -> None:
        partial_path = Path(mkdtemp(prefix=_PARTIAL_PREFIX, dir=self.directory))
        record = {"error": [error.code, error.message], "job": job_id}
        self._commit_record(recording, partial_path, record)

    def delete_partial_analyses(self) -> None:
        """Delete what a killed run left behind."""
        for path in self.directory.glob(f"{_PARTIAL_PREFIX}*"):
            shutil.rmtree(path, ignore_errors=True)

    def _commit_record(self, recording: Recording, source: Path, record: dict[str, Any]) -> None:
        (source / _RECORD_FILE).write_text(json.dumps(record))
        target = self._get_path(recording)
        target.parent.mkdir(exist_ok=True)
        try:
            source.rename(target)
        except OSError:  # An identical recording may have been stored meanwhile.
            if not self.has_analysis(recording):
                raise

    def _read_record(self, path: Path) -> dict[str, Any]:
        record: dict[str, Any] = json.loads((path / _RECORD_FILE).read_bytes())
        return record

    def _list_variants(self, recording: Recording) -> list[Path]:
        return sorted(self._get_path(recording).parent.glob("*"))

    def _get_path(self, recording: Recording) -> Path:
        """Return EXTRACTION/SCORING, each a hash of what that stage depends on."""
        if recording not in self._paths:
            options = recording.options.model_dump(mode="json", exclude_defaults=True)
            is_stress = isinstance(recording.options, StressOptions)
            names = RescoreOptions.model_fields if is_stress else ()
            scoring = {name: options.pop(name) for name in names if name in options}
            extraction = [self._identify_recording(recording), options]
            self._paths[recording] = self.directory / _hash_json(extraction) / _hash_json(scoring)
        return self._paths[recording]


def identify_local_recording(context: Context, recording: Recording) -> object:
    """Identify a recording by its files, its model and the software that would analyse it."""
    paths = list(recording.inputs.values())
    if model := getattr(recording.options, "model", None):
        with suppress(MienError):  # The shipped network, a service's model, or an invalid name.
            paths.append(locate_model(model, context))
    return [list(map(_identify_path, paths)), get_versions(), context.settings.detector]


@cache
def get_versions() -> dict[str, str]:
    """Return the versions of the packages that affect scores, and each network's SHA-256."""
    weights = sorted(files("mien.networks").joinpath("weights").iterdir(), key=lambda x: x.name)
    return {name: version(name) for name in _PACKAGES} | {
        path.name: hashlib.sha256(path.read_bytes()).hexdigest()
        for path in weights
        if path.name.endswith(".onnx")
    }


def _identify_path(path: Path) -> object:
    """Hashing a whole video would cost as much as reading it, so only its start is hashed."""
    try:
        if path.is_dir():
            return [_identify_path(entry) for entry in sorted(path.iterdir())]
        status = path.stat()
        with path.open("rb") as file:
            digest = hashlib.sha256(file.read(_SAMPLE_BYTES)).hexdigest()
    except OSError:  # The analysis reports an unreadable file with its cause.
        return str(path)
    return [path.name, status.st_size, status.st_mtime_ns, digest]


def _hash_json(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]
