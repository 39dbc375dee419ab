"""`mien models`. The local registry is shared with a service on the same data directory."""

import json
from pathlib import Path
from typing import Annotated

import typer

from mien.core.errors import MienError
from mien.emotion.dynamic.report import EmotionReport
from mien_service.cli.backends import create_backend
from mien_service.cli.flags import ConfusionPlotFlag, JsonFlag, ServerFlag
from mien_service.cli.outputs import prepare_plot
from mien_service.cli.reports import print_emotion_report, write_confusion_plot
from mien_service.cli.terminal import print_error, print_table

models_app = typer.Typer(
    help="List, describe, export, import and delete models.", no_args_is_help=True
)

ModelReference = Annotated[
    str, typer.Argument(help="NAME, or NAME@VERSION for an earlier version.")
]
OwnerFlag = Annotated[
    str | None, typer.Option(help="Use the models of this API key owner, not the shared ones.")
]


@models_app.command("list")
def list_models(as_json: JsonFlag = False, server: ServerFlag = None) -> None:
    """List the shared models, and every owner's."""
    models = create_backend(server).list_models()
    if as_json:
        entries = [{"owner": owner, **model.model_dump(mode="json")} for owner, model in models]
        typer.echo(json.dumps(entries))
        return
    records = (
        (x.name, x.kind, x.version, x.created.date(), owner, ", ".join(x.labels))
        for owner, x in models
    )
    print_table(("name", "kind", "version", "trained", "owner", "labels"), records)


@models_app.command("show")
def show_model(
    name: ModelReference,
    owner: OwnerFlag = None,
    as_json: JsonFlag = False,
    plot: ConfusionPlotFlag = None,
    server: ServerFlag = None,
) -> None:
    """Describe a model: its versions, its settings and its report."""
    prepare_plot(plot)
    model = create_backend(server, owner).describe_model(name)
    if model.kind != "emotion":
        if plot:
            raise MienError(
                "invalid_option", f"--plot is for emotion models; {name} is a {model.kind} model."
            )
        typer.echo(model.model_dump_json(indent=None if as_json else 1))
        return
    report = EmotionReport.model_validate(model.report)
    if as_json:
        typer.echo(model.model_dump_json())
    else:
        typer.echo(f"{model.name}@{model.version}; all versions: {', '.join(model.versions)}")
        print_emotion_report(report, as_json=False)
    write_confusion_plot(report, plot)


@models_app.command("export")
def export_model(
    name: ModelReference, file: Path, owner: OwnerFlag = None, server: ServerFlag = None
) -> None:
    """Save a model as a new file."""
    if file.exists():
        raise MienError("invalid_option", f"{file} exists. Name a new file.")
    create_backend(server, owner).export_model(name, file)


@models_app.command("import")
def import_model(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)],
    name: Annotated[str | None, typer.Option(help="By default the file's name.")] = None,
    owner: OwnerFlag = None,
    server: ServerFlag = None,
) -> None:
    """Validate a model file and store it. A name in use gets a new version."""
    model = create_backend(server, owner).import_model(file, name or file.stem)
    print_error(f"stored {model.name}@{model.version}")


@models_app.command("delete")
def delete_model(name: ModelReference, owner: OwnerFlag = None, server: ServerFlag = None) -> None:
    """Delete a model with all its versions, or one version."""
    create_backend(server, owner).delete_model(name)


def register_commands(app: typer.Typer) -> None:
    app.add_typer(models_app, name="models")
