"""The analyzer of the `pulse` channel."""

from dataclasses import dataclass, field

from mien.emotion.declaration import Fields
from mien.faces.analyzers import FaceMeasurements
from mien.io.video import Frame
from mien.signals.pulse import PulseEstimator
from mien.signals.skin import SkinSampler


@dataclass
class PulseAnalyzer:
    """The `TrackAnalyzer` of the row field `pulse_bpm` and the track field `pulse`."""

    _estimator: PulseEstimator = field(default_factory=PulseEstimator)
    _sampler: SkinSampler = field(default_factory=SkinSampler)

    def add_frame(self, frame: Frame, measurements: FaceMeasurements) -> Fields:
        sample = self._sampler.sample_frame(frame, measurements.face.landmarks)
        self._estimator.add_sample(frame.time, sample)
        return {"pulse_bpm": self._estimator.get_latest_rate()}

    def merge(self, later: PulseAnalyzer) -> PulseAnalyzer:
        return PulseAnalyzer(self._estimator.merge(later._estimator))

    def get_track_fields(self) -> Fields:
        return {"pulse": self._estimator.get_windows()}
