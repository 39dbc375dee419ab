"""`mien emotion`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from mien.core.errors import MienError
from mien.emotion.schema import EmotionOptions
from mien.exports import Json, format_csv
from mien.exports.openface import OPENFACE_CHANNELS
from mien.tasks import TASKS
from mien_service.cli.backends import create_backend
from mien_service.cli.execution import analyze_and_export, create_temporary_directory
from mien_service.cli.flags import (
    CsvFlag,
    ElanFlag,
    JsonFlag,
    ServerFlag,
    TimelinePlotFlag,
    VttFlag,
    add_option_flags,
)
from mien_service.cli.messages import format_error
from mien_service.cli.outputs import OutputWriter, prepare_output, print_analysis_json
from mien_service.cli.terminal import print_error, print_table

_SUMMARY_COLUMNS = (
    "file", "label", "score", "uncertain", "faces", "frames", "with_face", "seconds", "error",
)  # fmt: skip


@add_option_flags(EmotionOptions)
def analyze_videos(
    videos: Annotated[
        list[Path],
        typer.Argument(help="Videos, images or directories of them; with --fps, also of frames."),
    ],
    options: EmotionOptions,
    as_json: JsonFlag = False,
    csv: CsvFlag = None,
    plot: TimelinePlotFlag = None,
    vtt: VttFlag = None,
    elan: ElanFlag = None,
    openface: Annotated[
        Path | None,
        typer.Option(
            help="Write the rows as OpenFace does, with action units and gaze.", dir_okay=False
        ),
    ] = None,
    summary: Annotated[
        Path | None, typer.Option(help="Write the summary table as CSV.", dir_okay=False)
    ] = None,
    server: ServerFlag = None,
) -> None:
    """Label the expression of every face in every frame."""
    backend = create_backend(server)
    if openface:
        channels = [*options.channels, *OPENFACE_CHANNELS]
        options = EmotionOptions.parse(
            options.model_dump(exclude_unset=True) | {"channels": channels}
        )
    paths = [path for video in videos for path in _expand_input(video, options)]
    is_batch = len(videos) > 1 or paths != videos
    writer = OutputWriter(paths, csv, plot, vtt, is_batch, elan, openface)
    prepare_output(summary, paths)
    records = []
    for index, path in enumerate(paths):
        if as_json and is_batch:
            typer.echo("," if index else "[", nl=False)
        try:
            with create_temporary_directory() as directory:
                analysis = analyze_and_export(
                    backend, TASKS["emotion"], writer, {"video": path}, options, directory
                )
                if as_json:
                    print_analysis_json(path, analysis)
            records.append(_summarize_result(path, analysis.result))
        except MienError as error:
            message = format_error(error)
            print_error(f"{path}: {message}")
            if not is_batch:
                raise typer.Exit(1) from None
            records.append([str(path), *[None] * (len(_SUMMARY_COLUMNS) - 2), message])
            if as_json:
                problem = {"code": error.code, "detail": message}
                typer.echo(json.dumps({"file": str(path), "error": problem}))
    has_errors = any(record[-1] for record in records)
    if summary:
        summary.write_bytes(format_csv([_SUMMARY_COLUMNS, *records]).encode(errors="replace"))
    if not as_json:
        visible = slice(None if has_errors else -1)
        print_table(_SUMMARY_COLUMNS[visible], (record[visible] for record in records))
    elif is_batch:
        typer.echo("]")
    raise typer.Exit(int(has_errors))


def _expand_input(path: Path, options: EmotionOptions) -> list[Path]:
    """Return the recordings in a directory, and print the files that are skipped."""
    if not path.is_dir():
        return [path]
    from mien.io.video.suffixes import scan_directory

    recordings, skipped_paths = scan_directory(path, groups_frames=options.fps is not None)
    for skipped in skipped_paths:
        is_zip = skipped.suffix.lower() == ".zip"
        reason = "a zip of frames needs --fps" if is_zip else "not a video or image by its suffix"
        print_error(f"skipped {skipped}: {reason}")
    if not recordings:
        raise MienError(
            "no_input",
            f"The directory {path} contains no video or image. To read a file with another "
            "suffix, name the file itself.",
        )
    return recordings


def _summarize_result(path: Path, result: Json) -> list[Any]:
    label = result["label"]
    # A server of release 0.1 sends no `mean_scores`.
    scores = result.get("mean_scores") or result["scores"]
    prediction = [label, scores[label], result["uncertain"]] if label else [None] * 3
    counts = [len(result["faces"]), result["frames_scored"], result["frames_with_face"]]
    return [str(path), *prediction, *counts, round(result["duration"], 2), None]


def register_commands(app: typer.Typer) -> None:
    app.command("emotion")(analyze_videos)
