import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from mien.signals.filters import WindowFilter


@settings(deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.sampled_from([0.03, 0.11, 0.7, 2.3, 9]), st.floats(-5, 5)), min_size=1)
)
def test_windows_span_four_seconds_and_stop_at_long_gaps(samples):
    gaps, values = np.array(samples).T
    times, segments = gaps.cumsum(), (gaps > 2).cumsum()
    windows = [
        values[(abs(times - time) <= 2 + 1e-6) & (segments == segment)]
        for time, segment in zip(times, segments, strict=True)
    ]
    window_filter = WindowFilter(times)
    medians, means = list(map(np.median, windows)), list(map(np.mean, windows))
    np.testing.assert_allclose(window_filter.compute_median(values), medians, atol=1e-9)
    np.testing.assert_allclose(window_filter.compute_mean(values), means, atol=1e-9)
