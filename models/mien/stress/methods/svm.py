"""One linear SVM for each source: the two streams, the pulse and the breathing rate."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mien.core.arrays import Array
from mien.stress.extraction.superpixels import NON_NOSE_FEATURES
from mien.stress.feature_arrays import FEATURE_COUNTS, STREAMS
from mien.stress.pairing import AlignedPair
from mien.stress.physiology import RATES, Rate
from mien.stress.schema import Stream

type Source = Stream | Rate
SOURCES: tuple[Source, ...] = (*STREAMS, *RATES)


class LinearSvm(NamedTuple):
    """A linear decision function on unscaled features; the scaling is part of `weights`."""

    weights: Array
    bias: float

    def score_features(self, features: Array) -> Array:
        """Map features of shape (n, features) to decision values; positive means stressed."""
        return np.asarray(features @ self.weights + self.bias)


def compute_feature_scale(features: Array) -> Array:
    """Return each column's standard deviation, regularised for nearly constant columns."""
    deviations = features.std(axis=0, dtype=float)
    return np.asarray(np.hypot(deviations, np.median(deviations)) + 1e-9)


def fit_svm(features: Array, is_stressed: Array, scale: Array) -> LinearSvm:
    """Fit a class-balanced SVM to `features` (n, features) divided by `scale` (features,)."""
    from sklearn.svm import LinearSVC

    mean, scale = features.mean(axis=0), scale * np.sqrt(features.shape[1])
    classifier = LinearSVC(C=1.0, class_weight="balanced", dual=False, tol=1e-3, max_iter=200)
    classifier.fit((features - mean) / scale, is_stressed)
    weights = classifier.coef_[0] / scale
    return LinearSvm(weights, float(classifier.intercept_[0] - mean @ weights))


def iter_svm_inputs(
    pair: AlignedPair, source: Source, rows: Array, centred: bool
) -> Iterator[Array]:
    """Yield batches of features for `rows`, ascending valid-row indices. Unusable ones are NaN.

    `centred` removes the camera's offset from thermal features, and for relative input its gain.
    """
    indices, offset = pair.valid_indices[rows], 0
    if source == "pulse" or source == "breathing":
        yield pair.get_rates(source)[indices, None]
        return
    if source not in pair.streams:
        yield np.broadcast_to(np.float32(np.nan), (len(rows), FEATURE_COUNTS[source]))
        return
    for features in pair.iter_features(source, rows):
        batch_indices = indices[offset : offset + len(features)]
        if source == "rgb":
            features[~pair.is_rgb_usable[batch_indices]] = np.nan
        elif centred:
            features -= features[:, NON_NOSE_FEATURES].mean(axis=1, keepdims=True)
            if pair.metadata.thermal_unit == "relative":
                features /= pair.thermal["contrast"][batch_indices, None]
        offset += len(features)
        yield features


def score_source(pair: AlignedPair, source: Source, svm: LinearSvm, centred: bool) -> Array:
    """Return the unfiltered decision value of every valid row; NaN where `source` is unusable."""
    row_count = len(pair.valid_indices)
    if source == "rgb" and source not in pair.streams:
        return np.full(row_count, np.nan)
    batches = iter_svm_inputs(pair, source, np.arange(row_count), centred)
    return np.concatenate([svm.score_features(features) for features in batches])


def sample_evenly(indices: Array, max_count: int) -> Array:
    """Return at most `max_count` evenly spaced elements of `indices`."""
    positions = np.linspace(0, len(indices) - 1, min(max_count, len(indices)))
    return indices.take(positions.round().astype(int))


def make_time_block_masks(is_stressed: Array, block_count: int) -> Array:
    """Split each class into consecutive blocks. Return masks of shape (block_count, n)."""
    blocks = np.empty(len(is_stressed), int)
    for in_class in (is_stressed, ~is_stressed):
        blocks[in_class] = np.arange(in_class.sum()) * block_count // in_class.sum()
    return np.asarray(blocks == np.arange(block_count)[:, None])
