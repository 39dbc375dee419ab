"""The model method: saving, loading and applying a trained stress model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mien.core.arrays import Array
from mien.core.errors import MienError
from mien.core.schema import Record
from mien.core.spans import Span
from mien.io.thermal.schema import Unit
from mien.registry.model_file import make_invalid_model_error, read_model, write_model
from mien.stress.feature_arrays import FEATURE_COUNTS
from mien.stress.methods.fusion import Fusion, MethodOutput, smooth_finite_values
from mien.stress.methods.svm import LinearSvm, Source, score_source
from mien.stress.pairing import AlignedPair
from mien.stress.physiology import RATES
from mien.stress.schema import Normalisation, Stream, StressReport

CLASS_NAMES = ["calm", "stressed"]
# Stored data: the array `fusion` has the weights in this order, then the threshold and gamma.
# The optional array of a rate has its SVM's weight and bias, then its fusion weight.
_STORED_STREAMS: tuple[Stream, ...] = ("rgb", "thermal")


class ModelSettings(Record):
    """The training conditions that new input must match."""

    thermal_unit: Unit
    normalisation: Normalisation
    paper: bool
    detector: str


@dataclass(frozen=True)
class StressModel:
    """One linear SVM for each stream and for each rate that it uses, and their fusion."""

    settings: ModelSettings
    svms: Mapping[Source, LinearSvm]
    fusion: Fusion

    def check_unit(self, unit: Unit) -> None:
        """Raise `MienError` (`model_mismatch`) unless `unit` is the training data's unit."""
        if unit != self.settings.thermal_unit:
            advice = "Give thermal_scale" if unit == "relative" else "Leave out thermal_scale"
            raise MienError(
                "model_mismatch",
                f"The model was trained on thermal input in the unit {self.settings.thermal_unit}, "
                f"and this recording's unit is {unit}. {advice}, or use another model.",
            )

    def check_baseline(self, baseline: list[Span]) -> None:
        """Raise `MienError` (`model_mismatch`) if the model would ignore `baseline`."""
        if baseline and self.settings.normalisation != "baseline":
            raise MienError(
                "model_mismatch",
                f"The model's normalisation is {self.settings.normalisation}, which uses no rest "
                "span. Leave out baseline.",
            )

    def score_pair(self, pair: AlignedPair, baseline: Sequence[Span]) -> MethodOutput:
        """Score the valid rows. Raises `InconclusiveError` if a required rest span is too short."""
        normalisation = self.settings.normalisation
        spans, is_rest = pair.select_rest(baseline) if normalisation == "baseline" else ((), None)
        stream_scores: dict[str, Array] = {}
        for source, svm in self.svms.items():
            raw_scores = score_source(pair, source, svm, centred=normalisation != "none")
            if is_rest is not None:
                if source == "thermal":
                    raw_scores = pair.remove_pose_effect(raw_scores, is_rest)
                # The SVM is linear, so this equals subtracting the rest mean from the features.
                rest_scores = raw_scores[is_rest & np.isfinite(raw_scores)]
                raw_scores += svm.bias - (rest_scores.mean() if len(rest_scores) else np.nan)
            stream_scores[source] = smooth_finite_values(pair.valid_times, raw_scores)
        warnings = [
            f"The model uses {source} features, and this recording has none that are usable."
            for source, scores in stream_scores.items()
            if self.fusion.weights[source] and np.isnan(scores).all()
        ]
        if pair.metadata.detector not in (None, self.settings.detector):
            warnings.append(
                f"The model was trained with the {self.settings.detector} detector and is used "
                f"with {pair.metadata.detector}, which crops faces slightly differently."
            )
        fused_scores = self.fusion.fuse_scores(stream_scores)
        return MethodOutput(stream_scores, fused_scores, spans, warnings=tuple(warnings))


def save_model(path: Path, model: StressModel, report: StressReport) -> None:
    """Write `model` and its evaluation `report` to a model file."""
    weights = [model.fusion.weights[stream] for stream in _STORED_STREAMS]
    arrays = {"fusion": np.array([*weights, model.fusion.threshold, model.fusion.gamma])}
    for source, svm in model.svms.items():
        fusion_weight = [model.fusion.weights[source]] if source in RATES else []
        arrays[source] = np.array([*svm.weights, svm.bias, *fusion_weight])
    write_model(path, "stress", CLASS_NAMES, model.settings, report, arrays)


def load_model(path: Path) -> StressModel:
    """Read a stress model. Raises `MienError` (`invalid_model`, `wrong_model_kind`)."""
    file = read_model(path, "stress")
    if file.info.labels != CLASS_NAMES:
        raise make_invalid_model_error(f"its labels must be {' and '.join(CLASS_NAMES)}")
    file.parse_report(StressReport)
    svms: dict[Source, LinearSvm] = {}
    for stream in _STORED_STREAMS:
        parameters = file.get_array(stream, FEATURE_COUNTS[stream] + 1).astype(float)
        svms[stream] = LinearSvm(parameters[:-1], float(parameters[-1]))
    fusion_parameters = file.get_array("fusion", len(_STORED_STREAMS) + 2).astype(float)
    *weights, threshold, gamma = fusion_parameters.tolist()
    fusion_weights: dict[str, float] = dict(zip(_STORED_STREAMS, weights, strict=True))
    for rate in RATES:
        if rate in file.arrays:
            weight, bias, fusion_weights[rate] = file.get_array(rate, 3).astype(float).tolist()
            svms[rate] = LinearSvm(np.array([weight]), bias)
    fusion = Fusion(fusion_weights, threshold, gamma)
    return StressModel(file.parse_settings(ModelSettings), svms, fusion)
