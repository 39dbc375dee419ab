"""Estimation of the offset between two cameras' clocks by cross-correlating head motion."""

import numpy as np

from mien.core.arrays import Array
from mien.stress.schema import Offset

MIN_CONFIDENCE = 0.5
_SAMPLE_RATE = 10
_MIN_OVERLAP_SAMPLES = 5 * _SAMPLE_RATE


def estimate_offset(rgb: Array, thermal: Array) -> Offset:
    """Return the lag, in seconds to add to thermal time, at which head motion correlates best.

    `rgb` and `thermal` are structured arrays with the fields `time` and `pose` (NaN without a
    face). The confidence is low if the correlation is weak or another lag is nearly as good;
    below `MIN_CONFIDENCE` the offset is 0.
    """
    rgb_velocity, rgb_mask = _compute_head_velocity(rgb)
    thermal_velocity, thermal_mask = _compute_head_velocity(thermal)
    size = len(rgb_mask) + len(thermal_mask)
    lags = np.arange(size) - len(thermal_mask)

    def cross_correlate(first: Array, second: Array) -> Array:
        spectrum = np.fft.rfft(first, size) * np.fft.rfft(second, size).conj()
        return np.fft.irfft(spectrum, size)[..., lags]

    overlap = cross_correlate(rgb_mask, thermal_mask).clip(0)
    horizontal, vertical, depth = cross_correlate(rgb_velocity, thermal_velocity)
    rgb_energy = cross_correlate((rgb_velocity**2).sum(0), thermal_mask)
    thermal_energy = cross_correlate(rgb_mask, (thermal_velocity**2).sum(0))
    norm = np.sqrt((rgb_energy * thermal_energy).clip(1e-12))
    # The horizontal sign is ignored, because one camera may be mirrored.
    correlation = (abs(horizontal) + vertical + depth) / norm
    correlation[overlap < max(_MIN_OVERLAP_SAMPLES, overlap.max() / 4)] = 0
    # Fisher's z, weighted by the overlap, because short overlaps correlate more often by chance.
    z_scores = np.arctanh(correlation.clip(0, 0.995)) * np.sqrt(overlap / max(overlap.max(), 1))
    best = int(z_scores[1:-1].argmax()) + 1
    is_peak = (z_scores >= np.roll(z_scores, 1)) & (z_scores >= np.roll(z_scores, -1))
    second_peak = z_scores[is_peak & (abs(lags - lags[best]) > _SAMPLE_RATE / 2)].max(initial=0)
    confidence = np.clip(
        [(z_scores[best] - second_peak) / 0.4, (correlation[best] - 0.2) / 0.4], 0, 1
    ).min()
    # Parabolic interpolation of the peak.
    before, peak, after = correlation[best - 1 : best + 2]
    fraction = np.clip((after - before) / (2 * max(2 * peak - before - after, 1e-9)), -1, 1)
    seconds = (lags[best] + fraction) / _SAMPLE_RATE if confidence >= MIN_CONFIDENCE else 0
    return Offset(seconds=round(seconds, 3), estimated=True, confidence=round(confidence, 2))


def _compute_head_velocity(records: Array) -> tuple[Array, Array]:
    """Return x, y and depth velocity in face widths per sample (3, n), and a face mask (n,)."""
    grid = np.arange(0, records["time"][-1] + 1, 1 / _SAMPLE_RATE)
    detections = records[np.isfinite(records["pose"][:, 0])]
    if len(detections) < 2:
        return np.zeros((3, len(grid))), np.zeros(len(grid))
    time = detections["time"]
    x, y, size, _ = (np.interp(grid, time, column) for column in detections["pose"].T)
    next_indices = np.searchsorted(time, grid).clip(1, len(time) - 1)
    gaps = time[next_indices] - time[next_indices - 1]
    has_face = (gaps < 0.6) & (time[0] <= grid) & (grid <= time[-1])
    velocity = np.gradient([x, y, size / 2], axis=1) / size * has_face
    velocity = np.array([np.convolve(axis, np.hanning(7), "same") for axis in velocity])
    # Clipping keeps one sudden movement or tracking error from dominating the correlation.
    limit = 3 * np.percentile(abs(velocity[:, has_face]), 95) + 1e-9 if has_face.any() else 1
    return velocity.clip(-limit, limit) * has_face, has_face.astype(float)
