"""Quantise the trained networks to int8 ONNX.

python -m training.export WORK OUTPUT_DIRECTORY
"""

import argparse
import os
import tempfile
from pathlib import Path

import torch
from torch import Tensor, nn

from training.augment import degrade_images
from training.faces import load_faces, load_ferplus, load_tensors, sample_crops, select_rows
from training.geometry import Array
from training.networks import Detector, FaceNetwork, FaceOutputs
from training.scenes import load_scenes

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnx
from onnxruntime import quantization


class ByteInput(nn.Module):
    """Lets a network take uint8 (n, height, width)."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> object:
        return self.network(images[:, None].float())


class CalibrationBatches(quantization.CalibrationDataReader):
    def __init__(self, images: Tensor) -> None:
        self._batches = iter(images.split(16))

    def get_next(self) -> dict[str, Array] | None:
        batch = next(self._batches, None)
        return None if batch is None else {"images": batch.numpy()}


def export_network(
    network: nn.Module, weights: Path, images: Tensor, outputs: list[str], target: Path
) -> None:
    """Write `network` with int8 convolutions, calibrated on uint8 `images`. Heads stay in float."""
    network.load_state_dict(torch.load(weights))
    axes = {0: "batch", 1: "height", 2: "width"} if outputs == ["maps"] else {0: "batch"}
    with tempfile.TemporaryDirectory() as scratch:
        float_file = Path(scratch) / "float.onnx"
        torch.onnx.export(
            ByteInput(network).eval(),
            (images[:2],),
            float_file,
            input_names=["images"],
            output_names=outputs,
            dynamic_axes={"images": axes} | {name: {0: "batch"} for name in outputs},
            opset_version=17,
            dynamo=False,
        )
        nodes = onnx.load(float_file).graph.node
        convolutions = [index for index, node in enumerate(nodes) if node.op_type == "Conv"]
        last = max(index for index in convolutions if "/head/" not in nodes[index].name)
        trunk = nodes[convolutions[0] : last + (2 if outputs == ["maps"] else 1)]
        quantization.quantize_static(
            float_file,
            target,
            CalibrationBatches(images),
            op_types_to_quantize=["Conv", "Relu", "Add", "MaxPool", "Resize"],
            nodes_to_quantize=[node.name for node in trunk],
            per_channel=True,
            # Seven-bit weights cannot saturate on x86 processors without VNNI.
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
            extra_options={"CalibMovingAverage": True, "CalibMovingAverageConstant": 0.05},
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("output_directory", type=Path)
    arguments = parser.parse_args()
    work, directory = arguments.work, arguments.output_directory
    torch.manual_seed(0)
    mirror = load_tensors(work / "data" / "mirror.npz")
    parts = load_ferplus(work)[0], load_faces(work, "fairface")
    crops = torch.cat([sample_crops(select_rows(x, slice(512)), mirror).images for x in parts])
    crops = degrade_images(crops[torch.randperm(len(crops))])[:, 0].byte().cpu()
    outputs = list(FaceOutputs._fields)
    export_network(FaceNetwork(), work / "face.pt", crops, outputs, directory / "face.onnx")
    scenes = load_scenes(work).images[:256].cpu()
    export_network(Detector(), work / "detector.pt", scenes, ["maps"], directory / "detector.onnx")


if __name__ == "__main__":
    main()
