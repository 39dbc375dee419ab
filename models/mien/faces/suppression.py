"""Non-maximum suppression of the cells of a detector network."""

from collections.abc import Iterable

from mien.core.geometry import OrientedBox


def merge_detections(detections: Iterable[tuple[float, OrientedBox]]) -> list[OrientedBox]:
    """Return the highest-scoring box of each face, from (score, box) pairs. The best is first."""
    boxes: list[OrientedBox] = []
    for _, box in sorted(detections, reverse=True):
        # A false detection of a whole person must not suppress the face within it.
        if not any(is_duplicate(box, kept) and 0.4 < box.size / kept.size < 2.5 for kept in boxes):
            boxes.append(box)
    return boxes


def is_duplicate(box: OrientedBox, other: OrientedBox) -> bool:
    """Return whether two boxes overlap too much to be separate faces."""
    return box.get_distance(other) < 0.42
