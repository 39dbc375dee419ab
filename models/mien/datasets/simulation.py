"""Simulated pairs, for demonstrations and tests. They are no evidence about real stress."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from mien.core.arrays import Array
from mien.core.geometry import OrientedBox
from mien.datasets.sample import FACE_CENTRE, load_portrait
from mien.io.thermal import palettes
from mien.io.video import VideoWriter

_PORTRAIT_FACE_WIDTH = 205


class ThermalScene(NamedTuple):
    """A thermal image in degrees C, with the nose position and face width in pixels."""

    celsius: Array
    nose: OrientedBox


@dataclass(frozen=True)
class Simulation:
    """A moving head whose nose cools, as both cameras record it. Times are in seconds."""

    seconds: float = 60
    cooling: float = 1.0
    """Degrees by which the nose cools from `onset`, over `ramp` seconds, until `recovery`."""
    onset: float = 25
    ramp: float = 0.01
    recovery: float = np.inf
    drift: float = 0.5
    """The camera's offset drift, in degrees per minute."""
    noise: float = 0.05
    """The standard deviation of pixel noise, in degrees."""
    rgb_fps: float = 15
    thermal_fps: float = 9
    thermal_start: float = 0
    """The RGB time of the first thermal frame."""
    breathing_rate: float = 0
    """Breaths per minute; 0 for none."""
    breathing_amplitude: float = 0.4
    """Degrees by which the nostrils warm and cool."""
    turn: tuple[float, float] = (0, 0)
    """The thermal head's yaw and pitch in degrees during `turn_span`, positive right and up."""
    turn_span: tuple[float, float] = (0, np.inf)
    seed: int = 0

    def get_nose_cooling(self, time: float) -> float:
        """Return the nose's cooling in degrees at `time`."""
        cooled, recovered = np.clip(
            (time - np.array([self.onset, self.recovery])) / self.ramp, 0, 1
        )
        return float(self.cooling * (cooled - recovered))

    def generate_thermal_frames(self, scene: ThermalScene) -> Iterator[Array]:
        """Yield float32 frames in degrees C, with the shape of `scene.celsius`."""
        height, width = scene.celsius.shape
        grid_y, grid_x = np.indices((height, width)) + 0.5
        distance = np.hypot(grid_x - scene.nose.x, (grid_y - scene.nose.y) / 1.2) / scene.nose.size
        nose_mask = np.exp(-((distance / 0.14) ** 4)).astype(np.float32)
        x, y = (grid_x - scene.nose.x) / scene.nose.size, (grid_y - scene.nose.y) / scene.nose.size
        nostril_mask = np.exp(-((np.hypot(abs(x) - 0.06, y - 0.09) / 0.05) ** 2)).astype(np.float32)
        turn_maps = _compute_turn_maps(scene.nose, x, y, *self.turn)
        rng = np.random.default_rng(self.seed)
        for time, warp in self._generate_head_motion(
            scene.nose, self.thermal_fps, self.thermal_start
        ):
            image = scene.celsius - self.get_nose_cooling(time) * nose_mask + self.drift * time / 60
            breath = math.sin(2 * math.pi * self.breathing_rate * time / 60)
            image += self.breathing_amplitude * breath * nostril_mask
            if any(self.turn) and self.turn_span[0] <= time < self.turn_span[1]:
                image = cv2.remap(image, *turn_maps, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
            warped = cv2.warpAffine(image, warp, (width, height), borderMode=cv2.BORDER_REPLICATE)
            yield warped + self.noise * rng.standard_normal(warped.shape, np.float32)

    def write_rgb(self, path: Path, size: tuple[int, int] = (320, 240)) -> Path:
        """Write the sample portrait with the thermal head's motion. `size` is (width, height)."""
        face = OrientedBox(size[0] / 2, size[1] * 0.45, size[1] * 0.4)
        scale = face.size / _PORTRAIT_FACE_WIDTH
        left, top = np.subtract(face[:2], np.multiply(FACE_CENTRE, scale))
        portrait = cv2.resize(
            load_portrait(), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA
        )
        with VideoWriter(path, size) as writer:
            for time, warp in self._generate_head_motion(face, self.rgb_fps, 0):
                warp[:, 2] += warp[:, :2] @ (left, top)
                writer.write(cv2.warpAffine(portrait, warp, size, borderValue=(36, 26, 24)), time)
        return path

    def write_npy(self, path: Path, scene: ThermalScene) -> Path:
        """Write the thermal frames as uint16 centikelvin, like a Lepton camera."""
        frame_count = round(self.seconds * self.thermal_fps)
        stack = np.lib.format.open_memmap(
            path, "w+", np.uint16, (frame_count, *scene.celsius.shape)
        )
        for index, celsius in enumerate(self.generate_thermal_frames(scene)):
            stack[index] = (100 * celsius + 27315).round()
        stack.flush()
        return path

    def write_false_colour(self, path: Path, scene: ThermalScene, palette: str = "iron") -> Path:
        """Write the thermal frames as a video whose `palette` spans 20 to 38 degrees C."""
        colours = palettes.load_palette_variants(palette)[-1].bgr.round().astype(np.uint8)[:, None]
        with VideoWriter(path, (scene.celsius.shape[1], scene.celsius.shape[0])) as writer:
            for index, celsius in enumerate(self.generate_thermal_frames(scene)):
                palette_indices = ((celsius - 20) * 255 / 18).round().clip(0, 255).astype(np.uint8)
                writer.write(cv2.applyColorMap(palette_indices, colours), index / self.thermal_fps)
        return path

    def _generate_head_motion(
        self, head: OrientedBox, fps: float, start: float
    ) -> Iterator[tuple[float, Array]]:
        """Yield each frame's time and affine transform. The motion is smooth and aperiodic."""
        frequency, phase = np.random.default_rng(self.seed).uniform(0.2, 2.5, (2, 4, 6))
        for index in range(round(self.seconds * fps)):
            time = start + index / fps
            shift_x, shift_y, zoom, roll = np.sin(frequency * time + 3 * phase).mean(axis=1)
            warp = cv2.getRotationMatrix2D(head[:2], 6 * roll, 1 + 0.05 * zoom)
            warp[:, 2] += head.size * np.array([0.3 * shift_x, 0.15 * shift_y])
            yield time, warp


def _compute_turn_maps(
    nose: OrientedBox, x: Array, y: Array, yaw: float, pitch: float
) -> tuple[Array, Array]:
    """Return `cv2.remap`'s maps for a turned ellipsoid with a nose. `x`, `y` are in face widths."""
    source_x, source_y = x, y
    # The displacement depends on the depth at the source, which a damped iteration finds.
    for _ in range(12):
        depth = 0.42 * (1 - (source_x / 0.52) ** 2 - ((source_y + 0.13) / 0.7) ** 2).clip(0) ** 0.7
        depth += 0.13 * np.exp(-((np.hypot(source_x, source_y / 1.3) / 0.16) ** 2))
        source_x = (source_x + x - depth * math.sin(math.radians(yaw))) / 2
        source_y = (source_y + y + depth * math.sin(math.radians(pitch))) / 2
    return (
        (nose.x - 0.5 + source_x * nose.size).astype(np.float32),
        (nose.y - 0.5 + source_y * nose.size).astype(np.float32),
    )


def draw_scene(size: tuple[int, int] = (160, 120), person: int = 0) -> ThermalScene:
    """Draw a head and shoulders from ellipses. `person` seeds proportions and temperatures."""
    x_offset, size_offset, skin, nose = np.random.default_rng(person).uniform(-1, 1, 4)
    centre = OrientedBox(
        size[0] * (0.5 + 0.05 * x_offset), size[1] * 0.48, size[1] * (0.34 + 0.03 * size_offset)
    )
    grid_y, grid_x = np.indices(size[::-1]) + 0.5
    grid_x, grid_y = (grid_x - centre.x) / centre.size, (grid_y - centre.y) / centre.size
    celsius = 22.5 + 0.3 * grid_x
    # Positions and sizes are in face widths from the nose.
    for x, y, width, height, softness, degrees in [
        (0, 1.6, 2.6, 1.8, 0.02, 28),  # shoulders
        (0, 0.55, 0.6, 0.7, 0.05, 33.6 + skin),  # neck
        (0, -0.3, 1.08, 1.25, 0.04, 28.5),  # hair
        (0, -0.13, 1, 1.3, 0.03, 34.2 + skin),  # face
        *[(side * 0.28, 0.05, 0.26, 0.3, 0.3, 33.2 + skin) for side in (-1, 1)],  # cheeks
        *[(side * 0.21, -0.37, 0.26, 0.06, 0.2, 32.4 + skin) for side in (-1, 1)],  # brows
        *[(side * 0.22, -0.24, 0.18, 0.07, 0.2, 33.2 + skin) for side in (-1, 1)],  # eyes
        *[(side * 0.09, -0.23, 0.1, 0.1, 0.3, 35.3 + skin) for side in (-1, 1)],  # their corners
        (0, -0.01, 0.2, 0.24, 0.25, 32.6 + skin + 0.6 * nose),
        (0, 0.25, 0.32, 0.08, 0.25, 34.9 + skin),  # lips
    ]:
        radius = 2 * np.hypot((grid_x - x) / width, (grid_y - y) / height)
        celsius += (degrees - celsius) * (0.5 - 0.5 * np.tanh((radius - 1) / (2 * softness)))
    return ThermalScene(celsius.astype(np.float32), centre)


def write_sample_pair(output_directory: Path) -> tuple[Path, Path]:
    """Write a 60 s RGB and thermal pair in which the nose is 1.2 degrees cooler at 24-44 s."""
    output_directory.mkdir(parents=True, exist_ok=True)
    simulation = Simulation(cooling=1.2, onset=22, ramp=4, recovery=42, breathing_rate=15)
    return (
        simulation.write_rgb(output_directory / "simulated-rgb.mp4", (480, 360)),
        simulation.write_false_colour(
            output_directory / "simulated-thermal.mp4", draw_scene((320, 240))
        ),
    )


def write_study(output_directory: Path, people: int = 3) -> Path:
    """Write a small labelled study for training, and return its manifest's path."""
    output_directory.mkdir(parents=True, exist_ok=True)
    lines = ["rgb,thermal,subject,start,end,label,thermal_fps,thermal_scale"]
    for person in range(people):
        name = f"simulated-{person + 1}"
        simulation = Simulation(seconds=36, onset=20, rgb_fps=6, thermal_fps=4, seed=person)
        simulation.write_rgb(output_directory / f"{name}.mp4")
        simulation.write_npy(output_directory / f"{name}.npy", draw_scene((120, 90), person))
        for span in ("0,20,calm", "20,36,stressed"):
            lines.append(f"{name}.mp4,{name}.npy,{name},{span},4,centikelvin")
    manifest = output_directory / "manifest.csv"
    manifest.write_text("\n".join([*lines, ""]), encoding="utf-8")
    return manifest
