import pytest

from mien import analyze_stress
from mien.datasets.simulation import write_sample_pair


def test_the_sample_is_named_as_simulated_and_needs_no_options(tmp_path):
    files = write_sample_pair(tmp_path)
    analysis = analyze_stress(*files)
    (episode,) = analysis.episodes
    assert all("simulated" in file.name for file in files)
    assert (episode.start, episode.end) == pytest.approx((24, 44), abs=2)
    assert (analysis.thermal_unit, analysis.palette) == ("relative", "iron")
