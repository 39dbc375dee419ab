"""Alignment of each RGB frame with the nearest thermal frame, and selection of the usable rows."""

from collections.abc import Iterator, Sequence
from copy import copy
from pathlib import Path
from typing import Any, Self

import numpy as np

from mien.core.arrays import Array
from mien.core.errors import MienError
from mien.core.spans import Span, format_span
from mien.signals.filters import MAX_GAP_SECONDS
from mien.signals.rates import interpolate_rates
from mien.stress.conditions import (
    LOG_GAIN_TOLERANCE,
    POSE_TOLERANCE_DEGREES,
    TONE_TOLERANCE,
    RestMatcher,
)
from mien.stress.extraction.gates import apply_quality_gate
from mien.stress.feature_arrays import (
    RGB_DTYPE,
    STREAMS,
    PairMetadata,
    create_thermal_dtype,
    get_drop_code,
)
from mien.stress.feature_file import FeatureFile, create_empty_records
from mien.stress.head_motion import compute_head_motion, compute_pose_conditions
from mien.stress.physiology import Rate, estimate_rates
from mien.stress.schema import Stream, Validation

# A freeze of this duration, in a stream that otherwise changes, is a shutter pause.
_MIN_SHUTTER_SECONDS, _MAX_SHUTTER_SECONDS = 0.4, 5.0
_MIN_DEFAULT_REST_SECONDS, _MAX_DEFAULT_REST_SECONDS = 10.0, 30.0
_MIN_REST_SECONDS = 3.0
# Scoring reads these in chunks or not at all, and keeps the others in memory.
_LARGE_ARRAYS = ("features", "paper_features", "skin", "nostrils", "landmark_offsets")
# Files of format 1 lack these.
_OPTIONAL_ARRAYS = ("head_pose", "head_turn", "tone_change", "regions")
_NON_PAPER_DROP_CODES = [get_drop_code("nose_not_located"), get_drop_code("tone_curve")]


class InconclusiveError(Exception):
    """The recording cannot be labelled. The message becomes the result's `reason`."""

    def __init__(self, reason: str, validation: Validation | None = None) -> None:
        super().__init__(reason)
        self.validation = validation


class AlignedPair:
    """The stored features of both streams, with one row for each RGB frame.

    Without an RGB stream there is one row for each thermal frame, and `rgb` has missing values.

    Parameters
    ----------
    features_path
        A feature file.
    paper
        Whether to apply the paper's quality gates and features instead of Mien's.

    Attributes
    ----------
    rgb, thermal
        Structured arrays of shape (rows,), without the feature vectors.
    thermal_indices
        The index of each row's thermal frame, or -1 if it has none.
    drop_codes
        Each row's index into `DROP_REASONS`.
    valid_indices, valid_times
        The indices and times in seconds of the rows that are not dropped. Scoring methods use
        only these rows.
    is_rgb_usable
        A mask of the rows whose RGB features can be scored. A valid row need not have them.
    pose_conditions
        Each row's `compute_pose_conditions`.
    head_motion
        Each row's `compute_head_motion`.
    rate_windows
        The pulse and breathing windows.
    frame_interval
        The typical time between rows, in seconds.

    Raises
    ------
    MienError
        `no_overlap` if the streams have no time in common, or an error of `FeatureFile`.
    """

    def __init__(self, features_path: Path, paper: bool = False) -> None:
        self._file = FeatureFile(features_path)
        self.metadata = self._file.read_metadata(PairMetadata)
        self.paper = paper
        thermal = self._read_stream("thermal", create_thermal_dtype(len(self.metadata.regions)))
        self.streams = [stream for stream in STREAMS if stream in self._file.streams]
        self.rgb = self._read_stream("rgb", RGB_DTYPE, thermal["time"])
        self.frame_interval = estimate_frame_interval(self.rgb["time"])
        self.thermal_frame_count = len(thermal)
        self.thermal_duration = float(thermal["time"][-1])
        self.thermal_indices = (
            _match_frames(self.rgb["time"], thermal["time"] + self.metadata.offset.seconds)
            if "rgb" in self.streams
            else np.arange(len(thermal))
        )
        self.thermal = thermal[self.thermal_indices]
        self.head_motion = compute_head_motion(thermal)[self.thermal_indices]
        self.is_rgb_usable = (self.rgb["reference_id"] > 0) & apply_quality_gate(
            self.rgb, "rgb", self.frame_interval, paper
        )
        self.rate_windows = estimate_rates(self._file, self.metadata)
        self._set_drop_codes(self._compute_drop_codes(thermal))
        self.pose_conditions = np.zeros((len(self.rgb), 3))
        if not paper:
            self.pose_conditions[self.valid_indices] = compute_pose_conditions(
                self.rgb[self.valid_indices], self.thermal[self.valid_indices]
            )

    def exclude_unmatched(self, rest_spans: Sequence[Span], match_tone: bool) -> Self:
        """Return a copy that drops the rows which no frames in `rest_spans` are comparable to.

        `match_tone` requires a similar tone curve besides a similar pose. A row whose RGB pose
        alone differs stays valid, without its RGB features. With `paper`, nothing is dropped.
        """
        indices, is_rest = self.valid_indices, make_span_mask(self.valid_times, rest_spans)
        if self.paper or is_rest.sum() * self.frame_interval < _MIN_REST_SECONDS / 2:
            return self

        def find_unmatched(conditions: Array) -> Array:
            matcher = RestMatcher(np.nan_to_num(conditions[indices]), is_rest, self.frame_interval)
            return np.asarray(indices[~matcher.find_matched()])

        pair, drop_codes = copy(self), self.drop_codes.copy()
        if match_tone:
            tone_change = self.thermal["tone_change"] / TONE_TOLERANCE
            tone_conditions = np.column_stack(
                [tone_change, self.get_log_gains() / LOG_GAIN_TOLERANCE]
            )
            drop_codes[find_unmatched(tone_conditions)] = get_drop_code("tone_curve")
        drop_codes[find_unmatched(self.pose_conditions)] = get_drop_code("unmatched_pose")
        pair._set_drop_codes(drop_codes)
        pair.is_rgb_usable = self.is_rgb_usable.copy()
        pair.is_rgb_usable[find_unmatched(self.rgb["head_pose"] / POSE_TOLERANCE_DEGREES)] = False
        return pair

    def remove_pose_effect(self, values: Array, is_rest: Array) -> Array:
        """Subtract from `values` what their rows' poses add at rest. Shapes are (valid rows,)."""
        conditions = self.pose_conditions[self.valid_indices]
        offsets = RestMatcher(conditions, is_rest, self.frame_interval).compute_offsets(values)
        return np.asarray(values - offsets)

    def get_rates(self, rate: Rate) -> Array:
        """Return each row's rate per minute, or NaN."""
        return interpolate_rates(self.rate_windows[rate], self.rgb["time"])

    def get_log_gains(self) -> Array:
        """Return each row's log contrast, or zeros for relative input, which is divided by it."""
        is_celsius = self.metadata.thermal_unit == "celsius"
        return np.asarray(np.log(self.thermal["contrast"]) * is_celsius)

    def get_row_durations(self) -> Array:
        """Return the seconds that each row covers. A gap in the timestamps counts for none."""
        time = self.rgb["time"]
        durations = np.diff(time, append=time[-1] + self.frame_interval)
        is_gap = durations > max(MAX_GAP_SECONDS, 2 * self.frame_interval)
        return np.where(is_gap, self.frame_interval, durations)

    def select_spans(self, spans: Sequence[Span], option_name: str) -> Array:
        """Return a mask of the valid rows in `spans`.

        Raises `MienError` (`invalid_option`, naming `option_name`) for a span after the video.
        """
        noun = "RGB video" if "rgb" in self.streams else "thermal recording"
        for span in spans:
            if span[0] >= self.metadata.duration:
                raise MienError(
                    "invalid_option",
                    f"{option_name}: {format_span(span)} starts after the {noun} has ended, at "
                    f"{self.metadata.duration:.1f} s. Spans are in seconds.",
                )
        return make_span_mask(self.valid_times, spans)

    def select_rest(self, spans: Sequence[Span]) -> tuple[tuple[Span, ...], Array]:
        """Return the rest spans and a mask of their valid rows.

        Empty `spans` select the first fifth of the valid time, limited to 10 to 30 s. Raises
        `InconclusiveError` if too few rows lie inside or outside the spans.
        """
        spans = spans or [self._get_default_rest_span()]
        is_rest = self.select_spans(spans, "baseline")
        rest_seconds = is_rest.sum() * self.frame_interval
        if rest_seconds < _MIN_REST_SECONDS - self.frame_interval:
            raise InconclusiveError(
                f"The rest span is too short for a baseline: it has {rest_seconds:.1f} s of "
                f"usable frames and needs {_MIN_REST_SECONDS:g} s."
            )
        if (~is_rest).sum() * self.frame_interval < 1:
            raise InconclusiveError(
                "The recording is too short for this baseline: less than 1 s of usable frames "
                "lies outside the rest span."
            )
        return tuple(spans), is_rest

    def iter_features(self, stream: Stream, rows: Array) -> Iterator[Array]:
        """Yield float32 batches of shape (n, features) for `rows`, ascending valid-row indices."""
        indices = self.valid_indices[rows]
        if stream == "thermal":
            indices = self.thermal_indices[indices]
        is_paper_array = self.paper and self._file.has_array(stream, "paper_features")
        name, offset = "paper_features" if is_paper_array else "features", 0
        for chunk in self._file.iter_chunks(stream, [name]):
            start, stop = np.searchsorted(indices, [offset, offset + len(chunk)])
            yield chunk[name][indices[start:stop] - offset].astype(np.float32)
            offset += len(chunk)

    def _read_stream(
        self, stream: Stream, dtype: np.dtype[Any], time: Array | None = None
    ) -> Array:
        """Return the small arrays of `stream`. If it is absent, return missing values at `time`."""
        names = [name for name in dtype.names or () if name not in _LARGE_ARRAYS]
        dtype = np.dtype([(name, dtype[name]) for name in names])
        if time is not None and stream not in self._file.streams:
            stored = time.astype([("time", "<f8")])
        else:
            missing = {name for name in _OPTIONAL_ARRAYS if not self._file.has_array(stream, name)}
            stored = self._file.read_arrays(stream, [name for name in names if name not in missing])
        records = create_empty_records(stored.shape, dtype)
        for name in stored.dtype.names or ():
            records[name] = stored[name]
        return records

    def _set_drop_codes(self, drop_codes: Array) -> None:
        self.drop_codes = drop_codes
        self.valid_indices = np.flatnonzero(drop_codes == 0)
        self.valid_times = self.rgb["time"][self.valid_indices]

    def _get_default_rest_span(self) -> Span:
        times, interval = self.valid_times, self.frame_interval
        valid_seconds, required_seconds = len(times) * interval, 2 * _MIN_DEFAULT_REST_SECONDS
        if valid_seconds < required_seconds - interval:
            raise InconclusiveError(
                f"The recording is too short for a baseline: it has {valid_seconds:.1f} s of "
                f"usable frames and needs {required_seconds:g} s, the first half at rest. Record "
                "for longer, or mark a shorter rest span with baseline."
            )
        duration = np.clip(valid_seconds / 5, _MIN_DEFAULT_REST_SECONDS, _MAX_DEFAULT_REST_SECONDS)
        start, end = times[[0, min(round(duration / interval), len(times) - 1)]]
        return np.floor(start * 10).item() / 10, round(end.item(), 1)

    def _compute_drop_codes(self, thermal: Array) -> Array:
        thermal_interval = estimate_frame_interval(thermal["time"])
        thermal_passed = apply_quality_gate(thermal, "thermal", thermal_interval, self.paper)
        is_ignored = self.paper & np.isin(self.thermal["drop_code"], _NON_PAPER_DROP_CODES)
        is_rgb_required = self.paper and "rgb" in self.streams
        is_paused = _detect_shutter_pauses(thermal["is_repeated"], thermal_interval)
        # In order of precedence.
        conditions: list[tuple[Array, Array | int]] = [
            (self.thermal_indices < 0, get_drop_code("no_thermal_frame")),
            ((self.thermal["drop_code"] > 0) & ~is_ignored, self.thermal["drop_code"]),
            (self.rgb["drop_code"] > 0, self.rgb["drop_code"]),
            (is_paused[self.thermal_indices], get_drop_code("shutter")),
            (is_rgb_required & ~self.is_rgb_usable, get_drop_code("rgb_quality")),
            (~thermal_passed[self.thermal_indices], get_drop_code("thermal_quality")),
        ]
        drop_codes = np.zeros(len(self.rgb), np.uint8)
        for mask, code in reversed(conditions):
            drop_codes = np.where(mask, code, drop_codes)
        return drop_codes


def make_span_mask(time: Array, spans: Sequence[Span]) -> Array:
    """Return which of `time` lie in `spans`, which are sorted, disjoint and half-open."""
    return np.asarray(np.searchsorted(np.ravel(spans), time + 1e-6, "right") % 2 == 1)


def _match_frames(rgb_time: Array, thermal_time: Array) -> Array:
    indices = np.searchsorted((thermal_time[1:] + thermal_time[:-1]) / 2, rgb_time)
    tolerance = np.clip(estimate_frame_interval(thermal_time), 0.1, 2)
    indices[abs(thermal_time[indices] - rgb_time) > tolerance] = -1
    if (indices < 0).all():
        raise MienError(
            "no_overlap",
            f"The streams do not overlap in time: the RGB video covers 0 to {rgb_time[-1]:.1f} s, "
            f"and the thermal recording {thermal_time[0]:.1f} to {thermal_time[-1]:.1f} s of the "
            "RGB clock. Check thermal_offset and thermal_fps.",
        )
    return indices


def estimate_frame_interval(time: Array) -> float:
    """Return the mean interval without gaps. A median would keep the timestamps' rounding."""
    intervals = np.diff(time)
    if not len(intervals):
        return 1 / 30
    return float(intervals[intervals <= 3 * np.percentile(intervals, 75)].mean()) or 1 / 30


def _detect_shutter_pauses(is_repeated: Array, frame_interval: float) -> Array:
    image_ids = np.cumsum(~is_repeated)
    frozen_seconds = np.bincount(image_ids)[image_ids] * frame_interval
    is_frozen = is_repeated & (frozen_seconds >= _MIN_SHUTTER_SECONDS)
    return np.asarray(
        is_frozen & (frozen_seconds <= _MAX_SHUTTER_SECONDS) & (is_frozen.mean() < 0.3)
    )
