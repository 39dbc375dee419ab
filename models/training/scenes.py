"""Pascal VOC scenes with YuNet's boxes, and crops from them that show no face."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from training.networks import CROP_SIZE
from training.packs import ImagePack
from training.sampling import (
    DEVICE,
    draw_bernoulli,
    draw_uniform,
    get_grid,
    get_matrix,
    sample_grid,
)

SCENE_SIZE = 384
_MAX_FACES = 16
# From YuNet's box to the landmark ROI, measured on these scenes.
_ROI_PER_BOX, _ROI_OFFSET_IN_BOXES = 1.16, 0.06


class Scenes(NamedTuple):
    images: Tensor
    """uint8 (n, 384, 384), each scene centred on a plain background."""
    rois: Tensor
    """(n, 16, 5): centre, size, roll and YuNet's score, which is 0 for an unused row."""


def load_scenes(work: Path) -> Scenes:
    pack, boxes = ImagePack(work / "data/voc.npz"), np.load(work / "labels/voc.npz")["boxes"]
    images = np.zeros((len(pack), SCENE_SIZE, SCENE_SIZE), np.uint8)
    rois = np.zeros((len(pack), _MAX_FACES, 5), np.float32)
    for index in range(len(pack)):
        image = np.asarray(pack.read_image(index))
        top, left = (SCENE_SIZE - np.array(image.shape)) // 2
        images[index] = index * 37 % 256
        images[index, top : top + image.shape[0], left : left + image.shape[1]] = image
        x, y, size, roll, score = boxes[boxes[:, 0] == index, 1:][:_MAX_FACES].T
        x = (x + left - _ROI_OFFSET_IN_BOXES * size * np.sin(roll)) / SCENE_SIZE - 0.5
        y = (y + top + _ROI_OFFSET_IN_BOXES * size * np.cos(roll)) / SCENE_SIZE - 0.5
        rois[index, : len(x)] = np.c_[x, y, _ROI_PER_BOX * size / SCENE_SIZE, roll, score]
    return Scenes(torch.tensor(images, device=DEVICE), torch.tensor(rois, device=DEVICE))


def sample_backgrounds(scenes: Scenes, count: int) -> tuple[Tensor, Tensor]:
    """Random crops, bodies and animals among them, and whether each is free of a whole face."""
    index = torch.randint(len(scenes.images), (count,), device=DEVICE)
    size, center = (draw_uniform(count, 1.0) - 1.6).exp(), draw_uniform(2 * count, 0.3).view(-1, 2)
    matrix = get_matrix(size, draw_uniform(count, 0.6), draw_bernoulli(count, 0.5))
    crops = sample_grid(scenes.images[index, None], get_grid(matrix, center, CROP_SIZE))
    rois = scenes.rois[index]
    distance = (rois[..., :2] - center[:, None]).norm(dim=2) / size[:, None]
    shows_face = (distance < 0.5) & (rois[..., 2] > 0.35 * size[:, None])
    return crops, ~shows_face.any(1)
