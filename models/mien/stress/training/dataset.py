"""Loading a labelled study as one table of frames for the SVMs."""

import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mien.core.arrays import Array
from mien.core.context import Context
from mien.core.errors import MienError
from mien.core.spans import Span, parse_spans
from mien.faces import load_detector
from mien.io.archive import extract_to_temporary_directory
from mien.io.feature_cache import NamedArrays, extract_with_cache
from mien.io.thermal.colour_bar import find_colour_bar
from mien.io.thermal.schema import Unit
from mien.stress.extraction.extractor import extract_pair
from mien.stress.manifest import ManifestEntry, check_subjects, read_entries
from mien.stress.methods.model import ModelSettings
from mien.stress.methods.svm import Source, iter_svm_inputs
from mien.stress.pairing import AlignedPair, InconclusiveError, make_span_mask
from mien.stress.physiology import RATES
from mien.stress.schema import (
    FEATURES_FILE,
    Normalisation,
    PairOptions,
    SkippedRecording,
    StressOptions,
)
from mien.stress.verdict import require_valid_rows

UNLABELLED = -1
# Consecutive frames are nearly identical, so a higher rate only adds cost.
_SAMPLE_RATE = 5
# Separates recordings on a common time axis, so that no filter window spans two of them.
_RECORDING_OFFSET_SECONDS = 1e7
# Increase this when `_extract_arrays` returns different values.
_CACHE_VERSION = 3


class _TrainingColumns(PairOptions):
    """The options that training reads from a manifest."""

    baseline: list[str]


class _ExtractionRequest(NamedTuple):
    rgb: Path | None
    thermal: Path
    colour_bar: Path | None
    options: StressOptions
    paper: bool


class _Recording(NamedTuple):
    entry: ManifestEntry
    arrays: NamedArrays
    labels: Array


@dataclass(frozen=True)
class Dataset:
    """The sampled frames of all recordings. Arrays have one element per frame unless noted."""

    settings: ModelSettings
    skipped: list[SkippedRecording]
    warnings: list[str]
    has_subjects: bool
    time: Array
    """In seconds, with a long gap between recordings."""
    labels: Array
    """1 for stressed, 0 for calm, or `UNLABELLED`."""
    is_rest: Array
    """Whether the frame contributes to `rest_means`."""
    recording_indices: Array
    subject_indices: Array
    features: dict[Source, Array]
    """A rate is NaN where it is unknown."""
    is_rgb_usable: Array
    rest_means: dict[Source, Array]
    """Shape (recordings, features). Zero unless the normalisation is `baseline`."""

    def get_normalized_features(self, source: Source, rows: Array) -> Array:
        """Return the features of the frames `rows`, minus their recording's rest mean, or NaN."""
        means = self.rest_means[source][self.recording_indices[rows]]
        features = np.asarray(self.features[source][rows] - means)
        if source == "rgb":
            features[~self.is_rgb_usable[rows]] = np.nan
        return features


def load_dataset(
    data: Path,
    options: PairOptions,
    paper: bool,
    normalisation: Normalisation | None,
    context: Context,
) -> Dataset:
    """Extract the features of every pair in a study. Unusable pairs are listed in `skipped`.

    Parameters
    ----------
    data
        A manifest, or a directory or zip that contains one.
    options
        Defaults that the manifest's columns override.
    paper
        Whether to apply the paper's quality gates.
    normalisation
        None selects `baseline` if every recording has a calm rest span, and otherwise `face`.

    Raises
    ------
    MienError
        `unusable_data` if no pair is usable or the thermal units differ, or a manifest error.
    """
    detector = load_detector(context.settings).name
    recordings, skipped, warnings = _load_recordings(data, options, paper, detector, context)
    without_rest = [recording.entry for recording in recordings if not _has_calm_rest(recording)]
    if normalisation is None:
        normalisation = "face" if without_rest else "baseline"
        if without_rest:
            warnings.append(
                f"{without_rest[0].name} has no calm rest span, so features are measured "
                "against the face and not against each person's rest. A baseline column can mark "
                "the span."
            )
    elif normalisation == "baseline":
        reason = "It has no calm rest span to measure against; mark one in a baseline column."
        skipped += [_make_skipped(entry, reason) for entry in without_rest]
        recordings = [recording for recording in recordings if _has_calm_rest(recording)]
    if not recordings:
        first_reason = f"{skipped[0].rgb}: {skipped[0].reason}"
        raise MienError("unusable_data", f"None of the recordings can be used. {first_reason}")
    without_rgb = [entry.name for entry, *_ in recordings if not entry.cells["rgb"]]
    if 0 < len(without_rgb) < len(recordings):
        warnings.append(f"Without an RGB video: {', '.join(without_rgb)}.")
    file_by_unit = {str(arrays["unit"]): entry.cells["thermal"] for entry, arrays, _ in recordings}
    if len(file_by_unit) > 1:
        raise MienError(
            "unusable_data",
            f"{file_by_unit['celsius']} is in degrees C and {file_by_unit['relative']} is "
            "relative, and a model takes one unit. Give thermal_scale for all of the recordings "
            "or for none.",
        )
    unit: Unit = "celsius" if "celsius" in file_by_unit else "relative"
    settings = ModelSettings(
        thermal_unit=unit, normalisation=normalisation, paper=paper, detector=detector
    )
    return _concatenate_recordings(recordings, settings, skipped, warnings)


def _load_recordings(
    data: Path, options: PairOptions, paper: bool, detector: str, context: Context
) -> tuple[list[_Recording], list[SkippedRecording], list[str]]:
    recordings, skipped, warnings = [], [], []
    with extract_to_temporary_directory(data, context) as directory:
        root = None if context.is_trusted else directory
        pending: list[tuple[ManifestEntry, tuple[list[Span], list[Span]], _ExtractionRequest]] = []
        entries = read_entries(directory, ("thermal", "label"), root)
        check_subjects(entries)
        for entry in entries:
            spans = entry.parse_labelled_spans(strict=True)
            entry_options = entry.parse_options(options, _TrainingColumns)
            try:
                request = _ExtractionRequest(*entry.resolve_files(), entry_options, paper)
            except MienError as error:
                skipped.append(_make_skipped(entry, error.message))
            else:
                pending.append((entry, spans, request))
        extracted = extract_with_cache(
            _extract_arrays,
            [request for *_, request in pending],
            context,
            get_paths=_list_input_files,
            get_parameter_key=lambda request: (
                f"stress {_CACHE_VERSION} {detector} {paper} {request.options!r}"
            ),
        )
    for (entry, (calm, stressed), _), arrays in zip(pending, extracted, strict=True):
        if isinstance(arrays, MienError):
            skipped.append(_make_skipped(entry, arrays.message))
            continue
        warnings += entry.check_spans(float(arrays["duration"]))
        masks = [make_span_mask(arrays["time"], calm), make_span_mask(arrays["time"], stressed)]
        labels = np.select(masks, [0, 1], UNLABELLED)
        if (labels == UNLABELLED).all():
            skipped.append(_make_skipped(entry, "No usable frame lies in its labelled spans."))
            continue
        recordings.append(_Recording(entry, arrays, labels))
        warnings += [f"{entry.name}: {warning}" for warning in arrays["warnings"]]
    return recordings, skipped, warnings


def _list_input_files(request: _ExtractionRequest) -> list[Path]:
    """Return the files whose content is part of the cache key."""
    colour_bar = request.colour_bar or find_colour_bar(request.options.palette)
    return [path for path in (request.rgb, request.thermal, colour_bar) if path]


def _extract_arrays(request: _ExtractionRequest, context: Context) -> NamedArrays:
    rgb, thermal, colour_bar, options, paper = request
    with tempfile.TemporaryDirectory(prefix="mien-") as temporary_directory:
        features_path = Path(temporary_directory) / FEATURES_FILE
        extract_pair(rgb, thermal, features_path, options, context, colour_bar)
        pair = AlignedPair(features_path, paper)
        try:
            require_valid_rows(pair)
        except InconclusiveError as error:
            raise MienError("unusable_data", str(error)) from None
        rest_spans: tuple[Span, ...] = ()
        with suppress(InconclusiveError):
            rest_spans = pair.select_rest(parse_spans(options.baseline))[0]
        pair = pair.exclude_unmatched(rest_spans, match_tone=True)
        is_rest = make_span_mask(pair.valid_times, rest_spans)
        rows = np.unique((pair.valid_times * _SAMPLE_RATE + 1e-6) // 1, return_index=True)[1]

        def read_features(source: Source, centred: bool, dtype: type) -> Array:
            batches = iter_svm_inputs(pair, source, rows, centred)
            return np.concatenate([np.nan_to_num(batch).astype(dtype) for batch in batches])

        warnings = list(pair.metadata.warnings)
        dropped_fraction = 1 - len(pair.valid_indices) / len(pair.drop_codes)
        if dropped_fraction > 0.3:
            warnings.append(f"{dropped_fraction:.0%} of the frames were dropped.")
        return {
            "time": pair.valid_times[rows],
            "rest": is_rest[rows],
            "rgb": read_features("rgb", False, np.uint8),
            "thermal": read_features("thermal", False, np.float32),
            "centred": read_features("thermal", True, np.float32),
            "is_rgb_usable": pair.is_rgb_usable[pair.valid_indices[rows]],
            **{rate: pair.get_rates(rate)[pair.valid_indices[rows], None] for rate in RATES},
            "duration": np.array(pair.metadata.duration),
            "unit": np.array(pair.metadata.thermal_unit),
            "warnings": np.array(warnings, str),
        }


def _has_calm_rest(recording: _Recording) -> bool:
    is_rest = recording.arrays["rest"]
    return bool(is_rest.any() and (recording.labels[is_rest] == 1).mean() <= 0.1)


def _make_skipped(entry: ManifestEntry, reason: str) -> SkippedRecording:
    return SkippedRecording(rgb=entry.name, reason=reason)


def _concatenate_recordings(
    recordings: list[_Recording],
    settings: ModelSettings,
    skipped: list[SkippedRecording],
    warnings: list[str],
) -> Dataset:
    entries, all_arrays, labels = zip(*recordings, strict=True)
    array_names: dict[Source, str] = {
        "rgb": "rgb",
        "thermal": "thermal" if settings.normalisation == "none" else "centred",
    }
    if not settings.paper:
        array_names |= {rate: rate for rate in RATES}
    rest_masks = [arrays["rest"] & (settings.normalisation == "baseline") for arrays in all_arrays]
    recording_indices = np.repeat(np.arange(len(recordings)), [len(mask) for mask in rest_masks])
    subjects = [entry.cells.get("subject") or entry.name for entry in entries]

    def concatenate_array(name: str) -> Array:
        return np.concatenate([arrays[name] for arrays in all_arrays])

    def compute_rest_mean(name: str, arrays: NamedArrays, is_rest: Array) -> Array:
        is_usable = arrays["is_rgb_usable"] if name == "rgb" else np.isfinite(arrays[name][:, 0])
        rest = arrays[name][is_rest & is_usable]
        default = np.nan if settings.normalisation == "baseline" else 0
        return np.asarray(rest.mean(axis=0) if len(rest) else np.full(rest.shape[1], default))

    def compute_rest_means(name: str) -> Array:
        recordings = zip(all_arrays, rest_masks, strict=True)
        return np.array([compute_rest_mean(name, *recording) for recording in recordings], "f4")

    return Dataset(
        settings,
        skipped,
        warnings,
        has_subjects=all("subject" in entry.cells for entry in entries),
        time=concatenate_array("time") + recording_indices * _RECORDING_OFFSET_SECONDS,
        labels=np.concatenate(labels),
        is_rest=np.concatenate(rest_masks),
        recording_indices=recording_indices,
        subject_indices=np.unique(subjects, return_inverse=True)[1][recording_indices],
        is_rgb_usable=concatenate_array("is_rgb_usable"),
        features={stream: concatenate_array(name) for stream, name in array_names.items()},
        rest_means={stream: compute_rest_means(name) for stream, name in array_names.items()},
    )
