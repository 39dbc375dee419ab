import numpy as np

from mien.datasets.simulation import draw_scene
from mien.faces.thermal.tracker import select_subject
from mien.io.thermal.frame import LinearConverter, ThermalFrame
from mien.stress.extraction.averaging import RegionAverager
from mien.stress.extraction.superpixels import segment_superpixels
from mien.stress.feature_arrays import FEATURE_COUNTS


def test_a_superpixel_covers_the_same_region_in_every_person():
    centres = []
    for person, size in enumerate([(160, 120), (320, 240), (120, 90)]):
        patch = select_subject(
            [ThermalFrame(0, 0, draw_scene(size, person).celsius, LinearConverter())]
        ).patch
        masks = segment_superpixels(patch)
        expected = [patch[mask].mean() for mask in masks]
        np.testing.assert_allclose(RegionAverager(masks).compute_means(patch), expected, 1e-5)
        centres.append([np.argwhere(mask).mean(axis=0) for mask in masks])
    assert len(centres[0]) == FEATURE_COUNTS["thermal"]
    assert 0 < np.median(np.ptp(centres, axis=0)) < 2 and np.ptp(centres, axis=0).max() < 9
