"""Image packs: many encoded images and their per-image columns in one .npz file."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image


def write_pack(path: Path, files: list[bytes], **columns: Any) -> None:
    offsets = np.cumsum([0, *map(len, files)])
    np.savez(path, data=np.frombuffer(b"".join(files), np.uint8), offsets=offsets, **columns)


class ImagePack:
    """Reads a pack of encoded files, or one whose `images` column holds raw pixels."""

    def __init__(self, path: Path) -> None:
        self.columns = dict(np.load(path))

    def __len__(self) -> int:
        columns = self.columns
        return len(columns["images"]) if "images" in columns else len(columns["offsets"]) - 1

    def read_image(self, index: int) -> Image.Image:
        if "images" in self.columns:
            return Image.fromarray(self.columns["images"][index])
        start, end = self.columns["offsets"][index : index + 2]
        return Image.open(io.BytesIO(self.columns["data"][start:end]))
