"""The detector's network: the small MobileNetV4 on patches of three layers, under a head of fine cells."""

import torch
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional

from doortally.lab.networks.fetch import from_hub
from doortally.lab.networks.graph import Graph, Tensor
from doortally.lab.training.layers import Activation, Chain, Conv, Layer, array, fast_floats
from doortally_kernels.people import OUTPUTS, PATCH

_BACKBONE = "timm/mobilenetv4_conv_small.e2400_r224_in1k"
_INPUTS, _MIDDLE, _FINE = 3 * PATCH**2, 96, 48  # channels

Weights = dict[str, torch.Tensor]


class Residual(Layer):
    def __init__(self, branch: Layer, *, relu: bool) -> None:
        super().__init__()
        self.branch, self.relu = branch, relu

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.branch(x) + x
        return x.relu_() if self.relu else x

    def write(self, graph: Graph, x: Tensor) -> Tensor:
        return graph.add(self.branch.write(graph, x), x, "RELU" if self.relu else "NONE")


class PersonNetwork(nn.Module):  # type: ignore[misc]
    """From a batch of `patches` to cells of 8 pixels, as `doortally_kernels.people` describes them."""

    def __init__(self) -> None:
        super().__init__()
        weights = load_file(from_hub(_BACKBONE, "model.safetensors"))
        # These two layers do the work of MobileNet's first three, for a third of their cost.
        self.stem = Chain(Conv(_INPUTS, 48, 1), Conv(48, 32, 1))
        self.near = Chain(_plain(weights, "blocks.1.0", 2), _plain(weights, "blocks.1.1", 1))
        self.middle, self.far = (
            Chain(*(_bottleneck(weights, f"blocks.{stage}.{n}") for n in range(6))) for stage in (2, 3)
        )
        self.lower = Conv(128, 4 * _MIDDLE, 1, activation="none")
        wide = 2 * _MIDDLE
        mixing = Chain(
            Conv(_MIDDLE, wide, 1), Conv(wide, wide, 3, groups=wide), Conv(wide, _MIDDLE, 1, 1, "none")
        )
        self.spread = Chain(Residual(mixing, relu=True), Conv(_MIDDLE, 4 * _FINE, 1, activation="none"))
        self.detail = Conv(64, _FINE, 1, activation="none")
        self.fine = Chain(Conv(_FINE, _FINE, 3, groups=_FINE), Conv(_FINE, 64, 1))
        self.head = nn.Linear(64, OUTPUTS)
        self.head.weight.data *= 0.3
        self.head.bias.data = torch.tensor([-4, 0.7, 0.3, 0.7, 1.6, 0, 0, 0.7, 1, 0, 1.5, 1])
        # On a CPU, learning the wide or strided depthwise filters would take a third of the time.
        for conv in self.modules():
            if isinstance(conv, nn.Conv2d) and conv.groups > 1 and conv.kernel_size[0] * conv.stride[0] > 3:
                conv.requires_grad_(False)
        self.to(memory_format=torch.channels_last)

    def forward(self, patches: torch.Tensor) -> torch.Tensor:
        with fast_floats():
            near = self.near(self.stem(patches.permute(0, 3, 1, 2)))
            middle = self.middle(near)
            x = self.spread(middle + _unfolded(self.lower(self.far(middle))))
            x = self.fine((_unfolded(x) + self.detail(near)).relu_())
        return self.head(x.permute(0, 2, 3, 1).float())

    @torch.no_grad()  # type: ignore[untyped-decorator]
    def even_out(self) -> None:
        """Quietens the loudest channels of each layer a little. In 8 bits they would drown the others."""
        for norm in self.modules():
            if isinstance(norm, nn.BatchNorm2d):
                loudness = norm.weight.abs() + norm.bias.abs() / 3
                factor = (1.5 * loudness.median() / loudness).clamp(max=1) ** 0.02
                norm.weight *= factor
                norm.bias *= factor

    def graph(self, height: int, width: int) -> Graph:
        graph = Graph(height // PATCH, width // PATCH, _INPUTS)
        near = self.near.write(graph, self.stem.write(graph, graph.input))
        middle = self.middle.write(graph, near)
        far = graph.unfold(self.lower.write(graph, self.far.write(graph, middle)))
        x = graph.unfold(self.spread.write(graph, graph.add(middle, far)))
        x = self.fine.write(graph, graph.add(x, self.detail.write(graph, near), "RELU"))
        graph.conv(x, array(self.head.weight)[:, None, None], array(self.head.bias))
        return graph


class Imitation(nn.Module):  # type: ignore[misc]
    """How far the new stem is from giving what MobileNet's own first layers give for the grey picture."""

    def __init__(self, network: PersonNetwork) -> None:
        super().__init__()
        weights = load_file(from_hub(_BACKBONE, "model.safetensors"))
        first = _pretrained(weights, "conv_stem", "bn1", 2, "relu")
        self.own = Chain(first, _plain(weights, "blocks.0.0", 2), _plain(weights, "blocks.0.1", 1))
        self.own.eval().requires_grad_(False)
        self.stem = network.stem

    def forward(self, patches: torch.Tensor) -> torch.Tensor:
        patches = patches.permute(0, 3, 1, 2)
        grey = functional.pixel_shuffle(patches[:, : PATCH**2], PATCH) / 58  # ImageNet's deviation
        return functional.smooth_l1_loss(self.stem(patches), self.own(grey.expand(-1, 3, -1, -1)))


def _unfolded(x: torch.Tensor) -> torch.Tensor:
    """What `Graph.unfold` does."""
    count, _, height, width = x.shape
    cells = x.permute(0, 2, 3, 1).reshape(count, height, width, 2, -1).transpose(2, 3)
    return cells.reshape(count, 2 * height, 2 * width, -1).permute(0, 3, 1, 2)


def _pretrained(weights: Weights, conv: str, norm: str, stride: int, activation: Activation) -> Conv:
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


def _plain(weights: Weights, name: str, stride: int) -> Conv:
    return _pretrained(weights, f"{name}.conv", f"{name}.bn1", stride, "relu")


def _bottleneck(weights: Weights, name: str) -> Layer:
    is_first = name.endswith(".0")
    parts = ("dw_start", 1, False), ("pw_exp", 1, True), ("dw_mid", 1 + is_first, True), ("pw_proj", 1, False)
    branch = Chain(
        *(
            _pretrained(
                weights, f"{name}.{part}.conv", f"{name}.{part}.bn", stride, "relu" if bends else "none"
            )
            for part, stride, bends in parts
            if f"{name}.{part}.conv.weight" in weights
        )
    )
    return branch if is_first else Residual(branch, relu=False)
