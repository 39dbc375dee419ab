"""Terminal output: progress bars, tables and messages."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import typer

_PIPE_WIDTH = 1000


@contextmanager
def show_progress(description: str) -> Iterator[Callable[[float], None]]:
    """Show a progress bar if standard error is a terminal. Yields a callback for the fraction."""
    if not sys.stderr.isatty():
        yield lambda fraction: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task_id = bar.add_task(escape(sanitize_text(description)), total=1)
        yield lambda fraction: bar.update(task_id, completed=fraction)


def print_table(
    header: Sequence[str], records: Iterable[Sequence[object]], title: str = ""
) -> None:
    """Print cells as plain text, and None as a dash. Piped output is not wrapped."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = (Column(Text(sanitize_text(name)), overflow="fold") for name in header)
    table = Table(*columns, title=Text(title), box=box.SIMPLE_HEAD, title_justify="left")
    for record in records:
        table.add_row(*(Text("-" if cell is None else sanitize_text(str(cell))) for cell in record))
    Console(width=None if sys.stdout.isatty() else _PIPE_WIDTH).print(table)


def print_error(message: str) -> None:
    """Print an error, warning or notice to standard error."""
    typer.echo(f"mien: {sanitize_text(message)}", err=True)


def sanitize_text(text: str) -> str:
    """Replace control characters other than newline, which a terminal would interpret."""
    return "".join(char if char.isprintable() or char == "\n" else "?" for char in text)
