"""A study on the service: one child job per recording, and the report once all have ended."""

import shutil
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic_core import from_json

from mien.core.context import Context
from mien.core.errors import MienError
from mien.core.schema import Options
from mien.io.urls import URL_INPUT_SUFFIX, redact_url
from mien.stress.schema import FEATURES_FILE
from mien.studies.catalog import Catalog
from mien.studies.manifest import Recording, StudyPlan
from mien.studies.runner import ANALYSES_DIRECTORY, analyze_recordings, check_split
from mien.studies.schema import ANALYSES_ARCHIVE, STUDY_ARCHIVE, StudyOptions, StudyResult
from mien.studies.store import AnalysisStore
from mien.studies.urls import index_urls, write_manifest
from mien.tasks.children import ChildOutcome, ChildRequest, JobInputs, Plan, Splitter
from mien.tasks.study_inputs import StudyInputs

SOURCE_INPUT = "source"
"""The input of a redefined study: the `ANALYSES_ARCHIVE` of the study that it derives from."""

# The members of `ANALYSES_ARCHIVE`, beside the analyses.
_CATALOG_FILE, _MANIFEST_FILE, _MODEL_FILE = "catalog.json", "manifest", "model"
_COMPRESSED_SUFFIXES = (".parquet", ".png")


def plan_recordings(inputs: JobInputs, options: StudyOptions, context: Context) -> Plan | None:
    """Return one child per recording, or None for a redefined study, which analyses nothing."""
    if SOURCE_INPUT in inputs:
        return None
    with TemporaryDirectory() as directory:
        uploads = StudyInputs(inputs, context, Path(directory))
        plan = _plan_study(uploads.catalog, uploads.manifest, options)
        urls = index_urls(line.row for line in plan.lines)
        children = []
        for recording in plan.recordings:
            input_names, filenames = {}, {}
            for name, path in recording.inputs.items():
                if url := urls.get(path):  # The child downloads it, so a failure is confined.
                    input_names[name + URL_INPUT_SUFFIX] = uploads.provide_url(url)
                else:
                    input_names[name] = uploads.provide_input(path)
                filenames[name] = redact_url(url) if url else path.as_posix()
            child_options = recording.options.model_dump(mode="json", exclude_unset=True)
            children.append(ChildRequest(plan.kind, child_options, input_names, filenames))
        return Plan(children)


def combine_recordings(
    state: bytes,
    children: Sequence[ChildOutcome],
    inputs: JobInputs,
    options: StudyOptions,
    context: Context,
) -> StudyResult:
    """Copy the children's rows, so that the study can be redefined, and write its report."""
    with TemporaryDirectory() as name:
        uploads = StudyInputs(inputs, context, Path(name))
        plan = _plan_study(uploads.catalog, uploads.manifest, options)
        directory = Path(name, "source")
        store = _open_store(directory)
        (directory / _CATALOG_FILE).write_text(uploads.catalog.model_dump_json(), "utf-8")
        for target, source in {
            _MANIFEST_FILE: uploads.manifest,
            _MODEL_FILE: context.model_file,
        }.items():
            if source:
                shutil.copyfile(source, directory / target)
        for recording, child in zip(plan.recordings, children, strict=True):
            if child.error:
                error = MienError(child.error.code, child.error.detail)
                store.save_error(recording, error, child.id)
            else:
                store.save_analysis(recording, partial(_copy_analysis, child), context, child.id)
        return _write_outputs(plan, options, store, directory, context)


def redefine_study(
    inputs: Mapping[str, Path], options: StudyOptions, context: Context
) -> StudyResult:
    """Summarise the analyses of an earlier study, with another manifest or other options."""
    with TemporaryDirectory() as name:
        directory = Path(name)
        with zipfile.ZipFile(inputs[SOURCE_INPUT]) as archive:
            for member in archive.infolist():
                archive.extract(member, directory)
                context.report_progress(0)
        manifest, model = directory / _MANIFEST_FILE, directory / _MODEL_FILE
        if "manifest" in inputs:
            shutil.copyfile(inputs["manifest"], manifest)
        catalog = Catalog.model_validate_json((directory / _CATALOG_FILE).read_bytes())
        plan = _plan_study(catalog, manifest if manifest.exists() else None, options)
        store = _open_store(directory)
        context = replace(context, model_file=model if model.exists() else None)
        return _write_outputs(plan, options, store, directory, context)


STUDY_SPLITTER = Splitter(
    plan=plan_recordings, combine=combine_recordings, has_independent_children=True
)


def _plan_study(catalog: Catalog, manifest: Path | None, options: StudyOptions) -> StudyPlan:
    plan = catalog.plan_study(manifest, options.get_analysis_options())
    check_split(plan, options)
    return plan


def _open_store(directory: Path) -> AnalysisStore:
    def identify_recording(recording: Recording) -> object:
        return {name: path.as_posix() for name, path in recording.inputs.items()}

    return AnalysisStore(directory / ANALYSES_DIRECTORY, identify_recording)


def _copy_analysis(child: ChildOutcome, context: Context) -> object:
    assert context.output_directory
    for index, line in enumerate(child.iter_row_lines()):
        context.emit_row(from_json(line))
        if index % 1000 == 0:
            context.report_progress(0)
    if FEATURES_FILE in child.outputs:
        shutil.copyfile(child.outputs[FEATURES_FILE], context.output_directory / FEATURES_FILE)
    return from_json(child.read_result())


def _refuse_analysis(inputs: Mapping[str, Path], options: Options, context: Context) -> object:
    raise MienError(
        "not_analysed",
        "The original study has no analysis of this recording with these options. Its upload has "
        "been deleted, so submit it in a new study.",
    )


def _write_outputs(
    plan: StudyPlan, options: StudyOptions, store: AnalysisStore, source: Path, context: Context
) -> StudyResult:
    from mien.studies.report import ReportWriter

    assert context.output_directory
    analyze_recordings(plan.recordings, store, context, _refuse_analysis)
    with TemporaryDirectory() as name:
        result = ReportWriter(plan, options, store, Path(name)).write_report(context)
        _pack_directory(Path(name), context.output_directory / STUDY_ARCHIVE, context)
    rows = [line.row for line in plan.lines]
    if any(row.urls for row in rows):  # The archive outlives the job's inputs.
        write_manifest(rows, source / _MANIFEST_FILE, redact=True)
    _pack_directory(source, context.output_directory / ANALYSES_ARCHIVE, context)
    return result


def _pack_directory(directory: Path, target: Path, context: Context) -> None:
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for path in sorted(filter(Path.is_file, directory.rglob("*"))):
            method = zipfile.ZIP_STORED if path.suffix in _COMPRESSED_SUFFIXES else None
            archive.write(path, path.relative_to(directory), method)
            context.report_progress(1)
