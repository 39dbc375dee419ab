"""The paper's RGB features: uniform local binary patterns (LBP) in a 3x3 grid of blocks."""

import numpy as np

from mien.core.arrays import Array
from mien.features import lbp_codes

_BIN_COUNT = 59


def _build_uniform_bins() -> Array:
    """Map each LBP code to a bin: one for each of the 58 uniform patterns, and one for the rest."""
    codes = np.arange(256, dtype=np.uint8)
    is_uniform = np.bitwise_count(codes ^ (codes << 1 | codes >> 7)) <= 2
    return np.where(is_uniform, is_uniform.cumsum() - 1, _BIN_COUNT - 1).astype(np.uint8)


_UNIFORM_BINS = _build_uniform_bins()


def compute_block_lbp(face: Array) -> Array:
    """Return 9 uniform LBP histograms of a greyscale `face`, as uint8 of shape (9 * 59,).

    Each value is 255 times the square root of the bin's fraction of its block.
    """
    codes = lbp_codes(face)
    height, width = (side // 3 for side in codes.shape)
    blocks = _UNIFORM_BINS.take(codes[: 3 * height, : 3 * width]).reshape(3, height, 3, width)
    bins = blocks + _BIN_COUNT * np.arange(9).reshape(3, 1, 3, 1)
    counts = np.bincount(bins.ravel(), minlength=9 * _BIN_COUNT)
    return np.asarray(np.sqrt(counts / (height * width)) * 255 + 0.5).astype(np.uint8)
