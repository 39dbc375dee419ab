"""The state of one face that is being followed."""

import math

from mien.core.geometry import OrientedBox
from mien.faces.appearance import Appearance, measure_appearance
from mien.faces.face import apply_deadband
from mien.faces.fitting import FaceFit
from mien.faces.identities import Identity
from mien.io.video import Frame

# The deadband of the ROI, as a fraction of its size. It is above the landmarks' noise.
_ROI_TOLERANCE = 0.015


class Track:
    """A face from its detection until it is lost.

    Attributes
    ----------
    frame, fit
        The last frame, and the face network's result in it.
    roi : OrientedBox
        The stabilised ROI.
    correlation : float
        Of the last two crops.
    identity : Identity or None
        None while it is undecided whether the face is a returning person. It is then not reported.
    """

    def __init__(self, frame: Frame, fit: FaceFit) -> None:
        self.frame, self.fit, self.roi = frame, fit, fit.roi
        self.identity: Identity | None = None
        self.start_time = self.confirmation_time = self.check_time = frame.time
        self.is_reported = False
        self.correlation = 1.0
        self._velocity = 0.0, 0.0

    def predict_roi(self) -> OrientedBox:
        """Return where to crop the next frame."""
        x, y, size, roll = self.roi
        return OrientedBox(x + self._velocity[0], y + self._velocity[1], size, roll)

    def advance(self, frame: Frame, fit: FaceFit) -> None:
        """Move to `fit`, the result in `frame`."""
        self.correlation = fit.correlate(self.fit)
        roi = apply_deadband(self.roi, fit.roi, _ROI_TOLERANCE)
        dx, dy = roi.x - self.roi.x, roi.y - self.roi.y
        is_steady_motion = _ROI_TOLERANCE < math.hypot(dx, dy) / roi.size < 0.3
        self._velocity = (0.8 * dx, 0.8 * dy) if is_steady_motion else (0.0, 0.0)
        self.frame, self.fit, self.roi = frame, fit, roi

    def measure_appearance(self) -> Appearance:
        return measure_appearance(self.frame, self.fit.roi, self.fit.landmarks)
