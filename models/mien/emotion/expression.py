"""The analyzers that read a face's scores: its smoothed label, and its valence and arousal."""

from collections.abc import Sequence

from mien.emotion.affect import compute_affect
from mien.emotion.declaration import Fields, ScoredFrame
from mien.emotion.face_fields import round_value
from mien.emotion.pooling import Scores, round_scores_by_label
from mien.emotion.scoring import score_face

# A label that leads the current one by this much replaces it immediately.
_IMMEDIATE_SWITCH_LEAD = 0.75
# A smaller lead, less the tolerance, is integrated over time until it reaches the threshold:
# a lead of 0.35 takes 0.4 s.
_LEAD_TOLERANCE = 0.1
_INTEGRATED_LEAD_THRESHOLD = 0.1


class LabelSmoother:
    """Hysteresis on the top label of one track, over consecutive frames."""

    def __init__(self, label_count: int) -> None:
        self._label_index: int | None = None
        self._previous_time = 0.0
        self._integrated_lead = [0.0] * label_count

    def update_label(self, time: float, scores: Scores) -> int:
        """Add the (n_labels,) `scores` at `time` in seconds; return the smoothed label's index."""
        # For a few labels, lists are faster than arrays.
        values: list[float] = scores.tolist()
        top_index = values.index(max(values))
        elapsed, self._previous_time = time - self._previous_time, time
        if self._label_index is not None:
            current = values[self._label_index]
            self._integrated_lead = [
                max(integral + (value - current - _LEAD_TOLERANCE) * elapsed, 0)
                for integral, value in zip(self._integrated_lead, values, strict=True)
            ]
            if (
                values[top_index] - current < _IMMEDIATE_SWITCH_LEAD
                and self._integrated_lead[top_index] < _INTEGRATED_LEAD_THRESHOLD
            ):
                return self._label_index
        self._label_index, self._integrated_lead = top_index, [0.0] * len(values)
        return top_index


class ExpressionAnalyzer:
    """Computes `label` and `scores`. A track's smoothing restarts after a frame without it."""

    def __init__(self, labels: Sequence[str]) -> None:
        self._labels = labels
        self._smoothers: dict[int, LabelSmoother] = {}

    def __call__(self, frame: ScoredFrame) -> list[Fields]:
        faces = [observed.face for observed in frame.faces]
        self._smoothers = {
            face.track: self._smoothers.get(face.track) or LabelSmoother(len(self._labels))
            for face in faces
        }
        return [
            {
                "label": self._labels[self._smoothers[face.track].update_label(frame.time, scores)],
                "scores": round_scores_by_label(self._labels, scores),
            }
            for face, scores in zip(faces, frame.scores, strict=True)
        ]


class AffectAnalyzer:
    """Computes `valence` and `arousal`. Beside a trained model it reads the default network."""

    def __init__(self, has_trained_model: bool) -> None:
        self._has_trained_model = has_trained_model

    def __call__(self, frame: ScoredFrame) -> list[Fields]:
        face_fields: list[Fields] = []
        for (face, measurements, *_), scores in zip(frame.faces, frame.scores, strict=True):
            if not measurements:
                face_fields.append({})
                continue
            emotion_scores = score_face(face) if self._has_trained_model else scores
            valence, arousal = compute_affect(emotion_scores, measurements.action_units).tolist()
            face_fields.append(
                {"valence": round_value(valence, 3), "arousal": round_value(arousal, 3)}
            )
        return face_fields
