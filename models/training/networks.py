"""The face network and the detector."""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from training.geometry import LANDMARK_COUNT

CROP_SIZE = 96
SHAPE_COMPONENT_COUNT = 96
EXPRESSION_HEADS = (8, 7, 7)
"""Logits for FER+'s votes, for FER2013's original labels, and for those from the upper face."""
BLENDSHAPE_COUNT = 52
DETECTOR_STRIDE = 8
DETECTOR_BASE_SIZE = 48
_WIDTHS = (32, 64, 128, 224)
_NECK_WIDTH = 256


class FaceOutputs(NamedTuple):
    expression_logits: Tensor
    """(n, 22), as `EXPRESSION_HEADS` lists them."""
    face_logit: Tensor
    occlusion_logits: Tensor
    """(n, 2): the mouth, and the eyes."""
    landmarks: Tensor
    blendshape_logits: Tensor
    embedding: Tensor
    """(n, 320): the last stage's mean, and the coefficients of the shape components."""


def make_convolution(inputs: int, outputs: int, stride: int = 1, size: int = 3) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def standardize_crops(crops: Tensor) -> Tensor:
    """Normalise by the centre of the face, so that a bright background cannot flatten it."""
    center = crops[:, :, 24:80, 26:70]
    mean = center.mean((2, 3), keepdim=True)
    offsets = center - mean
    deviation = ((offsets * offsets).mean((2, 3), keepdim=True) + 2).sqrt()
    return ((crops - mean) / deviation).clamp(-4, 4)


class ResidualBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        last_norm = nn.BatchNorm2d(width)
        nn.init.constant_(last_norm.weight, 0.3)
        last = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.branch = nn.Sequential(make_convolution(width, width), last, last_norm)

    def forward(self, features: Tensor) -> Tensor:
        return functional.relu(features + self.branch(features))


class TrunkBlock(nn.Module):
    """The residual block of the pretrained trunk, which has no activation after the sum."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(make_convolution(width, width), make_convolution(width, width))

    def forward(self, features: Tensor) -> Tensor:
        return torch.add(features, self.branch(features))


class Projection(nn.Conv2d):
    """A linear layer on a whole feature map. It is exported as a convolution, to be quantised."""

    def forward(self, features: Tensor) -> Tensor:
        if self.training:  # Several times faster on a CPU.
            return functional.linear(features.flatten(1), self.weight.flatten(1))
        return super().forward(features)


class FaceNetwork(nn.Module):
    """Takes grey crops (n, 1, 96, 96), 0 to 255."""

    mean_landmarks: Tensor
    shape_components: Tensor
    """(96, 478 * 3) principal components of the mesh, scaled by their standard deviations."""

    def __init__(self) -> None:
        super().__init__()
        stem = make_convolution(1, _WIDTHS[0])
        stem[0] = nn.Conv2d(1, _WIDTHS[0], 8, stride=4, padding=2, bias=False)
        self.stages = nn.Sequential(stem)
        for inputs, outputs in pairwise(_WIDTHS):
            layers = make_convolution(inputs, outputs), nn.MaxPool2d(2), TrunkBlock(outputs)
            self.stages.append(nn.Sequential(*layers))
        # Pooling discards position, so the neck also reads the two finer stages.
        self.taps = nn.ModuleList(
            nn.Sequential(
                make_convolution(width, reduced, size=1),
                Projection(reduced, _NECK_WIDTH, side, bias=False),
            )
            for width, reduced, side in zip(_WIDTHS[1:], (10, 32, 128), (12, 6, 3), strict=True)
        )
        self.neck = nn.Sequential(nn.BatchNorm1d(_NECK_WIDTH), nn.ReLU())
        self.head_sizes = [sum(EXPRESSION_HEADS), 1, 2, BLENDSHAPE_COUNT, SHAPE_COMPONENT_COUNT]
        self.head = nn.Linear(_WIDTHS[-1] + _NECK_WIDTH, sum(self.head_sizes))
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)
        nn.init.constant_(self.head.bias[sum(self.head_sizes[:2]) : -SHAPE_COMPONENT_COUNT], -2.5)
        self.register_buffer("mean_landmarks", torch.zeros(LANDMARK_COUNT, 3))
        components = torch.zeros(SHAPE_COMPONENT_COUNT, LANDMARK_COUNT * 3)
        self.register_buffer("shape_components", components)

    def fit_shape_model(self, landmarks: Tensor) -> None:
        """Set the mean mesh and its components from `landmarks` (n, 478, 3)."""
        self.mean_landmarks.copy_(landmarks.mean(0))
        offsets = (landmarks - self.mean_landmarks).flatten(1)
        variances, vectors = torch.linalg.eigh(offsets.T @ offsets / len(offsets))
        largest = slice(-SHAPE_COMPONENT_COUNT, None)
        self.shape_components.copy_((vectors[:, largest] * variances[largest].sqrt()).T)

    def forward(self, crops: Tensor) -> FaceOutputs:
        stem, *stages = self.stages
        features, tapped = stem(standardize_crops(crops)), []
        for stage, tap in zip(stages, self.taps, strict=True):
            features = stage(features)
            tapped.append(tap(features).flatten(1).float())
        # bfloat16 is too coarse for landmarks.
        with torch.autocast(crops.device.type, enabled=False):
            pooled = features.float().mean((2, 3))
            hidden = torch.cat([pooled, self.neck(tapped[0] + tapped[1] + tapped[2])], 1)
            expression, face, covered, blendshapes, shape = self.head(hidden).split(
                self.head_sizes, 1
            )
            offsets = (shape @ self.shape_components).view(-1, LANDMARK_COUNT, 3)
        landmarks, embedding = self.mean_landmarks + offsets, torch.cat([pooled, shape], 1)
        return FaceOutputs(expression, face[:, 0], covered, landmarks, blendshapes, embedding)


class Detector(nn.Module):
    """Takes grey images (n, 1, height, width), 0 to 255, with sides divisible by 32.

    Gives six maps at stride 8 that describe a face's ROI: its logit, the offset of its centre from
    the cell's in ROI sizes (x, y), log(size / 48), and the sine and cosine of its roll.
    """

    def __init__(self) -> None:
        super().__init__()
        convolve = make_convolution
        self.stride8 = nn.Sequential(
            convolve(1, 8, 2), convolve(8, 16, 2), convolve(16, 32, 2), convolve(32, 32)
        )
        self.stride16 = nn.Sequential(convolve(32, 64, 2), ResidualBlock(64))
        self.stride32 = nn.Sequential(convolve(64, 80, 2), ResidualBlock(80), convolve(80, 80))
        self.lateral32, self.lateral16 = convolve(80, 64, size=1), convolve(64, 32, size=1)
        self.neck, self.head = convolve(32, 32), nn.Conv2d(32, 6, 1)
        assert self.head.bias is not None
        nn.init.constant_(self.head.bias[:1], -4)

    def forward(self, images: Tensor) -> Tensor:
        fine = self.stride8(images / 64 - 2)
        middle = self.stride16(fine)
        coarse = self.lateral32(self.stride32(middle))
        middle = self.lateral16(middle + functional.interpolate(coarse, scale_factor=2.0))
        maps: Tensor = self.head(self.neck(fine + functional.interpolate(middle, scale_factor=2.0)))
        return maps
