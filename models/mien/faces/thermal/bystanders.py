"""Tracking of bystanders, so that a face seen beside the subject never becomes the subject."""

from mien.core.geometry import OrientedBox

_MAX_MATCH_DISTANCE = 0.8  # In face widths.
_EXPIRY_SECONDS = 3.0


class BystanderTracker:
    """The last known pose of each bystander. Times are in seconds."""

    def __init__(self) -> None:
        self._tracks: list[tuple[OrientedBox, float]] = []

    def add_bystanders(self, poses: list[OrientedBox], time: float) -> None:
        """Register as bystanders the faces that are visible at `time` together with the subject."""
        self._tracks += [(pose, time) for pose in self.match_bystanders(poses, time)]

    def match_bystanders(self, poses: list[OrientedBox], time: float) -> list[OrientedBox]:
        """Update the bystanders from the `poses` visible at `time`; return the unmatched poses."""
        unmatched, tracks = list(poses), []
        for last_pose, last_seen_time in self._tracks:
            nearest = min(unmatched, key=last_pose.get_distance, default=None)
            if nearest and last_pose.get_distance(nearest) < _MAX_MATCH_DISTANCE:
                unmatched.remove(nearest)
                tracks.append((nearest, time))
            elif time - last_seen_time < _EXPIRY_SECONDS:
                tracks.append((last_pose, last_seen_time))
        self._tracks = tracks
        return unmatched

    def is_bystander(self, pose: OrientedBox) -> bool:
        """Return whether `pose` is at a bystander's last known position."""
        return any(
            pose.get_distance(last_pose) < _MAX_MATCH_DISTANCE / 2 for last_pose, _ in self._tracks
        )
