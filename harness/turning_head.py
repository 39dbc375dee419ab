"""A simulated solid head that turns in front of an RGB and a thermal camera.

Unlike `Simulation.turn`, it has foreshortening, self-occlusion and a depth of its own, so it does
not share the assumptions of the thermal registration.
"""

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from harness.clips import write_clip
from mien import analyze_stress
from mien.core.geometry import OrientedBox
from mien.datasets.sample import load_portrait
from mien.stress.feature_file import FeatureFile
from mien.stress.schema import FEATURES_FILE

FPS = 9
_PORTRAIT_NOSE, _PORTRAIT_SCALE = np.array([267, 236, 187]), 0.3
# An ellipsoid with a nose, in face widths from the nose tip. z is toward the camera.
_CENTRE_Y, _RADII, _NOSE_LENGTH = -0.2, (0.54, 0.74, 0.6), 0.16
# How far the ellipsoid's centre is in front of the neck, about which it turns.
_NECK_DISTANCE = 0.1


class TurningHead:
    """Renders the head in images whose nose tip and face width are `nose`, at any pose."""

    def __init__(self, nose):
        self._nose = nose
        angles = np.linspace(-np.pi / 2, np.pi / 2, round(4.5 * nose.size))
        longitude, latitude = (values.ravel() for values in np.meshgrid(angles, angles))
        directions = np.cos(latitude) * [np.sin(longitude), np.tan(latitude), np.cos(longitude)]
        front = directions.T * _RADII
        back, x, y = front * (1, 1, -1), front[:, 0], front[:, 1] + _CENTRE_Y
        nose_shape = np.exp(-((x / 0.11) ** 2) - (y / np.where(y < 0, 0.2, 0.08)) ** 2)
        front[:, 2] += _NOSE_LENGTH * nose_shape
        self._points = np.add(np.concatenate([front, back]), (0, 0, _NECK_DISTANCE))
        self._tip_index = nose_shape.argmax()

    def render_image(self, image, yaw, pitch):
        """Return `image` with the head turned right and up in degrees, and the nose tip's x, y."""
        turned = Rotation.from_euler("yx", [yaw, pitch], degrees=True).apply(self._points)
        source, target = self._project_points(self._points), self._project_points(turned)
        (height, width), order = image.shape[:2], turned[:, 2].argsort()
        # The nearest point is written last. Its displacement then applies to the whole pixel.
        columns, rows = target[order].astype(int).clip(0, (width - 1, height - 1)).T
        flow = np.full((height, width, 2), np.nan, np.float32)
        flow[rows, columns] = (source - target)[order]
        grid = np.indices((height, width), np.float32)[::-1].transpose(1, 2, 0)
        is_head = np.isfinite(flow[..., 0])
        warped = cv2.remap(image, grid + np.nan_to_num(flow), None, cv2.INTER_LINEAR)
        # What the head uncovers takes the value of the image's corner.
        columns, rows = source.astype(int).clip(0, (width - 1, height - 1)).T
        rendered = image.copy()
        rendered[rows, columns] = image[0, -1]
        rendered[is_head] = warped[is_head]
        return rendered, target[self._tip_index]

    def _project_points(self, points):
        return (points[:, :2] + (0, _CENTRE_Y)) * self._nose.size + self._nose[:2]


def write_turning_rgb(path, turns):
    """Write the sample portrait at each yaw and pitch in `turns`, at `FPS`."""
    portrait = cv2.resize(load_portrait()[:480, :500], None, fx=_PORTRAIT_SCALE, fy=_PORTRAIT_SCALE)
    head = TurningHead(OrientedBox(*_PORTRAIT_NOSE * _PORTRAIT_SCALE))
    return write_clip(path, (head.render_image(portrait, *x)[0] for x in turns), FPS)


def render_turning_thermal(scene, turns):
    """Return `scene` at each of `turns`, with noise, and the nose tip's x and y in each frame."""
    head, rng = TurningHead(scene.nose), np.random.default_rng(0)
    images, tips = zip(*(head.render_image(scene.celsius, *turn) for turn in turns), strict=True)
    return np.float32(images + rng.normal(0, 0.05, np.shape(images))), np.array(tips)


def measure_nose_errors(rgb, images, tips, directory, **options):
    """Analyse `images` beside the video `rgb` or None; return the nose's error in each frame.

    Errors are in face widths, from the position in the first frames. A dropped frame has NaN.
    """
    np.save(thermal := directory / "thermal.npy", images)
    analyze_stress(
        rgb, thermal, outputs=directory, thermal_fps=FPS, thermal_scale="celsius", **options
    )
    frames = FeatureFile(directory / FEATURES_FILE).read_arrays("thermal", ["pose", "drop_code"])
    errors = (frames["pose"][:, :2] - tips) / frames["pose"][0, 2]
    return np.where(frames["drop_code"], np.nan, np.hypot(*(errors - errors[:FPS].mean(0)).T))


def create_turns(seconds, max_yaw, max_pitch):
    """Return the yaw and pitch of each frame: still for 4 s, then turning to all sides."""
    time = (np.arange(seconds * FPS) / FPS - 4).clip(0)
    return np.column_stack([max_yaw * np.sin(0.9 * time), max_pitch * np.sin(0.55 * time)])
