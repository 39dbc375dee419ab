"""A user's names and merges of tracks, and how they change a result for its exports."""

from collections import defaultdict
from collections.abc import Sequence
from math import sumprod
from typing import Annotated, Self

from pydantic import Field, NonNegativeInt, model_validator

from mien.core.schema import Options
from mien.core.spool import Json


class TrackEdits(Options):
    """A user's annotations of a job's tracks. They change its exports, not its rows or result."""

    names: dict[NonNegativeInt, Annotated[str, Field(min_length=1, max_length=100)]] = Field({})
    """A name for each named track."""
    merges: dict[NonNegativeInt, NonNegativeInt] = Field({})
    """For each merged track, the track of the same person that it is merged into."""

    @model_validator(mode="after")
    def _reject_chains(self) -> Self:
        if chained := self.merges.keys() & self.merges.values():
            raise ValueError(f"merges: track {min(chained)} is both merged and a merge's target")
        return self

    def get_target(self, track: int) -> int:
        """Return the track that `track` is merged into, or `track`."""
        return self.merges.get(track, track)

    def get_name(self, track: int) -> str:
        """Return the name of the person in `track`, by default "face" and a number."""
        return self.names.get(target := self.get_target(track), f"face {target}")

    def merge_tracks(self, tracks: Sequence[Json]) -> list[Json]:
        """Return one of a result's `tracks` for each person, with a `name` if the user gave one."""
        groups = defaultdict(list)
        for track in tracks:
            groups[self.get_target(track["track"])].append(track)
        return [
            _merge_group(group) | {"track": target, "name": self.names.get(target)}
            for target, group in groups.items()
        ]


def _merge_group(tracks: Sequence[Json]) -> Json:
    """As on the page, the longest track gives the label, and the scores are averaged over time."""
    longest = max(tracks, key=lambda track: track["frames"])
    if len(tracks) == 1:
        return longest
    # A still image has no duration.
    weights = [sum(x["end"] - x["start"] for x in track["segments"]) or 1e-9 for track in tracks]
    means = [track.get("mean_scores", {}) for track in tracks]
    return longest | {
        "frames": sum(track["frames"] for track in tracks),
        "segments": [segment for track in tracks for segment in track["segments"]],
        "blinks": sorted(time for track in tracks for time in track.get("blinks") or ()),
        "mean_scores": {
            label: sumprod((mean[label] for mean in means), weights) / sum(weights)
            for label in longest.get("mean_scores", ())
        },
    }
