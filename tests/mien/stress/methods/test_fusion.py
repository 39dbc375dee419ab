import numpy as np
import pytest

from mien.stress.methods.fusion import Fusion, fit_fusion


def test_fusion_is_equation_six_with_streams_matched_by_name():
    fusion = Fusion({"rgb": 0.5, "thermal": 2}, threshold=-1, gamma=3)
    assert fusion.fuse_scores({"thermal": np.array(0.5), "rgb": np.array(1)}) == np.tanh(3 * 0.5)
    with pytest.raises(ValueError, match="thermal"):
        fusion.fuse_scores({"rgb": np.array(1)})


@pytest.mark.parametrize("streams", [["thermal"], ["rgb", "thermal"], ["pulse", "thermal", "rgb"]])
def test_any_set_of_streams_is_fitted_and_an_inverted_stream_has_no_weight(streams):
    is_stressed = np.arange(200) < 60
    signal = np.where(is_stressed, 1, -1) + np.random.default_rng(0).normal(0, 0.2, 200)
    scores = {stream: -signal if stream == "rgb" else signal for stream in streams}
    fusion = fit_fusion(scores, is_stressed)
    assert {stream for stream in streams if fusion.weights[stream] > 0} == set(streams) - {"rgb"}
    np.testing.assert_array_equal(fusion.fuse_scores(scores) > 0, is_stressed)
