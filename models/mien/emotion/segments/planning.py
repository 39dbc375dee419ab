"""The rule that divides a recording. It depends only on the file and the options."""

import math

from mien.core.context import Context
from mien.emotion.channels import select_channels
from mien.emotion.schema import EmotionOptions
from mien.emotion.segments.schema import SegmentOptions
from mien.faces import load_detector
from mien.io.video import VideoReader
from mien.networks.face import FACE_NETWORK_NAME

# The tracker finds small faces, and the smoothing of labels and poses settles, within this time.
_WARM_UP_SECONDS = 2.0
# The reader leaves a quarter of a segment after the last key frame, which must exceed the warm-up.
_MIN_SECONDS_PER_WARM_UP_SECOND = 5


def plan_segments(
    video: VideoReader, options: EmotionOptions, context: Context
) -> list[SegmentOptions]:
    """Return the options of each segment, or an empty list if the recording is analysed whole.

    Each later segment starts decoding at a key frame, but its rows start a warm-up period later,
    up to which the previous segment continues. Unless the list is empty, `video` is consumed.

    Raises `MienError`: `too_long`, or as `load_detector`.
    """
    # These need a whole track before its rows, or draw its final number into the video.
    if options.has_trained_model or options.features or options.baseline or options.annotate:
        return []
    channel_seconds = (channel.warm_up_seconds for channel in select_channels(options.channels))
    row_interval = 1 / options.sample_fps if options.sample_fps else 0
    warm_up_seconds = max(_WARM_UP_SECONDS + row_interval, *channel_seconds)
    seconds = max(options.segment_seconds, _MIN_SECONDS_PER_WARM_UP_SECOND * warm_up_seconds)
    # Without a scan of the packets, where the header shows that no cut fits.
    if seconds > min(video.header_duration or math.inf, context.settings.max_duration):
        return []
    cuts = video.plan_segments(
        options.start, options.end, seconds, lambda _: context.report_progress(0)
    )
    if len(cuts) == 1:
        return []
    boundaries = [cut.start + warm_up_seconds for cut in cuts[1:]]
    common_values = options.model_dump(exclude_unset=True, exclude={"end"}) | {
        "can_stream": cuts[-1].key_frame is not None,
        "network_name": FACE_NETWORK_NAME,
        "detector_name": load_detector(context.settings).name,
    }
    return [
        SegmentOptions(
            segment=cut.model_copy(update={"end_index": None, "end": end}),
            warm_up_end=start,
            end=end or options.end,
            **common_values,
        )
        for cut, start, end in zip(cuts, [0, *boundaries], [*boundaries, None], strict=True)
    ]
