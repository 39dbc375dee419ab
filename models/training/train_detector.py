"""Distil YuNet's boxes on Pascal VOC, plus pasted FairFace and FER+ faces, into the detector.

python -m training.train_detector WORK
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from training.augment import degrade_images
from training.faces import Faces, load_faces, load_ferplus, select_rows
from training.loop import make_optimizers, start_run, train_network, use_mixed_precision
from training.networks import DETECTOR_BASE_SIZE, DETECTOR_STRIDE, Detector
from training.sampling import (
    DEVICE,
    draw_bernoulli,
    draw_indices,
    draw_uniform,
    get_axis,
    get_grid,
    get_matrix,
    sample_grid,
    select_samples,
    to_crop_coordinates,
)
from training.scenes import Scenes, load_scenes

_IMAGE_SIZE = 160
_CONFIDENT_SCORE = 0.7
_MIN_FACE_PIXELS = 15


def sample_scenes(scenes: Scenes, count: int) -> Scenes:
    """Random views, most of them near a face, with ROIs in the view's coordinates."""
    index = draw_indices(1 + 2.0 * (scenes.rois[:, 0, 4] > _CONFIDENT_SCORE), count)
    rois, mirrored = scenes.rois[index], draw_bernoulli(count, 0.5)
    anchor = rois[:, 0]
    on_face = (anchor[:, 4] > _CONFIDENT_SCORE) & draw_bernoulli(count, 0.75)
    size_at_face = (anchor[:, 2] / (0.33 * draw_uniform(count, 1.15).exp())).clamp(0.12, 1.5)
    size = torch.where(on_face, size_at_face, (draw_uniform(count, 0.8) - 0.8).exp())
    shift = draw_uniform(2 * count, 0.4).view(-1, 2)
    center = select_samples(on_face, anchor[:, :2] + size[:, None] * shift, shift / 2)
    roll = draw_uniform(count, 0.2) * torch.where(draw_bernoulli(count, 0.2), 4.0, 1.0)
    matrix = get_matrix(size, roll, mirrored)
    images = sample_grid(scenes.images[index, None], get_grid(matrix, center, _IMAGE_SIZE), "zeros")
    face_roll = (rois[..., 3] - roll[:, None]) * (1 - 2.0 * mirrored[:, None])
    rest = torch.stack([rois[..., 2] / size[:, None], face_roll, rois[..., 4]], 2)
    return Scenes(images, torch.cat([to_crop_coordinates(rois[..., :2], matrix, center), rest], 2))


def paste_faces(views: Scenes, faces: Faces, faceless: Tensor) -> Scenes:
    """Paste one patch per view. A quarter come from `faceless`, so that the outline is no cue."""
    roi, count = faces["roi"], len(faces["roi"])
    size, roll = 0.36 * draw_uniform(count, 1.05).exp(), draw_uniform(count, 0.45)
    center, is_face = draw_uniform(2 * count, 0.4).view(-1, 2), draw_bernoulli(count, 0.75)
    # A few backgrounds are plain, as around a cropped photograph.
    is_plain = draw_bernoulli(count, 0.1)
    level, gain = torch.rand(2, count, 1, 1, 1, device=DEVICE)
    images = select_samples(~is_plain, views.images, 255 * level)
    rois = views.rois * ~is_plain[:, None, None]
    distance = (rois[..., :2] - center[:, None]).norm(dim=2)
    is_clear = (distance > 0.65 * (rois[..., 2] + size[:, None])) | (rois[..., 4] == 0)
    is_pasted = is_clear.all(1) & draw_bernoulli(count, 0.85)
    matrix = get_matrix(roi[:, 2] / size, roi[:, 3] - roll)
    grid = get_grid(matrix, roi[:, :2] - (matrix * center[:, None]).sum(-1), _IMAGE_SIZE)
    content = select_samples(is_face, sample_grid(faces["patches"][:, None], grid), faceless)
    content = select_samples(draw_bernoulli(count, 0.1), content * (0.2 + 0.5 * gain), content)
    radius = (grid - roi[:, None, None, :2]).norm(dim=3) / roi[:, 2, None, None]
    oval = ((0.66 + draw_uniform(count, 0.08)[:, None, None] - radius) / 0.16).clamp(0, 1)
    square = (grid.abs().amax(3) < 0.5).float()
    opacity = select_samples(is_plain, square, oval) * is_pasted[:, None, None]
    pasted = torch.cat([center, torch.stack([size, roll, 1.0 * (is_pasted & is_face)], 1)], 1)
    return Scenes(images.lerp(content, opacity[:, None]), torch.cat([rois, pasted[:, None]], 1))


def compute_detection_losses(maps: Tensor, rois: Tensor) -> dict[str, Tensor]:
    """A focal loss on the cells near each face's centre, and an L1 loss on their ROIs."""
    axis = get_axis(_IMAGE_SIZE // DETECTOR_STRIDE)
    x, y, size, roll, score = rois[..., None, None].unbind(2)
    size = size.clamp(min=1e-3)
    dx, dy, pixels = (x - axis) / size, (y - axis[:, None]) / size, size * _IMAGE_SIZE
    distance, radius = (dx * dx + dy * dy).sqrt(), (6.5 / pixels).clamp(min=0.13)
    is_positive = (distance < radius) & (score > _CONFIDENT_SCORE) & (pixels > _MIN_FACE_PIXELS)
    is_ignored = ((distance < radius + 0.18) & (score > 0)).any(1)
    weight = is_positive / is_positive.sum((2, 3), keepdim=True).clamp(min=1).sqrt()
    logit, total = maps[:, 0], weight.sum().clamp(min=1)
    misses = weight.amax(1) * functional.softplus(-logit) * (-logit).sigmoid()
    false_alarms = ~is_ignored * functional.softplus(logit) * logit.sigmoid()
    targets = dx, dy, pixels.log() - math.log(DETECTOR_BASE_SIZE), roll.sin(), roll.cos()
    errors = [
        scale * (weight * (maps[:, channel, None] - target).abs()).sum()
        for channel, (target, scale) in enumerate(zip(targets, (4, 4, 2, 1, 1), strict=True), 1)
    ]
    return {
        "classification": (misses.sum() + 0.5 * false_alarms.sum()) / total,
        "regression": 0.4 * torch.stack(errors).sum() / total,
    }


def main() -> None:
    run = start_run(__doc__, steps=2600, batch_size=32)
    scenes, fairface = load_scenes(run.work), load_faces(run.work, "fairface")
    ferplus = select_rows(load_ferplus(run.work)[0], slice(0, None, 3))
    faces = {key: torch.cat([fairface[key], ferplus[key]]) for key in ("patches", "roi")}
    is_faceless = scenes.rois[:, 0, 4] == 0
    window = slice(112, 112 + _IMAGE_SIZE)
    detector = Detector().to(DEVICE, memory_format=torch.channels_last)

    def compute_losses() -> dict[str, Tensor]:
        count = run.batch_size
        faceless = scenes.images[draw_indices(is_faceless, count), None, window, window].float()
        pasted = select_rows(faces, torch.randint(len(faces["roi"]), (count,), device=DEVICE))
        images, rois = paste_faces(sample_scenes(scenes, count), pasted, faceless)
        with use_mixed_precision():
            maps = detector(degrade_images(images, (0.5,)))
        return compute_detection_losses(maps.float(), rois)

    target = run.work / "detector.pt"
    train_network(detector, make_optimizers(detector, 0.02), compute_losses, run.steps, target)


if __name__ == "__main__":
    main()
