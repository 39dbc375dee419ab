"""The interface that the detectors share, and the choice among them."""

from functools import lru_cache
from pathlib import Path
from typing import Literal, Protocol

import cv2

from mien.core.errors import MienError
from mien.core.geometry import OrientedBox
from mien.core.settings import LibrarySettings
from mien.faces.changes import Area
from mien.faces.network_detector import NetworkDetector
from mien.faces.viola_jones import ViolaJones
from mien.faces.yunet import YuNet, get_installed_path
from mien.io.video import Frame


class Detector(Protocol):
    """Finds the approximate ROIs of faces, which the face network then verifies and refines."""

    name: str

    def scan(self, frame: Frame, area: Area, thorough: bool) -> list[OrientedBox]:
        """Return candidates in `area`. A `thorough` scan adds small, tilted and backlit faces."""

    def confirm(self, frame: Frame, near: OrientedBox, strict: bool) -> OrientedBox | None:
        """Return the ROI of the face at approximately `near`, or None.

        `strict` asks for the evidence that starts a track. Less suffices to continue one.
        """


def get_detector_kind(settings: LibrarySettings) -> Literal["mien", "yunet", "viola-jones"]:
    """Return the kind of detector that `settings.detector` selects. A path selects YuNet."""
    name = settings.detector.lower().replace("_", "-")
    if name in ("auto", "mien"):
        return "mien"
    return "viola-jones" if name == "viola-jones" else "yunet"


def load_detector(settings: LibrarySettings) -> Detector:
    """Return the detector that `settings.detector` selects.

    Raises
    ------
    MienError
        `detector_missing`, `detector_invalid` or `wrong_opencv`.
    """
    # The images are small: OpenCV's thread pool would cost more than it saves.
    cv2.setNumThreads(1)
    choice, kind = settings.detector, get_detector_kind(settings)
    if kind == "mien":
        return NetworkDetector()
    if kind == "viola-jones":
        return _load_viola_jones()
    if choice.lower() == "yunet":
        if not (path := get_installed_path(settings)).is_file():
            raise MienError("detector_missing", "YuNet is not installed. Run `mien fetch`.")
    elif not (path := Path(choice).expanduser()).is_file():
        raise MienError(
            "detector_missing",
            f"MIEN_DETECTOR is {choice!r}: use auto, yunet, viola-jones or a YuNet file's path.",
        )
    return _load_yunet(path)


_load_viola_jones = lru_cache(maxsize=1)(ViolaJones)
_load_yunet = lru_cache(maxsize=4)(YuNet)
