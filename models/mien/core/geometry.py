"""Geometry in the coordinates of the displayed image."""

import math
from typing import NamedTuple


class OrientedBox(NamedTuple):
    """A rotated square in the displayed image."""

    x: float
    y: float
    """The centre, in pixels from the top left corner."""
    size: float
    """The side length in pixels."""
    roll: float = 0.0
    """The rotation in degrees, clockwise."""

    def transform(
        self, right: float, down: float, scale: float = 1, roll: float = 0
    ) -> OrientedBox:
        """Return this box translated, scaled and rotated.

        Parameters
        ----------
        right, down
            The translation along the box's own axes, in units of `size`.
        scale
            The factor applied to `size`.
        roll
            Degrees added to the rotation.
        """
        cos, sin = math.cos(math.radians(self.roll)), math.sin(math.radians(self.roll))
        return OrientedBox(
            self.x + self.size * (right * cos - down * sin),
            self.y + self.size * (right * sin + down * cos),
            self.size * scale,
            self.roll + roll,
        )

    def to_source_coordinates(self, left: float, top: float, scale: float) -> OrientedBox:
        """Map this box from a crop to the source image.

        The source was resized by the factor `scale`, then cropped at (`left`, `top`).
        """
        return OrientedBox(
            (self.x + left) / scale, (self.y + top) / scale, self.size / scale, self.roll
        )

    def map_from_patch(self, patch_box: OrientedBox, patch_size: int) -> OrientedBox:
        """Map this box to the source image from `Frame.extract_patch(patch_box, patch_size)`."""
        right, down = self.x / patch_size - 0.5, self.y / patch_size - 0.5
        return patch_box.transform(right, down, self.size / patch_size, self.roll)

    @property
    def half_extent(self) -> float:
        """Half the side of the axis-aligned bounding square, in units of `size`."""
        angle = math.radians(self.roll)
        return (abs(math.cos(angle)) + abs(math.sin(angle))) / 2

    def get_distance(self, other: OrientedBox) -> float:
        """Return the distance between the centres, in units of the larger box's `size`."""
        return math.hypot(self.x - other.x, self.y - other.y) / max(self.size, other.size)
