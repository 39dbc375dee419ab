"""Random draws and affine warps on batches. Coordinates run from -0.5 to 0.5 across an image."""

import torch
from torch import Tensor
from torch.nn import functional

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def draw_uniform(count: int, limit: float = 1.0) -> Tensor:
    """`count` values between `-limit` and `limit`."""
    return torch.empty(count, device=DEVICE).uniform_(-limit, limit)


def draw_bernoulli(count: int, probability: float) -> Tensor:
    return torch.rand(count, device=DEVICE) < probability


def draw_indices(weights: Tensor, count: int) -> Tensor:
    """Indices with replacement, in proportion to `weights`."""
    cumulative = weights.double().cumsum(0)
    draws = torch.rand(count, device=DEVICE, dtype=torch.float64) * cumulative[-1]
    return torch.searchsorted(cumulative, draws).clamp(max=len(weights) - 1)


def select_samples(mask: Tensor, if_true: Tensor, if_false: Tensor) -> Tensor:
    return torch.where(mask.view(-1, *[1] * (if_true.ndim - 1)), if_true, if_false)


def get_axis(size: int) -> Tensor:
    """The coordinates of `size` pixel centres."""
    return (torch.arange(size, device=DEVICE) + 0.5) / size - 0.5


def get_matrix(size: Tensor, roll: Tensor, mirrored: Tensor | None = None) -> Tensor:
    """(n, 2, 2) matrices from crop coordinates to source coordinates."""
    cos, sin = size * roll.cos(), size * roll.sin()
    sign = 1 if mirrored is None else 1 - 2.0 * mirrored
    return torch.stack([cos * sign, -sin, sin * sign, cos], 1).view(-1, 2, 2)


def to_crop_coordinates(points: Tensor, matrix: Tensor, center: Tensor) -> Tensor:
    """Convert source `points` (n, k, 2) to the crops that `matrix` and `center` describe."""
    a, b, c, d = matrix.flatten(1).unbind(1)
    inverse = (torch.stack([d, -b, -c, a], 1) / (a * d - b * c)[:, None]).view(-1, 1, 2, 2)
    return (inverse * (points - center[:, None])[:, :, None]).sum(-1)


def get_grid(matrix: Tensor, center: Tensor, crop_size: int) -> Tensor:
    """(n, crop_size, crop_size, 2) source coordinates of each crop pixel."""
    axis, columns = get_axis(crop_size), matrix[:, None, None]
    across, down = columns[..., 0] * axis[:, None], columns[..., 1] * axis[:, None, None]
    return across + (down + center[:, None, None])


def sample_grid(sources: Tensor, grid: Tensor, padding: str = "border") -> Tensor:
    return functional.grid_sample(sources.float(), 2 * grid, "bilinear", padding, False)


def reduce_resolution(images: Tensor, size: int) -> Tensor:
    """Scale square images down to `size` and up again."""
    small = functional.interpolate(images, size, mode="bilinear", antialias=True)
    return functional.interpolate(small, images.shape[-1], mode="bilinear")
