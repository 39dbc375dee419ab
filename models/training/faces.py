"""Labelled face patches as tensors, and the crops that are drawn from them."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from training.networks import CROP_SIZE
from training.sampling import (
    DEVICE,
    draw_bernoulli,
    draw_uniform,
    get_grid,
    get_matrix,
    sample_grid,
    select_samples,
    to_crop_coordinates,
)

Faces = dict[str, Tensor]
"""Columns with one row per face: `patches`, `landmarks`, `blendshapes`, `roi`, `has_geometry`."""


class Crops(NamedTuple):
    images: Tensor
    """(n, 1, 96, 96), 0 to 255."""
    landmarks: Tensor
    """(n, 478, 3) in crop coordinates."""
    blendshapes: Tensor


def load_tensors(path: Path) -> Faces:
    return {key: torch.tensor(value, device=DEVICE) for key, value in np.load(path).items()}


def select_rows(faces: Faces, rows: Tensor | slice) -> Faces:
    return {key: column[rows] for key, column in faces.items()}


def load_faces(work: Path, pack_name: str) -> Faces:
    """Where the mesh teacher failed, a face gets the pack's median ROI and mesh."""
    faces = load_tensors(work / "labels" / f"{pack_name}.npz")
    del faces["boxes"]
    has_geometry = faces["has_geometry"]
    for key in ("roi", "landmarks"):
        median = faces[key][has_geometry].float().median(0).values.to(faces[key].dtype)
        faces[key] = select_samples(has_geometry, faces[key], median)
    return faces


def load_ferplus(work: Path) -> tuple[Faces, Faces]:
    """The training faces, and the tuning faces on which one class has a majority."""
    faces, pack = load_faces(work, "ferplus"), load_tensors(work / "data" / "ferplus.npz")
    votes = pack["votes"].float()
    # Squaring the votes discounts a lone rater but keeps real disagreement.
    faces["vote_targets"] = functional.normalize(votes[:, :8] ** 2 + 1e-6, p=1)
    faces["original_targets"] = functional.one_hot(pack["original_labels"].long(), 7).float()
    is_labelled_face = (votes[:, :8].sum(1) >= 5) & (votes[:, 9] < 2)
    agreed = votes * (votes > 1)
    has_majority = 2 * agreed[:, :8].amax(1) > agreed.sum(1)
    return (
        select_rows(faces, pack["is_training"] & is_labelled_face),
        select_rows(faces, pack["is_tuning"] & has_majority),
    )


def get_class_weights(targets: Tensor) -> Tensor:
    """Sampling weights that draw the rare classes of soft `targets` up to five times as often."""
    return targets @ (0.15 / targets.mean(0)).sqrt().clamp(1, 5)


def crop_faces(faces: Faces) -> Tensor:
    """The crops at each face's own ROI, without augmentation."""
    roi = faces["roi"]
    grid = get_grid(get_matrix(roi[:, 2], roi[:, 3]), roi[:, :2], CROP_SIZE)
    return sample_grid(faces["patches"][:, None], grid)


def sample_crops(faces: Faces, mirror: Faces, strength: float = 1.0) -> Crops:
    """Randomly shifted, scaled, rotated and mirrored crops, with their geometry."""
    roi, count = faces["roi"], len(faces["roi"])
    jitter = strength * torch.where(draw_bernoulli(count, 0.2), 2.0, 0.6)
    size = roi[:, 2] * (jitter * draw_uniform(count, 0.14)).exp()
    center = roi[:, :2] + (roi[:, 2] * jitter)[:, None] * draw_uniform(2 * count, 0.09).view(-1, 2)
    mirrored = draw_bernoulli(count, 0.5)
    matrix = get_matrix(size, roi[:, 3] + jitter * draw_uniform(count, 0.25), mirrored)
    matrix[:, :, 0] *= 1 + (jitter * draw_uniform(count, 0.08))[:, None]
    grid = get_grid(matrix, center, CROP_SIZE)
    # FER+ images end at the chin. Other faces are cut likewise, or the border would be a cue for
    # FER+'s stronger expressions. Beyond it a crop repeats the border or shows another face's.
    extent = 0.47 + draw_uniform(2 * count, 0.08).view(-1, 2) + draw_bernoulli(count, 0.6)[:, None]
    high = (roi[:, :2] + roi[:, 2:3] * extent).clamp(max=0.5)[:, None, None]
    low = (roi[:, :2] - roi[:, 2:3] * (extent + 0.04)).clamp(min=-0.5)[:, None, None]
    clamped = grid.clamp(low, high)
    images = sample_grid(faces["patches"][:, None], clamped)
    is_replaced = (clamped != grid).any(3) & draw_bernoulli(count, 0.5)[:, None, None]
    images = torch.where(is_replaced[:, None], images.flip(0), images)
    source, blendshapes = faces["landmarks"].float(), faces["blendshapes"].float()
    planar = to_crop_coordinates(source[..., :2], matrix, center)
    landmarks = torch.cat([planar, source[..., 2:] / size[:, None, None]], 2)
    return Crops(
        images,
        select_samples(mirrored, landmarks[:, mirror["landmarks"]], landmarks),
        select_samples(mirrored, blendshapes[:, mirror["blendshapes"]], blendshapes),
    )
