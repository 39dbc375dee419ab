"""The annotated video: both streams side by side, with regions, superpixels and the score."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import cv2
import numpy as np

from mien.core.arrays import Array
from mien.core.context import Context
from mien.core.geometry import OrientedBox
from mien.faces.thermal.anatomy import FOREHEAD_SIZE, NOSE_CANDIDATE_OFFSETS, NOSE_SIZE
from mien.faces.thermal.defects import repair_defective_pixels
from mien.faces.thermal.patch import PATCH_SHAPE, get_patch_to_frame_matrix
from mien.faces.thermal.tracker import FaceReference
from mien.io.thermal.frame import ThermalFrame
from mien.io.thermal.recording import ThermalRecording
from mien.io.video import VideoReader, VideoWriter
from mien.stress.extraction.superpixels import segment_superpixels
from mien.stress.regions import STANDARD_REGIONS, parse_regions
from mien.stress.schema import StressOptions, StressRow
from mien.stress.timeline import Timeline

_PANEL_HEIGHT, _MAX_PANEL_WIDTH, _STATUS_BAR_HEIGHT = 480, 854, 36
_TEXT_BGR, _DROPPED_BGR = (255, 255, 255), (150, 150, 150)
_CALM_BGR, _STRESSED_BGR = (233, 180, 86), (0, 159, 230)
_NOSE_BGR, _FOREHEAD_BGR, _SUPERPIXEL_BGR = (66, 228, 240), (115, 220, 0), (200, 110, 0)
_OTHER_REGION_BGR = (167, 121, 204)
_MIN_WIDTH = 560


def write_annotated_video(
    output_path: Path,
    rgb: Path | None,
    recording: ThermalRecording,
    reference: FaceReference | None,
    timeline: Timeline,
    options: StressOptions,
    context: Context,
) -> None:
    """Write an MP4. This decodes both files again, because scores need a complete first pass."""
    metadata = timeline.pair.metadata
    rgb_width, rgb_height = metadata.width or 1, metadata.height or 1
    width, height = _fit_panel_size(rgb_width, rgb_height) if rgb else (0, 0)
    panel = _ThermalPanel(recording, reference, timeline, options.regions)
    canvas_width = max(width + panel.size[0], _MIN_WIDTH)
    canvas = np.zeros((_PANEL_HEIGHT + _STATUS_BAR_HEIGHT, canvas_width, 3), np.uint8)
    unit_suffix = " C" if metadata.thermal_unit == "celsius" else ""
    with ExitStack() as stack:
        video = rgb and stack.enter_context(
            VideoReader(rgb, context.settings, "RGB video", fps=options.fps)
        )
        frames = video.iter_frames() if video else iter(())
        writer = stack.enter_context(VideoWriter(output_path, (canvas_width, len(canvas))))
        for row in timeline.iter_rows():
            if row.frame % 16 == 0:
                context.report_progress(row.frame / len(timeline.pair.drop_codes))
            label_colour = _STRESSED_BGR if row.stressed else _CALM_BGR
            colour = _DROPPED_BGR if row.score is None else label_colour
            canvas[:] = 0
            if frame := next(frames, None):
                canvas[:height, :width] = frame.to_bgr((width, height))
            if row.thermal_frame is not None:
                canvas[: panel.size[1], width : width + panel.size[0]] = panel.render_row(row)
            if row.box:
                _draw_lbp_grid(canvas, np.multiply(row.box, width / rgb_width), colour)
            _draw_status_bar(canvas, row, colour, unit_suffix)
            writer.write(canvas, frame.time if frame else row.time)


def _fit_panel_size(width: int, height: int) -> tuple[int, int]:
    scale = min(_PANEL_HEIGHT / height, _MAX_PANEL_WIDTH / width)
    return max(round(width * scale / 2) * 2, 2), max(round(height * scale), 2)


def _draw_lbp_grid(canvas: Array, box: Array, colour: tuple[int, ...]) -> None:
    x, y, width, height = box.round().astype(int).tolist()
    cv2.rectangle(canvas, (x + width // 3, y, width // 3 + 1, height), colour, 1)
    cv2.rectangle(canvas, (x, y + height // 3, width, height // 3 + 1), colour, 1)
    cv2.rectangle(canvas, (x, y, width, height), colour, 2)


def _draw_status_bar(
    canvas: Array, row: StressRow, colour: tuple[int, ...], unit_suffix: str
) -> None:
    score_text = f"{'stressed' if row.stressed else 'calm'} {row.score or 0:+.2f}"
    fields = [
        (f"{row.time:.1f} s", _TEXT_BGR, 80),
        ((row.dropped or score_text).replace("_", " "), colour, 160),
    ]
    if row.nose is not None and row.forehead is not None:
        fields += [(f"nose {row.nose:.1f}{unit_suffix}", _NOSE_BGR, 130)]
        fields += [(f"forehead {row.forehead:.1f}{unit_suffix}", _FOREHEAD_BGR, 0)]
    x, y = 10, _PANEL_HEIGHT + _STATUS_BAR_HEIGHT - 12
    for text, text_colour, width in fields:
        font = cv2.FONT_HERSHEY_SIMPLEX
        cv2.putText(canvas, text, (x, y), font, 0.6, text_colour, 1, cv2.LINE_AA)
        x += width


class _ThermalPanel:
    def __init__(
        self,
        recording: ThermalRecording,
        reference: FaceReference | None,
        timeline: Timeline,
        custom_regions: Sequence[str],
    ) -> None:
        self.size = _fit_panel_size(recording.width, recording.height)
        self._frames: Iterator[ThermalFrame] = iter(recording)
        self._poses = timeline.pair.thermal["pose"]
        self._frame_index: int | None = None
        self._image = np.zeros((self.size[1], self.size[0], 3), np.uint8)
        self._regions = [
            (NOSE_CANDIDATE_OFFSETS[timeline.nose_index], NOSE_SIZE, _NOSE_BGR),
            ((0, reference.forehead_offset if reference else 0), FOREHEAD_SIZE, _FOREHEAD_BGR),
        ]
        for ellipses in (*STANDARD_REGIONS.values(), parse_regions(custom_regions).values()):
            self._regions += [(shape[:2], shape[2:], _OTHER_REGION_BGR) for shape in ellipses]
        self._labels = np.zeros(PATCH_SHAPE, np.uint8)
        for label, mask in enumerate(segment_superpixels(reference.patch) if reference else [], 1):
            self._labels[mask] = label

    def render_row(self, row: StressRow) -> Array:
        """Return the BGR image of the row's thermal frame. Rows must come in order."""
        if row.thermal_frame != self._frame_index:
            self._frame_index = row.thermal_frame
            frame = next(frame for frame in self._frames if frame.index == self._frame_index)
            self._image = self._render_greyscale(frame)
            if row.thermal_box:
                x, y, size, roll = self._poses[row.frame].tolist()
                scale = self.size[0] / frame.width
                self._draw_regions(OrientedBox(x * scale, y * scale, size * scale, roll))
        return self._image

    def _render_greyscale(self, frame: ThermalFrame) -> Array:
        step = max(frame.height // _PANEL_HEIGHT, 1)
        values = repair_defective_pixels(
            frame.convert_region(*[slice(None, None, step)] * 2).values
        )[0]
        low, high = np.percentile(values[::4, ::4], [1, 99])
        normalized = ((values - low) / (high - low + 1e-9)).clip(0, 1.05)
        # The tone curve assigns more grey levels to skin temperatures.
        grey = (230 * normalized * (0.3 + 0.7 * normalized**2)).clip(0, 255).astype(np.uint8)
        resized = cv2.resize(grey, self.size, interpolation=cv2.INTER_CUBIC)
        return np.asarray(cv2.cvtColor(resized, cv2.COLOR_GRAY2BGR))

    def _draw_regions(self, pose: OrientedBox) -> None:
        labels = cv2.warpAffine(
            self._labels, get_patch_to_frame_matrix(pose), self.size, flags=cv2.INTER_NEAREST
        )
        is_boundary = cv2.morphologyEx(labels, cv2.MORPH_GRADIENT, np.ones((2, 2))) > 0
        self._image[is_boundary] = _SUPERPIXEL_BGR
        for centre, (width, height), colour in self._regions:
            x, y, size, roll = pose.transform(*centre)
            ellipse = ((x, y), (width * size, height * size), roll)
            cv2.ellipse(self._image, ellipse, colour, 2, cv2.LINE_AA)
