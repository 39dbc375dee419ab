"""From a pair's features to its label: the method, and the checks that withhold a verdict."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

import numpy as np

from mien.core.arrays import Array
from mien.core.spans import Span, parse_spans
from mien.signals.filters import MAX_GAP_SECONDS, WINDOW_SECONDS
from mien.stress.feature_arrays import DROP_REASONS, get_drop_code
from mien.stress.methods.baseline import score_baseline
from mien.stress.methods.calibrated import score_calibrated
from mien.stress.methods.fusion import MethodOutput
from mien.stress.methods.model import StressModel
from mien.stress.pairing import AlignedPair, InconclusiveError, make_span_mask
from mien.stress.schema import Episode, RescoreOptions, Validation

_MIN_COVERAGE = 0.5
_DROP_DESCRIPTIONS = {
    "no_thermal_frame": "there is no thermal frame at that time",
    "no_rgb_face": "no face was found in the RGB video",
    "no_thermal_face": "no face was found in the thermal recording (thermal_box can mark one)",
    "shutter": "the thermal camera's picture was frozen or blank",
    "off_palette": "the thermal face is in colours that the palette lacks",
    "saturated": "the thermal nose or forehead is saturated, beyond the hot end of the scale",
    "rgb_quality": "the RGB face is unlike its reference",
    "thermal_quality": "the thermal face is unlike its reference",
    "nose_not_located": "the nose could not be located, as when the head turns away or is covered",
    "unmatched_pose": "the head pose differs from every pose at rest",
    "tone_curve": "the thermal camera's tone curve changed (automatic gain; use a fixed range)",
    "defective_pixels": "a block of defective pixels covers the nose or forehead",
}


class Verdict(NamedTuple):
    """A recording's label, and what it rests on."""

    pair: AlignedPair
    """The features, without the rows that are not comparable to rest."""
    output: MethodOutput | None
    """Null if the method was inconclusive. The label may be null even if it was not."""
    drop_codes: Array
    """Those of `pair`, with `no_verdict` for each valid row that has no score."""
    rest_spans: Sequence[Span]
    """The rest or calm spans; empty if the recording is too short for one."""
    label: Literal["stressed", "calm"] | None
    reason: str | None
    episodes: list[Episode]
    coverage: float
    validation: Validation | None


def evaluate_pair(pair: AlignedPair, options: RescoreOptions, model: StressModel | None) -> Verdict:
    """Score `pair` by the method that `options` select. `model` is the one that they name.

    Raises `MienError` (`invalid_option`) for a span after the end of the recording.
    """
    calm, stressed = parse_spans(options.calm), parse_spans(options.stressed)
    rest_spans: Sequence[Span] = calm or parse_spans(options.baseline)
    if not rest_spans:
        with suppress(InconclusiveError):
            rest_spans = pair.select_rest([])[0]

    def run_method(rows: AlignedPair) -> MethodOutput:
        require_valid_rows(rows)
        if model:
            return model.score_pair(rows, rest_spans)
        if calm:
            return score_calibrated(rows, calm, stressed)
        return score_baseline(rows, rest_spans, options.threshold)

    # The tone correction is accurate enough for the marker, but an SVM detects its residue.
    matched = pair.exclude_unmatched(rest_spans, match_tone=options.method != "baseline")
    drop_codes = matched.drop_codes.copy()
    try:
        output = run_method(matched)
    except InconclusiveError as error:
        reason = str(error)
        if len(matched.valid_indices):
            reason = " ".join([reason, *describe_drops(drop_codes)[:1]])
        drop_codes[matched.valid_indices] = get_drop_code("no_verdict")
        return Verdict(matched, None, drop_codes, rest_spans, None, reason, [], 0, error.validation)
    drop_codes[matched.valid_indices[np.isnan(output.fused_scores)]] = get_drop_code("no_verdict")
    episodes = _find_output_episodes(matched, output)
    coverage, test_coverage = _measure_coverage(matched, drop_codes == 0, output.rest_spans)
    verdict = Verdict(
        matched,
        output,
        drop_codes,
        rest_spans,
        "stressed",
        None,
        episodes,
        coverage,
        output.validation,
    )
    if episodes:
        return verdict
    if min(coverage, test_coverage) < _MIN_COVERAGE:
        reason = _explain_coverage(matched, drop_codes, coverage, test_coverage)
        return verdict._replace(label=None, reason=reason)
    if output.calm_objection:
        return verdict._replace(label=None, reason=output.calm_objection)
    is_excluded, ambiguous = matched.drop_codes != pair.drop_codes, []
    if is_excluded.any():
        with suppress(InconclusiveError):
            ambiguous = _find_output_episodes(pair, run_method(pair))
    if ambiguous:
        cause = _describe_commonest_drop(matched.drop_codes[is_excluded])
        reason = (
            f"The frames from {ambiguous[0].start:.1f} s look stressed, but cannot be compared "
            f"with rest: {cause}."
        )
        return verdict._replace(label=None, reason=reason)
    return verdict._replace(label="calm")


def require_valid_rows(pair: AlignedPair) -> None:
    """Raise `InconclusiveError`, with the most frequent drop reason, if every row is dropped."""
    if not len(pair.valid_indices):
        cause = _describe_commonest_drop(pair.drop_codes[pair.thermal_indices >= 0])
        raise InconclusiveError(f"No frame could be scored: {cause}.")


def describe_drops(drop_codes: Array) -> list[str]:
    """Return a sentence for each reason that dropped over a tenth of the rows, commonest first."""
    fractions = np.bincount(drop_codes) / len(drop_codes)
    return [
        f"{fractions[code]:.0%} of the frames were dropped: {_DROP_DESCRIPTIONS[reason]}."
        for code in np.argsort(-fractions, kind="stable")
        if (reason := str(DROP_REASONS[code])) in _DROP_DESCRIPTIONS and fractions[code] > 0.1
    ]


def _describe_commonest_drop(drop_codes: Array) -> str:
    reason = str(DROP_REASONS[np.bincount(drop_codes).argmax()])
    return _DROP_DESCRIPTIONS.get(reason, "the features that the method relies on are unusable")


def _measure_coverage(
    pair: AlignedPair, is_scored: Array, rest_spans: Sequence[Span]
) -> tuple[float, float]:
    """Return the scored fraction of the longer stream's time, with and without `rest_spans`."""
    durations, is_rest = pair.get_row_durations(), make_span_mask(pair.rgb["time"], rest_spans)
    total = max(pair.metadata.duration, pair.thermal_duration, durations.sum())
    test_total = max(total - durations[is_rest].sum(), 1e-9)
    return durations[is_scored].sum() / total, durations[is_scored & ~is_rest].sum() / test_total


def _explain_coverage(
    pair: AlignedPair, drop_codes: Array, coverage: float, test_coverage: float
) -> str:
    durations = pair.get_row_durations()
    seconds_without_rows = max(pair.metadata.duration, pair.thermal_duration) - durations.sum()
    if seconds_without_rows > durations[drop_codes > 0].sum():
        noun = "RGB" if "rgb" in pair.streams else "thermal"
        cause = f"{seconds_without_rows:.0f} s have no {noun} frame"
    else:
        cause = _describe_commonest_drop(drop_codes[drop_codes > 0])
    amount = f"{coverage:.0%} of the recording"
    if coverage >= _MIN_COVERAGE:
        amount = f"{test_coverage:.0%} of the time outside the rest span"
    return f"Only {amount} was scored, and calm requires {_MIN_COVERAGE:.0%}: {cause}."


def _find_output_episodes(pair: AlignedPair, output: MethodOutput) -> list[Episode]:
    return find_episodes(pair.valid_times, output.fused_scores.round(4), pair.frame_interval)


def find_episodes(time: Array, scores: Array, frame_interval: float) -> list[Episode]:
    """Return the runs of positive `scores` that last at least `WINDOW_SECONDS`.

    `time` and `scores` have shape (n,); `time` and `frame_interval` are in seconds. An
    interruption of up to `MAX_GAP_SECONDS` does not end a run.
    """
    indices = np.flatnonzero(scores > 0)
    runs = np.split(indices, np.flatnonzero(np.diff(time[indices]) > MAX_GAP_SECONDS) + 1)
    return [
        Episode(
            start=round(time[run[0]], 3),
            end=round(time[run[-1]] + frame_interval, 3),
            peak=scores[run].max(),
        )
        for run in runs
        if len(run) * frame_interval >= WINDOW_SECONDS
    ]
