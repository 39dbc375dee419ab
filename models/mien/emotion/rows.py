"""The last stage of a session: analyzers build each row, and track summaries accumulate it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from mien.emotion.baseline import BaselineEstimator
from mien.emotion.channels import FaceScores, select_channels
from mien.emotion.declaration import Fields, ObservedFace, ScoredFrame, TrackAnalyzer
from mien.emotion.evidence import PooledFrame
from mien.emotion.pooling import Scores, TrackSummary
from mien.emotion.schema import EmotionOptions, EmotionRow, Track
from mien.emotion.speech import SpeechMeter
from mien.faces import Face
from mien.faces.analyzers import FaceMeasurements
from mien.io.video import Frame


@dataclass(frozen=True)
class TrackChannels:
    """One track's analyzers, by channel name. Like its `TrackSummary`, it can be merged."""

    analyzers: Mapping[str, TrackAnalyzer]

    def merge(self, later: TrackChannels) -> TrackChannels:
        """Return the state of both time ranges. Both must have the same channels."""
        return TrackChannels(
            {name: state.merge(later.analyzers[name]) for name, state in self.analyzers.items()}
        )

    def extend_track(self, track: Track) -> Track:
        """Return a copy of `track` with the channels' fields."""
        fields: Fields = {}
        for analyzer in self.analyzers.values():
            fields |= analyzer.get_track_fields()
        return track.model_copy(update=fields)


@dataclass
class RowSummary:
    """What a result needs of the rows so far. That of a later time range can be added."""

    tracks: dict[int, TrackSummary] = field(default_factory=dict)
    track_channels: dict[int, TrackChannels] = field(default_factory=dict)
    """Only for tracks with landmarks."""
    row_count: int = 0
    rows_with_face_count: int = 0

    def close_tracks(self, end_time: float) -> None:
        """End the last frame of every visible track at `end_time`, in seconds."""
        for summary in self.tracks.values():
            summary.close_frame(end_time)

    def add_summary(self, later: RowSummary, numbers: Mapping[int, int]) -> None:
        """Absorb `later`, whose tracks are closed. `numbers` maps its track numbers to these."""
        self.row_count += later.row_count
        self.rows_with_face_count += later.rows_with_face_count
        for track, summary in sorted(later.tracks.items()):
            summary.track = number = numbers[track]
            channels = later.track_channels[track]
            if number in self.tracks:
                summary = self.tracks[number].merge(summary)
                channels = self.track_channels[number].merge(channels)
            self.tracks[number], self.track_channels[number] = summary, channels


class RowBuilder:
    """Runs the analyzers of the channels that `options` selects, and keeps each track's state."""

    def __init__(
        self, labels: Sequence[str], options: EmotionOptions, baseline: BaselineEstimator
    ) -> None:
        self.baseline = baseline
        self.summary = RowSummary()
        self._labels = labels
        self._channels = select_channels(options.channels)
        self._analyzers = [
            channel.create_analyzer(labels, options)
            for channel in self._channels
            if channel.create_analyzer
        ]
        self._visible_tracks: set[int] = set()
        self._measures_speech = not options.has_trained_model
        self._speech_meters: dict[int, SpeechMeter] = {}

    def observe_faces(
        self,
        frame: Frame,
        faces: list[Face],
        measurements: Mapping[int, FaceMeasurements] | None = None,
    ) -> list[ObservedFace]:
        """Run the track analyzers. Every frame must be passed in order, with or without a row.

        `measurements` is by track number. By default they are computed here.
        """
        if measurements is None:
            measurements = {face.track: FaceMeasurements(face) for face in faces}
        if self._measures_speech:
            meters = self._speech_meters
            self._speech_meters = {x.track: meters.get(x.track) or SpeechMeter() for x in faces}
        return [self._observe_face(frame, face, measurements.get(face.track)) for face in faces]

    def build_row(self, frame_index: int, frame: ScoredFrame) -> EmotionRow:
        """Return the row of `frame`. Frames must be passed in order."""
        absolute_scores = frame.scores
        if self.baseline.is_requested:
            frame = self._apply_baseline(frame)
        for analyze in self._analyzers:
            for observed, fields in zip(frame.faces, analyze(frame), strict=True):
                observed.fields.update(fields)
        faces = [FaceScores.model_validate(observed.fields) for observed in frame.faces]
        self._update_summaries(frame, faces, absolute_scores)
        return EmotionRow(frame=frame_index, time=round(frame.time, 4), faces=faces)

    def clear_summary(self) -> None:
        """Forget the rows so far. Smoothers, and channels that need a warm-up, keep their state."""
        self.summary = RowSummary(
            track_channels={
                track: self._create_track_channels(channels.analyzers)
                for track, channels in self.summary.track_channels.items()
            }
        )
        self._visible_tracks = set()

    def build_track(self, number: int, scores: Scores | None = None) -> Track:
        """Summarise a closed track. A model that classifies whole clips supplies the `scores`."""
        track = self.summary.tracks[number].to_track(scores, self.baseline.speech.get(number))
        channels = self.summary.track_channels.get(number)
        track.has_baseline = number in self.baseline.rest_faces
        return channels.extend_track(track) if channels else track

    def _observe_face(
        self, frame: Frame, face: Face, measurements: FaceMeasurements | None
    ) -> ObservedFace:
        fields: Fields = {"track": face.track}
        if measurements is None:
            return ObservedFace(face, None, fields)
        if face.track not in self.summary.track_channels:
            self.summary.track_channels[face.track] = self._create_track_channels({})
        for analyzer in self.summary.track_channels[face.track].analyzers.values():
            fields |= analyzer.add_frame(frame, measurements)
        meter = self._speech_meters.get(face.track)
        speech = meter.measure_face(frame.time, measurements) if meter else None
        return ObservedFace(face, measurements, fields, speech)

    def _create_track_channels(self, previous: Mapping[str, TrackAnalyzer]) -> TrackChannels:
        analyzers = {}
        for channel in self._channels:
            if channel.warm_up_seconds and channel.name in previous:
                analyzers[channel.name] = previous[channel.name]
            elif channel.create_track_analyzer:
                analyzers[channel.name] = channel.create_track_analyzer()
        return TrackChannels(analyzers)

    def _apply_baseline(self, frame: ScoredFrame) -> ScoredFrame:
        """Return `frame` with relative scores. The action units are replaced in place."""
        corrected_scores = list(frame.scores)
        for index, (face, measurements, _, speech) in enumerate(frame.faces):
            assert measurements is not None, "the default network scores faces only"
            scores, action_units = frame.scores[index], measurements.action_units
            values = PooledFrame(scores, measurements.quality.value, speech=speech)
            self.baseline.add_frame(face.track, frame.time, values, action_units)
            if rest_face := self.baseline.rest_faces.get(face.track):
                corrected_scores[index] = rest_face.correct_scores(scores)
                measurements.action_units = rest_face.correct_action_units(action_units)
        return frame._replace(scores=corrected_scores)

    def _update_summaries(
        self, frame: ScoredFrame, faces: list[FaceScores], absolute_scores: list[Scores]
    ) -> None:
        visible_tracks = {face.track for face in faces}
        for track in self._visible_tracks - visible_tracks:
            self.summary.tracks[track].close_frame(frame.time)
        for track in visible_tracks - self.summary.tracks.keys():
            self.summary.tracks[track] = TrackSummary(track, self._labels)
        self._visible_tracks = visible_tracks
        is_rest = self.baseline.is_rest_time(frame.time)
        for index, (face, observed) in enumerate(zip(faces, frame.faces, strict=True)):
            summary = self.summary.tracks[face.track]
            quality = observed.measurements.quality.value if observed.measurements else 1.0
            values = PooledFrame(
                frame.scores[index], quality, is_rest, observed.speech, absolute_scores[index]
            )
            summary.add_frame(frame.time, face.label, values)
            summary.salience.add_face(observed.face)
        self.summary.row_count += 1
        self.summary.rows_with_face_count += bool(faces)
