"""The `mien` command. Numerical and server libraries are imported only when a command runs."""

import atexit
import gc
import os
import sys
from typing import Annotated

import typer
from pydantic import ValidationError

from mien.core.errors import MienError
from mien.core.schema import format_validation_error
from mien_service.cli.commands import emotion, live, models, serving, setup, stress, study, training
from mien_service.cli.messages import format_error
from mien_service.cli.terminal import print_error

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        typer.echo(version("mien"))
        raise typer.Exit


@app.callback()
def _declare_global_flags(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Read faces in video: expression scores, and stress timelines from RGB and thermal pairs."""


for module in (emotion, stress, study, live, serving, training, models, setup):
    module.register_commands(app)


def main() -> None:
    """Run the command. An expected error prints one line and exits with status 1."""
    # Mien's matrices are too small to benefit from BLAS threads, which would busy-wait.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # The interpreter's last collections would spend 0.1 s on the libraries' objects.
    atexit.register(gc.freeze)
    try:
        app()
    except MienError as error:
        print_error(format_error(error))
        sys.exit(1)
    except OSError as error:
        print_error(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        sys.exit(1)
    except ValidationError as error:
        if not error.title.endswith("Settings"):
            raise
        print_error(f"Invalid MIEN_* setting: {format_validation_error(error)}")
        sys.exit(1)
