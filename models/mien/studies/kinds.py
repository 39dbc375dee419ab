"""What differs between the frame rows of an emotion study and those of a stress study."""

import math
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, get_args

from mien.emotion.channels import FaceScores, get_csv_columns, get_field_columns, select_fields
from mien.exports import EmotionExporter, Json, StressExporter
from mien.stress.schema import StressRow
from mien.studies.schema import StudyKind
from mien.studies.tables import Column, ColumnType

_FRAME_COLUMNS = (
    Column("file", "string", "The recording, as the manifest names it."),
    Column("frame", "int64", "The frame's index in the recording, from 0."),
    Column("time", "double", "The time from the recording's first frame.", "seconds"),
)
_EMOTION_MEASURE_FIELDS = ("scores", "valence", "arousal")
# A row's pulse lags by half a window, so the study uses the track's centred windows instead.
_UNSUMMARISED_FIELDS = ("landmarks", "pulse_bpm")
_STRESS_DESCRIPTIONS = {
    "rgb_score": "The RGB stream's score after the filters, from -1 to 1.",
    "thermal_frame": "The index of the thermal frame that is nearest in time.",
}
_THERMAL_REGIONS = ("nose", "forehead", "periorbital", "perinasal", "cheek")
_STRESS_MEASURE_UNITS = {"score": "-1 to 1", "pulse": "per minute", "breathing": "per minute"}
_OVERLAP_TOLERANCE_SECONDS = 0.002


class RecordingTable(ABC):
    """The table of one recording's frame rows. `result` is its analysis result, as parsed JSON."""

    columns: list[Column]
    """They start with `file`, `frame` and `time`. The last one is `valid`."""

    def __init__(self, result: Json, min_quality: float) -> None:
        self.result = result
        self._min_quality = min_quality
        self.columns = self._describe_columns()
        self.indices = {column.name: index for index, column in enumerate(self.columns)}

    @abstractmethod
    def iter_records(self, rows: Iterable[Json], file_name: str) -> Iterator[list[Any]]:
        """Yield at least one record for each row, in the order of `columns`."""

    def select_track(self, start: float, end: float | None) -> int | None:
        """Return the track of the subject's face from `start` to `end`, in seconds."""
        return None

    @abstractmethod
    def _describe_columns(self) -> list[Column]: ...


class EmotionTable(RecordingTable):
    def iter_records(self, rows: Iterable[Json], file_name: str) -> Iterator[list[Any]]:
        exporter = EmotionExporter().select_channels(self.result)
        track_index, quality_index = self.indices["track"], self.indices["quality"]
        pulses = {x["track"]: _RateLookup(x.get("pulse") or []) for x in self.result["faces"]}
        has_pulse = "pulse" in self.result["channels"]
        for record in exporter.iter_records(rows, file_name, self.result["labels"]):
            track, quality = record[track_index], record[quality_index]
            if has_pulse:
                record.append(pulses[track].get_rate(record[2]) if track in pulses else None)
            record.append(track is not None and (quality is None or quality >= self._min_quality))
            yield record

    def select_track(self, start: float, end: float | None) -> int | None:
        """Choose the longest visible of the main track and the tracks that never appear beside it.

        A face beside the main one is another person. One that appears in its absence may be the
        subject under a new number, but the tracks of one event are never pooled.
        """
        spans = {
            track["track"]: [(segment["start"], segment["end"]) for segment in track["segments"]]
            for track in self.result["faces"]
        }
        main_track: int | None = self.result["main_track"]
        if main_track is None or len(spans) == 1:
            return main_track
        event = [(start, math.inf if end is None else end)]
        candidates = [main_track] + [
            track
            for track in spans
            if track != main_track
            and _measure_overlap(spans[track], spans[main_track]) < _OVERLAP_TOLERANCE_SECONDS
        ]
        return max(candidates, key=lambda track: round(_measure_overlap(spans[track], event), 2))

    def _describe_columns(self) -> list[Column]:
        labels, channels = self.result["labels"], tuple(self.result["channels"])
        names = iter(get_csv_columns(labels, channels))
        columns = [*_FRAME_COLUMNS, Column(next(names), "int64", "The number of the face's track.")]
        for field_name, field in select_fields(channels).items():
            declaration = FaceScores.model_fields[field_name]
            is_measure = field_name in _EMOTION_MEASURE_FIELDS or (
                not field.channel.always_on and field_name not in _UNSUMMARISED_FIELDS
            )
            components = labels if field.columns == "labels" else get_field_columns(field_name)
            column_type = _get_column_type(declaration.annotation)
            description = " ".join(f"{field_name}: {declaration.description or ''}".split())
            columns += [
                Column(
                    _avoid_key_name(next(names)), column_type, description, field.unit, is_measure
                )
                for _ in components
            ]
        if "pulse" in channels:
            description = "The pulse in the window whose centre is nearest to the frame."
            columns.append(Column("pulse", "double", description, "per minute", True))
        valid = "Whether there is a face with at least `min_quality`. Only valid rows count."
        return [*columns, Column("valid", "bool", valid)]


class StressTable(RecordingTable):
    def iter_records(self, rows: Iterable[Json], file_name: str) -> Iterator[list[Any]]:
        exporter, dropped_index = StressExporter(), self.indices["dropped"]
        for record in exporter.iter_records(rows, file_name, exporter.get_labels(self.result)):
            # A recording without a verdict, such as a short baseline, still has sound regions.
            yield [*record, record[dropped_index] in (None, "no_verdict")]

    def _describe_columns(self) -> list[Column]:
        exporter = StressExporter()
        names = exporter.get_columns(exporter.get_labels(self.result))[len(_FRAME_COLUMNS) :]
        valid = "Whether `dropped` is empty or no_verdict. Only valid rows count."
        return [*_FRAME_COLUMNS, *map(self._describe_column, names), Column("valid", "bool", valid)]

    def _describe_column(self, name: str) -> Column:
        if name in _THERMAL_REGIONS or name.startswith("region_"):
            description = f"The thermal value of the region {name.removeprefix('region_')}."
            return Column(name, "double", description, self.result["thermal_unit"], True)
        if name in ("yaw", "pitch", "roll"):
            description = "The head's rotation; positive is right, up and clockwise in the image."
            return Column(name, "double", description, "degrees")
        if name.removeprefix("thermal_") in ("x", "y", "width", "height"):
            stream = "thermal" if name.startswith("thermal_") else "RGB"
            return Column(name, "int64", f"The face's box in the {stream} image.", "pixels")
        field, unit = StressRow.model_fields[name], _STRESS_MEASURE_UNITS.get(name)
        description = " ".join((field.description or _STRESS_DESCRIPTIONS.get(name, name)).split())
        return Column(name, _get_column_type(field.annotation), description, unit, bool(unit))


RECORDING_TABLES: Mapping[StudyKind, type[RecordingTable]] = {
    "emotion": EmotionTable,
    "stress": StressTable,
}


class _RateLookup:
    """Finds the rate of the window whose centre is nearest to a time."""

    def __init__(self, windows: Sequence[Json]) -> None:
        self._windows = windows
        centres = [(window["start"] + window["end"]) / 2 for window in windows]
        self._boundaries = [(x + y) / 2 for x, y in pairwise(centres)]

    def get_rate(self, time: float) -> float | None:
        if not self._windows:
            return None
        window = self._windows[bisect_left(self._boundaries, time)]
        return window["bpm"] if window["start"] <= time <= window["end"] else None


def _avoid_key_name(name: str) -> str:
    """Rename a trained model's label that equals a key column of the study's tables."""
    return f"score_{name}" if name in ("line", "subject", "event", "valid") else name


def _get_column_type(annotation: Any) -> ColumnType:
    """Return the type of the values that a field's columns hold. A model's fields are floats."""
    leaves, pending = set(), [annotation]
    while pending:
        item = pending.pop()
        pending += get_args(item)
        leaves.add(str if isinstance(item, str) else item if isinstance(item, type) else None)
    types: dict[type, ColumnType] = {float: "double", bool: "bool", int: "int64", str: "string"}
    return next((name for leaf, name in types.items() if leaf in leaves), "double")


def _measure_overlap(
    left: Sequence[tuple[float, float]], right: Sequence[tuple[float, float]]
) -> float:
    """Return the seconds that two sorted sequences of disjoint spans have in common."""
    seconds, left_index, right_index = 0.0, 0, 0
    while left_index < len(left) and right_index < len(right):
        (left_start, left_end), (right_start, right_end) = left[left_index], right[right_index]
        seconds += max(0, min(left_end, right_end) - max(left_start, right_start))
        left_index += left_end <= right_end
        right_index += right_end < left_end
    return seconds
