"""A zip or directory with one file per frame."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from mien.core.errors import MienError
from mien.io.frame_files import FrameFile, open_frame_files
from mien.io.thermal.formats.base import HEADER_BYTES, FormatReader
from mien.io.thermal.formats.flir import FlirSequenceReader
from mien.io.thermal.formats.images import ImageReader
from mien.io.thermal.formats.mat import MatReader
from mien.io.thermal.formats.npy import NpyReader, NpzReader
from mien.io.thermal.formats.text import TextReader
from mien.io.thermal.formats.tiff import TiffReader
from mien.io.thermal.frame import RawFrame
from mien.io.thermal.suffixes import FRAME_SUFFIX_GROUPS, FRAME_SUFFIXES, TEXT_SUFFIXES

_MEMBER_READERS = (FlirSequenceReader, NpyReader, MatReader, TiffReader, ImageReader, TextReader)


class FrameSequenceReader(FormatReader):
    format_name = "frames"
    signatures = (b"PK",)

    def read_frames(self) -> Iterator[RawFrame]:
        with open_frame_files(self.path, FRAME_SUFFIXES, self.settings) as all_files:
            if _is_named_array_archive(all_files):
                reader = NpzReader(self.path, self.settings)
                self.format_name = reader.format_name
                for frame in reader.read_frames():
                    self.progress_fraction = reader.progress_fraction
                    yield frame
                return
            files = self._select_series(all_files)
            for index, file in enumerate(files):
                self.progress_fraction = index / len(files)
                yield from self._decode_file(file)

    def _select_series(self, files: list[FrameFile]) -> list[FrameFile]:
        """Return the files of the one numbered series, without previews and notes."""
        groups = [self._select_group(files, suffixes) for suffixes in FRAME_SUFFIX_GROUPS]
        max_count = max(map(len, groups))
        if not max_count:
            raise MienError(
                "not_thermal",
                "The thermal recording contains no frames. Supported frame files: "
                f"{', '.join(sorted(FRAME_SUFFIXES))}.",
            )
        group = next(group for group in groups if 2 * len(group) > max_count)
        counts = Counter(map(_get_name_pattern, group))
        (pattern, count), *others = counts.most_common(2)
        if count > 1 and others and 2 * others[0][1] > count:
            raise MienError(
                "mixed_frames",
                f"The thermal recording contains several series of frames, such as {pattern!r} and "
                f"{others[0][0]!r}. Keep only the frames of one recording.",
            )
        series = [file for file in group if count == 1 or _get_name_pattern(file) == pattern]
        if len(series) < len(files):
            selected_paths = {file.path for file in series}
            skipped = [file.path.name for file in files if file.path not in selected_paths]
            self.warnings.append(
                f"The thermal frames are {len(series)} files such as {series[0].path.name!r}; "
                f"{len(skipped)} other files, such as {skipped[0]!r}, were not read."
            )
        self._check_numbering(series)
        return series

    @staticmethod
    def _select_group(files: list[FrameFile], suffixes: tuple[str, ...]) -> list[FrameFile]:
        group = [file for file in files if file.path.suffix.lower() in suffixes]
        if group and suffixes[0] in TEXT_SUFFIXES:
            # Text files beside images are often each frame's metadata.
            with group[len(group) // 2].open() as stream:
                is_table = TextReader.matches_header(stream.read(HEADER_BYTES))
            return group if is_table or len(group) == len(files) else []
        return group

    def _check_numbering(self, files: list[FrameFile]) -> None:
        numbers = [int(["0", *re.findall(r"\d+", file.path.stem)][-1]) for file in files]
        steps = [second - first for first, second in pairwise(numbers)]
        gaps = [index for index, step in enumerate(steps) if step > 1]
        if gaps and 2 * steps.count(1) > len(steps):
            self.warnings.append(
                f"Thermal frames are missing, first after {files[gaps[0]].path.name!r}. "
                "With thermal_fps, the frames after a gap get times that are too early."
            )

    def _decode_file(self, file: FrameFile) -> Iterator[RawFrame]:
        data = file.read_bytes(self.settings)
        matches = (item for item in _MEMBER_READERS if item.matches_header(data[:HEADER_BYTES]))
        is_text = bool(data) and file.path.suffix.lower() in TEXT_SUFFIXES
        reader_class = next(matches, TextReader if is_text else None)
        if reader_class is None:
            raise ValueError(f"{file.path} is not a frame")
        try:
            yield from reader_class(self.path / file.path, self.settings, data=data).read_frames()
        except MienError as error:
            raise MienError(error.code, f"Frame file {file.path.name!r}: {error}") from None


def _get_name_pattern(file: FrameFile) -> str:
    return re.sub(r"\d+", "#", file.path.with_suffix("").as_posix().lower())


def _is_named_array_archive(files: list[FrameFile]) -> bool:
    """Return whether `files` are the arrays of an NPZ file, as opposed to numbered frames."""
    if not files or any(file.path.suffix.lower() != ".npy" for file in files):
        return False
    patterns = set(map(_get_name_pattern, files))
    return len(patterns) > 1 or len(files) == 1 or patterns == {"arr_#"}
