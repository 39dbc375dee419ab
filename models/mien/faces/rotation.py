"""Detecting and undoing the rotation of a video that has no rotation tag, or a wrong one."""

import math
from dataclasses import dataclass
from typing import Literal

from mien.faces.detector import Detector
from mien.faces.orientation import score_upright_face
from mien.io.video import Frame

_ROTATIONS = (0, 90, 180, 270)
# Scores of `score_upright_face`. The benchmark `accuracy.rotation` checks them.
_CERTAIN_SCORE, _PLAUSIBLE_SCORE = 0.9, 0.5
# Another rotation is clearly better if it is this much closer to a score of 1.
_MAX_SHORTFALL_RATIO = 0.3
_FIRST_PROBE_INTERVAL, _MAX_PROBE_INTERVAL = 0.25, 8.0


@dataclass(frozen=True)
class Rotation:
    """A clockwise rotation in `degrees` of a displayed image of `width` by `height` pixels."""

    degrees: int
    width: int
    height: int

    def restore_point(self, x: float, y: float) -> tuple[float, float]:
        """Map a point of the rotated image to the displayed one."""
        match self.degrees:
            case 90:
                return y, self.height - x
            case 180:
                return self.width - x, self.height - y
            case 270:
                return self.width - y, x
        return x, y

    def restore_box(self, box: tuple[int, int, int, int]) -> tuple[int, int, int, int]:
        """Map x, y, width and height in the rotated image to the displayed one."""
        x, y, width, height = box
        (x0, y0), (x1, y1) = self.restore_point(x, y), self.restore_point(x + width, y + height)
        return round(min(x0, x1)), round(min(y0, y1)), round(abs(x1 - x0)), round(abs(y1 - y0))


class RotationCorrector:
    """Rotates the frames of one recording so that its faces are upright.

    It probes frames at intervals that double up to 8 s until one shows an upright face; then
    nothing is probed or rotated.

    Parameters
    ----------
    option
        The option `rotation`: degrees clockwise, or `auto`.
    detector
        The face detector. With None, `auto` means 0.
    warnings
        Receives a warning for each rotation that is detected.
    role
        The name of the input in the warning.

    Attributes
    ----------
    rotation : Rotation
        What was applied to the latest frame.
    """

    def __init__(
        self,
        option: Literal["auto"] | int,
        detector: Detector | None,
        warnings: list[str],
        role: str = "video",
    ) -> None:
        self._detector = detector if option == "auto" else None
        self._warnings, self._role = warnings, role
        self._reported_degrees = {0}
        self._next_probe_time, self._probe_interval = -math.inf, _FIRST_PROBE_INTERVAL
        self.rotation = Rotation(0 if option == "auto" else option, 0, 0)

    def rotate_frame(self, frame: Frame) -> Frame:
        """Return `frame` upright. Call it for each frame, in order."""
        degrees = self.rotation.degrees
        if self._detector and frame.time >= self._next_probe_time:
            self._next_probe_time = frame.time + self._probe_interval
            self._probe_interval = min(2 * self._probe_interval, _MAX_PROBE_INTERVAL)
            degrees = self._probe_frame(frame, self._detector)
            self._report_rotation(degrees, frame.time)
        self.rotation = Rotation(degrees, frame.width, frame.height)
        return frame.rotate(degrees)

    def _probe_frame(self, frame: Frame, detector: Detector) -> int:
        current = self.rotation.degrees
        scores = {0: _score_frame(frame, detector)}
        if current or scores[0] < _CERTAIN_SCORE:
            scores |= {x: _score_frame(frame.rotate(x), detector) for x in _ROTATIONS[1:]}
        best = max(scores, key=scores.__getitem__)
        if not best and scores[0] >= (_CERTAIN_SCORE if current else _PLAUSIBLE_SCORE):
            self._detector = None
            return 0
        if best == current or 1 - scores[best] > _MAX_SHORTFALL_RATIO:
            return current
        # The quick scan misses small and backlit faces, which must not lose to a rotated one.
        score = scores[current] or score_upright_face(
            frame.rotate(current), detector, thorough=True
        )
        return best if 1 - scores[best] < _MAX_SHORTFALL_RATIO * (1 - score) else current

    def _report_rotation(self, degrees: int, time: float) -> None:
        if degrees not in self._reported_degrees:
            self._reported_degrees.add(degrees)
            self._warnings.append(
                f"The faces in the {self._role} are not upright, so it was rotated by {degrees} "
                f"degrees clockwise from {time:.2f} s. Boxes refer to the image as displayed. "
                f"Give rotation={degrees} to rotate all of it, or rotation=0 to prevent this."
            )


def _score_frame(frame: Frame, detector: Detector) -> float:
    """As `score_upright_face`, but 0 at little cost if a quick scan finds no face.

    The quick scan's own score is not used, because it can be 1 for an upside-down face.
    """
    has_face = score_upright_face(frame, detector, thorough=False) > 0
    return score_upright_face(frame, detector, thorough=True) if has_face else 0.0
