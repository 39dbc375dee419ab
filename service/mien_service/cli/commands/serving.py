"""`mien serve`, `mien api` and `mien worker`."""

import os
import socket
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from mien_worker.settings import Settings

HostFlag = Annotated[
    str, typer.Option(help="The address to listen on. A non-loopback address needs an API key.")
]
PortFlag = Annotated[int, typer.Option(min=0, max=65535, help="The port; 0 picks a free one.")]
DataDirFlag = Annotated[
    Path | None, typer.Option(help="The directory that stores jobs and trained models.")
]
WorkersFlag = Annotated[
    int | None, typer.Option(min=1, help="The number of concurrent jobs. By default one per core.")
]


def serve_all(
    host: HostFlag = "127.0.0.1",
    port: PortFlag = 8000,
    data_dir: DataDirFlag = None,
    workers: WorkersFlag = None,
) -> None:
    """Run the whole service: the API, the workers and a private Redis."""
    from mien_service.server import supervisor
    from mien_service.server.keys import load_keys
    from mien_service.server.listener import bind_listener, get_local_url

    settings = _load_settings(data_dir=data_dir, workers=workers)
    with bind_listener(host, port) as listener:
        _, generated_key = load_keys(settings, listener.getsockname()[0])
        _print_generated_key(generated_key)
        ready_message = f"Mien is ready at {get_local_url(listener)} (Ctrl-C stops it)"
        supervisor.serve(settings, listener, on_ready=lambda: typer.echo(ready_message))


def serve_api(
    host: HostFlag = "127.0.0.1",
    port: PortFlag = 8000,
    data_dir: DataDirFlag = None,
    socket_fd: Annotated[int | None, typer.Option("--socket", hidden=True)] = None,
) -> None:
    """Run only the API. It needs MIEN_REDIS_URL, and the same media store as the workers."""
    from mien_service.server.keys import load_keys
    from mien_service.server.listener import bind_listener, get_local_url, run_api

    settings = _load_settings(data_dir=data_dir)
    settings.require_redis_url()
    listener = bind_listener(host, port) if socket_fd is None else socket.socket(fileno=socket_fd)
    keys, generated_key = load_keys(settings, listener.getsockname()[0])
    if socket_fd is None:
        typer.echo(f"Mien's API is at {get_local_url(listener)}")
        _print_generated_key(generated_key)
    run_api(settings, keys, listener)


def start_worker(data_dir: DataDirFlag = None, workers: WorkersFlag = None) -> None:
    """Run only a worker. It needs MIEN_REDIS_URL, and the same media store as the API."""
    from mien_worker.runtime.main import run_worker

    run_worker(_load_settings(data_dir=data_dir, workers=workers))


def _load_settings(**flags: object) -> Settings:
    from mien_worker.settings import Settings

    os.umask(0o077)  # Every file that the service writes holds personal data.
    overrides = {name: value for name, value in flags.items() if value is not None}
    return Settings().model_copy(update=overrides)


def _print_generated_key(generated_key: str | None) -> None:
    if generated_key:
        typer.echo(f"API key: {generated_key}")
        typer.echo("Send it as `Authorization: Bearer KEY`. MIEN_API_KEYS sets keys of your own.")


def register_commands(app: typer.Typer) -> None:
    for name, command in (("serve", serve_all), ("api", serve_api), ("worker", start_worker)):
        app.command(name, rich_help_panel="Service")(command)
