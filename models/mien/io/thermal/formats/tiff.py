"""TIFF and BigTIFF stacks, including ImageJ's and OME's frame intervals."""

import math
import re
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
import tifffile
from tifffile import PHOTOMETRIC

from mien.core.arrays import Array
from mien.core.errors import MienError
from mien.io.thermal.formats.base import FormatReader, drop_extra_channels
from mien.io.thermal.frame import RawFrame

_SECONDS_PER_UNIT = {
    **dict.fromkeys(["s", "sec", "second"], 1.0),
    **dict.fromkeys(["ms", "msec", "millisec", "millisecond"], 1e-3),
    **dict.fromkeys(["us", "usec", "µs", "μs", "\\u00b5s", "microsecond"], 1e-6),
    **dict.fromkeys(["min", "minute"], 60.0),
    **dict.fromkeys(["h", "hr", "hour"], 3600.0),
}


class TiffReader(FormatReader):
    format_name = "tiff"
    signatures = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

    def read_frames(self) -> Iterator[RawFrame]:
        # The series of these formats include other files.
        single_file: dict[str, Any] = {"is_ome": False, "is_mmstack": False, "is_ndtiff": False}
        with self.open_file() as file, tifffile.TiffFile(file, **single_file) as tiff:
            interval = _read_frame_interval(tiff)
            frames = (
                (pixels, page)
                for values, page in self._iter_page_values(tiff)
                for pixels in _convert_page(values, page, not tiff.pages.is_multipage)
            )
            for index, (pixels, page) in enumerate(frames):
                self.progress_fraction = tiff.filehandle.tell() / tiff.filehandle.size
                has_fewer_bits = (
                    pixels.dtype.kind == "u" and page.photometric != PHOTOMETRIC.PALETTE
                )
                yield RawFrame(
                    pixels,
                    index * interval if interval else None,
                    bit_depth=int(np.max(page.bitspersample)) if has_fewer_bits else None,
                )

    def _iter_page_values(
        self, tiff: tifffile.TiffFile
    ) -> Iterator[tuple[Array, tifffile.TiffPage]]:
        """Yield each page's stored values and its layout, skipping thumbnails.

        A contiguous stack is read beyond its last page header. ImageJ writes only one header for
        over 4 GB, and the other headers come last, so that truncation removes them.
        """
        first, handle = tiff.pages.first, tiff.filehandle
        self._check_page(first)
        expected_count = _count_declared_pages(tiff)
        page_count, is_contiguous = 0, first.is_final
        for page in _iter_pages(tiff):
            if page.is_reduced:
                continue
            self._check_page(page)
            if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) > handle.size:
                raise EOFError(f"page {page_count} is truncated")
            is_contiguous &= page.dataoffsets[0] == first.dataoffsets[0] + page_count * first.nbytes
            page_count += 1
            yield page.asarray(maxworkers=1), page
        next_offset = _read_next_page_offset(tiff)
        if is_contiguous and page_count == 1 and next_offset >= handle.size:
            expected_count = expected_count or (next_offset - first.dataoffsets[0]) // first.nbytes
        while is_contiguous and first.dtype and page_count < expected_count:
            handle.seek(first.dataoffsets[0] + page_count * first.nbytes)
            values = np.frombuffer(handle.read(first.nbytes), tiff.byteorder + first.dtype.char)
            page_count += 1
            yield values.astype(first.dtype).reshape(first.shape), first
        if page_count < expected_count or next_offset:
            raise EOFError(f"the pages after page {page_count} are missing")

    def _check_page(self, page: tifffile.TiffPage) -> None:
        self.check_frame_size(page.imagewidth, page.imagelength)
        if page.size > 4 * page.imagewidth * page.imagelength:
            raise ValueError(f"a page of shape {page.shape} has more than 4 channels")


def _iter_pages(tiff: tifffile.TiffFile) -> Iterator[tifffile.TiffPage]:
    """Yield the pages up to the first whose header is damaged."""
    try:
        for page in tiff.pages:
            if not page.dataoffsets:
                return
            yield page.aspage()
    except tifffile.TiffFileError, struct.error:
        return


def _read_next_page_offset(tiff: tifffile.TiffFile) -> int:
    """Return the link that follows the last readable page, which is 0 in a complete file."""
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    data = tiff.filehandle.read(tiff.tiff.offsetsize).ljust(tiff.tiff.offsetsize, b"\xff")
    return int(struct.unpack(tiff.tiff.offsetformat, data)[0])


def _count_declared_pages(tiff: tifffile.TiffFile) -> int:
    """Return the number of pages according to the metadata, or 0 if it does not say."""
    first = tiff.pages.first
    if metadata := tiff.imagej_metadata:
        sizes = {axis: metadata.get(axis, 1) for axis in ("frames", "slices", "channels")}
        if sum(size > 1 for size in sizes.values()) > 1 and first.samplesperpixel == 1:
            raise MienError(
                "mixed_frames",
                f"The thermal recording is a hyperstack of {sizes['frames']} frames, "
                f"{sizes['slices']} slices and {sizes['channels']} channels. Save the thermal "
                "channel alone.",
            )
        return int(metadata.get("images", 0))
    # tifffile's series omit the declared shape if the file is truncated.
    if match := re.search(r'"shape": \[([\d, ]+)\]', first.shaped_description or ""):
        return math.prod(map(int, match[1].split(","))) // first.size
    if not tiff.pages.is_multipage and tiff.series[0].is_truncated:
        return tiff.series[0].size // first.size
    return 0


def _read_frame_interval(tiff: tifffile.TiffFile) -> float | None:
    """Return the seconds between frames, or None if they or their unit are unknown."""
    metadata = tiff.imagej_metadata or {}
    interval, unit = metadata.get("finterval"), metadata.get("tunit", "s")
    ome_values = dict(re.findall(r'TimeIncrement(Unit|)="([^"]*)"', tiff.pages.first.description))
    if "" in ome_values:
        interval, unit = float(ome_values[""]), ome_values.get("Unit", "s")
    if not interval:
        return 1 / metadata["fps"] if metadata.get("fps") else None
    unit = str(unit).lower()
    factor = _SECONDS_PER_UNIT.get(unit) or _SECONDS_PER_UNIT.get(unit.removesuffix("s"))
    return factor and float(interval) * factor


def _convert_page(values: Array, page: tifffile.TiffPage, is_only_page: bool) -> Iterator[Array]:
    """Yield the page as displayed: (height, width) with white hot, or (height, width, 3) BGR."""
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        values = 2**page.bitspersample - 1 - values if values.dtype.kind == "u" else -values
    if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        colours = page.colormap.T
        if values.dtype == np.uint16 and not np.ptp(colours, axis=1).any():
            yield colours[:, 0][values]
            return
        # Some writers store 8-bit entries, although the specification requires 16.
        values = (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)[values]
    elif page.axes == "SYX":
        is_rgb = page.photometric == PHOTOMETRIC.RGB
        if is_rgb and (
            values.dtype == np.uint8 or not is_only_page or (values[:3] == values[0]).all()
        ):
            values = np.moveaxis(values, 0, -1)
        else:
            # A stack of three or four frames is often saved as the planes of one page.
            yield from values
            return
    is_colour = values.ndim == 3 and values.shape[2] >= 3
    yield drop_extra_channels(values[..., 2::-1] if is_colour else values)
