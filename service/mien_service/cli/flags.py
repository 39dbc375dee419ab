"""Flags that several commands share, and flags generated from an options class."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, get_origin

import typer
from pydantic.fields import FieldInfo

from mien.core.schema import Options

Command = Callable[..., None]

JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON instead of the table.")]
ServerFlag = Annotated[
    str | None,
    typer.Option(metavar="URL", help="Run on this Mien service, with the key in MIEN_API_KEY."),
]
CsvFlag = Annotated[
    Path | None, typer.Option(help="Write the rows to this CSV file.", dir_okay=False)
]
TimelinePlotFlag = Annotated[
    Path | None, typer.Option(help="Draw the timeline as PNG or SVG.", dir_okay=False)
]
ConfusionPlotFlag = Annotated[
    Path | None, typer.Option(help="Draw the confusion matrices as PNG or SVG.", dir_okay=False)
]
ElanFlag = Annotated[
    Path | None, typer.Option(help="Write the annotations for ELAN, as EAF.", dir_okay=False)
]
VttFlag = Annotated[Path | None, typer.Option(help="Write the segments as WebVTT.", dir_okay=False)]


def add_option_flags(options_type: type[Options]) -> Callable[[Command], Command]:
    """Replace a command's `options` parameter with one flag per field of `options_type`."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run_command(**arguments: Any) -> None:
            flags = {name: arguments.pop(name) for name in options_type.model_fields}
            values = {name: x for name, x in flags.items() if x not in (None, False, [])}
            command(options=options_type.parse(values), **arguments)

        declared = inspect.signature(command).parameters
        parameters = [parameter for name, parameter in declared.items() if name != "options"]
        parameters += [_create_flag(*item) for item in options_type.model_fields.items()]
        run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run_command.__annotations__ = {p.name: p.annotation for p in parameters}
        return run_command

    return decorate


def _create_flag(name: str, field: FieldInfo) -> inspect.Parameter:
    """Declare a string-valued flag, so that pydantic parses it exactly like a form field."""
    value_type: Any = list[str] | None if get_origin(field.annotation) is list else str | None
    is_boolean = field.annotation is bool
    option = typer.Option(
        f"--{name.replace('_', '-')}",
        help=" ".join((field.description or "").split()),
        metavar=None if is_boolean else "VALUE",
        rich_help_panel="Analysis",
    )
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=False if is_boolean else None,
        annotation=Annotated[bool if is_boolean else value_type, option],
    )
