import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.thermal import get_error
from mien.core.spans import format_span, parse_spans
from mien.stress.schema import StressOptions


@pytest.mark.parametrize(
    "spans",
    [
        "0-60,90-150",
        ["90-150", "0 - 60"],
        "0s-60s; 1:30\u20132:30",
        [(0, 60), [90, 150]],
        "0-40,30-60,90-150",
    ],
)
def test_span_notations_are_normalized(spans):
    assert StressOptions.parse({"baseline": spans}).baseline == ["0-60", "90-150"]


@given(st.integers(0, 10**7), st.integers(1, 10**7))
def test_a_formatted_span_round_trips(start, length):
    span = (start / 100, (start + length) / 100)
    np.testing.assert_allclose(parse_spans(format_span(span)), [span])


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        ({"baseline": "30"}, "start-end"),
        ({"baseline": "30-10"}, "end after"),
        ({"calm": "0-60"}, "both calm and stressed"),
        ({"calm": "0-60", "stressed": "50-90"}, "overlap"),
        ({"calm": "0-9", "stressed": "9-20", "model": "m"}, "cannot be combined"),
        ({"model": "m", "threshold": 1}, "baseline method"),
        ({"thermal_rotation": 45}, "90, 180"),
        ({"thermal_offset": "soon"}, "auto"),
        ({"thermal_offset": "nan"}, "finite"),
        ({"thermal_scale": "hot"}, "centikelvin"),
        ({"thermal_box": "1,2,3"}, "four numbers"),
    ],
)
def test_invalid_options_name_the_cause(options, expected_text):
    assert expected_text in get_error(StressOptions.parse, options).message
