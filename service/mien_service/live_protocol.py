"""The options and messages of `WS /v1/live`, which the API, the client and the command share."""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from mien.core.schema import Options, Record
from mien.emotion.schema import EmotionOptions, EmotionResult, EmotionRow
from mien.tasks.jobs import Problem

SUBPROTOCOL = "mien"
KEY_SUBPROTOCOL_PREFIX = "bearer."
"""Followed by an API key in unpadded base64url, for browsers, which cannot set headers."""


def _copy_description(name: str) -> str | None:
    return EmotionOptions.model_fields[name].description


class SessionOptions(Options):
    """The fields of `EmotionOptions` that apply to a live source. That class validates them."""

    model: str | None = Field(None, description=_copy_description("model"))
    max_faces: int | None = Field(None, description=_copy_description("max_faces"))
    channels: list[str] = Field([], description=_copy_description("channels"))
    baseline: list[str] = Field([], description=_copy_description("baseline"))

    @model_validator(mode="before")
    @classmethod
    def _normalize_fields(cls, values: dict[str, Any]) -> dict[str, Any]:
        shared = {name: values[name] for name in SessionOptions.model_fields if name in values}
        return values | EmotionOptions.parse(shared).model_dump(exclude_unset=True)

    def to_keywords(self) -> dict[str, Any]:
        """Return the keywords for `EmotionSession`."""
        return self.model_dump(include=set(SessionOptions.model_fields), exclude_defaults=True)


class LiveOptions(SessionOptions):
    """The query of the route."""

    fps: float | None = Field(None, ge=0.001, le=10_000)
    """The rate of frames without a capture time. By default their arrival times are used."""
    keep: bool | Literal["optional"] = False
    """Whether to store the session as a job. With `optional`, the `end` message decides."""


class TimeMessage(Options):
    type: Literal["time"] = "time"
    time: float = Field(strict=True)
    """The next image's capture time in seconds, on any clock."""


class BaselineMessage(Options):
    type: Literal["start_baseline", "end_baseline"]


class EndMessage(Options):
    type: Literal["end"] = "end"
    keep: bool | None = None


ClientMessage = Annotated[TimeMessage | BaselineMessage | EndMessage, Field(discriminator="type")]


class LiveRow(EmotionRow):
    skipped: int = Field(0, exclude_if=lambda count: not count)
    """The number of images that were dropped since the last answer."""


class ErrorMessage(Record):
    type: Literal["error"] = "error"
    frame: int | None = None
    """The index of the image that this answers."""
    fatal: bool = False
    error: Problem
    skipped: int = Field(0, exclude_if=lambda count: not count)


class LiveSummary(Record):
    type: Literal["summary"] = "summary"
    result: EmotionResult | None
    """Null if no image was scored, or if the worker died."""
    skipped: int = 0
    """The number of images that were dropped in the whole session."""
    job: str | None = None
    """The id of the job that keeps the session."""
