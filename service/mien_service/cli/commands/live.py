"""`mien live`."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mien.core.errors import MienError
from mien.core.settings import LibrarySettings
from mien.io.sources import name_inputs_in_errors
from mien_service.cli.backends.live import open_frame_session
from mien_service.cli.flags import ServerFlag, add_option_flags
from mien_service.live_protocol import LiveRow, SessionOptions

if TYPE_CHECKING:
    from mien.io.video import Frame


@add_option_flags(SessionOptions)
def analyze_live_source(
    source: Annotated[
        str,
        typer.Argument(
            help="A camera's number or device, an RTSP or HTTP stream, or a video file."
        ),
    ],
    options: SessionOptions,
    server: ServerFlag = None,
    keep: Annotated[
        bool, typer.Option("--keep", help="With --server, store the rows as a job.")
    ] = False,
) -> None:
    """Score a camera's frames as they arrive, and print JSON lines until Ctrl-C."""
    next_index = skipped_total = 0
    with (
        open_frame_session(server, options, keep) as session,
        _stop_on_signals() as stop_event,
    ):
        try:
            for frame in _iter_frames(source, stop_event):
                skipped_count, next_index = frame.index - next_index, frame.index + 1
                skipped_total += skipped_count
                row = session.process_frame(frame)
                message = LiveRow(
                    frame=frame.index, time=row.time, faces=row.faces, skipped=skipped_count
                )
                typer.echo(message.model_dump_json())
        except MienError as error:
            if not next_index or error.code != "source_unavailable":
                raise
            source_error: MienError | None = error
        else:
            source_error = None
        summary = session.finish().model_copy(update={"skipped": skipped_total})
        typer.echo(summary.model_dump_json())
    if source_error:
        raise source_error


def _iter_frames(source: str, stop_event: threading.Event) -> Iterator[Frame]:
    from mien.io.video import VideoReader
    from mien.io.video.live import LiveReader, is_live_source

    if is_live_source(source):
        yield from LiveReader(source, LibrarySettings()).iter_frames(stop_event)
        return
    with (
        name_inputs_in_errors({"video": source}),
        VideoReader(Path(source), LibrarySettings()) as video,
    ):
        for frame in video.iter_frames():
            if stop_event.is_set():
                return
            yield frame


@contextmanager
def _stop_on_signals() -> Iterator[threading.Event]:
    """Let the first SIGINT or SIGTERM end the session between frames. A second one aborts."""
    stop_event = threading.Event()
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def request_stop(*_: object) -> None:
        stop_event.set()
        for number, handler in handlers.items():
            signal.signal(number, handler)

    for number in handlers:
        signal.signal(number, request_stop)
    try:
        yield stop_event
    finally:
        request_stop()


def register_commands(app: typer.Typer) -> None:
    app.command("live")(analyze_live_source)
