"""How well a frame shows an upright face, for correcting videos that lack a rotation tag."""

import math

from mien.faces.changes import Area
from mien.faces.detector import Detector
from mien.faces.fitting import fit_faces, is_valid_roi
from mien.io.video import Frame

_MAX_CANDIDATES = 4
# The face network's logits saturate its probability, so the score is proportional to the logit.
_CERTAIN_LOGIT = 6.0


def score_upright_face(frame: Frame, detector: Detector, thorough: bool) -> float:
    """Score the most upright face in `frame`, from 0 (none) to 1 (certain and level).

    Compare the scores of one frame's four rotations: a face in the wrong one can score above 0.
    Without a `thorough` scan, small and backlit faces are missed.
    """
    area = Area(0, 0, frame.width, frame.height)
    candidates = detector.scan(frame, area, thorough)[:_MAX_CANDIDATES]
    scores = [
        min(fit.logit / _CERTAIN_LOGIT, 1) * max(math.cos(math.radians(fit.roi.roll)), 0) ** 2
        for fit in fit_faces(frame, candidates)
        if fit.logit > 0
        and is_valid_roi(frame, fit.roi)
        and detector.confirm(frame, fit.roi, strict=False)
    ]
    return max(scores, default=0.0)
