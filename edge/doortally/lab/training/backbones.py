"""ImageNet networks rebuilt from timm's weight files, without their classifiers."""

from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional

from doortally.errors import UsageError
from doortally.lab.networks.graph import Graph, Tensor, constant
from doortally.lab.training.layers import Activation, Chain, Conv, Layer, array

Weights = dict[str, torch.Tensor]


class Residual(Layer):
    def __init__(self, branch: Layer, shortcut: Layer, *, relu: bool) -> None:
        super().__init__()
        self.branch, self.shortcut, self.relu = branch, shortcut, relu

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.branch(x) + self.shortcut(x)
        return x.relu_() if self.relu else x

    def write(self, graph: Graph, x: Tensor) -> Tensor:
        return graph.add(
            self.branch.write(graph, x), self.shortcut.write(graph, x), "RELU" if self.relu else "NONE"
        )


class MaxPool(Layer):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return functional.max_pool2d(x, 3, 2, 1)

    def write(self, graph: Graph, x: Tensor) -> Tensor:
        # It follows a ReLU, so a border of zeros never wins.
        return graph.pool(graph.pad(x, (1, 1), (1, 1)), "MAX", 3, 2)


class Excite(Layer):
    """Squeeze and excitation: scales each channel by a gate computed from the whole map."""

    def __init__(self, weights: Weights, name: str) -> None:
        super().__init__()
        self.reduce, self.expand = (_linear(weights, f"{name}.conv_{part}") for part in ("reduce", "expand"))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x * functional.hardsigmoid(self.expand(self.reduce(x.mean((2, 3))).relu()))[..., None, None]

    def write(self, graph: Graph, x: Tensor) -> Tensor:
        gate = graph.dense(graph.mean(x), array(self.reduce.weight), array(self.reduce.bias), "RELU")
        gate = graph.dense(gate, array(self.expand.weight), array(self.expand.bias) + 3, "RELU6")
        return graph.multiply(x, graph.multiply(gate, constant([1 / 6])))


def load_backbone(path: Path) -> tuple[Chain, int]:
    """A network from normalised RGB to a 4x4 feature map, and the side of its input.

    The top of each network is left out. It holds most of the weights, and they are about objects.
    """
    try:
        weights = load_file(path)
        return (_resnet(weights), 64) if "conv1.weight" in weights else (_mobilenet(weights), 112)
    except (OSError, SafetensorError, KeyError, RuntimeError) as error:
        raise UsageError(
            f"{path} does not hold the weights of timm's resnet18, resnet34 or mobilenetv3_small ({error})"
        ) from None


def _resnet(weights: Weights) -> Chain:
    layers: list[Layer] = [pretrained_conv(weights, "conv1", "bn1", 2, "relu"), MaxPool()]
    for name in _blocks(weights, "layer1", "layer2", "layer3"):
        if weights[f"{name}.conv1.weight"].shape[-1] != 3:
            raise KeyError("it has bottleneck blocks")
        halves = f"{name}.downsample.0.weight" in weights
        branch = Chain(
            pretrained_conv(weights, f"{name}.conv1", f"{name}.bn1", 1 + halves, "relu"),
            pretrained_conv(weights, f"{name}.conv2", f"{name}.bn2", 1, "none"),
        )
        shortcut = (
            pretrained_conv(weights, f"{name}.downsample.0", f"{name}.downsample.1", 2, "none")
            if halves
            else Chain()
        )
        layers.append(Residual(branch, shortcut, relu=True))
    return Chain(*layers)


def _mobilenet(weights: Weights) -> Chain:
    if "blocks.6.0.conv.weight" in weights:
        raise KeyError("it is the large MobileNet")
    layers: list[Layer] = [
        pretrained_conv(weights, "conv_stem", "bn1", 2, "hard_swish"),
        pretrained_conv(weights, "blocks.0.0.conv_dw", "blocks.0.0.bn1", 2, "relu"),
        Excite(weights, "blocks.0.0.se"),
        pretrained_conv(weights, "blocks.0.0.conv_pw", "blocks.0.0.bn2", 1, "none"),
    ]
    for name in _blocks(weights, "blocks.1", "blocks.2", "blocks.3", "blocks.4"):
        activation: Activation = "relu" if name.startswith("blocks.1") else "hard_swish"
        branch = Chain(
            pretrained_conv(weights, f"{name}.conv_pw", f"{name}.bn1", 1, activation),
            pretrained_conv(
                weights,
                f"{name}.conv_dw",
                f"{name}.bn2",
                1 + (name in ("blocks.1.0", "blocks.2.0", "blocks.4.0")),
                activation,
            ),
            *([Excite(weights, f"{name}.se")] if f"{name}.se.conv_reduce.weight" in weights else []),
            pretrained_conv(weights, f"{name}.conv_pwl", f"{name}.bn3", 1, "none"),
        )
        layers.append(branch if name.endswith(".0") else Residual(branch, Chain(), relu=False))
    return Chain(*layers)


def _blocks(weights: Weights, *stages: str) -> list[str]:
    return [f"{stage}.{n}" for stage in stages for n in range(40) if f"{stage}.{n}.bn1.weight" in weights]


def pretrained_conv(weights: Weights, conv: str, norm: str, stride: int, activation: Activation) -> Conv:
    filters = weights[f"{conv}.weight"]
    outputs, inputs, size, _ = filters.shape
    groups = outputs if inputs == 1 else 1
    layer = Conv(inputs * groups, outputs, size, stride, activation, groups)
    layer.norm.load_state_dict({key: weights[f"{norm}.{key}"] for key in layer.norm.state_dict()})
    # Recipes leave filters of very different sizes. Normalisation cancels that; a learning rate does not.
    gain = 1 / (filters.std() * filters[0].numel() ** 0.5)
    layer.conv.load_state_dict({"weight": filters * gain})
    layer.norm.running_mean *= gain
    layer.norm.running_var *= gain**2
    layer.norm.eps *= float(gain) ** 2
    return layer


def _linear(weights: Weights, name: str) -> nn.Module:
    matrix = weights[f"{name}.weight"].flatten(1)
    layer = nn.Linear(matrix.shape[1], len(matrix))
    layer.load_state_dict({"weight": matrix, "bias": weights[f"{name}.bias"]})
    return layer
