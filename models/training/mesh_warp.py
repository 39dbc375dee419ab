"""Augmentation that deforms a crop by its mesh: other head poses, and morphs between faces."""

import torch
from torch import Tensor
from torch.nn import functional

from training.faces import Crops
from training.sampling import DEVICE, draw_uniform, get_axis, sample_grid

_GRID_SIZE = 24
_KERNEL_WIDTH = 0.035
_NOSE_TIP = 1


def warp_by_mesh(images: Tensor, source: Tensor, target: Tensor) -> Tensor:
    """Deform `images` so that the `source` landmarks move to the `target` landmarks."""
    source, target = source[:, ::2], target[:, ::2]
    axis = get_axis(_GRID_SIZE)
    dx, dy = (axis[:, None] - target[:, None, :, k] for k in range(2))
    logits = -((dx * dx)[:, None] + (dy * dy)[:, :, None]) / (2 * _KERNEL_WIDTH**2)
    # Where the mesh folds over itself, the surface nearer to the camera wins.
    weights = (logits - 12 * target[:, None, None, :, 2]).softmax(3).flatten(1, 2)
    shifts = (weights @ (source - target)[..., :2]).transpose(1, 2).unflatten(2, (_GRID_SIZE, -1))
    size = images.shape[-1]
    shifts = functional.interpolate(shifts, size, mode="bilinear").permute(0, 2, 3, 1)
    pixels = torch.stack(torch.meshgrid(get_axis(size), get_axis(size), indexing="xy"), 2)
    return sample_grid(images, pixels + shifts)


def rotate_heads(crops: Crops) -> Crops:
    """Simulate up to 45 degrees of yaw and 25 of pitch, which must not change the expression."""
    landmarks, count = crops.landmarks, len(crops.landmarks)
    center = landmarks.mean(1, keepdim=True)
    x, y, z = (landmarks - center).unbind(2)
    yaw, pitch = draw_uniform(count, 0.8)[:, None], draw_uniform(count, 0.45)[:, None]
    # The far side of a turned face is hidden, so it is turned further, never back.
    nose_offset = x[:, _NOSE_TIP, None]
    yaw = torch.where(nose_offset.abs() > 0.06, 0.5 * yaw.abs() * nose_offset.sign(), yaw)
    x, z = x * yaw.cos() - z * yaw.sin(), x * yaw.sin() + z * yaw.cos()
    y, z = y * pitch.cos() - z * pitch.sin(), y * pitch.sin() + z * pitch.cos()
    rotated = torch.stack([x, y, z], 2)
    rotated += _get_box_center(landmarks) - _get_box_center(rotated)
    return crops._replace(images=warp_by_mesh(crops.images, landmarks, rotated), landmarks=rotated)


def morph_faces(crops: Crops, donors: Crops) -> Crops:
    """Blend each crop with a donor warped onto its mesh.

    FER+ has the expressions but only 48 pixels. Sharp donors keep the student from learning that a
    sharp face is a calm one.
    """
    aligned = warp_by_mesh(donors.images, donors.landmarks, crops.landmarks)
    donor_fraction = 0.75 * torch.rand(len(aligned), 1, 1, 1, device=DEVICE)
    detail = aligned - functional.avg_pool2d(aligned, 3, 1, 1, count_include_pad=False)
    images = crops.images.lerp(aligned, donor_fraction) + (1 - donor_fraction) * detail
    return crops._replace(images=images.clamp(0, 255))


def _get_box_center(landmarks: Tensor) -> Tensor:
    return (landmarks.amin(1, keepdim=True) + landmarks.amax(1, keepdim=True)) / 2
