"""Selection of the subject in a thermal recording, and tracking of their face."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from mien.core.arrays import Array
from mien.core.errors import MienError
from mien.core.geometry import OrientedBox
from mien.faces.thermal.anatomy import locate_forehead, locate_nose
from mien.faces.thermal.bystanders import BystanderTracker
from mien.faces.thermal.heads import MIN_FACE_PIXELS, HeadDetection, detect_heads
from mien.faces.thermal.patch import FACE_HEIGHT, NOSE_OFFSET, FaceRegion
from mien.faces.thermal.template import FaceTemplate, compute_correlation
from mien.io.thermal.frame import ThermalFrame

_DETECTION_INTERVAL_SECONDS = 0.33
_SELECTION_SECONDS = 3.0
_MIN_TRACKING_CORRELATION, _MIN_RECOVERY_CORRELATION = 0.65, 0.75
_MIN_IDENTITY_SIMILARITY = 0.7


class FaceReference(NamedTuple):
    """The subject's reference patch, which replaces the paper's manually cropped template."""

    pose: OrientedBox
    patch: Array
    forehead_offset: float
    """The y offset of the forehead region from the nose, in face widths; negative is up."""
    frame: ThermalFrame
    score: float
    """The head detection's score."""


class _Observation(NamedTuple):
    head: HeadDetection
    frame: ThermalFrame


def select_subject(frames: Iterable[ThermalFrame]) -> FaceReference | None:
    """Select the most persistent and prominent head in the first seconds that contain one.

    `frames` is consumed only until a subject is selected. Returns None if there is no head.
    """
    tracks: list[list[_Observation]] = []
    next_detection_time, first_detection_time = 0.0, math.inf
    for frame in frames:
        if frame.time < next_detection_time:
            continue
        next_detection_time = frame.time + _DETECTION_INTERVAL_SECONDS
        for head in detect_heads(frame)[:4]:
            first_detection_time = min(first_detection_time, frame.time)
            _find_or_add_track(head.pose, tracks).append(_Observation(head, frame))
        if frame.time - first_detection_time >= _SELECTION_SECONDS:
            if max(map(len, tracks)) >= 3:
                break
            tracks, first_detection_time = [], math.inf
    if not tracks:
        return None
    subject = max(
        tracks, key=lambda track: sum(head.score**4 * head.pose.size for head, _ in track)
    )
    subject.sort(key=lambda item: -(item.head.score**2) * item.head.pose.size**0.5)
    # Take the medoid, in case the nose is mislocated in one frame.
    references = [_create_reference(frame, head) for head, frame in subject[:5]]
    return max(
        references,
        key=lambda candidate: sum(
            compute_correlation(candidate.patch.ravel(), other.patch.ravel())
            for other in references
        ),
    )


def create_reference_from_box(frame: ThermalFrame, box: str) -> FaceReference:
    """Create the reference from a `thermal_box` option, `x,y,width,height` in pixels.

    Raises `MienError` (`invalid_option`) if the box extends outside `frame`.
    """
    x, y, width, height = map(int, box.split(","))
    if x + width > frame.width + 1 or y + height > frame.height + 1:
        raise MienError(
            "invalid_option",
            f"thermal_box: {box} extends outside the thermal frame, which is "
            f"{frame.width}x{frame.height} after rotation.",
        )
    size = math.sqrt(width * height / FACE_HEIGHT)
    head = OrientedBox(x + width / 2, y + height / 2, size).transform(0, NOSE_OFFSET)
    return _create_reference(frame, HeadDetection(head, 1.0))


def _find_or_add_track(pose: OrientedBox, tracks: list[list[_Observation]]) -> list[_Observation]:
    """Return the track that `pose` continues, appending an empty one if none matches."""
    for track in tracks:
        last_pose = track[-1].head.pose
        if last_pose.get_distance(pose) < 0.9 and 0.6 < pose.size / last_pose.size < 1.7:
            return track
    tracks.append([])
    return tracks[-1]


def _create_reference(frame: ThermalFrame, head: HeadDetection) -> FaceReference:
    region = FaceRegion(frame, head.pose, 1.6)
    pose = locate_nose(region, head.pose)
    patch = region.extract_patch(pose)
    return FaceReference(pose, patch, locate_forehead(patch), frame, head.score)


class ThermalFaceTracker:
    """Tracks the face in `reference` through consecutive frames, and recovers it after a loss."""

    def __init__(self, reference: FaceReference) -> None:
        self._reference = reference
        self._template = FaceTemplate(reference.patch)
        self._bystanders = BystanderTracker()
        self._pose, self._correlation = reference.pose, 1.0
        self._last_tracked_frame: ThermalFrame | None = None
        self._next_detection_time, self._last_seen_time = 0.0, 0.0

    def track_face(self, frame: ThermalFrame) -> tuple[OrientedBox, FaceRegion] | None:
        """Return the face's pose and surrounding region in the next frame, or None if absent."""
        if self._last_tracked_frame:
            region = FaceRegion(frame, self._pose)
            pose, correlation = self._template.align(region, self._pose)
            if correlation < self._correlation - 0.03:
                search_result = self._template.search(frame, self._pose)
                pose, correlation = max(
                    (pose, correlation), search_result, key=lambda result: result[1]
                )
            previous = self._pose
            if correlation >= _MIN_TRACKING_CORRELATION and self._is_plausible(
                pose, frame, previous
            ):
                if pose.get_distance(previous) > 0.08 or pose.size > 1.05 * previous.size:
                    region = FaceRegion(frame, pose)
                self._update_track(frame, pose, correlation)
                return pose, region
            self._mark_lost(self._last_tracked_frame)
        recovered = self._recover_track(frame)
        if recovered is None:
            return None
        pose, correlation = recovered
        self._update_track(frame, pose, correlation)
        return pose, FaceRegion(frame, pose)

    def _update_track(self, frame: ThermalFrame, pose: OrientedBox, correlation: float) -> None:
        self._last_tracked_frame, self._last_seen_time = frame, frame.time
        self._pose, self._correlation = pose, correlation

    def _mark_lost(self, last_frame: ThermalFrame) -> None:
        bystander_poses = [
            head.pose
            for head in detect_heads(last_frame)
            if head.pose.get_distance(self._pose) > 0.6
        ]
        self._bystanders.add_bystanders(bystander_poses, last_frame.time)
        self._last_tracked_frame, self._next_detection_time = None, 0.0

    def _recover_track(self, frame: ThermalFrame) -> tuple[OrientedBox, float] | None:
        is_detection_due = frame.time >= self._next_detection_time
        if not is_detection_due and frame.time - self._last_seen_time > 2:
            return None
        search_poses = [self._pose]
        if is_detection_due:
            self._next_detection_time = frame.time + _DETECTION_INTERVAL_SECONDS
            heads = [head.pose for head in detect_heads(frame)[:4]]
            search_poses += self._bystanders.match_bystanders(heads, frame.time)
        for search_pose in search_poses:
            pose, correlation = self._template.search(frame, search_pose)
            if (
                correlation >= _MIN_RECOVERY_CORRELATION
                and pose.size > self._reference.pose.size / 2
                and self._is_plausible(pose, frame, search_pose)
                and not self._bystanders.is_bystander(pose)
                and self._template.compute_similarity(FaceRegion(frame, pose).extract_patch(pose))
                >= _MIN_IDENTITY_SIMILARITY
            ):
                return pose, correlation
        return None

    def _is_plausible(
        self, pose: OrientedBox, frame: ThermalFrame, previous_pose: OrientedBox
    ) -> bool:
        """Return whether size and roll are plausible, with nose and forehead inside the frame."""
        reference, margin = self._reference, 0.12 * pose.size
        return (
            pose.size >= min(MIN_FACE_PIXELS, 0.7 * reference.pose.size)
            and 0.7 < pose.size / previous_pose.size < 1.45
            and abs(pose.roll - reference.pose.roll) < 45
            and all(
                margin < point.x < frame.width - margin
                and margin / 2 < point.y < frame.height - margin
                for point in (pose, pose.transform(0, reference.forehead_offset))
            )
        )
