"""What one segment's analysis takes and returns. No numerical library is loaded."""

from pydantic import Field

from mien.core.schema import Record
from mien.emotion.schema import EmotionOptions
from mien.io.schema import VideoSegment

TRACKS_FILE = "tracks.json"
"""An output file with `SegmentTracks`. Its appearance vectors must not outlive the job."""
SUMMARY_FILE = "summary.pickle"
"""An output file with the segment's `RowSummary`."""

type Box = tuple[int, int, int, int]
type TrackNumbers = dict[int, int]
"""The recording's track number for each of a segment's own."""


class SegmentOptions(EmotionOptions):
    """The recording's options, with `end` at the segment's end."""

    segment: VideoSegment
    """Where decoding starts."""
    warm_up_end: float
    """The time from which the rows are this segment's. The previous one has the earlier rows."""
    can_stream: bool
    """Whether the file is a container, of which the segment reads only its own part."""
    network_name: str
    detector_name: str
    """The versions that every segment of the recording must use."""


class SegmentResult(Record):
    first_row_time: float | None
    """In seconds, not rounded. Null without a row."""
    end_time: float
    frames_decoded: int
    """Both count from the beginning of the recording."""
    width: int
    height: int
    warnings: list[str]
    network_name: str
    detector_name: str


class TrackExtent(Record):
    """A track's first and last row in one segment."""

    first_time: float
    first_box: Box
    last_time: float
    last_box: Box
    appearances: list[list[float]] = Field([])


class SegmentTracks(Record):
    """What identifies a segment's tracks. Boxes are by frame index, then by track number."""

    extents: dict[int, TrackExtent]
    warm_up_boxes: dict[int, dict[int, Box]]
    """In the last frames before the first row."""
    final_boxes: dict[int, dict[int, Box]]
    """In the last rows."""
