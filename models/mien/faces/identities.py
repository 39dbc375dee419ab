"""Which person a face belongs to, by position and by appearance within one recording."""

import math
from collections import deque
from dataclasses import dataclass, field

from mien.core.geometry import OrientedBox
from mien.faces.appearance import (
    SAME_PERSON_DISTANCE,
    Appearance,
    Torso,
    compute_appearance_distances,
    match_appearances,
)
from mien.faces.fitting import FaceFit
from mien.io.video import Frame

MAX_ABSENT_COUNT = 64
_MAX_GALLERY_SIZE = 10
# A view that is nearer than this to a stored one adds nothing.
_MIN_NOVEL_DISTANCE = 0.4
# The maximum appearance distance of a face that returns near its last position in the same shot.
RETURN_DISTANCE = 1.25
# The same for a turned, lowered or covered face above an unchanged torso, in any shot.
_POOR_VIEW_DISTANCE = 2.7
_MAX_ABSENCE_SECONDS = 20.0
# How far from its last position a face is expected, in ROI sizes, and for how long that grows.
_BASE_RADIUS, _RADIUS_PER_SECOND, _MAX_MOTION_SECONDS = 0.8, 2.5, 2.0
_MAX_SIZE_RATIO = 1.7


@dataclass(eq=False)
class Identity:
    """One person. `roi`, `time` and `shot` describe the last frame with their face."""

    roi: OrientedBox
    time: float
    shot: int | None
    """None if another person has replaced this one, as at a cut."""
    track: int | None = None
    """Assigned when the face is first reported."""
    gallery: list[Appearance] = field(default_factory=list)
    torso: Torso | None = None
    """From the last clear view, if there was one."""

    def compute_distance(self, appearance: Appearance) -> float:
        """Return the distance from `appearance` to the nearest stored view."""
        if not self.gallery:
            return math.inf
        return float(compute_appearance_distances(appearance, self.gallery).min())

    def add_view(self, frame: Frame, fit: FaceFit, appearance: Appearance) -> None:
        """Store `appearance` if it is novel. The first view and the most recent ones are kept."""
        if fit.is_clear_view:
            self.torso = Torso(frame, fit.roi)
        if self.compute_distance(appearance) > _MIN_NOVEL_DISTANCE:
            self.gallery.append(appearance)
            del self.gallery[1 : 1 - _MAX_GALLERY_SIZE]

    def has_torso_below(self, frame: Frame, roi: OrientedBox) -> bool:
        """Return whether `roi` is above this person's torso, and that is unchanged in `frame`."""
        torso = self.torso
        return torso is not None and torso.roi.get_distance(roi) < 1 and torso.is_unchanged(frame)

    def is_expected_at(self, roi: OrientedBox, time: float, shot: int) -> bool:
        """Return whether this absent person could be at `roi`, judging by position alone."""
        absence = time - self.time
        radius = _BASE_RADIUS
        if absence <= _MAX_MOTION_SECONDS:
            radius += _RADIUS_PER_SECOND * absence
        return (
            shot == self.shot
            and absence <= _MAX_ABSENCE_SECONDS
            and self.roi.get_distance(roi) < radius
            and 1 / _MAX_SIZE_RATIO < roi.size / self.roi.size < _MAX_SIZE_RATIO
        )


class AbsentIdentities:
    """The people who have been seen and are not tracked now. The oldest are discarded."""

    def __init__(self) -> None:
        self.identities: deque[Identity] = deque(maxlen=MAX_ABSENT_COUNT)

    def find_expected(self, roi: OrientedBox, time: float, shot: int) -> list[Identity]:
        """Return the people who could be at `roi`, judging by position alone."""
        return [known for known in self.identities if known.is_expected_at(roi, time, shot)]

    def pop_match(
        self, frame: Frame, fit: FaceFit, appearance: Appearance, expected: list[Identity]
    ) -> Identity | None:
        """Remove and return the person with `appearance`. Those in `expected` match more easily."""
        is_clear = fit.is_clear_view

        def compute_cost(known: Identity) -> float:
            distance = known.compute_distance(appearance)
            if distance >= _POOR_VIEW_DISTANCE:
                return math.inf
            if not is_clear and known.has_torso_below(frame, fit.roi):
                return distance / _POOR_VIEW_DISTANCE
            if known in expected:
                return distance / RETURN_DISTANCE
            return match_appearances([appearance], known.gallery) / SAME_PERSON_DISTANCE

        costs = {known: compute_cost(known) for known in self.identities}
        best = min(costs, key=costs.__getitem__, default=None)
        if best is None or costs[best] >= 1:
            return None
        self.identities.remove(best)
        return best
