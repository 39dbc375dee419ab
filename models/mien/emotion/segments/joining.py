"""The recording's track numbers for each segment's own, by position and by appearance."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from operator import itemgetter
from pathlib import Path

import numpy as np
from pydantic_core import from_json, to_json

from mien.core.geometry import OrientedBox
from mien.emotion.segments.schema import Box, SegmentTracks, TrackExtent, TrackNumbers
from mien.faces.appearance import (
    SAME_PERSON_DISTANCE,
    compute_appearance_distances,
    match_appearances,
)
from mien.faces.identities import MAX_ABSENT_COUNT, RETURN_DISTANCE, Identity

# Two boxes in one frame are one face within this distance, in box sizes, and this size ratio.
_MAX_BOX_DISTANCE, _MAX_SIZE_RATIO = 0.3, 1.5


def join_tracks(
    earlier_numbers: Sequence[TrackNumbers], get_tracks_file: Callable[[int], Path]
) -> TrackNumbers:
    """Number the tracks of the next segment. New people get the next free numbers.

    Parameters
    ----------
    earlier_numbers
        The result for each earlier segment, in order.
    get_tracks_file
        Returns the `TRACKS_FILE` of the segment with a given index.
    """

    @cache
    def load_tracks(index: int) -> SegmentTracks:
        return SegmentTracks.model_validate_json(get_tracks_file(index).read_bytes())

    index = len(earlier_numbers)
    tracks, numbers = load_tracks(index), {}
    if earlier_numbers:
        numbers = _match_by_position(load_tracks(index - 1), earlier_numbers[-1], tracks)
    if tracks.extents.keys() - numbers.keys():
        _match_by_appearance(_load_people(earlier_numbers, load_tracks), tracks, numbers)
    used_numbers = [number for earlier in earlier_numbers for number in earlier.values()]
    new_tracks = sorted(tracks.extents.keys() - numbers.keys())
    first_free_number = max(used_numbers, default=-1) + 1
    numbers |= {track: number for number, track in enumerate(new_tracks, first_free_number)}
    return {track: numbers[track] for track in tracks.extents}


def renumber_rows(lines: Iterable[bytes], numbers: TrackNumbers) -> Iterator[bytes]:
    """Yield a segment's JSON rows with the recording's track numbers, the faces in their order."""
    if all(track == number for track, number in numbers.items()):
        yield from lines
        return
    for row in map(from_json, lines):
        for face in row["faces"]:
            face["track"] = numbers[face["track"]]
        row["faces"].sort(key=itemgetter("track"))
        yield to_json(row)


def _match_by_position(
    previous: SegmentTracks, previous_numbers: TrackNumbers, tracks: SegmentTracks
) -> TrackNumbers:
    """Pair the faces in the frames that both segments analysed, the latest frame first."""
    numbers: TrackNumbers = {}
    for frame in sorted(tracks.warm_up_boxes.keys() & previous.final_boxes.keys(), reverse=True):
        pairs = sorted(
            (_measure_box_distance(box, previous_box), track, previous_numbers[previous_track])
            for track, box in tracks.warm_up_boxes[frame].items()
            for previous_track, previous_box in previous.final_boxes[frame].items()
        )
        for distance, track, number in pairs:
            if distance < _MAX_BOX_DISTANCE and number not in numbers.values():
                numbers.setdefault(track, number)
    return numbers


def _load_people(
    earlier_numbers: Sequence[TrackNumbers], load_tracks: Callable[[int], SegmentTracks]
) -> dict[int, list[TrackExtent]]:
    """Return the first and the last two extents of the most recently seen people, by number."""
    locations = defaultdict(list)
    for index, numbers in enumerate(earlier_numbers):
        for track, number in numbers.items():
            locations[number].append((index, track))
    recent_numbers = sorted(locations, key=lambda number: locations[number][-1])
    return {
        number: [
            load_tracks(index).extents[track]
            for index, track in sorted({locations[number][0], *locations[number][-2:]})
        ]
        for number in recent_numbers[-MAX_ABSENT_COUNT:]
    }


def _match_by_appearance(
    people: dict[int, list[TrackExtent]], tracks: SegmentTracks, numbers: TrackNumbers
) -> None:
    """Add to `numbers` the tracks that show one of `people`, the closest resemblance first."""
    candidates = []
    for number, extents in people.items():
        gallery = np.array([view for x in extents for view in x.appearances], np.float32)
        latest = max(extents, key=lambda extent: extent.last_time)
        for track, extent in tracks.extents.items():
            if track in numbers or not (gallery.size and extent.appearances):
                continue
            cost = match_appearances(extent.appearances, gallery) / SAME_PERSON_DISTANCE
            if cost < 1:
                candidates.append((False, cost, track, number))
            elif _is_expected(latest, extent):
                first_view = np.array(extent.appearances[0], np.float32)
                cost = compute_appearance_distances(first_view, gallery).min() / RETURN_DISTANCE
                candidates += [(True, cost, track, number)] if cost < 1 else []
    for relies_on_position, _, track, number in sorted(candidates):
        rivals = [other for other, assigned in numbers.items() if assigned == number]
        # A segment's tracker lacks the earlier views, so it may have split one person's track.
        is_exclusive = not any(
            _have_overlap(tracks.extents[track], tracks.extents[other])
            for other in rivals
            if other in tracks.extents
        )
        if not rivals or (is_exclusive and not relies_on_position):
            numbers.setdefault(track, number)


def _is_expected(earlier: TrackExtent, later: TrackExtent) -> bool:
    """Return whether `later` starts about where and soon after `earlier` ends."""
    identity = Identity(_convert_box(earlier.last_box), earlier.last_time, shot=0)
    return identity.is_expected_at(_convert_box(later.first_box), later.first_time, shot=0)


def _have_overlap(first: TrackExtent, second: TrackExtent) -> bool:
    return first.first_time <= second.last_time and second.first_time <= first.last_time


def _measure_box_distance(first: Box, second: Box) -> float:
    small, large = sorted(map(_convert_box, (first, second)), key=lambda box: box.size)
    return large.get_distance(small) if large.size < _MAX_SIZE_RATIO * small.size else math.inf


def _convert_box(box: Box) -> OrientedBox:
    x, y, width, height = box
    return OrientedBox(x + width / 2, y + height / 2, max(width, height, 1))
