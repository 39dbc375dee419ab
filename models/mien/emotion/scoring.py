"""The scoring stage of a session: from tracked faces to probabilities."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from mien.emotion.pooling import Scores
from mien.emotion.schema import EMOTIONS
from mien.faces import Face
from mien.io.video import Frame
from mien.networks.expression import compute_scores
from mien.networks.face import FACE_NETWORK_NAME


@dataclass(frozen=True)
class SourceInfo:
    """The properties of a frame source."""

    width: int
    height: int
    """The displayed size in pixels."""
    warnings: list[str] = field(default_factory=list)
    """The result's warnings. The source and the scorer both append to this list."""
    frame_rate: float = math.inf
    """Frames per second; infinite if unknown. It selects the level of a trained model."""
    time_origin: float | None = None
    """The time in seconds from which `baseline` spans count. By default the first frame's."""


class Scorer(Protocol):
    """A model that assigns label probabilities to tracked faces."""

    @property
    def name(self) -> str: ...

    @property
    def labels(self) -> Sequence[str]: ...

    def score_frame(self, frame: Frame, faces: list[Face], /) -> list[list[Scores]]:
        """Add a frame, and return the scores of the oldest pending frames, by frame and face.

        The output may lag behind the input by any number of frames.
        """

    def flush(self) -> list[list[Scores]]:
        """Return the scores of all pending frames. More frames may follow."""

    def get_track_scores(self, track: int, /) -> Scores | None:
        """Return probabilities for a whole track, or None to have its frames pooled."""

    def can_score_track(self, track: int, /) -> bool:
        """Return whether the track has enough frames for its scores to be meaningful."""


def score_face(face: Face) -> Scores:
    """Return the default network's (8,) probabilities, in the order of `EMOTIONS`."""
    return compute_scores(face.expression_logits, face.blendshapes, face.landmarks)


class NetworkScorer:
    """The `Scorer` of the default network, whose logits the tracker has already computed."""

    name = FACE_NETWORK_NAME
    labels = EMOTIONS

    def score_frame(self, frame: Frame, faces: list[Face]) -> list[list[Scores]]:
        return [[score_face(face) for face in faces]]

    def flush(self) -> list[list[Scores]]:
        return []

    def get_track_scores(self, track: int) -> None:
        return None

    def can_score_track(self, track: int) -> bool:
        return True
