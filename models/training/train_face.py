"""Distil expression and MediaPipe's geometry into the face network.

python -m training.train_face WORK
"""

import math
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from training.augment import add_backlight, add_occluders, degrade_images
from training.faces import (
    Crops,
    Faces,
    crop_faces,
    get_class_weights,
    load_faces,
    load_ferplus,
    load_tensors,
    sample_crops,
    select_rows,
)
from training.loop import (
    make_optimizers,
    print_accuracy,
    start_run,
    train_network,
    use_mixed_precision,
)
from training.mesh_warp import morph_faces, rotate_heads
from training.networks import CROP_SIZE, EXPRESSION_HEADS, FaceNetwork, FaceOutputs
from training.pretrained import PretrainedNetwork
from training.sampling import (
    DEVICE,
    draw_bernoulli,
    draw_indices,
    draw_uniform,
    get_grid,
    get_matrix,
    sample_grid,
)
from training.scenes import load_scenes, sample_backgrounds
from training.targets import predict_expression_targets

# Eyelid, lip and brow gaps, and each iris against its eye's corners and lower lid.
_LANDMARK_PAIRS = torch.tensor([
    (159, 145), (386, 374), (158, 153), (385, 380), (13, 14), (61, 291), (468, 33), (468, 133),
    (473, 263), (473, 362), (468, 145), (473, 374), (105, 159), (334, 386), (55, 285),
], device=DEVICE)  # fmt: skip
_AXIS_WEIGHTS = torch.tensor([1, 1, 0.5], device=DEVICE)
_TEMPERATURE = 2


class Distillation:
    """Holds all faces on the device, and computes the losses of one random batch."""

    def __init__(self, work: Path, ferplus: Faces, batch_size: int) -> None:
        self._batch_size = batch_size
        self._mirror = load_tensors(work / "data" / "mirror.npz")
        self._scenes = load_scenes(work)
        self._teacher = PretrainedNetwork(work / "data" / "expression.onnx")
        voc = load_faces(work, "voc")
        parts = [ferplus, load_faces(work, "fairface"), select_rows(voc, voc["has_geometry"])]
        faces = self._faces = {key: torch.cat([part[key] for part in parts]) for key in voc}
        is_ferplus = torch.arange(len(faces["roi"]), device=DEVICE) < len(ferplus["roi"])
        if not (targets := work / "labels" / "expression.pt").exists():
            labels = ferplus["original_targets"]
            torch.save(predict_expression_targets(self._teacher, faces, labels), targets)
        faces["teacher_logits"] = torch.load(targets, DEVICE)
        for key in ("vote_targets", "original_targets"):
            faces[key] = functional.pad(ferplus[key], (0, 0, 0, int((~is_ferplus).sum())))
        # The mesh teacher is less exact on 48-pixel images.
        faces["geometry_weight"] = faces["has_geometry"] * torch.where(is_ferplus, 0.5, 1.0)
        blendshapes = faces["blendshapes"].float()
        self._blendshape_scale = blendshapes.std(0) + 0.03
        rarity = ((blendshapes - blendshapes.mean(0)) / self._blendshape_scale).amax(1)
        class_weights = get_class_weights(faces["teacher_logits"][:, :8].softmax(1))
        self._weights = class_weights * (rarity / 2.5).clamp(1, 3).sqrt() * (1 + 0.3 * is_ferplus)
        self._expressive_weights = class_weights * is_ferplus * faces["has_geometry"]
        nose_offset = (faces["landmarks"][:, 1, 0] - faces["roi"][:, 0]).abs() / faces["roi"][:, 2]
        self._donor_weights = ~is_ferplus & faces["has_geometry"] & (nose_offset < 0.12)
        self.network = FaceNetwork().to(DEVICE, memory_format=torch.channels_last)
        geometry_weights = self._weights * faces["geometry_weight"]
        meshes = [self._draw(geometry_weights, 256)[1].landmarks for _ in range(24)]
        self.network.fit_shape_model(torch.cat(meshes))
        self._teacher.copy_weights(self.network, self._draw(self._weights, 512)[1].images)

    def compute_losses(self) -> dict[str, Tensor]:
        """A batch is plain crops, rotated heads, morphs and non-faces, in that order."""
        plain_count, synthetic_count = self._batch_size * 13 // 16, self._batch_size * 3 // 32
        faces, plain = self._draw(self._weights, plain_count)
        sources, unrotated = self._draw(self._expressive_weights, synthetic_count)
        morphs = morph_faces(
            self._draw(self._expressive_weights, synthetic_count)[1],
            self._draw(self._donor_weights, synthetic_count, 0)[1],
        )
        morph_logits = self._teacher.predict(morphs.images)[0]
        half = synthetic_count // 2
        rotated_morphs = rotate_heads(Crops(*(column[:half] for column in morphs)))
        morphs.images[:half], morphs.landmarks[:half] = rotated_morphs[:2]
        groups = zip(plain, rotate_heads(unrotated), morphs, strict=True)
        images, landmarks, _ = map(torch.cat, groups)
        backgrounds, is_negative = sample_backgrounds(self._scenes, self._batch_size // 16)
        textures = backgrounds.repeat(len(images) // len(backgrounds) + 1, 1, 1, 1)[: len(images)]
        images, covered = add_occluders(images, landmarks, textures, 0.15)
        misframed = _sample_misframed_faces(select_rows(faces, slice(self._batch_size // 24)))
        inputs = torch.cat([add_backlight(images, landmarks, 0.03), backgrounds, misframed])
        with use_mixed_precision():
            outputs = self.network(degrade_images(inputs))
        count, visibility = len(images), 1 - 0.7 * covered.amax(1)
        cached = torch.cat([faces["teacher_logits"], sources["teacher_logits"]])
        logits = outputs.expression_logits[:count]
        votes, original, upper = logits.split(EXPRESSION_HEADS, 1)
        targets = torch.cat([cached[:, :8], morph_logits])
        negative_losses = functional.softplus(outputs.face_logit[count:])
        negative_weights = functional.pad(is_negative.float(), (0, len(misframed)), value=1)
        rater_loss = -(faces["vote_targets"] * votes[:plain_count].log_softmax(1)).sum(1)
        label_loss = -(faces["original_targets"] * original[:plain_count].log_softmax(1)).sum(1)
        occlusion_logits = outputs.occlusion_logits[:count]
        return {
            "votes": 5 * (visibility * _compute_divergence(votes, targets)).mean(),
            "original": 2 * _compute_divergence(original[: len(cached)], cached[:, 8:15]).mean(),
            "upper": _compute_divergence(upper[: len(cached)], cached[:, 15:]).mean(),
            "labels": (visibility[:plain_count] * (0.8 * rater_loss + 0.5 * label_loss)).mean(),
            "face": 0.5 * functional.softplus(-outputs.face_logit[:count]).mean(),
            "non_face": 0.5 * (negative_losses * negative_weights).mean(),
            "occlusion": functional.binary_cross_entropy_with_logits(occlusion_logits, covered),
            **self._compute_geometry_losses(
                outputs, plain, faces["geometry_weight"] * visibility[:plain_count]
            ),
        }

    def _compute_geometry_losses(
        self, outputs: FaceOutputs, crops: Crops, weights: Tensor
    ) -> dict[str, Tensor]:
        error = outputs.landmarks[: len(weights)] - crops.landmarks
        first, second = (error.index_select(1, points) for points in _LANDMARK_PAIRS.T)
        blendshapes, scale = (
            outputs.blendshape_logits[: len(weights)].sigmoid(),
            self._blendshape_scale,
        )
        blendshape_error = functional.smooth_l1_loss(
            blendshapes / scale, crops.blendshapes / scale, reduction="none"
        )
        return {
            "landmarks": 100 * (weights * (error.abs() * _AXIS_WEIGHTS).mean((1, 2))).mean(),
            "gaps": 80 * (weights * (first - second)[..., :2].abs().mean((1, 2))).mean(),
            "blendshapes": 6 * (weights * blendshape_error.mean(1)).mean(),
        }

    def _draw(self, weights: Tensor, count: int, strength: float = 1.0) -> tuple[Faces, Crops]:
        faces = select_rows(self._faces, draw_indices(weights, count))
        return faces, sample_crops(faces, self._mirror, strength)


def _sample_misframed_faces(faces: Faces) -> Tensor:
    """Fragments, which a drifting tracker meets, and faces that are sideways or upside down."""
    roi, count = faces["roi"], len(faces["roi"])
    is_fragment, angle = draw_bernoulli(count, 0.5), draw_uniform(count, math.pi)
    offset = torch.stack([angle.cos(), angle.sin()], 1) * (0.35 * roi[:, 2] * is_fragment)[:, None]
    size = roi[:, 2] * (torch.where(is_fragment, 0.35, 1.0) + draw_uniform(count, 0.12))
    roll = roi[:, 3] + ~is_fragment * (math.pi + draw_uniform(count, 1.8))
    grid = get_grid(get_matrix(size, roll), roi[:, :2] + offset, CROP_SIZE)
    return sample_grid(faces["patches"][:, None], grid)


def _compute_divergence(logits: Tensor, teacher_logits: Tensor) -> Tensor:
    student, teacher = ((x / _TEMPERATURE).log_softmax(1) for x in (logits, teacher_logits))
    return (teacher.exp() * (teacher - student)).sum(1)


def main() -> None:
    run = start_run(__doc__, steps=3400, batch_size=96)
    training, tuning = load_ferplus(run.work)
    distillation = Distillation(run.work, training, run.batch_size)
    network, target = distillation.network, run.work / "face.pt"
    train_network(
        network, make_optimizers(network, 0.005), distillation.compute_losses, run.steps, target
    )
    with torch.no_grad():
        logits = network(crop_faces(tuning)).expression_logits
    print_accuracy("face, tuning, votes", logits[:, :8], tuning["vote_targets"])
    print_accuracy("face, tuning, original", logits[:, 8:15], tuning["original_targets"])


if __name__ == "__main__":
    main()
