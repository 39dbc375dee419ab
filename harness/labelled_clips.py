"""Simulated labelled clips: a portrait that talks, frowns or smiles, and moving squares."""

import math
from functools import cache

import cv2
import numpy as np

from harness.clips import PORTRAIT_FACE_SIZE, draw_face, make_blank_image, write_clip
from mien.datasets.sample import FACE_CENTRE, load_portrait

# Each action is a Gaussian vertical displacement: x, y, radius_x, radius_y, amplitude, in pixels.
_ACTIONS = {"talking": (264, 298, 42, 24, 13), "frowning": (265, 166, 75, 16, -11)}
_LEVEL_COUNT = 12


@cache
def _render_action(action, level):
    photo = load_portrait()
    if level:
        x, y, radius_x, radius_y, amplitude = _ACTIONS[action]
        grid_x, grid_y = np.meshgrid(*(np.arange(n, dtype="f4") for n in photo.shape[1::-1]))
        weight = np.exp(-(((grid_x - x) / radius_x) ** 2) - ((grid_y - y) / radius_y) ** 2)
        photo = cv2.remap(
            photo, grid_x, grid_y - weight * amplitude * level / _LEVEL_COUNT, cv2.INTER_LINEAR
        )
    return cv2.GaussianBlur(photo, (0, 0), 0.8)


def generate_face_frames(action, person=0, seconds=1.2, fps=25, size=(320, 240), sway=1.0):
    """Yield BGR frames of `action`: talking, frowning or None. `person` seeds pose and speed."""
    rng = np.random.default_rng(person)
    phase, frequency, x, side = rng.uniform([0, 2.2, 0.42, 0.44], [6, 3.2, 0.58, 0.54])
    for time in np.arange(round(seconds * fps)) / fps:
        level = (
            round(_LEVEL_COUNT * math.sin(math.pi * frequency * time + phase) ** 2) if action else 0
        )
        roll, scale = 8 * sway * math.sin(3 * time + phase), side * size[1] / PORTRAIT_FACE_SIZE
        transform = cv2.getRotationMatrix2D(FACE_CENTRE, roll, scale)
        transform[:, 2] += np.subtract((size[0] * x, size[1] / 2), FACE_CENTRE)
        transform[0, 2] += 0.08 * size[1] * sway * math.sin(4 * time + phase)
        yield cv2.warpAffine(
            _render_action(action, level), transform, size, borderValue=(36, 26, 24)
        )


def write_talker(path, action, person=0, fps=25, **frame_options):
    path.parent.mkdir(parents=True, exist_ok=True)
    return write_clip(path, generate_face_frames(action, person, fps=fps, **frame_options), fps)


def write_talkers(directory, people=3):
    """Write a data set with a manifest: a talking and a frowning clip for each person."""
    lines = ["video,label,subject"]
    for person in range(people):
        for action in _ACTIONS:
            write_talker(directory / f"{action}{person}.mp4", action, person)
            lines.append(f"{action}{person}.mp4,{action},p{person}")
    (directory / "manifest.csv").write_text("\n".join(lines))
    return directory


def write_smiler(path, smile, person=0):
    """Write a static face, so that only the network's embedding can predict the label."""
    path.parent.mkdir(parents=True, exist_ok=True)
    image = draw_face(make_blank_image(), 140 + 9 * person, 120, 100 + 4 * person, smile=smile)
    return write_clip(path, [image] * 8, options={"crf": "0"})


def write_smilers(directory):
    for person in range(4):
        for label, smile in (("straight", 0), ("smiling", 1)):
            write_smiler(directory / label / f"{person}.mp4", smile, person)
    return directory


GESTURES = {"wave": (1, 0), "nod": (0, 1), "slash": (0.7, 0.7)}


def generate_gesture_frames(gesture, person=0, seconds=1.2, fps=25, size=(80, 60)):
    rng = np.random.default_rng(person)
    phase, frequency, x, y = rng.uniform([0, 6, 0.45, 0.45], [6, 9, 0.55, 0.55])
    grid_x, grid_y = np.meshgrid(*((np.arange(n) + 0.5) / n for n in size))
    for time in np.arange(round(seconds * fps)) / fps:
        dx, dy = np.multiply(GESTURES[gesture], 0.25 * math.sin(frequency * time + phase))
        inside = 0.12 - np.maximum(abs(grid_x - x - dx), abs(grid_y - y - dy))
        grey = 60 + 30 * grid_x + 140 * np.clip(inside * 40, 0, 1)
        yield cv2.cvtColor(grey.astype(np.uint8), cv2.COLOR_GRAY2BGR)


def write_gesture(path, gesture, person=0, fps=25, **frame_options):
    path.parent.mkdir(parents=True, exist_ok=True)
    return write_clip(path, generate_gesture_frames(gesture, person, fps=fps, **frame_options), fps)


def write_gestures(directory, people=4):
    """Write a data set with a subdirectory per label and a manifest."""
    lines = ["video,label,subject"]
    for person in range(people):
        for gesture in GESTURES:
            write_gesture(directory / gesture / f"{person}.mp4", gesture, person)
            lines.append(f"{gesture}/{person}.mp4,{gesture},p{person}")
    (directory / "manifest.csv").write_text("\n".join(lines))
    return directory
