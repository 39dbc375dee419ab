"""The arrays and metadata that extraction stores. To store another array, add a field here."""

from typing import Any, get_args

import numpy as np
from pydantic import Field

from mien.core.schema import Record
from mien.faces.thermal.guidance import LANDMARK_OFFSETS_SHAPE
from mien.io.thermal.schema import Unit
from mien.signals.skin import SKIN_SAMPLE_SIZE
from mien.stress.regions import NOSTRIL_REGIONS, STANDARD_REGIONS
from mien.stress.schema import DropReason, Offset, Stream

STREAMS: tuple[Stream, ...] = ("rgb", "thermal")
FEATURE_COUNTS = {"rgb": 9 * 59, "thermal": 31}
"""The length of each stream's feature vector."""
DROP_REASONS: tuple[DropReason | None, ...] = (None, *get_args(DropReason))
"""Indexed by drop code. The codes are stored data, so new reasons must be appended."""

_COMMON_FIELDS = [
    ("time", "<f8"),  # seconds on the stream's own clock
    ("drop_code", "u1"),
    ("pose", "<f4", 4),  # x, y, size in pixels; roll in degrees
    ("box", "<i4", 4),  # x, y, width, height in pixels
    ("first_correlation", "<f4"),  # with the first face, for the paper's quality gate
    ("reference_id", "<i4"),  # the matching reference face, for Mien's quality gate
]
RGB_DTYPE = np.dtype(
    [
        *_COMMON_FIELDS,
        ("negative_expression", "<f4"),  # summed probability of the negative emotions
        ("head_pose", "<f4", 3),  # yaw, pitch, roll in degrees
        ("landmark_offsets", "<f4", LANDMARK_OFFSETS_SHAPE),  # nose and forehead from the eyes
        ("skin", "<f4", SKIN_SAMPLE_SIZE),  # the input of the pulse estimator
        ("features", "u1", FEATURE_COUNTS["rgb"]),  # LBP histograms
    ]
)
"""One field for each stored array of the RGB stream."""


def create_thermal_dtype(custom_region_count: int = 0) -> np.dtype[Any]:
    """Return one field for each stored array of the thermal stream. Values are in its unit."""
    return np.dtype(
        [
            *_COMMON_FIELDS,
            ("is_repeated", "?"),  # identical to the previous frame
            ("head_turn", "<f4", 2),  # yaw and pitch in degrees from the reference face
            ("tone_change", "<f4"),  # the corrected nonlinearity, as a fraction of the contrast
            ("nose", "<f4", 5),  # each candidate nose region
            ("forehead", "<f4"),
            ("regions", "<f4", len(STANDARD_REGIONS) + custom_region_count),
            ("nostrils", "<f4", len(NOSTRIL_REGIONS)),  # minus the mean of the face
            ("contrast", "<f4"),  # skin minus background
            ("features", "<f4", FEATURE_COUNTS["thermal"]),  # trimmed superpixel means
            ("paper_features", "<f4", FEATURE_COUNTS["thermal"]),  # plain superpixel means
        ]
    )


class PairMetadata(Record):
    """The part of a `StressResult` that extraction determines; stored in the file's header."""

    thermal_unit: Unit
    offset: Offset
    duration: float
    width: int | None
    height: int | None
    thermal_width: int
    thermal_height: int
    thermal_format: str
    palette: str | None
    detector: str | None
    regions: list[str] = Field([])
    warnings: list[str]


def get_drop_code(reason: DropReason) -> int:
    """Return the stored code of `reason`. Code 0 means that the frame is usable."""
    return DROP_REASONS.index(reason)
