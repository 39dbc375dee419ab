"""The stress pipeline: extract features, fit a method, and score each frame.

A span late in a recording can change the first frame's score, so no row is emitted until both
streams have been read.
"""

import shutil
import tempfile
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import Any

from mien.core.context import Context
from mien.core.errors import MienError
from mien.core.parallel import scale_progress
from mien.core.spans import parse_spans
from mien.io.sources import Source, get_source_name, materialize_source, name_inputs_in_errors
from mien.registry.store import locate_model
from mien.stress.annotation import write_annotated_video
from mien.stress.extraction.extractor import extract_pair
from mien.stress.methods.model import StressModel, load_model
from mien.stress.pairing import AlignedPair
from mien.stress.schema import (
    ANNOTATED_FILE,
    FEATURES_FILE,
    RescoreOptions,
    StressAnalysis,
    StressOptions,
    StressResult,
    StressRow,
)
from mien.stress.timeline import Timeline
from mien.stress.verdict import evaluate_pair


def analyze_stress(
    rgb: Source | None = None,
    thermal: Source | None = None,
    *,
    outputs: str | PathLike[str] | None = None,
    **options: Any,
) -> StressAnalysis:
    """Compute a stress timeline from a thermal recording of one person, and an RGB video if any.

    Parameters
    ----------
    rgb
        The RGB video, in any form that `analyze_emotion` accepts.
        Without it there is no pulse, and rows are thermal frames.
    thermal
        The thermal recording, in any form that `read_thermal` accepts.
    outputs
        A directory for the feature file and, with `annotate=True`, annotated.mp4.
    **options
        The fields of `StressOptions`. Spans are in seconds on the RGB clock.

    Returns
    -------
    StressAnalysis
        The result, with one row for each RGB frame in `frames`. An inconclusive recording has
        `label=None` and a `reason`.

    Raises
    ------
    MienError
        If a file or an option is invalid.
    """
    if thermal is None:
        raise MienError(
            "invalid_option",
            f"thermal: a recording is required. To analyse one alone, pass thermal={rgb!r}.",
        )
    rows: list[StressRow] = []
    context = Context(
        emit_row=rows.append, output_directory=None if outputs is None else Path(outputs)
    )
    parsed_options = StressOptions.parse(options)
    names = {"RGB video": get_source_name(rgb), "thermal recording": get_source_name(thermal)}
    with name_inputs_in_errors(names), ExitStack() as stack:
        rgb_path = (
            None if rgb is None else stack.enter_context(materialize_source(rgb, "RGB video"))
        )
        thermal_path = stack.enter_context(materialize_source(thermal, "thermal recording"))
        result = run_stress(rgb_path, thermal_path, parsed_options, context)
    return StressAnalysis(**dict(result), frames=rows).set_source(thermal if rgb is None else rgb)


def run_stress(
    rgb: Path | None,
    thermal: Path,
    options: StressOptions,
    context: Context,
    colour_bar: Path | None = None,
) -> StressResult:
    """Run `analyze_stress` with rows, progress and output files passed through `context`.

    `colour_bar` is an image of the thermal recording's palette.
    """
    if options.annotate and context.output_directory is None:
        raise MienError("invalid_option", "annotate: give outputs, the directory to write it in.")
    model = _load_selected_model(options, context)
    extraction_end, scoring_end = (0.35, 0.4) if options.annotate else (0.93, 1)
    with tempfile.TemporaryDirectory(prefix="mien-") as temporary_directory:
        output_directory = context.output_directory or Path(temporary_directory)
        output_directory.mkdir(parents=True, exist_ok=True)
        features_path = output_directory / FEATURES_FILE
        recording, reference = extract_pair(
            rgb,
            thermal,
            features_path,
            options,
            scale_progress(context, 0, extraction_end),
            colour_bar,
            model.check_unit if model else None,
        )
        scoring_context = scale_progress(context, extraction_end, scoring_end)
        timeline = _score_features(features_path, options, model, scoring_context)
    if options.annotate:
        annotation_context = scale_progress(context, scoring_end, 1)
        video_path = output_directory / ANNOTATED_FILE
        write_annotated_video(
            video_path, rgb, recording, reference, timeline, options, annotation_context
        )
    return timeline.build_result()


def rescore_stress(features: Path, options: RescoreOptions, context: Context) -> StressResult:
    """Score the file `features` with other options, and copy it to `context.output_directory`.

    Raises `MienError`: `invalid_features` for a damaged file, `newer_format` for one from a later
    release, or an error about `options`.
    """
    model = _load_selected_model(options, context)
    result = _score_features(features, options, model, context).build_result()
    if (
        context.output_directory
        and features.resolve() != (context.output_directory / FEATURES_FILE).resolve()
    ):
        context.output_directory.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(features, context.output_directory / FEATURES_FILE)
    return result


def _load_selected_model(options: RescoreOptions, context: Context) -> StressModel | None:
    if not options.model:
        return None
    model = load_model(locate_model(options.model, context))
    model.check_baseline(parse_spans(options.baseline))
    return model


def _score_features(
    features_path: Path, options: RescoreOptions, model: StressModel | None, context: Context
) -> Timeline:
    pair = AlignedPair(features_path, paper=bool(model and model.settings.paper))
    if model:
        model.check_unit(pair.metadata.thermal_unit)
    timeline = Timeline(evaluate_pair(pair, options, model), options)
    for row in timeline.iter_rows():
        context.emit_row(row)
        if row.frame % 1000 == 0:
            context.report_progress(row.frame / len(pair.drop_codes))
    return timeline
