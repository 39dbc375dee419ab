"""Benchmark inputs: the real recordings, and H.264 clips generated from them on first use."""

from itertools import islice

import av
import cv2
import numpy as np
from skimage import data

from harness.clips import draw_face, write_clip
from harness.service import repeat_clip
from mien import analyze_emotion
from mien.datasets.sample import write_face_clip

SIZES = {"360p": (640, 360), "720p": (1280, 720), "1080p": (1920, 1080), "4K": (3840, 2160)}
ENCODER_OPTIONS = {"preset": "fast", "crf": "23"}


def read_bgr_frames(clip):
    with av.open(clip) as container:
        yield from (frame.to_ndarray(format="bgr24") for frame in container.decode(video=0))


class BenchmarkInputs:
    """Paths for one table. Generated clips are cached in `clip_directory` across tables."""

    def __init__(self, arguments, clip_directory, scratch_directory):
        self.data_directory, self.yunet, self.scratch_directory = (
            arguments.data,
            arguments.yunet,
            scratch_directory,
        )
        self.fer2013 = arguments.fer2013 or self.data_directory / "ferplus" / "ferplus.npz"
        self.fairface, self.image_count = arguments.fairface, arguments.image_count
        self.clip_directory = clip_directory
        clip_directory.mkdir(parents=True, exist_ok=True)
        self.source_clip = (
            arguments.clip or self.data_directory / "faces" / "WolfgangLanger_Pexels.mp4"
        )
        if not (arguments.clip or self.source_clip.exists()):
            self.source_clip = self._get_or_write_clip(
                "sample", lambda path: write_face_clip(path, seconds=20)
            )

    def _get_or_write_clip(self, name, write):
        path = self.clip_directory / f"{name}.mp4"
        if not path.exists():
            write(path.with_stem("partial")).replace(path)
        return path

    def get_encoded_clip(self, name, frames):
        return self._get_or_write_clip(
            name, lambda path: write_clip(path, frames, options=ENCODER_OPTIONS)
        )

    def get_scaled_clip(self, size, frame_count=None):
        frames = (
            cv2.resize(image, SIZES[size], interpolation=cv2.INTER_CUBIC)
            for image in islice(read_bgr_frames(self.source_clip), frame_count)
        )
        return self.get_encoded_clip(f"{size}-{frame_count}", frames)

    def get_crowd_clip(self, face_count):
        """Return a simulated pan over a textured photograph with `face_count` pasted portraits."""

        def generate_frames():
            scene = cv2.resize(data.stereo_motorcycle()[0][..., ::-1], (1500, 800))
            for face_index in range(face_count):
                x, y = 330 + 280 * (face_index % 4), 220 + 340 * (face_index // 4)
                scene = draw_face(scene, x, y, 130, smile=face_index % 2)
            for index in range(250):
                centre = 750 + 100 * np.sin(index / 30), 400 + 30 * np.sin(index / 17)
                yield cv2.getRectSubPix(scene, SIZES["720p"], centre)

        return self.get_encoded_clip(f"crowd-{face_count}", generate_frames())

    def get_tiled_clip(self):
        """Return eight excerpts of the source clip's face side by side, at 720p.

        Each face nearly fills its tile, because MediaPipe's detector misses smaller ones.
        """

        def crop_excerpt(rows):
            x, y, width, height = np.mean([row.faces[0].box for row in rows if row.faces], axis=0)
            scale = 215 / width
            shift = np.subtract((160, 190), (scale * (x + width / 2), scale * (y + height / 2)))
            matrix = np.column_stack((scale * np.eye(2), shift))
            for row in rows:
                yield cv2.warpAffine(
                    images[row.frame], matrix, (320, 360), borderMode=cv2.BORDER_REPLICATE
                )

        def generate_frames():
            clip = self.get_scaled_clip("360p")
            images.extend(read_bgr_frames(clip))
            rows = analyze_emotion(clip).frames
            # In the first half of the default clip, a hand hides the face from MediaPipe.
            starts = np.linspace(len(rows) // 2, len(rows) - 100, 8).astype(int)
            excerpts = [crop_excerpt(rows[start : start + 100]) for start in starts]
            for tiles in zip(*excerpts, strict=True):
                yield np.vstack((np.hstack(tiles[:4]), np.hstack(tiles[4:])))

        images = []
        return self.get_encoded_clip("tiled", generate_frames())

    def get_looped_clip(self, clip, repeat_count):
        return self._get_or_write_clip(
            f"{clip.stem}-x{repeat_count}", lambda path: repeat_clip(clip, path, repeat_count)
        )
