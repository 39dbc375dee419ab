"""Conversion of a verdict to rows and a result."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from mien.core.arrays import Array
from mien.core.spans import parse_spans
from mien.emotion.channels import HeadPose
from mien.signals.schema import compute_median_rate
from mien.stress.feature_arrays import DROP_REASONS, STREAMS
from mien.stress.methods.baseline import select_nose_region
from mien.stress.pairing import make_span_mask
from mien.stress.physiology import RATES
from mien.stress.regions import STANDARD_REGIONS
from mien.stress.schema import RescoreOptions, StressResult, StressRow
from mien.stress.verdict import Verdict, describe_drops

_METHOD_NOTES = {
    "baseline": "Mien's own heuristic, not the paper's method: the nose's cooling against the "
    "forehead, and negative expression, each against the rest span.",
    "calibrated": "The paper's two SVMs, fitted to the spans marked in this recording. They find "
    "frames that look like those spans, whatever made the spans differ.",
    "model": "The paper's two SVMs, trained on labelled recordings. The model's report gives "
    "its accuracy on those.",
}
_MIN_REPORTED_TONE_CHANGE = 0.04
_DISCLAIMER = "It describes appearance and is no diagnosis."


class Timeline:
    """The rows and the result for a `verdict`, which may be inconclusive."""

    def __init__(self, verdict: Verdict, options: RescoreOptions) -> None:
        self.pair, self.nose_index = verdict.pair, select_nose_region(verdict.pair)
        self._verdict, self._options = verdict, options
        self._baseline = list(verdict.output.rest_spans) if verdict.output else []
        self._rest_rates = {
            rate: compute_median_rate(self.pair.rate_windows[rate], verdict.rest_spans)
            for rate in RATES
        }

    def iter_rows(self) -> Iterator[StressRow]:
        """Yield one row for each frame."""
        pair, options = self.pair, self._options
        spans = sorted(self._baseline + parse_spans(options.calm) + parse_spans(options.stressed))
        is_fitted, time = make_span_mask(pair.rgb["time"], spans), pair.rgb["time"].round(4)
        columns = self._compute_columns()
        custom_regions = self._mask_thermal(pair.thermal["regions"][:, len(STANDARD_REGIONS) :])
        head_poses = pair.rgb["head_pose"]
        if "rgb" not in pair.streams:
            head_poses = np.column_stack([pair.thermal["head_turn"], pair.thermal["pose"][:, 3]])
        head_poses = head_poses.astype(float).round(1)
        for index, values in enumerate(np.column_stack(list(columns.values()))):
            fields = dict(zip(columns, _replace_nan(values), strict=True))
            thermal_index, score = int(pair.thermal_indices[index]), fields["score"]
            box, thermal_box = pair.rgb["box"][index].tolist(), pair.thermal["box"][index].tolist()
            yaw, pitch, roll = head_poses[index].tolist()
            region_values = _replace_nan(custom_regions[index])
            yield StressRow.model_validate(
                {
                    **fields,
                    "frame": index,
                    "time": time[index],
                    "stressed": None if score is None else score > 0,
                    "dropped": DROP_REASONS[self._verdict.drop_codes[index]],
                    "fitted": bool(is_fitted[index]),
                    "box": box if box[2] else None,
                    "thermal_frame": thermal_index if thermal_index >= 0 else None,
                    "thermal_box": thermal_box if thermal_index >= 0 and thermal_box[2] else None,
                    "regions": dict(zip(pair.metadata.regions, region_values, strict=True)),
                    "head_pose": None
                    if math.isnan(yaw)
                    else HeadPose(yaw=yaw, pitch=pitch, roll=roll),
                }
            )

    def build_result(self) -> StressResult:
        """Summarise the rows."""
        pair, verdict, options = self.pair, self._verdict, self._options
        output, row_count = verdict.output, len(verdict.drop_codes)
        drop_counts = Counter(
            str(DROP_REASONS[code]) for code in verdict.drop_codes.tolist() if code
        )
        scored_count = row_count - drop_counts.total()
        stressed_fraction = None
        if output and verdict.label:
            stressed_fraction = round(
                int((output.fused_scores.round(4) > 0).sum()) / scored_count, 4
            )
        return StressResult(
            **pair.metadata.model_dump(exclude={"warnings"}),
            label=verdict.label,
            reason=verdict.reason,
            method=options.method,
            method_note=f"{_METHOD_NOTES[options.method]} {_DISCLAIMER}",
            stressed_fraction=stressed_fraction,
            episodes=verdict.episodes,
            baseline=self._baseline,
            calm=parse_spans(options.calm),
            stressed=parse_spans(options.stressed),
            marker=output.marker if output else None,
            validation=verdict.validation,
            frames_decoded=row_count,
            thermal_frames_decoded=pair.thermal_frame_count,
            frames_scored=scored_count,
            frames_dropped=drop_counts.total(),
            drop_reasons=dict(drop_counts.most_common()),
            model=options.model,
            streams=pair.streams,
            coverage=round(verdict.coverage, 4),
            pulse=pair.rate_windows["pulse"],
            rest_pulse=self._rest_rates["pulse"],
            breathing=pair.rate_windows["breathing"],
            rest_breathing=self._rest_rates["breathing"],
            warnings=[
                *pair.metadata.warnings,
                *describe_drops(verdict.drop_codes),
                *self._describe_tone_correction(),
                *(output.warnings if output else ()),
            ],
        )

    def _compute_columns(self) -> dict[str, Array]:
        """Return the rows' nullable float fields by name, with NaN for null."""
        pair, output = self.pair, self._verdict.output
        # Each of STREAMS, then the fused score.
        scores = np.full((len(STREAMS) + 1, len(pair.drop_codes)), np.nan)
        if output:
            for index, stream in enumerate(STREAMS):
                scores[index, pair.valid_indices] = np.tanh(
                    output.stream_scores.get(stream, np.nan)
                )
            scores[-1, pair.valid_indices] = output.fused_scores
            scores[:, self._verdict.drop_codes > 0] = np.nan
        columns = dict(zip(("rgb_score", "thermal_score", "score"), scores.round(4), strict=True))
        thermal_columns = {
            "nose": pair.thermal["nose"][:, self.nose_index],
            "forehead": pair.thermal["forehead"],
            "head_motion": pair.head_motion,
            **dict(zip(STANDARD_REGIONS, pair.thermal["regions"].T, strict=False)),
        }
        columns |= {name: self._mask_thermal(values) for name, values in thermal_columns.items()}
        for rate, rest_rate in self._rest_rates.items():
            columns[rate] = pair.get_rates(rate)
            columns[f"{rate}_change"] = (columns[rate] - (rest_rate or np.nan)).round(2)
        return columns

    def _mask_thermal(self, values: Array) -> Array:
        """Round `values`, and set them to NaN in the rows that have no thermal frame."""
        rounded = values.astype(float).round(3)
        rounded[self.pair.thermal_indices < 0] = np.nan
        return rounded

    def _describe_tone_correction(self) -> list[str]:
        fraction = (self.pair.thermal["tone_change"] > _MIN_REPORTED_TONE_CHANGE).mean()
        warning = (
            f"The thermal camera's tone curve changed in {fraction:.0%} of the frames (automatic "
            "gain), so their values were mapped to the initial curve. A fixed range is safer."
        )
        return [warning] if fraction > 0.05 else []


def _replace_nan(values: Array) -> list[float | None]:
    return [None if math.isnan(value) else value for value in values.tolist()]
