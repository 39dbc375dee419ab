"""Recognising video and image files by their suffix."""

from collections import Counter
from pathlib import Path

from mien.io.archive import is_system_file
from mien.io.frame_files import get_natural_sort_key

VIDEO_SUFFIXES = {
    ".264", ".265", ".3g2", ".3gp", ".apng", ".asf", ".avi", ".dv", ".f4v", ".flv", ".gif", ".h264",
    ".h265", ".hevc", ".ivf", ".m2ts", ".m2v", ".m4v", ".mjpeg", ".mjpg", ".mkv", ".mov", ".mp4",
    ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".vob", ".webm", ".wmv", ".y4m",
}  # fmt: skip
IMAGE_SUFFIXES = {
    ".avif", ".bmp", ".heic", ".heif", ".hif", ".jfif", ".jpeg", ".jpg", ".mpo", ".pgm", ".png",
    ".ppm", ".tif", ".tiff", ".webp",
}  # fmt: skip


def find_media_files(directory: Path) -> list[Path]:
    """Return the videos and images under `directory`, in natural order, without system files."""
    return scan_directory(directory)[0]


def scan_directory(directory: Path, groups_frames: bool = False) -> tuple[list[Path], list[Path]]:
    """Return the recordings under `directory` and the other files, each in natural order.

    With `groups_frames`, a zip is a recording, and so is each directory with several images, in
    place of those images. System files are in neither list.
    """
    files = [
        path
        for path in directory.rglob("*")
        if path.is_file() and not is_system_file(path.relative_to(directory))
    ]
    image_counts = Counter(path.parent for path in files if path.suffix.lower() in IMAGE_SUFFIXES)
    recordings, skipped = set(), []
    for path in files:
        suffix = path.suffix.lower()
        if suffix in IMAGE_SUFFIXES:
            is_frame = groups_frames and image_counts[path.parent] > 1
            recordings.add(path.parent if is_frame else path)
        elif suffix in VIDEO_SUFFIXES or (groups_frames and suffix == ".zip"):
            recordings.add(path)
        else:
            skipped.append(path)
    return sorted(recordings, key=get_natural_sort_key), sorted(skipped, key=get_natural_sort_key)
