"""`mien study`, and the manifest form of `mien stress`."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from mien.core.context import Context
from mien.stress.manifest import ManifestEntry
from mien.stress.schema import StressOptions
from mien.studies.pairs import PAIR_COLUMNS, format_pairs_csv, list_recording_paths, summarize_pair
from mien.studies.runner import open_local_store
from mien.studies.schema import StudyOptions, StudyResult
from mien.tasks import TASKS
from mien_service.cli.backends import Backend, create_backend
from mien_service.cli.execution import create_temporary_directory, open_context
from mien_service.cli.flags import JsonFlag, ServerFlag, add_option_flags
from mien_service.cli.messages import format_recording_error, replace_option_names
from mien_service.cli.outputs import OutputWriter, prepare_output
from mien_service.cli.terminal import print_error, print_table

_MAX_PRINTED_COUNT = 20


@add_option_flags(StudyOptions)
def analyze_study(
    manifest: Annotated[
        Path, typer.Argument(help="A CSV or XLSX manifest, or a directory of recordings.")
    ],
    output: Annotated[
        Path,
        typer.Option(
            metavar="DIRECTORY",
            file_okay=False,
            help="Write the study here. Recordings that it already holds are not analysed again.",
        ),
    ],
    options: StudyOptions,
    as_json: JsonFlag = False,
    server: ServerFlag = None,
) -> None:
    """Summarise each event of a study in a table, with time courses and group figures."""
    result = _write_study(create_backend(server), manifest, options, output)
    if as_json:
        typer.echo(result.model_dump_json(indent=1))
    else:
        _print_events(result)
        typer.echo(f"The table is {output / 'summary.csv'}, and the figures are beside it.")
    raise typer.Exit(int(any(record["error"] for record in result.summary)))


def analyze_pairs(
    backend: Backend,
    manifest: Path,
    entries: list[ManifestEntry],
    options: StressOptions,
    as_json: bool,
    csv_path: Path | None,
    output: Path | None,
) -> None:
    """Print a line for each pair of a stress manifest. With `output`, also write its study."""
    writer = OutputWriter([manifest, *list_recording_paths(entries)], is_batch=True)
    prepare_output(csv_path, writer.input_paths)
    records = []
    with create_temporary_directory() as directory:
        store = open_local_store(output or directory, Context())
        for entry in entries:
            name = entry.name
            with open_context(name) as context:
                record, analysis = summarize_pair(
                    entry, options, store, context, backend.analyze_recording
                )
            if analysis and (exporter := TASKS["stress"].exporter):
                writer.write_exports(exporter, Path(name), analysis)
                for warning in analysis.result["warnings"]:
                    print_error(f"{name}: warning: {replace_option_names(warning)}")
            if record["error"]:
                print_error(f"{name}: {format_recording_error(record['error'])}")
            records.append(record)
    if output:
        values = options.model_dump(exclude_unset=True, exclude={"annotate"})
        _write_study(backend, manifest, StudyOptions.parse(values), output)
    if csv_path:
        csv_path.write_bytes(format_pairs_csv(records).encode(errors="replace"))
    if as_json:
        typer.echo(json.dumps(records, indent=1))
    else:
        columns = [name for name in PAIR_COLUMNS if any(x[name] is not None for x in records)]
        print_table(columns, ([record[name] for name in columns] for record in records))
    raise typer.Exit(int(any(record["error"] for record in records)))


def _write_study(
    backend: Backend, manifest: Path, options: StudyOptions, output: Path
) -> StudyResult:
    with open_context(manifest.name) as context:
        context = replace(context, output_directory=output)
        result = backend.run_study(manifest, options, context)
    for warning in result.warnings[:_MAX_PRINTED_COUNT]:
        print_error(f"warning: {replace_option_names(warning)}")
    if len(result.warnings) > _MAX_PRINTED_COUNT:
        print_error(f"warning: study.json lists all {len(result.warnings)} warnings.")
    pairs = zip(result.lines, result.summary, strict=True)
    for error in dict.fromkeys(
        f"{x.file}: {format_recording_error(str(record['error']))}"
        for x, record in pairs
        if record["error"]
    ):
        print_error(error)
    return result


def _print_events(result: StudyResult) -> None:
    indices_by_event: dict[str, list[int]] = {}
    for index, line in enumerate(result.lines):
        indices_by_event.setdefault(line.event, []).append(index)
    records = [
        (
            event,
            len({result.lines[index].subject for index in indices}),
            len(indices),
            sum(bool(result.summary[index]["error"]) for index in indices),
            result.figures.get(event),
        )
        for event, indices in indices_by_event.items()
    ]
    title = f"The first {_MAX_PRINTED_COUNT} events" if len(records) > _MAX_PRINTED_COUNT else ""
    header = ("event", "subjects", "lines", "failed", "figure")
    print_table(header, records[:_MAX_PRINTED_COUNT], title)


def register_commands(app: typer.Typer) -> None:
    app.command("study")(analyze_study)
