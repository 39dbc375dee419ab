"""Checks for common input errors in a pair. Each raises a `MienError` that names the fix."""

from collections.abc import Iterator
from itertools import islice, product, takewhile
from pathlib import Path

import cv2
import numpy as np

from mien.core.context import Context
from mien.core.errors import MienError
from mien.faces import Face, load_detector, track_faces
from mien.faces.thermal.anatomy import measure_skin_contrast
from mien.faces.thermal.heads import detect_heads
from mien.faces.thermal.tracker import FaceReference, select_subject
from mien.io.thermal.frame import LinearConverter, ThermalFrame
from mien.io.thermal.recording import ThermalRecording
from mien.io.thermal.schema import ThermalOptions
from mien.io.video import Frame, VideoReader

_MIN_SKIN_CELSIUS, _MAX_SKIN_CELSIUS = 15, 48
# Head template scores: what an arm or a lamp can reach, and what indicates a head.
_CHANCE_HEAD_SCORE, _CONFIDENT_HEAD_SCORE = 0.75, 0.85
_INITIAL_SECONDS = 8
# The darkest part of an eye in visible light, as a fraction of the skin's level.
_MIN_EYE_LEVEL, _MAX_EYE_LEVEL = 0.3, 0.85
_MAX_EYE_OCCLUSION = 0.05


def check_stream_order(
    rgb: Path, options: ThermalOptions, context: Context, colour_bar: Path | None = None
) -> None:
    """Raise `swapped_streams` if the file `rgb` is a thermal recording."""
    probe_options = ThermalOptions(
        thermal_fps=options.thermal_fps or 9,
        thermal_rotation=options.thermal_rotation,
        palette=options.palette,
    )
    try:
        recording = ThermalRecording(rgb, probe_options, context, colour_bar)
        if recording.is_8bit_greyscale and (
            _is_visible_light_video(rgb, context)
            or not select_subject(_iter_initial_frames(recording))
        ):
            return
    except MienError:
        return
    raise MienError(
        "swapped_streams",
        "The file given as the RGB video is a thermal recording, so the two seem to be swapped. "
        "Give the RGB video first and the thermal recording second.",
    )


def check_not_visible_light(thermal: Path, context: Context, head_found: bool) -> None:
    """Raise `not_thermal` if the greyscale video `thermal` shows a face in visible light.

    If the thermal head detector found nothing (`head_found` is false), any RGB detection counts.
    """
    if _is_visible_light_video(thermal, context, head_found):
        raise MienError(
            "not_thermal",
            "The thermal recording looks like an ordinary black-and-white video. If it is "
            "thermal, mark the face with thermal_box.",
        )


def check_rotation_and_polarity(
    recording: ThermalRecording, reference: FaceReference | None, options: ThermalOptions
) -> None:
    """Raise `thermal_misread` if rotating the frames, or inverting them, gives a better head."""
    frames = [reference.frame] if reference else []
    if not reference or reference.score < _CONFIDENT_HEAD_SCORE:
        frames += islice(_iter_initial_frames(recording), 0, 90, 30)
    min_head_size = max(recording.width, recording.height) / 6

    def score_transform(transform: tuple[int, int]) -> float:
        sign, quarter_turns = transform
        is_identity, scores = transform == (1, 0), []
        for frame in frames:
            transformed = ThermalFrame(
                0, 0, np.rot90(frame.values, -quarter_turns), LinearConverter(sign)
            )
            heads = [
                head
                for head in detect_heads(transformed)
                if is_identity
                or (head.score > _CONFIDENT_HEAD_SCORE and head.pose.size > min_head_size)
            ]
            scores.append(
                (heads[0].score - _CHANCE_HEAD_SCORE) * heads[0].pose.size if heads else 0
            )
        return float(np.mean(scores)) * (1.4 if is_identity else 1)

    signs = (1, -1) if recording.is_8bit_greyscale or recording.palette else (1,)
    sign, quarter_turns = max(product(signs, range(4)), key=score_transform)
    corrections = []
    if quarter_turns:
        rotation = (options.thermal_rotation + 90 * quarter_turns) % 360
        corrections.append(f"thermal_rotation={rotation}")
    if sign < 0:
        corrections.append(f"palette={_get_reversed_palette_name(recording.palette)}")
    if corrections:
        raise MienError(
            "thermal_misread",
            "The thermal recording shows no upright, warm face with these options, but it does "
            f"with {' and '.join(corrections)}. If the options are correct, mark the face with "
            "thermal_box.",
        )


def check_skin_temperature(reference: FaceReference) -> None:
    """Raise `implausible_temperature` unless the face, in degrees C, is in the range of skin."""
    skin = measure_skin_contrast(reference.patch)[0]
    if not _MIN_SKIN_CELSIUS < skin < _MAX_SKIN_CELSIUS:
        raise MienError(
            "implausible_temperature",
            f"The thermal face would be at {skin:.1f} degrees C, outside {_MIN_SKIN_CELSIUS} to "
            f"{_MAX_SKIN_CELSIUS}. Check thermal_scale, or give thermal_box if another object was "
            "detected as the face.",
        )


def _is_visible_light_video(path: Path, context: Context, head_found: bool = True) -> bool:
    with VideoReader(path, context.settings) as video:
        tracked = track_faces(
            video.iter_frames(end=2, sample_fps=2), load_detector(context.settings)
        )
        votes = [_is_visible_light_face(frame, face) for frame, faces in tracked for face in faces]
    return 2 * sum(votes) > len(votes) or (bool(votes) and not head_found)


def _is_visible_light_face(frame: Frame, face: Face) -> bool:
    """Test for two dark, uncovered eyes, dark inner eye corners and a dark mouth.

    In a thermal image the inner eye corners are the brightest skin, or glasses cover the eyes. In
    a black-hot one they are nearly black.
    """
    crop = frame.extract_patch(face.pose, 48).astype(np.float32)
    skin, nose = np.percentile(crop[8:44, 10:38], 75), crop[25:31, 21:27].mean()
    eye_corner = min(crop[16:22, 18:21].mean(), crop[16:22, 27:30].mean())
    mouth = cv2.blur(crop, (10, 1))[34:43, 24].min()
    smoothed = cv2.blur(crop, (3, 3))
    eye = max(smoothed[15:23, 11:20].min(), smoothed[15:23, 28:37].min())
    _, eye_occlusion = face.occlusion
    return bool(
        eye_corner <= 1.15 * nose
        and mouth <= 0.9 * skin
        and _MIN_EYE_LEVEL * skin < eye < _MAX_EYE_LEVEL * skin
        and eye_occlusion < _MAX_EYE_OCCLUSION
    )


def _get_reversed_palette_name(palette: str | None) -> str:
    if palette is None or palette == "black-hot":
        return "white-hot" if palette else "black-hot"
    if palette == "colour bar":
        return "(the colour bar, flipped)"
    return palette.removesuffix("_r") if palette.endswith("_r") else f"{palette}_r"


def _iter_initial_frames(recording: ThermalRecording) -> Iterator[ThermalFrame]:
    return takewhile(lambda frame: frame.time < _INITIAL_SECONDS, recording)
