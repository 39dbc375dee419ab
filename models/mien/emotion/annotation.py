"""Writing the video with each face's box, label and channels drawn on it."""

import cmath
import math

import cv2
import numpy as np

from mien.core.arrays import Array, Image
from mien.core.colours import get_label_colours
from mien.core.context import Context
from mien.core.errors import MienError
from mien.emotion.channels import FaceScores, Gaze, HeadPose
from mien.emotion.schema import EmotionRow
from mien.io.video import Frame, VideoWriter

type Colour = tuple[int, ...]

_MAX_LONG_SIDE = 1280
_MIN_LONG_SIDE = 480
_FONT, _LABEL_SCALE, _DETAIL_SCALE = cv2.FONT_HERSHEY_SIMPLEX, 0.55, 0.42
_TEXT_PADDING = 4
# BGR.
_WHITE, _BLACK, _DARK_GREY, _CYAN, _YELLOW = (
    (255, 255, 255), (0, 0, 0), (50, 50, 50), (255, 230, 120), (0, 230, 255),
)  # fmt: skip
_IRIS_CENTRES = [468, 473]
_FACE_WIDTH_PER_POINT_PIXEL = 200
_LISTED_COUNT = 3
_MIN_LISTED_VALUE = 0.3


class AnnotatedVideoWriter(VideoWriter):
    """Writes annotated.mp4 to the context's output directory, for frames of the given size."""

    def __init__(self, context: Context, width: int, height: int) -> None:
        if context.output_directory is None:
            raise MienError("invalid_option", "annotate needs an output directory: pass outputs.")
        context.output_directory.mkdir(parents=True, exist_ok=True)
        long_side = max(width, height)
        self._scale = min(max(long_side, _MIN_LONG_SIDE), _MAX_LONG_SIDE) / long_side
        self._size = max(round(width * self._scale), 2), max(round(height * self._scale), 2)
        super().__init__(context.output_directory / "annotated.mp4", self._size)

    def write_annotated_frame(self, frame: Frame, row: EmotionRow, rotation: int) -> None:
        """Append `frame` with the faces of its `row` drawn on it."""
        image = frame.to_bgr(self._size).copy()
        for face in row.faces:
            draw_face(image, face, self._scale, rotation)
        self.write(image, frame.time)


def draw_face(image: Image, face: FaceScores, scale: float, rotation: int = 0) -> None:
    """Draw `face` on a BGR `image`, which is `scale` times the size that its pixels refer to.

    The face's angles refer to the image rotated clockwise by `rotation` degrees.
    """
    x, y, width, height = (round(value * scale) for value in face.box)
    colour = tuple(bytes.fromhex(get_label_colours(list(face.scores))[face.label][1:]))[::-1]
    cv2.rectangle(image, (x, y), (x + width, y + height), colour, 2)
    label = f"{face.track}: {face.label} {face.scores[face.label]:.0%}"
    _draw_text(image, [label], (x - 1, y), colour, _LABEL_SCALE, is_above=True)
    if details := _format_details(face):
        _draw_text(image, details, (x - 1, y + height + 2), _DARK_GREY, _DETAIL_SCALE)
    # Points are complex numbers, so that multiplying by `axis` rotates and scales an offset.
    centre = complex(x + width / 2, y + height / 2)
    axis = cmath.rect(width, -math.radians(rotation))
    eyes = [centre - 0.13j * axis]
    if face.landmarks:
        points = np.array(face.landmarks)[:, :2] * scale
        _draw_points(image, points, 1 + width // _FACE_WIDTH_PER_POINT_PIXEL)
        eyes = [complex(*point) for point in points[_IRIS_CENTRES]]
    if face.head_pose:
        _draw_direction(image, centre + 0.1j * axis, face.head_pose, axis, _WHITE)
    if face.gaze:
        for eye in eyes:
            _draw_direction(image, eye, face.gaze, axis, _YELLOW)


def _format_details(face: FaceScores) -> list[str]:
    lines = [", ".join(face.quality_flags)]
    for values in (face.action_units or {}, face.blendshapes or {}):
        strongest = sorted(values, key=values.__getitem__, reverse=True)[:_LISTED_COUNT]
        lines += [
            f"{name} {values[name]:.1f}" for name in strongest if values[name] >= _MIN_LISTED_VALUE
        ]
    return [line for line in lines if line]


def _draw_points(image: Image, points: Array, side: int) -> None:
    """Draw a square of `side` pixels at each of the (n, 2) `points` that is inside `image`."""
    corners = np.floor(points).astype(int) - side // 2
    x, y = corners[((corners >= 0) & (corners + side <= image.shape[1::-1])).all(axis=1)].T
    for down, right in np.ndindex(side, side):
        image[y + down, x + right] = _CYAN


def _draw_direction(
    image: Image, origin: complex, angles: HeadPose | Gaze, axis: complex, colour: Colour
) -> None:
    """Draw the projection of an arrow along `angles`. `axis` is the arrow at a yaw of 90."""
    yaw, pitch = math.radians(angles.yaw), math.radians(angles.pitch)
    tip = origin + axis * complex(math.sin(yaw) * math.cos(pitch), -math.sin(pitch))
    start, end = ((round(point.real), round(point.imag)) for point in (origin, tip))
    cv2.arrowedLine(image, start, end, colour, 2, cv2.LINE_AA, tipLength=0.2)


def _draw_text(
    image: Image,
    lines: list[str],
    corner: tuple[int, int],
    background: Colour,
    font_scale: float,
    is_above: bool = False,
) -> None:
    """Draw `lines` on a rectangle below or above `corner`, moved to stay inside `image`."""
    sizes = [cv2.getTextSize(line, _FONT, font_scale, 1)[0] for line in lines]
    line_height = max(size[1] for size in sizes) + _TEXT_PADDING
    width = max(size[0] for size in sizes) + 2 * _TEXT_PADDING
    height = line_height * len(lines) + _TEXT_PADDING
    left = max(min(corner[0], image.shape[1] - width), 0)
    top = max(min(corner[1] - height * is_above, image.shape[0] - height), 0)
    cv2.rectangle(image, (left, top), (left + width, top + height), background, -1)
    text_colour = _WHITE if background[1] < 150 else _BLACK
    for number, line in enumerate(lines, 1):
        origin = left + _TEXT_PADDING, top + number * line_height - 2
        cv2.putText(image, line, origin, _FONT, font_scale, text_colour)
