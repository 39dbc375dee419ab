"""The fit of `SpeechModel`, on labelled talking clips."""

from collections.abc import Sequence

import numpy as np
from sklearn.linear_model import Ridge

from mien.emotion.schema import EMOTIONS
from mien.emotion.speech import IS_RARE_IN_SPEECH, SpeechModel, SpeechStatistics
from mien.networks.expression import compute_softmax
from training.clips import LabelledClip
from training.geometry import Array

# The total standard deviations of the scores' and of the embedding's features.
_GROUP_SCALES = 0.82, 0.57
_RIDGE_PENALTY = 3
# A label's weight in the frames' own scores. Speech and resting faces imitate some labels.
_SCORE_WEIGHT, _RELIABLE_SCORE_WEIGHT = 0.22, 0.8
# The log-odds against neutral at which a reliable label's centred score equals neutral's.
_HAPPINESS_LOG_ODDS, _RARE_LOG_ODDS = -0.8, -2.2
# A speaking mouth bares the teeth, so variation must not count toward happiness.
_IS_HAPPINESS = np.equal(EMOTIONS, "happiness")
# It turns the regression's outputs into logits whose top score matches held-out accuracy.
_INVERSE_TEMPERATURE = 6


def fit_speech_model(
    clips: Sequence[LabelledClip], statistics: Sequence[SpeechStatistics]
) -> SpeechModel:
    """Regress on variation what the frames' own scores leave unexplained of each clip's label."""
    log_scores, features = map(
        np.array, zip(*(x.compute_features() for x in statistics), strict=True)
    )
    subjects = np.array([clip.subject for clip in clips])
    targets = np.eye(len(EMOTIONS))[[clip.label_index for clip in clips]]
    centre = log_scores.mean(axis=0)
    centre[_IS_HAPPINESS] = centre[0] + _HAPPINESS_LOG_ODDS
    centre[IS_RARE_IN_SPEECH] = centre[0] + _RARE_LOG_ODDS
    is_reliable = _IS_HAPPINESS | IS_RARE_IN_SPEECH
    score_weights = np.where(is_reliable, _RELIABLE_SCORE_WEIGHT, _SCORE_WEIGHT)
    scores = compute_softmax(_remove_subject_offsets(log_scores, subjects) - centre)
    residuals = (targets - score_weights * scores) * (targets.any(axis=0) & ~_IS_HAPPINESS)
    variances = np.split(features.var(axis=0), [len(EMOTIONS)])
    group_scales = np.divide(_GROUP_SCALES, [group.sum() ** 0.5 for group in variances])
    scales = np.repeat(group_scales, list(map(len, variances)))
    ridge = Ridge(_RIDGE_PENALTY).fit(
        _remove_subject_offsets(features, subjects) * scales, residuals
    )
    is_neutral = targets[:, 0] == 1
    return SpeechModel(
        weights=_INVERSE_TEMPERATURE * (ridge.coef_ * scales).T,
        bias=_INVERSE_TEMPERATURE * ridge.intercept_,
        score_weights=_INVERSE_TEMPERATURE * score_weights,
        score_centre=centre,
        neutral_log_scores=log_scores[is_neutral].mean(axis=0),
        neutral_features=features[is_neutral].mean(axis=0),
    )


def _remove_subject_offsets(values: Array, subjects: Array) -> Array:
    """Move each subject's rows to the overall mean, so that a fit cannot use who is speaking."""
    subject_means = np.array([values[subjects == subject].mean(axis=0) for subject in subjects])
    return np.asarray(values - subject_means + values.mean(axis=0))
