"""Options for reading a video, and the description of a segment. No numerical library is loaded."""

from typing import Any, Literal

from pydantic import Field, field_validator

from mien.core.schema import Options, Record


class VideoOptions(Options):
    """Options for reading the visible-light recording."""

    fps: float | None = Field(None, ge=0.001, le=10_000)
    """Frames per second of a video without timestamps: a zip or directory of numbered frames, an
    array, or a raw stream."""
    rotation: Literal["auto", 0, 90, 180, 270] = "auto"
    """Degrees clockwise that make the faces in the displayed video upright: 0, 90, 180 or 270. By
    default it is detected. Boxes stay in displayed coordinates."""

    @field_validator("rotation", mode="before")
    @classmethod
    def _parse_rotation(cls, rotation: Any) -> Any:
        if rotation is None or str(rotation).strip().lower() == "auto":
            return "auto"
        try:
            if float(rotation) % 90 == 0:
                return int(float(rotation)) % 360
        except TypeError, ValueError:
            pass
        raise ValueError(f"must be auto, 0, 90, 180 or 270, not {rotation!r}")


class KeyFrame(Record):
    """A packet at which decoding can start."""

    index: int
    """The frame's index in the recording."""
    pts: int
    dts: int
    """Timestamps in the stream's time base."""
    position: int | None
    """The packet's byte offset in the file."""


class VideoSegment(Record):
    """A range of frames that can be read independently. By default, the whole recording."""

    start_index: int = 0
    end_index: int | None = None
    """The index after the last frame. Null for the last segment."""
    start: float = 0
    end: float | None = None
    """The times in seconds of the frames at `start_index` and `end_index`."""
    previous_time: float | None = None
    """The time of the frame before `start_index`, from which `sample_fps` continues."""
    key_frame: KeyFrame | None = None
    """Where decoding starts. Null for the beginning of the file, and for numbered frames."""
