"""Faces in every frame, without latency: each frame's landmarks give the next frame's crop.

The detector finds new faces, and periodically confirms tracked ones, because the face network's
loop can converge on things that are not faces. Appearance decides which person a face is.
"""

import math
from collections.abc import Iterable, Iterator
from itertools import combinations, count

from mien.core.geometry import OrientedBox
from mien.faces.appearance import Appearance, compute_appearance_distances, measure_appearance
from mien.faces.changes import CutDetector, ScanScheduler
from mien.faces.detector import Detector
from mien.faces.face import Face
from mien.faces.fitting import FaceFit, fit_detection, fit_faces, is_valid_roi
from mien.faces.identities import AbsentIdentities, Identity
from mien.faces.suppression import is_duplicate
from mien.faces.track import Track
from mien.io.video import Frame

# The face network's logit that starts a track, and the one below which a track ends.
_START_LOGIT, _END_LOGIT = 1.5, -1.0
# A large candidate with this logit needs no confirmation. The logit of a small one is unreliable.
_SUFFICIENT_LOGIT, _MIN_RELIABLE_ROI_PIXELS = 5.0, 40
# Below this logit a face can continue a known person's track, but is not reported as a new person.
_NEW_PERSON_LOGIT, _NEW_SMALL_PERSON_LOGIT = 4.5, 5.0
# The network explains lettering and prints as covered faces, so a covered face needs more.
_OCCLUDED_LOGIT_MARGIN = 3.0
# A face this near to another, in ROI sizes, may be partly behind that person.
_NEIGHBOUR_DISTANCE = 1.6
_CHECK_INTERVAL = 0.75
# The maximum time in seconds that a track survives without a detection.
_MAX_UNCONFIRMED_SECONDS = 2.0
# A detection that is further from the tracked ROI, in ROI sizes, restarts the loop.
_MAX_DRIFT = 0.12
# For this long, a lost face's last position is tested in every frame.
_RETRY_SECONDS = 0.5
# Consecutive crops that correlate less than this may show two people: within a shot, and at a cut.
_MIN_CORRELATION, _MIN_CORRELATION_AT_CUT = 0.78, 0.93
# Appearance distances that mean another person: across such a change between adjacent clear views,
# across one between other views, and at a periodic check.
_CLEAR_STEP_DISTANCE, _POOR_STEP_DISTANCE, _CHECK_DISTANCE = 1.05, 1.45, 2.4
# Over a longer interval, as with `sample_fps`, pose and expression also change abruptly.
_MAX_ADJACENT_SECONDS = 0.25
# How long in seconds an unmatched face goes unreported where an absent person is expected: a clear
# view, a confident one, and any other.
_CLEAR_VIEW_TIMEOUT, _CONFIDENT_VIEW_TIMEOUT, _POOR_VIEW_TIMEOUT = 0.25, 1.0, 4.0
# With `max_faces`: the number of further faces that are followed, and the size ratio by which one
# must exceed a reported face to replace it.
_SPARE_TRACK_COUNT, _REPLACEMENT_RATIO = 2, 1.4


class FaceTracker:
    """Finds and follows the faces in a sequence of frames.

    Parameters
    ----------
    detector
        From `load_detector`.
    max_faces
        Report at most this many faces in a frame, the largest first. By default all.
    """

    def __init__(self, detector: Detector, max_faces: int | None = None) -> None:
        self._detector, self._max_faces = detector, max_faces
        self._cut_detector, self._scheduler = CutDetector(), ScanScheduler()
        self._absent = AbsentIdentities()
        self._tracks: list[Track] = []
        self._track_numbers = count()
        self._shot = 0

    def track_frame(self, frame: Frame) -> list[Face]:
        """Return the faces in the next frame, in the order of their track numbers."""
        if is_cut := self._cut_detector.detect_cut(frame):
            self._shot += 1
            self._scheduler = ScanScheduler()
        self._follow_tracks(frame, is_cut)
        self._start_tracks(frame)
        for track in self._tracks:
            if track.identity is None:
                self._identify_track(track)
        return self._report_faces(frame)

    def get_appearances(self) -> dict[int, list[Appearance]]:
        """Return the stored views of each track number, for `match_appearances`.

        Tracks that 64 later ones have followed out of view are omitted.
        """
        identities = [*self._absent.identities, *(track.identity for track in self._tracks)]
        return {
            identity.track: identity.gallery.copy()
            for identity in identities
            if identity and identity.track is not None
        }

    def _follow_tracks(self, frame: Frame, is_cut: bool) -> None:
        tracks = self._tracks.copy()
        fits = fit_faces(
            frame, [track.predict_roi() for track in tracks], [track.fit for track in tracks]
        )
        for track, fit in zip(tracks, fits, strict=True):
            if not self._advance_track(track, frame, fit, is_cut):
                self._end_track(track)
        for pair in combinations(self._tracks.copy(), 2):
            if is_duplicate(pair[0].roi, pair[1].roi) and all(t in self._tracks for t in pair):
                self._end_track(max(pair, key=_compute_identity_distance))

    def _advance_track(self, track: Track, frame: Frame, fit: FaceFit, is_cut: bool) -> bool:
        """Move `track` to `fit`. Return False if that is no face, or another person's."""
        is_check_due = is_cut or frame.time - track.check_time >= _CHECK_INTERVAL
        if is_check_due or fit.logit < _START_LOGIT:
            track.check_time = frame.time
            is_plausible = fit.logit >= _START_LOGIT and is_valid_roi(frame, fit.roi)
            near = fit.roi if is_plausible else track.roi
            if detection := self._detector.confirm(frame, near, strict=False):
                track.confirmation_time = frame.time
                fit = _correct_drift(frame, fit, detection)
            elif is_cut:
                return False
        if (
            fit.logit < _END_LOGIT
            or not is_valid_roi(frame, fit.roi)
            or frame.time - track.confirmation_time > _MAX_UNCONFIRMED_SECONDS
        ):
            return False
        previous_frame, previous_fit = track.frame, track.fit
        was_steady = track.correlation >= _MIN_CORRELATION
        track.advance(frame, fit)
        if (identity := track.identity) is None:
            return True
        is_abrupt = track.correlation < (_MIN_CORRELATION_AT_CUT if is_cut else _MIN_CORRELATION)
        if is_abrupt and _is_other_person(track, identity, previous_frame, previous_fit):
            is_certain = was_steady and previous_fit.is_confident and fit.is_confident
            if is_certain and (is_cut or not self._has_neighbour(track)):
                # This is a cut, even if the background is the same.
                identity.shot, self._scheduler = None, ScanScheduler()
            return False
        if is_check_due and fit.is_confident:
            appearance = track.measure_appearance()
            is_comparable = fit.is_clear_view and identity.torso is not None
            if is_comparable and identity.compute_distance(appearance) > _CHECK_DISTANCE:
                return False
            identity.add_view(frame, fit, appearance)
        return True

    def _start_tracks(self, frame: Frame) -> None:
        for identity in self._find_just_lost(frame):
            self._verify_candidate(frame, identity.roi, is_detection=False)
        if request := self._scheduler.request_scan(frame, (track.roi for track in self._tracks)):
            for roi in sorted(self._detector.scan(frame, *request), key=lambda roi: -roi.size):
                self._verify_candidate(frame, roi, is_detection=True)

    def _verify_candidate(self, frame: Frame, roi: OrientedBox, is_detection: bool) -> None:
        """Start a track at `roi` if the detector and the face network together accept it."""
        if not self._can_add_track(frame, roi):
            return
        min_logit = _START_LOGIT
        if detection := self._detector.confirm(frame, roi, strict=True):
            roi = detection
        elif is_detection and roi.size >= _MIN_RELIABLE_ROI_PIXELS:
            min_logit = _SUFFICIENT_LOGIT
        else:
            return
        fit = fit_detection(frame, roi)
        if (
            fit.logit > min_logit
            and is_duplicate(fit.roi, roi)
            and self._can_add_track(frame, fit.roi)
        ):
            self._tracks.append(Track(frame, fit))

    def _can_add_track(self, frame: Frame, roi: OrientedBox) -> bool:
        if self._max_faces:
            larger_count = sum(track.roi.size >= roi.size for track in self._tracks)
            if larger_count >= self._max_faces + _SPARE_TRACK_COUNT:
                return False
        return is_valid_roi(frame, roi) and not any(
            is_duplicate(roi, track.roi) for track in self._tracks
        )

    def _identify_track(self, track: Track) -> None:
        """Give `track` a returning person's identity or a new one, or defer the decision."""
        can_be_new = track.fit.logit >= _get_new_person_logit(track)
        if not (can_be_new or self._absent.identities):
            return
        frame, fit, appearance = track.frame, track.fit, track.measure_appearance()
        expected = self._absent.find_expected(track.roi, frame.time, self._shot)
        track.identity = self._absent.pop_match(frame, fit, appearance, expected)
        if track.identity is None:
            # A doubtful face just after another was lost is often that one, blurred by motion.
            is_ambiguous = expected or (not fit.is_confident and self._find_just_lost(frame))
            is_waiting = is_ambiguous and frame.time - track.start_time < self._get_timeout(track)
            if is_waiting or not can_be_new:
                return
            track.identity = Identity(track.roi, frame.time, self._shot)
        track.identity.add_view(frame, fit, appearance)

    def _get_timeout(self, track: Track) -> float:
        """Return how many seconds `track` may wait for a view that identifies it."""
        if not track.fit.is_confident:
            return _POOR_VIEW_TIMEOUT
        is_clear = track.fit.is_clear_view and not self._has_neighbour(track)
        return _CLEAR_VIEW_TIMEOUT if is_clear else _CONFIDENT_VIEW_TIMEOUT

    def _has_neighbour(self, track: Track) -> bool:
        return any(
            other is not track and other.roi.get_distance(track.roi) < _NEIGHBOUR_DISTANCE
            for other in self._tracks
        )

    def _find_just_lost(self, frame: Frame) -> list[Identity]:
        return [
            known for known in self._absent.identities if frame.time - known.time < _RETRY_SECONDS
        ]

    def _end_track(self, track: Track) -> None:
        self._tracks.remove(track)
        if track.identity:
            self._absent.identities.append(track.identity)

    def _report_faces(self, frame: Frame) -> list[Face]:
        self._tracks.sort(key=lambda t: -t.roi.size * (_REPLACEMENT_RATIO if t.is_reported else 1))
        faces: list[Face] = []
        for track in self._tracks:
            if identity := track.identity:
                identity.roi, identity.time, identity.shot = track.roi, frame.time, self._shot
                track.is_reported = len(faces) != self._max_faces
                if track.is_reported:
                    if identity.track is None:
                        identity.track = next(self._track_numbers)
                    faces.append(track.fit.to_face(identity.track, track.roi, frame))
        return sorted(faces, key=lambda face: face.track)


def track_faces(frames: Iterable[Frame], detector: Detector) -> Iterator[tuple[Frame, list[Face]]]:
    """Yield each frame with its faces."""
    tracker = FaceTracker(detector)
    return ((frame, tracker.track_frame(frame)) for frame in frames)


def _get_new_person_logit(track: Track) -> float:
    is_small = track.roi.size < _MIN_RELIABLE_ROI_PIXELS
    # The whole margin applies from an occlusion probability of one half.
    margin = _OCCLUDED_LOGIT_MARGIN * min(2 * float(track.fit.keyframe.occlusion.max()), 1)
    return (_NEW_SMALL_PERSON_LOGIT if is_small else _NEW_PERSON_LOGIT) + margin


def _correct_drift(frame: Frame, fit: FaceFit, detection: OrientedBox) -> FaceFit:
    """Return `fit`, or a better one that starts from `detection` if the two disagree."""
    if detection.get_distance(fit.roi) < _MAX_DRIFT and fit.logit >= _START_LOGIT:
        return fit
    return max(fit, fit_detection(frame, detection), key=lambda option: option.logit)


def _is_other_person(
    track: Track, identity: Identity, previous_frame: Frame, previous_fit: FaceFit
) -> bool:
    """Return whether `track` resembles neither a stored view nor its previous frame."""
    is_adjacent = track.frame.time - previous_frame.time <= _MAX_ADJACENT_SECONDS
    is_clear = is_adjacent and track.fit.is_clear_view and previous_fit.is_clear_view
    max_distance = _CLEAR_STEP_DISTANCE if is_clear else _POOR_STEP_DISTANCE
    appearance = track.measure_appearance()
    if identity.compute_distance(appearance) < max_distance:
        return False
    previous = measure_appearance(previous_frame, previous_fit.roi, previous_fit.landmarks)
    return bool(compute_appearance_distances(appearance, [previous])[0] >= max_distance)


def _compute_identity_distance(track: Track) -> float:
    if track.identity is None:
        return math.inf
    return track.identity.compute_distance(track.measure_appearance())
