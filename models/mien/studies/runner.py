"""Running a study: analyse the recordings that are not yet stored, then write the report."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mien.core.context import Context
from mien.core.errors import MienError
from mien.core.parallel import map_in_threads, scale_progress
from mien.core.schema import Options
from mien.emotion.schema import EmotionOptions
from mien.io.manifest import ManifestRow
from mien.io.spelling import unify_spellings
from mien.stress.schema import RescoreOptions, StressOptions
from mien.studies.manifest import (
    PathResolver,
    Recording,
    StudyPlan,
    find_study_manifest,
    list_directory_rows,
    plan_study,
    read_study_rows,
)
from mien.studies.schema import StudyOptions, StudyResult, check_group_count, find_name
from mien.studies.store import AnalysisStore, identify_local_recording
from mien.studies.study import Study

type Analyzer = Callable[[Mapping[str, Path], Options, Context], object]
"""Analyses one recording, given the inputs and the options of the emotion or the stress task."""

ANALYSES_DIRECTORY = "analyses"
_TABLE_FILES = ("summary.csv", "frames.csv", "timecourse.csv", "dictionary.csv")
ANALYSIS_PROGRESS_FRACTION = 0.95


def analyze_study(
    manifest: str | PathLike[str], output: str | PathLike[str] | None = None, **options: Any
) -> Study:
    """Analyse the recordings of a study, and summarise each of its events.

    Parameters
    ----------
    manifest
        A CSV or XLSX manifest, a directory that has one, or a directory of videos.
    output
        The directory for the study's files. Recordings that it already holds an analysis of are
        not analysed again. By default a temporary directory that lives as long as the result.
    **options
        The fields of `StudyOptions`: `bin_seconds`, `min_quality`, `split_by`, and the options of
        `analyze_emotion` or `analyze_stress`.

    Returns
    -------
    Study
        A line whose recording cannot be analysed has the cause under `error`.

    Raises
    ------
    MienError
        If the manifest as a whole or an option cannot be used.
    """
    parsed = StudyOptions.parse(options)
    temporary = TemporaryDirectory(prefix="mien-") if output is None else None
    directory = Path(temporary.name if temporary else output or ".")
    context = Context(output_directory=directory, thread_count=os.process_cpu_count() or 1)
    result = run_study(Path(manifest), parsed, context)
    return Study.from_result(result, temporary or directory)


def analyze_locally(inputs: Mapping[str, Path], options: Options, context: Context) -> object:
    if isinstance(options, EmotionOptions):
        from mien.emotion.pipeline import run_emotion

        return run_emotion(inputs["video"], options, context)
    from mien.stress.pipeline import run_stress

    assert isinstance(options, StressOptions)
    rgb, thermal, colour_bar = inputs.get("rgb"), inputs["thermal"], inputs.get("colour_bar")
    return run_stress(rgb, thermal, options, context, colour_bar)


def run_study(
    source: Path, options: StudyOptions, context: Context, analyze: Analyzer = analyze_locally
) -> StudyResult:
    """As `analyze_study`, with the files written to `context.output_directory`."""
    plan, store = open_study(source, options, context)
    analysis_context = scale_progress(context, 0, ANALYSIS_PROGRESS_FRACTION)
    analyze_recordings(plan.recordings, store, analysis_context, analyze)
    return write_report(plan, options, store, context)


def open_study(
    source: Path,
    options: StudyOptions,
    context: Context,
    resolve_path: PathResolver = ManifestRow.resolve_path,
) -> tuple[StudyPlan, AnalysisStore]:
    """Return the plan of the manifest or directory `source`, and the output directory's store."""
    assert context.output_directory
    manifest = find_study_manifest(source)
    _check_output_directory(source, manifest, context.output_directory)
    kind, rows = read_study_rows(manifest) if manifest else ("emotion", list_directory_rows(source))
    plan = plan_study(kind, rows, options.get_analysis_options(), resolve_path)
    check_split(plan, options)
    return plan, open_local_store(context.output_directory, context)


def write_report(
    plan: StudyPlan, options: StudyOptions, store: AnalysisStore, context: Context
) -> StudyResult:
    """Write the study's files to `context.output_directory`, once `store` has its analyses."""
    from mien.studies.report import ReportWriter

    assert context.output_directory
    writer = ReportWriter(plan, options, store, context.output_directory)
    return writer.write_report(scale_progress(context, ANALYSIS_PROGRESS_FRACTION, 1))


def open_local_store(output_directory: Path, context: Context) -> AnalysisStore:
    store = AnalysisStore(
        output_directory / ANALYSES_DIRECTORY, partial(identify_local_recording, context)
    )
    store.delete_partial_analyses()
    return store


def check_split(plan: StudyPlan, options: StudyOptions) -> None:
    """Raise `MienError` (`invalid_option`) for an unusable `split_by`, before any analysis."""
    if options.split_by:
        column = find_name("split_by", options.split_by, plan.columns)
        values = unify_spellings(line.row.original_cells[column] for line in plan.lines)
        check_group_count(column, len(set(values)))


def analyze_recordings(
    recordings: Sequence[Recording], store: AnalysisStore, context: Context, analyze: Analyzer
) -> None:
    """Add the `recordings` that `store` lacks, in parallel. A `MienError` fails only their lines.

    A stress recording whose features are stored is rescored, and `analyze` is not called.
    """

    def add_recording(recording: Recording, recording_context: Context) -> None:
        run = partial(analyze, recording.inputs, recording.options)
        if features := store.find_features(recording):
            run = partial(_rescore_features, features, recording.options)
        try:
            store.save_analysis(recording, run, recording_context)
        except MienError as error:
            recording.fail_lines(error)

    pending = [recording for recording in recordings if not store.has_analysis(recording)]
    if len(pending) == 1:  # A single recording uses all threads itself.
        add_recording(pending[0], context)
    elif pending:
        map_in_threads(add_recording, pending, context)


def _rescore_features(features: Path, options: Options, context: Context) -> object:
    from mien.stress.pipeline import rescore_stress

    values = options.model_dump(include=set(RescoreOptions.model_fields))
    # Without an output directory the features are not copied.
    context = replace(context, output_directory=None)
    return rescore_stress(features, RescoreOptions.parse(values), context)


def _check_output_directory(source: Path, manifest: Path | None, directory: Path) -> None:
    if source.resolve() == directory.resolve():
        raise MienError(
            "invalid_option", f"output: {directory} is the study's input. Use a subdirectory."
        )
    if manifest and manifest.resolve() in [(directory / x).resolve() for x in _TABLE_FILES]:
        raise MienError("invalid_option", f"output: the manifest {manifest} would be overwritten.")
