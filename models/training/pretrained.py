"""Release 0.1's expression network: the face network's initial weights and a teacher for it."""

import os
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from training.networks import FaceNetwork
from training.sampling import DEVICE, get_grid, get_matrix, sample_grid

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnx
import onnxruntime

_INPUT_SIZE = 48
# A FER2013 image in the coordinates of its median ROI.
_FRAME_SIZE, _FRAME_CENTER_Y = 1 / 1.04, -0.051 / 1.04


def to_fer_framing(crops: Tensor) -> Tensor:
    """Convert ROI crops (n, 1, 96, 96) to the network's own (n, 1, 48, 48)."""
    ones = torch.ones(len(crops), device=DEVICE)
    center = torch.stack([0 * ones, _FRAME_CENTER_Y * ones], 1)
    grid = get_grid(get_matrix(_FRAME_SIZE * ones, 0 * ones), center, 2 * _INPUT_SIZE)
    return functional.avg_pool2d(sample_grid(crops, grid), 2)


class PretrainedNetwork:
    def __init__(self, path: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        self._session = onnxruntime.InferenceSession(path, options)
        graph = onnx.load(path).graph
        self._nodes = list(graph.node)
        self._tensors = {
            tensor.name: torch.tensor(onnx.numpy_helper.to_array(tensor), device=DEVICE).float()
            for tensor in graph.initializer
        }

    def predict(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        """The log probabilities (n, 8) and the embedding (n, 224) of ROI crops."""
        faces = to_fer_framing(crops)[:, 0].round().byte().cpu().numpy()
        scores, embedding = self._session.run(["scores", "embedding"], {"faces": faces})
        return torch.tensor(scores + 1e-7, device=DEVICE).log(), torch.tensor(embedding).to(DEVICE)

    def copy_weights(self, network: FaceNetwork, crops: Tensor) -> None:
        """Initialise the trunk and the FER+ head.

        The file has its batch norms folded in. They are restored from the statistics of `crops`.
        """
        nodes = iter(node for node in self._nodes if node.op_type == "Conv")

        def copy_block(block: nn.Module, inputs: tuple[Tensor]) -> tuple[Tensor]:
            convolution, norm, _ = block.children()
            assert isinstance(convolution, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d)
            weight, bias = map(self._dequantize, next(nodes).input[1:])
            if weight.shape != convolution.weight.shape:  # The stem reads twice the resolution.
                weight = functional.interpolate(weight, scale_factor=2.0) / 4
            output = functional.conv2d(
                *inputs, weight, bias, convolution.stride, convolution.padding
            )
            norm.weight.copy_(output.std((0, 2, 3)))
            norm.bias.copy_(output.mean((0, 2, 3)))
            convolution.weight.copy_(functional.normalize(weight.flatten(1)).view_as(weight))
            return inputs

        blocks = [
            module
            for module in network.stages.modules()
            if isinstance(module, nn.Sequential) and isinstance(module[0], nn.Conv2d)
        ]
        hooks = [block.register_forward_pre_hook(copy_block) for block in blocks]
        with torch.no_grad():
            images = functional.interpolate(to_fer_framing(crops), scale_factor=2.0)
            centered = images - images.mean((2, 3), keepdim=True)
            network.stages(centered / (centered.var((2, 3), keepdim=True) + 4).sqrt())
            weight = self._tensors["net.head.1.weight"][:8]
            network.head.weight[:8, : weight.shape[1]] = weight
            network.head.bias[:8] = self._tensors["net.head.1.bias"][:8]
        for hook in hooks:
            hook.remove()

    def _dequantize(self, name: str) -> Tensor:
        node = next(node for node in self._nodes if name in node.output)
        values, scale = (self._tensors[key] for key in node.input[:2])
        return values * scale.view(-1, *[1] * (values.ndim - 1))
