"""RGB features: the subject's face, its pose, skin colours, LBP histograms and expression."""

from collections.abc import Iterable, Iterator

import numpy as np

from mien.emotion.schema import EMOTIONS
from mien.faces import Detector, Face, FaceTracker
from mien.faces.analyzers import estimate_head_pose
from mien.faces.thermal.bystanders import BystanderTracker
from mien.faces.thermal.guidance import measure_landmark_offsets
from mien.io.video import Frame
from mien.networks.expression import FER_CROP_SIZE, compute_softmax
from mien.networks.face import FERPLUS_HEAD
from mien.signals.skin import SkinSampler
from mien.stress.extraction.block_lbp import compute_block_lbp
from mien.stress.extraction.gates import FirstFaceCorrelator, ReferenceMatcher
from mien.stress.feature_arrays import get_drop_code
from mien.stress.feature_file import FrameRecord

# A frame this soon after an analysed one repeats its values. Scores pass through 4 s filters.
_MIN_ANALYSIS_INTERVAL_SECONDS = 0.15
_LBP_PATCH_SIZE = 110
_NEGATIVE_INDICES = [EMOTIONS.index(name) for name in ("anger", "disgust", "fear", "sadness")]
_MAX_MISSED_SECONDS = 1.0
_CONFIRMATION_SECONDS = 1.0


class SubjectSelector:
    """Follows the largest initial face. A face detected together with it never replaces it."""

    def __init__(self) -> None:
        self.last_face: Face | None = None
        self.last_seen_time = self._selected_time = 0.0
        self._bystanders = BystanderTracker()
        self._other_tracks: set[int] = set()

    def select_face(self, faces: list[Face], time: float) -> Face | None:
        """Return the subject among the `faces` of the frame at `time` seconds, or None."""
        track = self.last_face.track if self.last_face else None
        face = next((face for face in faces if face.track == track), None)
        face = face or self._reacquire_face(faces, time)
        if face:
            self.last_face, self.last_seen_time = face, time
            others = [other for other in faces if other is not face]
            self._bystanders.add_bystanders([other.pose for other in others], time)
            self._other_tracks.update(other.track for other in others)
        return face

    def _reacquire_face(self, faces: list[Face], time: float) -> Face | None:
        tracked_seconds = self.last_seen_time - self._selected_time
        if self.last_face is None or tracked_seconds < _CONFIRMATION_SECONDS:
            # The subject is unconfirmed and may have been a false detection, so start again.
            self._bystanders, self._other_tracks = BystanderTracker(), set()
            self._selected_time = time
            return max(faces, key=lambda face: face.pose.size, default=None)
        size = self.last_face.pose.size
        unmatched_poses = self._bystanders.match_bystanders([face.pose for face in faces], time)
        candidates = [
            face
            for face in faces
            if face.pose in unmatched_poses
            and face.track not in self._other_tracks
            and 0.5 < face.pose.size / size < 2
        ]
        return min(candidates, key=lambda face: abs(face.pose.size - size), default=None)


def extract_rgb_records(frames: Iterable[Frame], detector: Detector) -> Iterator[FrameRecord]:
    """Yield the values of `RGB_DTYPE` for each frame."""
    selector, correlator = SubjectSelector(), FirstFaceCorrelator()
    matcher, skin_sampler = ReferenceMatcher("rgb"), SkinSampler()
    tracker, tracked_landmarks = FaceTracker(detector), None
    record: FrameRecord = {}
    for frame in frames:
        if (
            tracked_landmarks is not None
            and frame.time - record["time"] < _MIN_ANALYSIS_INTERVAL_SECONDS
        ):
            # The pulse needs the colour of every frame.
            skin = skin_sampler.sample_frame(frame, tracked_landmarks)
            yield {**record, "time": frame.time, "skin": skin}
            continue
        faces, tracked_landmarks = tracker.track_frame(frame), None
        face, last_face = selector.select_face(faces, frame.time), selector.last_face
        is_tracked = face is not None
        if not face and frame.time - selector.last_seen_time <= _MAX_MISSED_SECONDS:
            # As in the paper, a missed detection reuses the last box, if it passes the gate.
            face = last_face
        reference_id = None
        if face:
            crop = frame.extract_patch(face.pose, FER_CROP_SIZE)
            reference_id = matcher.match_reference(crop, allow_new=is_tracked)
        if not face or not reference_id:
            yield {"time": frame.time, "drop_code": get_drop_code("no_rgb_face")}
            continue
        scores = compute_softmax(face.expression_logits[FERPLUS_HEAD])
        tracked_landmarks = face.landmarks if is_tracked else None
        record = {
            "time": frame.time,
            "pose": face.pose,
            "box": face.box_xywh,
            "first_correlation": correlator.compute_correlation(crop),
            "reference_id": reference_id,
            "negative_expression": float(scores[_NEGATIVE_INDICES].sum()),
            "head_pose": estimate_head_pose(face.landmarks),
            "landmark_offsets": measure_landmark_offsets(face.landmarks) if is_tracked else np.nan,
            "skin": skin_sampler.sample_frame(frame, face.landmarks) if is_tracked else np.nan,
            "features": compute_block_lbp(frame.extract_patch(face.pose, _LBP_PATCH_SIZE)),
        }
        yield record
