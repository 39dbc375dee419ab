"""What the API and a session's process exchange over their private socket pair.

The process first sends its id. It then answers each request with one reply or one `MienError`:
None for `StartRequest`, a row for `FrameRequest`, and the result for `FinishRequest`. Rows and
results are JSON.
"""

import pickle
import struct
from typing import Any, NamedTuple

from mien_worker.settings import Settings

LENGTH_PREFIX = struct.Struct("<I")


class StartRequest(NamedTuple):
    settings: Settings
    owner: str
    options: dict[str, Any]
    """The keywords of `EmotionSession`."""
    model_reference: str | None
    """`NAME@VERSION` of a trained model in the owner's registry."""


class FrameRequest(NamedTuple):
    frame_index: int
    time: float
    image: bytes
    baseline_count: int
    """How often the client had started a baseline before it sent this frame."""
    is_baseline: bool
    """Whether the last of those was still open. As state, both survive skipped frames."""


class FinishRequest(NamedTuple):
    warnings: list[str]
    """They are added to those of the result."""


def encode_message(message: object) -> bytes:
    """Return `message` pickled, after its `LENGTH_PREFIX`."""
    payload = pickle.dumps(message)
    return LENGTH_PREFIX.pack(len(payload)) + payload
