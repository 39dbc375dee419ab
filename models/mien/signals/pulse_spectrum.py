"""The pulse's spectrum in one window of skin samples, and the tests that it is a pulse."""

import numpy as np

from mien.core.arrays import Array
from mien.signals.rates import WindowEvidence, create_evidence
from mien.signals.schema import WINDOW_SECONDS
from mien.signals.skin import CELL_COUNT, SKIN_CELL_COUNT
from mien.signals.spectra import RateBand, clip_outliers

PULSE_BAND = RateBand(
    min_bpm=38,
    max_bpm=202,
    bin_bpm=1,
    sample_rate=15,
    max_gap_seconds=0.3,
    taper_seconds=WINDOW_SECONDS,
    taper_exponent=0.5,
    high_pass_bpm=200,
    peak_radius_bpm=6,
    change_bpm=6,
)
_BLOOD_COLOUR = np.array([0.33, 0.77, 0.53], np.float32)
"""The relative change of red, green and blue with blood volume, under white light."""
_DIAGONAL_LOADING = 0.1
_BLACK_LEVEL = 4
"""Added before the logarithm, which would otherwise amplify the noise of black pixels."""
_EPSILON = 1e-12

# Each test's value that gives no support, and the value that gives full support.
_CONCENTRATION_RANGE = 0.12, 0.36
"""The fraction of the band's power that is in the peak."""
_COHERENCE_RANGE = 2, 6
"""The power of the cells' sum over the sum of their powers. It is 1 for independent noise."""
_GREEN_EXCESS_RANGE = 0, 0.12
"""The fraction of green's change that red and blue lack. It is 0 for shading and in grey video."""
_BACKGROUND_RANGE = 0.7, 0.3
"""The background's change over the skin's. It is 1 for flicker and for an encoder's cycle."""
_MOTION_RANGE = 0.006, 0.002
"""The amplitude of the head's movement at that rate, in face widths."""


def measure_pulse_window(time: Array, samples: Array, index: int) -> WindowEvidence | None:
    """Return the evidence of window `index`, or None if `time` covers too little of it.

    `time` is (n,) strictly ascending seconds, and `samples` is (n, SKIN_SAMPLE_SIZE).
    """
    band = PULSE_BAND
    log_colours = np.log(np.maximum(samples[:, :-3], 0) + _BLACK_LEVEL)
    positions = samples[:, -3:-1] / (samples[:, -1].mean() + _EPSILON)
    differences = band.resample_differences(time, np.hstack([log_colours, positions]), index)
    if differences is None:
        return None
    colours = clip_outliers(differences[:, :-2]).reshape(-1, 3, CELL_COUNT)
    cells = np.ascontiguousarray(colours[:, :, :SKIN_CELL_COUNT].T)
    weights = _compute_projections(cells)
    cell_spectra = band.compute_spectra((weights[:, None] @ cells)[:, 0].T)
    spectrum = cell_spectra.sum(0)
    power = np.abs(spectrum) ** 2

    def get_in_phase(signals: Array) -> Array:
        return np.asarray((band.compute_spectra(signals) * spectrum.conj()).real)

    cell_weights = weights @ _BLOOD_COLOUR
    red, green, blue = get_in_phase(np.tensordot(cell_weights / cell_weights.sum(), cells, 1).T)
    background = get_in_phase(colours[:, 1, SKIN_CELL_COUNT:])
    # Lighting changes all cells by one factor, and an encoder by one offset. The larger counts.
    levels = np.exp(log_colours[0, CELL_COUNT : 2 * CELL_COUNT])
    brightness = levels[SKIN_CELL_COUNT:] / np.median(levels[:SKIN_CELL_COUNT])
    background = np.median(background * np.maximum(brightness, 1)[:, None], axis=0)
    green_scale = np.where(green > 0, green, np.inf)
    tests = (
        (band.compute_concentration(power), _CONCENTRATION_RANGE),
        (power / ((np.abs(cell_spectra) ** 2).sum(0) + _EPSILON), _COHERENCE_RANGE),
        ((green - (red + blue) / 2) / green_scale, _GREEN_EXCESS_RANGE),
        (background / green_scale, _BACKGROUND_RANGE),
        (np.hypot(*band.compute_amplitudes(differences[:, -2:])), _MOTION_RANGE),
    )
    support = np.min([(value - none) / (full - none) for value, (none, full) in tests], axis=0)
    # At a low frame rate, a rate cannot be told from its alias if both are in the band.
    aliases = 60 / np.median(np.diff(time)) - band.rates
    return create_evidence(band, power, np.where(aliases > band.max_bpm, support, 0))


def _compute_projections(cells: Array) -> Array:
    """Minimum-variance weights (cells, 3) for `_BLOOD_COLOUR` in `cells` (cells, 3, steps).

    They cancel each cell's dominant disturbance, and are small for a noisy cell, such as an eye.
    """
    covariances = cells @ cells.transpose(0, 2, 1)
    variances = np.trace(covariances, axis1=1, axis2=2) / 3
    # The median keeps a cell that the encoder has frozen from outweighing all others.
    loading = _DIAGONAL_LOADING * (variances + np.median(variances)) + _EPSILON
    covariances += loading[:, None, None] * np.eye(3, dtype=np.float32)
    weights = np.linalg.solve(covariances, _BLOOD_COLOUR)
    return np.asarray(weights / np.abs(weights).max())
