"""Photometric augmentation and occlusion of grey images (n, 1, size, size), 0 to 255."""

import torch
from torch import Tensor
from torch.nn import functional

from training.sampling import (
    DEVICE,
    draw_bernoulli,
    draw_uniform,
    get_axis,
    reduce_resolution,
    sample_grid,
    select_samples,
)

_MOUTH = torch.tensor([0, 13, 14, 17, 40, 61, 91, 270, 291, 321], device=DEVICE)
_EYES = torch.tensor([33, 133, 145, 159, 263, 362, 374, 386], device=DEVICE)
_NOSE_TIP, _NOSE_BRIDGE, _CHIN = 1, 195, 152


def degrade_images(images: Tensor, resolutions: tuple[float, ...] = (0.22, 0.33, 0.5)) -> Tensor:
    """Low resolution, motion blur, sharpening, uneven and dim light, and sensor noise."""
    count, size = len(images), images.shape[-1]
    images = images.clone()
    # Each filter runs only on the samples that receive it.
    groups = torch.randperm(count, device=DEVICE).tensor_split(12)
    for rows, fraction in zip(groups, resolutions, strict=False):
        images[rows] = reduce_resolution(images[rows], int(size * fraction))
    for rows, kernel, gain in zip(groups[-3:], ((5, 5), (1, 5), (5, 1)), (-1.0, 1, 1), strict=True):
        padding = kernel[0] // 2, kernel[1] // 2
        blurred = functional.avg_pool2d(images[rows], kernel, 1, padding, count_include_pad=False)
        images[rows] = images[rows].lerp(blurred, gain)
    x = 2 * get_axis(size).view(1, 1, 1, -1)
    gamma, slope_x, slope_y, gain, noise = draw_uniform(5 * count).view(5, -1, 1, 1, 1)
    light = 235 * (1 + 0.3 * slope_x * x + 0.2 * slope_y * x.transpose(2, 3))
    images = light * (images.clamp(1, 255) / 255) ** (0.5 * gamma).exp()
    dim = images * (1.2 * gain - 1.2).exp() + torch.randn_like(images) * (1.1 + noise)
    return select_samples(draw_bernoulli(count, 0.25), dim, images).clamp(0, 255).round()


def add_backlight(images: Tensor, landmarks: Tensor, probability: float) -> Tensor:
    """Darken the face and brighten what surrounds it."""
    count = len(images)
    is_face = ((1.08 - _get_face_radius(images, landmarks)) / 0.06).clamp(0, 1)
    gain, background = draw_uniform(2 * count).view(2, -1, 1, 1, 1)
    backlit = is_face * images * (gain - 1.4).exp() + (1 - is_face) * (205 + 50 * background)
    return select_samples(draw_bernoulli(count, probability), backlit, images)


def cover_mouths(images: Tensor, landmarks: Tensor) -> Tensor:
    """Hide the lower face behind a plain mask."""
    opacity = _get_mask_opacity(images, landmarks, torch.zeros_like(images[:, :, :1, :1]))
    return images.lerp(images.mean((2, 3), keepdim=True), opacity)


def add_occluders(
    images: Tensor, landmarks: Tensor, textures: Tensor, probability: float
) -> tuple[Tensor, Tensor]:
    """Draw masks and other objects. Also returns (n, 2): how covered the mouth and eyes are."""
    count = len(images)
    x = get_axis(images.shape[-1]).view(1, 1, 1, -1)
    y = x.transpose(2, 3)
    draws = draw_uniform(10 * count).view(10, -1, 1, 1, 1)
    left, top, width, height, angle, level, contrast, stripes, period, mask_shift = draws
    cos, sin = (1.6 * angle).cos(), (1.6 * angle).sin()
    along = (x - 0.4 * left) * cos + (y - 0.4 * top) * sin
    across = (y - 0.4 * top) * cos - (x - 0.4 * left) * sin
    radius = (along / (0.33 + 0.25 * width)) ** 4 + (across / (0.19 + 0.12 * height)) ** 4
    is_mask = draw_bernoulli(count, 0.25)
    mask_opacity = _get_mask_opacity(images, landmarks, mask_shift)
    opacity = select_samples(is_mask, mask_opacity, (4 - 4 * radius).clamp(0, 1))
    opacity = opacity * draw_bernoulli(count, probability).view(-1, 1, 1, 1)
    # A skin-toned fill with stripes resembles fingers, and stripes on a mask resemble pleats.
    skin = images[..., 32:64, 32:64].mean((2, 3), keepdim=True) * (1 + 0.2 * level)
    fill = select_samples(draw_bernoulli(count, 0.4), skin, 128 + 120 * level)
    phase = select_samples(is_mask, y.expand_as(across), across) * (55 + 20 * period)
    fill = fill * (1 + 0.35 * stripes.clamp(min=0) * (phase.sin().abs() ** 0.5 - 0.75))
    fill = fill + contrast.clamp(min=0) * (textures - textures.mean((2, 3), keepdim=True))
    coverage = [
        sample_grid(opacity, landmarks[:, None, points, :2]).mean((1, 2, 3))
        for points in (_MOUTH, _EYES)
    ]
    covered = ((torch.stack(coverage, 1) - 0.2) / 0.3).clamp(0, 1)
    return images.lerp(fill.clamp(0, 255), opacity), covered


def _get_face_radius(images: Tensor, landmarks: Tensor, exponent: float = 2.4) -> Tensor:
    """Per pixel: under 1 inside the oval that bounds the landmarks."""
    low, high = landmarks.amin(1), landmarks.amax(1)
    center, half = (low + high)[..., None] / 2, (high - low)[..., None] / 2
    offsets = ((get_axis(images.shape[-1]) - center) / half).abs() ** exponent
    return (offsets[:, None, 0, None, :] + offsets[:, None, 1, :, None]) ** (1 / exponent)


def _get_mask_opacity(images: Tensor, landmarks: Tensor, shift: Tensor) -> Tensor:
    x = get_axis(images.shape[-1]).view(1, 1, 1, -1)
    y = x.transpose(2, 3)
    tip, bridge, chin = (landmarks[:, k, :, None, None] for k in (_NOSE_TIP, _NOSE_BRIDGE, _CHIN))
    top = (tip[:, 1:2] + bridge[:, 1:2]) / 2 + 0.06 * shift + 0.12 * (x - bridge[:, :1]).abs()
    bottom = chin[:, 1:2] + 0.07 * shift.roll(1, 0)
    inside = (1.0 + 0.15 * shift.roll(2, 0) - _get_face_radius(images, landmarks, 3)) / 3
    return (60 * torch.minimum(torch.minimum(y - top, bottom - y), inside)).clamp(0, 1)
