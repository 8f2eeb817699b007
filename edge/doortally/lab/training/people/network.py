"""The detector's network: MobileNet's blocks on patches of three layers, under a head of fine cells."""

import torch
from torch import nn

from doortally.lab.networks.graph import Graph, Tensor
from doortally.lab.training.layers import Chain, Conv, array, fast_floats
from doortally_kernels.people import OUTPUTS, PATCH

# The channels of a patch, and of cells of 4, 8, 16 and 32 pixels.
_INPUTS, _STEM, _NEAR, _MIDDLE, _FAR = 3 * PATCH**2, 32, 48, 64, 128


def head(inputs: int) -> nn.Linear:
    """The last layer. It begins by seeing nobody, of an ordinary size."""
    layer = nn.Linear(inputs, OUTPUTS)
    layer.weight.data *= 0.3
    layer.bias.data = torch.tensor([-4, 0.7, 0.3, 0.7, 1.6, 0, 0, 0.7, 1, 0, 1.5, 1])
    return layer


class _Block(Chain):
    """An inverted bottleneck, whose result is added to its input."""

    def __init__(self, width: int, wide: int) -> None:
        super().__init__(Conv(width, width, 3, 1, "none", width), _bottleneck(width, wide, width, 1))
        *_, last = self.modules()
        last.weight.data *= 0.4  # a deep chain learns sooner if each block begins by changing little

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + super().forward(x)

    def write(self, graph: Graph, x: Tensor) -> Tensor:
        return graph.add(x, super().write(graph, x))


class PersonNetwork(nn.Module):  # type: ignore[misc]
    """From a batch of `patches` to cells of 8 pixels, as `doortally_kernels.people` describes them."""

    def __init__(self) -> None:
        super().__init__()
        self.near = Chain(Conv(_INPUTS, _STEM, 1), Conv(_STEM, _NEAR, 3, 2), _Block(_NEAR, _MIDDLE))
        self.middle = Chain(Conv(_NEAR, _MIDDLE, 3, 2), *(_Block(_MIDDLE, 2 * _MIDDLE) for _ in range(4)))
        self.far = Chain(
            _bottleneck(_MIDDLE, 3 * _MIDDLE, _FAR, 2),
            *(_Block(_FAR, 2 * _FAR) for _ in range(4)),
            Conv(_FAR, 4 * _MIDDLE, 1, activation="none"),
        )
        self.spread = Chain(
            *(_Block(_MIDDLE, 2 * _MIDDLE) for _ in range(2)), Conv(_MIDDLE, 4 * _NEAR, 1, activation="none")
        )
        self.fine = Chain(Conv(_NEAR, _NEAR, 3, groups=_NEAR), Conv(_NEAR, _MIDDLE, 1))
        self.head = head(_MIDDLE)
        self.to(memory_format=torch.channels_last)

    def forward(self, patches: torch.Tensor) -> torch.Tensor:
        with fast_floats():
            near = self.near(patches.permute(0, 3, 1, 2))
            middle = self.middle(near)
            x = self.spread(middle + _unfolded(self.far(middle)))
            x = self.fine(near + _unfolded(x))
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
        near = self.near.write(graph, graph.input)
        middle = self.middle.write(graph, near)
        x = self.spread.write(graph, graph.add(middle, graph.unfold(self.far.write(graph, middle))))
        x = self.fine.write(graph, graph.add(near, graph.unfold(x)))
        graph.conv(x, array(self.head.weight)[:, None, None], array(self.head.bias))
        return graph


def _unfolded(x: torch.Tensor) -> torch.Tensor:
    """What `Graph.unfold` does."""
    count, _, height, width = x.shape
    cells = x.permute(0, 2, 3, 1).reshape(count, height, width, 2, -1).transpose(2, 3)
    return cells.reshape(count, 2 * height, 2 * width, -1).permute(0, 3, 1, 2)


def _bottleneck(inputs: int, wide: int, outputs: int, stride: int) -> Chain:
    return Chain(
        Conv(inputs, wide, 1), Conv(wide, wide, 3, stride, groups=wide), Conv(wide, outputs, 1, 1, "none")
    )
