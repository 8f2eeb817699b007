"""The detector's network: FastestDet's ShuffleNet and pyramid, on grey pictures, under a finer head."""

from pathlib import Path
from pickle import UnpicklingError

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from doortally.errors import UsageError
from doortally.lab.networks.graph import Graph, Tensor
from doortally.lab.training.backbones import Weights, pretrained_conv
from doortally.lab.training.layers import Activation, Chain, Conv, Layer, array, fast_floats

_FINE = 48  # channels of the head, which works on cells of 8 pixels


class Stage(Layer):
    """A ShuffleNet stage without its shuffles, which are slow in 8 bits.

    Every channel is read by just one later unit, or by none. So each unit makes its channels in the order of
    their readers, and a reader joins the runs that are meant for it.
    """

    def __init__(self, weights: Weights, name: str, units: int) -> None:
        super().__init__()
        side = Chain(
            _conv(weights, f"{name}.0.branch_proj", 0, 2, "none"), _conv(weights, f"{name}.0.branch_proj", 2)
        )
        self.makers = nn.ModuleList(
            [side, *(_unit(weights, f"{name}.{n}", 1 + (n == 0)) for n in range(units))]
        )
        width = side.layers[1].conv.out_channels
        live = [(maker, channel) for maker in (0, 1) for channel in range(width)]
        reads = []
        for maker in range(2, units + 1):
            reads.append(live[1::2])
            live = live[::2] + [(maker, channel) for channel in range(width)]
        reads.append(live)
        # The shuffle keeps the channels in the order of their makers, so readers keep their weights.
        self.runs = []
        for number, maker in enumerate(self.makers):
            runs = [[channel for source, channel in read if source == number] for read in reads]
            _reorder_outputs(maker.layers[-1], [channel for run in runs for channel in run])
            self.runs.append([len(run) for run in runs])

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        made = [self.makers[n](x).split(self.runs[n], 1) for n in (0, 1)]
        for reader in range(len(self.makers) - 1):
            x = torch.cat([runs[reader] for runs in made if runs[reader].shape[1]], 1)
            x = x.contiguous(memory_format=torch.channels_last)
            if reader + 2 < len(self.makers):
                made.append(self.makers[reader + 2](x).split(self.runs[reader + 2], 1))
        return x

    def write(self, graph: Graph, x: Tensor) -> Tensor:
        made = [self.makers[n].write(graph, x) for n in (0, 1)]
        for reader in range(len(self.makers) - 1):
            x = graph.join(
                *(
                    graph.channels(source, sum(runs[:reader]), runs[reader])
                    for source, runs in zip(made, self.runs, strict=False)
                    if runs[reader]
                )
            )
            if reader + 2 < len(self.makers):
                made.append(self.makers[reader + 2].write(graph, x))
        return x


class PersonNetwork(nn.Module):  # type: ignore[misc]
    """From (count, height, width) grey levels to (count, height / 8, width / 8, 13) cells."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        grey = weights["backbone.first_conv.0.weight"].sum(1, keepdim=True)
        self.stem = Conv(1, len(grey), 3, 2)
        self.stem.conv.load_state_dict({"weight": grey / 255})
        self.stem.norm.load_state_dict(
            {key: weights[f"backbone.first_conv.1.{key}"] for key in self.stem.norm.state_dict()}
        )
        self.stages = nn.ModuleList(
            Stage(weights, f"backbone.stage{n}", units) for n, units in ((2, 4), (3, 8), (4, 4))
        )
        self.merge = _conv(weights, "SPP.Conv1x1.conv1x1", 0)
        self.reaches = nn.ModuleList(
            Chain(*(_conv(weights, f"SPP.S{n}", 3 * step) for step in range(n))) for n in (1, 2, 3)
        )
        self.gather = _conv(weights, "SPP.output", 0, 1, "none")
        self.coarse = Chain(
            _conv(weights, "detect_head.conv1x1.conv1x1", 0),
            _conv(weights, "detect_head.reg_layers.conv5x5", 0),
        )
        self.spread = Conv(192, 4 * _FINE, 1, activation="none")
        self.detail = Conv(48, _FINE, 1, activation="none")
        self.fine = Chain(Conv(_FINE, _FINE, 3, groups=_FINE), Conv(_FINE, _FINE, 1))
        self.head = nn.Linear(_FINE, 13)
        self.head.weight.data *= 0.3
        self.head.bias.data = torch.tensor([0.5, 1.2, 0.5, 1.2, -4.0, 0, -0.5, 0.7, 1.5, 0, 0, 0.7, -4])
        # On a CPU, the first layers and the wide or strided depthwise filters would take most of the time.
        for part in (self.stem, *self.stages[0].makers[:2]):
            part.requires_grad_(False)
        for conv in self.modules():
            if isinstance(conv, nn.Conv2d) and (conv.kernel_size[0] > 3 or conv.stride[0] > 1):
                conv.requires_grad_(False)

    @classmethod
    def from_fastestdet(cls, path: Path) -> "PersonNetwork":
        try:
            network = cls(torch.load(path, map_location="cpu", weights_only=True))
        except (OSError, EOFError, UnpicklingError, KeyError, RuntimeError, TypeError):
            raise UsageError(f"{path} does not hold FastestDet's PyTorch weights; check the path") from None
        network.to(memory_format=torch.channels_last)
        return network

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        filters, bias = self.stem.folded()
        with fast_floats():
            x = functional.conv2d(
                pictures[..., None].permute(0, 3, 1, 2).float(),
                torch.from_numpy(filters).permute(0, 3, 1, 2),
                torch.from_numpy(bias),
                stride=2,
                padding=1,
            ).contiguous(memory_format=torch.channels_last)
            near = self.stages[0](_pooled(x).relu_())
            middle = self.stages[1](near)
            far = functional.interpolate(self.stages[2](middle), scale_factor=2)
            x = self.merge(torch.cat([functional.avg_pool2d(near, 2), middle, far], 1))
            x = (x + self.gather(torch.cat([reach(x) for reach in self.reaches], 1))).relu_()
            x = self.spread(torch.cat([x, self.coarse(x)], 1))
            x = self.fine((_unfolded(x) + self.detail(near)).relu_())
        return self.head(x.permute(0, 2, 3, 1).float())

    def graph(self, height: int, width: int) -> Graph:
        graph = Graph(height, width, 1)
        x = graph.pool(self.stem.write(graph, graph.input), "MAX", 3, 2, overhang=True)
        near = self.stages[0].write(graph, x)
        middle = self.stages[1].write(graph, near)
        far = graph.unfold(graph.join(*[self.stages[2].write(graph, middle)] * 4))
        # XNNPACK has no average pooling in 8 bits.
        shrunk = graph.conv(near, np.full((48, 2, 2, 1), 0.25), np.zeros(48), stride=2)
        x = self.merge.write(graph, graph.join(shrunk, middle, far))
        reached = graph.join(*(reach.write(graph, x) for reach in self.reaches))
        x = graph.add(x, self.gather.write(graph, reached), "RELU")
        x = self.spread.write(graph, graph.join(x, self.coarse.write(graph, x)))
        x = self.fine.write(graph, graph.add(graph.unfold(x), self.detail.write(graph, near), "RELU"))
        graph.conv(x, array(self.head.weight)[:, None, None], array(self.head.bias))
        return graph


def _pooled(x: torch.Tensor) -> torch.Tensor:
    """The largest of each 3x3 pixels, at every second one. PyTorch's own pooling is several times slower."""
    for axis in (2, 3):
        even, odd = x.unflatten(axis, (-1, 2)).unbind(axis + 1)
        x = torch.maximum(even, odd)
        rest = x.shape[axis] - 1
        x.narrow(axis, 0, rest).clamp_(min=even.narrow(axis, 1, rest))
    return x


def _unfolded(x: torch.Tensor) -> torch.Tensor:
    """What `Graph.unfold` does."""
    count, _, height, width = x.shape
    cells = x.permute(0, 2, 3, 1).reshape(count, height, width, 2, -1).transpose(2, 3)
    return cells.reshape(count, 2 * height, 2 * width, -1).permute(0, 3, 1, 2)


def _conv(weights: Weights, name: str, at: int, stride: int = 1, activation: Activation = "relu") -> Conv:
    return pretrained_conv(weights, f"{name}.{at}", f"{name}.{at + 1}", stride, activation)


def _unit(weights: Weights, name: str, stride: int) -> Chain:
    name += ".branch_main"
    return Chain(_conv(weights, name, 0), _conv(weights, name, 3, stride, "none"), _conv(weights, name, 5))


def _reorder_outputs(layer: Conv, order: list[int]) -> None:
    layer.load_state_dict({key: v[order] if v.ndim else v for key, v in layer.state_dict().items()})
