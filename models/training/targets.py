"""Expression targets for every face, from the pretrained network and linear probes on it."""

import torch
from torch import Tensor
from torch.nn import functional

from training.augment import cover_mouths
from training.faces import Faces, crop_faces, get_class_weights, select_rows
from training.pretrained import PretrainedNetwork
from training.sampling import get_matrix, to_crop_coordinates

_PROBE_PENALTY = 1e-3


def predict_expression_targets(teacher: PretrainedNetwork, faces: Faces, labels: Tensor) -> Tensor:
    """Logits (n, 22) for the three expression heads.

    `labels` (m, 7) are FER2013's original labels of the first m faces. The teacher knows FER+'s
    votes alone, so the other two heads come from logistic regressions on its embedding.
    """
    batches = []
    for start in range(0, len(faces["roi"]), 64):
        batch = select_rows(faces, slice(start, start + 64))
        roi, images = batch["roi"], crop_faces(batch)
        matrix = get_matrix(roi[:, 2], roi[:, 3])
        landmarks = to_crop_coordinates(batch["landmarks"][..., :2].float(), matrix, roi[:, :2])
        plain, mirrored = teacher.predict(images), teacher.predict(images.flip(3))
        upper = teacher.predict(cover_mouths(images, landmarks))[1]
        batches.append(((plain[0] + mirrored[0]) / 2, (plain[1] + mirrored[1]) / 2, upper))
    votes, whole, upper = map(torch.cat, zip(*batches, strict=True))
    return torch.cat([votes, _fit_probe(whole, labels), _fit_probe(upper, labels)], 1)


def _fit_probe(features: Tensor, labels: Tensor) -> Tensor:
    """Fit a class-weighted logistic regression on the labelled rows, and apply it to all."""
    features = (features - features.mean(0)) / (features.std(0) + 1e-3)
    probe = torch.nn.Linear(features.shape[1], labels.shape[1], device=features.device)
    optimizer = torch.optim.LBFGS(probe.parameters(), max_iter=60, line_search_fn="strong_wolfe")
    weights = get_class_weights(labels)

    def compute_loss() -> Tensor:
        optimizer.zero_grad()
        losses = functional.cross_entropy(probe(features[: len(labels)]), labels, reduction="none")
        loss = (weights * losses).mean() + _PROBE_PENALTY * probe.weight.square().sum()
        torch.autograd.backward(loss)
        return loss

    optimizer.step(compute_loss)
    logits: Tensor = probe(features).detach()
    return logits
