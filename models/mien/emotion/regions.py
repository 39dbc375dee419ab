"""The regions that are scored: each frame's faces or, for a model of gestures, the whole frame."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from mien.core.geometry import OrientedBox
from mien.faces import Detector, Face, FaceTracker
from mien.faces.analyzers import FaceMeasurements, measure_faces
from mien.io.video import Frame
from mien.io.video.reader import get_max_buffered_frames


class TrackedFrame(NamedTuple):
    frame: Frame
    faces: list[Face]
    measurements: dict[int, FaceMeasurements]
    """By track number. A region without landmarks has none."""


class WholeFrameTracker:
    """Reports the whole frame as track 0."""

    def track_frame(self, frame: Frame) -> list[Face]:
        return [get_whole_frame_region(frame)]


def create_tracker(
    detector: Detector | None, max_faces: int | None = None
) -> FaceTracker | WholeFrameTracker:
    """Return a tracker of faces or, if `detector` is None, of whole frames."""
    return FaceTracker(detector, max_faces) if detector else WholeFrameTracker()


def get_whole_frame_region(frame: Frame) -> Face:
    """Return the whole frame as a region of track 0. Its arrays are empty."""
    box = OrientedBox(frame.width / 2, frame.height / 2, max(frame.width, frame.height))
    return Face(0, box, (0, 0, frame.width, frame.height))


def track_in_batches(
    tracker: FaceTracker | WholeFrameTracker, frames: Iterable[Frame]
) -> Iterator[TrackedFrame]:
    """Track and measure `frames`, a batch ahead. The results do not depend on the batches.

    One set of array operations then measures all faces of a batch. The caller's many small steps
    also run in succession, without the decoder and the networks evicting the CPU's caches.
    """
    batch = []
    for frame in frames:
        batch.append((frame, tracker.track_frame(frame)))
        if len(batch) >= get_max_buffered_frames(frame) // 2:
            yield from _measure_batch(batch)
            batch.clear()
    yield from _measure_batch(batch)


def _measure_batch(batch: list[tuple[Frame, list[Face]]]) -> Iterator[TrackedFrame]:
    measured = iter(measure_faces([x for _, faces in batch for x in faces if x.landmarks.size]))
    for frame, faces in batch:
        yield TrackedFrame(
            frame, faces, {x.track: next(measured) for x in faces if x.landmarks.size}
        )
