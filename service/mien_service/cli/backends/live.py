"""Where `mien live` scores its frames: in its own process, or in a session on a service."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from mien.core.errors import MienError
from mien.emotion.schema import EmotionRow
from mien_service.live_protocol import LiveSummary, SessionOptions

if TYPE_CHECKING:
    from mien.emotion.session import EmotionSession
    from mien.io.video import Frame


class FrameSession(NamedTuple):
    process_frame: Callable[[Frame], EmotionRow]
    finish: Callable[[], LiveSummary]


@contextmanager
def open_frame_session(
    server: str | None, options: SessionOptions, keep: bool
) -> Iterator[FrameSession]:
    """Yield a session on `server`, or a local one if that is None."""
    if server is not None:
        from mien_service.client import Client

        with Client(server) as client, client.live(**options.to_keywords(), keep=keep) as remote:
            yield FrameSession(
                lambda frame: remote.process(frame.to_bgr()[..., ::-1], frame.time), remote.finish
            )
    elif keep:
        raise MienError(
            "invalid_option", "--keep needs --server. Without one, redirect the output to a file."
        )
    else:
        from mien.emotion.session import EmotionSession

        session = EmotionSession(**options.to_keywords())
        yield FrameSession(session.process_frame, lambda: _finish_session(session))


def _finish_session(session: EmotionSession) -> LiveSummary:
    try:
        return LiveSummary(result=session.finish())
    except MienError:  # It was stopped before its first frame.
        return LiveSummary(result=None)
