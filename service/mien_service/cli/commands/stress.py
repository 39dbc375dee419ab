"""`mien stress`, for one pair of recordings or for a study's manifest."""

from pathlib import Path
from typing import Annotated

import typer

from mien.core.errors import MienError
from mien.exports import Json
from mien.io.manifest import MANIFEST_SUFFIXES
from mien.stress.manifest import ManifestEntry, read_entries
from mien.stress.schema import StressOptions
from mien.tasks import TASKS
from mien_service.cli.backends import create_backend
from mien_service.cli.commands.study import analyze_pairs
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
from mien_service.cli.outputs import OutputWriter, print_analysis_json
from mien_service.cli.terminal import print_table

_MANIFEST_SUFFIXES = (*MANIFEST_SUFFIXES, ".txt")


@add_option_flags(StressOptions)
def analyze_recordings(
    rgb: Annotated[
        Path,
        typer.Argument(help="The RGB video; or alone, a thermal recording or a study's manifest."),
    ],
    options: StressOptions,
    thermal: Annotated[Path | None, typer.Argument(help="The thermal recording.")] = None,
    as_json: JsonFlag = False,
    csv: CsvFlag = None,
    plot: TimelinePlotFlag = None,
    vtt: VttFlag = None,
    elan: ElanFlag = None,
    output: Annotated[
        Path | None,
        typer.Option(
            metavar="DIRECTORY",
            file_okay=False,
            help="With a manifest, also write the files of `mien study` here, and resume.",
        ),
    ] = None,
    server: ServerFlag = None,
) -> None:
    """Compute a stress timeline from a thermal recording of one person, and an RGB video."""
    backend = create_backend(server)
    if thermal is None and (entries := _read_entries(rgb)):
        if elan:
            raise MienError("invalid_option", "--elan takes one pair. For a study, use --output.")
        if plot or vtt:
            raise MienError("invalid_option", "--plot and --vtt take one pair, not a study.")
        analyze_pairs(backend, rgb, entries, options, as_json, csv, output)
        return
    if output:
        raise MienError("invalid_option", "--output takes a manifest, not one pair.")
    inputs = {"rgb": rgb, "thermal": thermal} if thermal else {"thermal": rgb}
    writer = OutputWriter([*inputs.values()], csv, plot, vtt, elan_path=elan)
    with create_temporary_directory() as directory:
        analysis = analyze_and_export(backend, TASKS["stress"], writer, inputs, options, directory)
        if as_json:
            print_analysis_json(rgb, analysis)
        else:
            _print_result(analysis.result)


def _read_entries(path: Path) -> list[ManifestEntry] | None:
    """Return the entries of the manifest at `path`, or None if it is a recording."""
    try:
        return read_entries(path)
    except MienError as error:
        is_directory_manifest = path.is_dir() and error.code != "no_manifest"
        if is_directory_manifest or path.suffix.lower() in _MANIFEST_SUFFIXES:
            raise
        return None


def _print_result(result: Json) -> None:
    fraction = result["stressed_fraction"]
    record = [result["label"], result["method"], None if fraction is None else f"{fraction:.0%}"]
    record += [result["thermal_unit"], result["frames_scored"], result["frames_dropped"]]
    print_table(("label", "method", "stressed", "thermal_unit", "scored", "dropped"), [record])
    if result["episodes"]:
        columns = ("start", "end", "peak")
        episodes = ([f"{episode[name]:.2f}" for name in columns] for episode in result["episodes"])
        print_table(columns, episodes, "Episodes")
    for rate in ("pulse", "breathing"):
        if reported := [window["bpm"] for window in result.get(rate, ()) if window["bpm"]]:
            rest = f", {result[f'rest_{rate}']:.0f} at rest" if result[f"rest_{rate}"] else ""
            typer.echo(
                f"{rate.capitalize()}: {min(reported):.0f} to {max(reported):.0f} a minute{rest}."
            )
    typer.echo("\n".join(filter(None, [result["reason"], result["method_note"]])))


def register_commands(app: typer.Typer) -> None:
    app.command("stress")(analyze_recordings)
