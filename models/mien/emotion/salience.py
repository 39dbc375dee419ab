"""The choice of the main track: the largest face for the longest time, unless it is a picture."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from mien.core.arrays import Array
from mien.core.mesh import BLENDSHAPES
from mien.faces import Face

_MIN_LIVE_FRAME_COUNT = 4
# Standard deviations that a picture stays under in compressed video: of any blendshape when the
# camera moves and when it is fixed, and of the position as a fraction of the face's size.
_MOVING_BLENDSHAPE_DEVIATION, _FIXED_BLENDSHAPE_DEVIATION = 0.045, 0.02
_FIXED_POSITION_DEVIATION = 0.02


@dataclass
class Salience:
    """One track's size and motion, in constant memory."""

    prominence: int = 0
    """The sum of the box widths in pixels."""
    moments: Array = field(default_factory=lambda: np.zeros((3, 3 + len(BLENDSHAPES))))
    """The sums of powers 0, 1 and 2 of the ROI's x, y and size, and of each blendshape."""

    def add_face(self, face: Face) -> None:
        self.prominence += face.box_xywh[2]
        if face.blendshapes.size:
            values = np.concatenate((face.roi[:3], face.blendshapes))
            self.moments[0] += 1
            self.moments[1] += values
            self.moments[2] += values * values

    def merge(self, other: Salience) -> Salience:
        """Return the statistics of the frames of both."""
        return Salience(self.prominence + other.prominence, self.moments + other.moments)

    @property
    def frame_count(self) -> int:
        return int(self.moments[0, 0])

    def rank_liveness(self) -> int:
        """Return 2 if the face deforms, 0 if it is motionless, and 1 for a motion in between."""
        if self.frame_count < _MIN_LIVE_FRAME_COUNT:
            return 0
        _, means, mean_squares = self.moments / self.frame_count
        deviations = np.sqrt(np.maximum(mean_squares - means**2, 0))
        position, blendshape = deviations[:3].max() / means[2], deviations[3:].max()
        if blendshape > _MOVING_BLENDSHAPE_DEVIATION:
            return 2
        return int(blendshape > _FIXED_BLENDSHAPE_DEVIATION or position > _FIXED_POSITION_DEVIATION)


def select_main_track(tracks: Mapping[int, Salience]) -> int | None:
    """Return the number of the most prominent track that is not a picture, or None without any.

    A face that barely moves may be a picture or a calm person, so it yields to a livelier one
    only if that is present for at least half as long, which a passer-by is not.
    """
    ranks = {number: salience.rank_liveness() for number, salience in tracks.items()}
    live_frame_count = max((tracks[x].frame_count for x in tracks if ranks[x] == 2), default=0)
    candidates = [
        number
        for number, rank in ranks.items()
        if rank == 2 or (rank == 1 and tracks[number].frame_count > 2 * live_frame_count)
    ]
    return max(candidates or tracks, key=lambda number: tracks[number].prominence, default=None)
