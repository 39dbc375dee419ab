"""The baseline method, which needs no labels. It is Mien's heuristic, not the paper's method."""

from collections.abc import Sequence

import numpy as np

from mien.core.arrays import Array
from mien.core.spans import Span
from mien.signals.filters import WINDOW_SECONDS
from mien.stress.methods.fusion import Fusion, MethodOutput, smooth_finite_values
from mien.stress.pairing import AlignedPair
from mien.stress.schema import Marker

COOLING_THRESHOLDS = {"celsius": 0.4, "relative": 0.04}
"""Default nose cooling thresholds: in degrees C, and as a fraction of the thermal contrast."""
_EXPRESSION_THRESHOLD = 0.3
_MIN_CONTRAST_RATIO = 0.95
# A change must also exceed this many standard deviations of the rest span.
_MIN_STANDARD_DEVIATIONS = 3
# At rest the RGB score is -1, which `threshold` cancels. A negative expression can therefore lower
# the required cooling by up to 30%, but cannot make the fused score positive alone.
_FUSION = Fusion({"rgb": 0.15, "thermal": 1.0}, threshold=0.15, gamma=1.5)


def score_baseline(
    pair: AlignedPair, rest_spans: Sequence[Span], threshold: float | None
) -> MethodOutput:
    """Score nose cooling and negative expression relative to the rest span.

    Parameters
    ----------
    pair
        The recording's features.
    rest_spans
        In seconds. Empty selects the start of the recording.
    threshold
        The cooling at which the thermal score is 0, or None for the unit's default.

    Raises
    ------
    InconclusiveError
        If the recording or the rest span is too short.
    """
    used_spans, is_rest = pair.select_rest(rest_spans)
    unit = pair.metadata.thermal_unit
    thermal = pair.thermal[pair.valid_indices]
    difference = thermal["nose"][:, select_nose_region(pair)] - thermal["forehead"]
    rest_contrast = float(np.median(thermal["contrast"][is_rest]))
    # The camera's offset cancels in the difference, and a change of gain cancels in this ratio.
    cooling = _compute_decrease(pair, difference * rest_contrast / thermal["contrast"], is_rest)
    gain_corrected_cooling = cooling
    if unit == "celsius":
        # Calibrated input has no gain, but a warming room resembles one. Require both forms.
        cooling = np.minimum(cooling, _compute_decrease(pair, difference, is_rest))
    unit_scale = 1 if unit == "celsius" else rest_contrast
    nominal_threshold = (threshold or COOLING_THRESHOLDS[unit]) * unit_scale
    rest_deviation = float(cooling[is_rest].std())
    cooling_threshold = max(nominal_threshold, _MIN_STANDARD_DEVIATIONS * rest_deviation)

    is_ambiguous = (gain_corrected_cooling > cooling_threshold) & (cooling <= cooling_threshold)
    is_ambiguous &= thermal["contrast"] < _MIN_CONTRAST_RATIO * rest_contrast
    gain_objection = (
        "The contrast between face and background fell. If the camera's gain caused that, the "
        "nose cooled; if the room warmed, it did not."
    )

    expression = pair.rgb["negative_expression"][pair.valid_indices]
    is_usable = pair.is_rgb_usable[pair.valid_indices]
    scores = {"rgb": np.full(len(cooling), np.nan), "thermal": cooling / cooling_threshold - 1}
    if (is_rest & is_usable).any():
        increase = -_compute_decrease(pair, np.where(is_usable, expression, np.nan), is_rest)
        deviation = float(np.nanstd(increase[is_rest]))
        expression_threshold = max(_EXPRESSION_THRESHOLD, _MIN_STANDARD_DEVIATIONS * deviation)
        scores["rgb"] = (increase / expression_threshold - 1).clip(-1, 1)
    variation_warning = (
        "The nose varies in the rest span, so the threshold rose "
        f"{cooling_threshold / nominal_threshold:.1f}-fold. If the person was not at rest then, "
        "mark another span with baseline."
    )
    return MethodOutput(
        stream_scores=scores,
        fused_scores=_FUSION.fuse_scores(scores | {"rgb": np.nan_to_num(scores["rgb"], nan=-1)}),
        rest_spans=used_spans,
        marker=Marker(
            rest_difference=round(float(np.median(difference[is_rest])), 4),
            rest_variation=round(rest_deviation, 4),
            threshold=round(cooling_threshold / unit_scale, 4),
            peak_cooling=round(float(cooling.max()) / unit_scale, 4),
        ),
        warnings=(variation_warning,) if cooling_threshold > 1.5 * nominal_threshold else (),
        calm_objection=gain_objection
        if is_ambiguous.sum() * pair.frame_interval >= WINDOW_SECONDS
        else None,
    )


def select_nose_region(pair: AlignedPair) -> int:
    """Return the index of the nose region to use: 0 (central) unless another changes more."""
    thermal = pair.thermal[pair.valid_indices]
    thermal = thermal[np.isfinite(thermal["forehead"])]
    if not len(thermal):
        return 0
    difference = (thermal["nose"] - thermal["forehead"][:, None]) / thermal["contrast"][:, None]
    blocks = np.array_split(difference, max(round(len(difference) * pair.frame_interval / 10), 1))
    # Variation between 10 s blocks is attributed to the skin, and within a block to motion.
    between_blocks = np.ptp([np.median(block, axis=0) for block in blocks], axis=0)
    change = between_blocks - 2 * np.median([block.std(axis=0) for block in blocks], axis=0)
    best = int(change.argmax())
    return best if change[best] > max(1.15 * change[0], COOLING_THRESHOLDS["relative"] / 2) else 0


def _compute_decrease(pair: AlignedPair, values: Array, is_rest: Array) -> Array:
    filtered = smooth_finite_values(pair.valid_times, pair.remove_pose_effect(values, is_rest))
    return np.asarray(np.nanmedian(filtered[is_rest]) - filtered)
