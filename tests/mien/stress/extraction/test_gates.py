import numpy as np
import pytest

from mien.stress.extraction.gates import (
    MIN_CORRELATION,
    FirstFaceCorrelator,
    ReferenceMatcher,
    apply_quality_gate,
)
from mien.stress.feature_arrays import RGB_DTYPE


def test_only_the_papers_gate_fails_after_a_poor_first_frame_or_a_new_posture():
    rng = np.random.default_rng(0)
    blurred, upright, occluded, leaning = rng.normal(size=(4, 300))
    faces = [blurred, *[upright] * 20, *[occluded] * 3, *[upright] * 5, *[leaning] * 20]
    correlator, matcher = FirstFaceCorrelator(), ReferenceMatcher("rgb")
    records = np.zeros(len(faces), RGB_DTYPE)
    for record, face in zip(records, faces + rng.normal(0, 0.2, (len(faces), 300)), strict=True):
        record["first_correlation"] = correlator.compute_correlation(face)
        record["reference_id"] = matcher.match_reference(face)
    passed = apply_quality_gate(records, "rgb", 0.1, paper=False)
    assert np.flatnonzero(~passed).tolist() == [0, 21, 22, 23]
    assert np.flatnonzero(apply_quality_gate(records, "rgb", 0.1, paper=True)).tolist() == [0]


def test_the_thermal_limit_is_equation_five():
    assert 100 * np.exp(MIN_CORRELATION["thermal"] - 1) == pytest.approx(94)
