"""A track's state is the same whether its frames are summarised at once or in two segments."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from mien.emotion.face_fields import BlinkAnalyzer
from mien.emotion.pooling import TrackSummary
from mien.emotion.rows import RowSummary, TrackChannels
from mien.emotion.schema import EMOTIONS
from mien.emotion.segments.summaries import load_summary, save_summary
from mien.faces.analyzers import BlinkDetector

TIMES = np.arange(1500) / 25
BLINK_INDICES = range(40, 1480, 73)


def summarize_blinks(indices, track):
    detector = BlinkDetector()
    for index in indices:
        detector.add_sample(TIMES[index], 0.1 if index in BLINK_INDICES else 1.0)
    channels = TrackChannels({"blinks": BlinkAnalyzer(detector)})
    return RowSummary({track: TrackSummary(track, EMOTIONS)}, {track: channels}, len(indices))


@settings(max_examples=10)
@given(st.sampled_from(BLINK_INDICES), st.integers(-2, 2))
def test_a_blink_at_a_cut_is_found_once(tmp_path_factory, blink_index, offset):
    path, cut = tmp_path_factory.mktemp("summary") / "file", blink_index + offset
    total = RowSummary()
    for track, indices in enumerate([range(cut), range(cut, len(TIMES))]):
        save_summary(summarize_blinks(indices, track), path)
        total.add_summary(load_summary(path), {track: 7})
    fields = total.track_channels[7].analyzers["blinks"].get_track_fields()
    assert fields == {"blinks": TIMES[BLINK_INDICES].round(4).tolist()}
    assert (total.row_count, total.tracks[7].track) == (len(TIMES), 7)
