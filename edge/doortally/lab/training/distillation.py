"""Teaches a face network to say of a doorway's view what it said, untaught, of the clean face."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor as Values
from torch import nn
from torch.nn import functional

from doortally.lab.networks.graph import Graph, Tensor
from doortally.lab.training.layers import DEVICE, array, fast_floats
from doortally.lab.training.views import at_a_door, invented
from doortally.system.arrays import Floats, Image

_BATCH = 16
_RATE = 0.0007
_WARM_UP = 0.03
# The share of the learnt change that is kept. Half has nearly all of the gain, and loses nothing on cameras
# unlike those of the training photos, as the whole change does.
_KEPT = 0.5
# A face is mixed with one that lies this near it in the order of yaw, as a share of all faces.
_NEAR = 0.02
# The usual deviation of a photo's levels, on Espressif's scale of -1 to 1.
_CONTRAST = 0.42


class Trainable(nn.Module):  # type: ignore[misc]
    """Runs a graph in PyTorch, and learns a change to each of its constants.

    The graph has no normalisation layers, and its filters differ a hundredfold in size. Each change is
    therefore measured in its own filter's size, so that one learning rate suits them all.
    """

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self._graph, self.changes = graph, nn.ParameterList()
        self._parts: dict[Tensor, tuple[Values, Values, nn.Parameter]] = {}
        for operation in graph.operations:
            for constant in operation.inputs:
                if constant.values is not None and constant.values.dtype == np.float32:
                    start = torch.tensor(constant.values, device=DEVICE)
                    axes = {"CONV_2D": (1, 2, 3), "DEPTHWISE_CONV_2D": (1, 2)}.get(operation.code)
                    size = start.square().mean(axes if start.ndim == 4 else None, keepdim=True).sqrt()
                    self.changes.append(nn.Parameter(torch.zeros_like(start)))
                    self._parts[constant] = start, size, self.changes[-1]

    def constants(self) -> dict[Tensor, Values]:
        return {key: start.addcmul(size, change) for key, (start, size, change) in self._parts.items()}

    def forward(self, faces: Values, constants: dict[Tensor, Values]) -> Values:
        values: dict[Tensor, Any] = dict(constants)
        values[self._graph.input] = faces.contiguous(memory_format=torch.channels_last)
        margins: dict[Tensor, int] = {}
        with fast_floats():
            for operation in self._graph.operations:
                x, *rest = (values[tensor] for tensor in operation.inputs if tensor in values)
                window = operation.fields.get("strideH", 1), margins.get(operation.inputs[0], 0)
                match operation.code:
                    case "PAD":
                        margins[operation.output] = (operation.output.shape[1] - x.shape[2]) // 2
                    case "CONV_2D":
                        x = functional.conv2d(x, rest[0].permute(0, 3, 1, 2), rest[1], *window)
                    case "DEPTHWISE_CONV_2D":
                        x = _depthwise(x, rest[0].permute(3, 0, 1, 2), rest[1], *window)
                    case "PRELU":
                        x = _prelu(x, rest[0].detach().flatten().to(x.dtype))
                    case "ADD":
                        x = x + rest[0]
                values[operation.output] = x
        return functional.normalize(x.flatten(1).float())


def _depthwise(x: Values, filters: Values, bias: Values, stride: int, margin: int) -> Values:
    if stride == 1 or DEVICE != "cpu":
        return functional.conv2d(x, filters, bias, stride, margin, groups=len(filters))
    # A CPU takes ten times as long over this kind in bfloat16.
    with torch.autocast("cpu", enabled=False):
        return functional.conv2d(x.float(), filters, bias, stride, margin, groups=len(filters)).to(x.dtype)


def _prelu(x: Values, slopes: Values) -> Values:
    """The slopes are not learnt, because PyTorch's own gradient for them doubles the time on a CPU."""
    if not x.requires_grad:
        return functional.prelu(x, slopes)
    return x * x.detach().sign().clamp_(max=0).mul_(1 - slopes[:, None, None]).add_(1)


def fit(graph: Graph, views: Image, progress: Iterable[float]) -> None:
    """Changes the graph's constants, by a step for each share of the training done in `progress`.

    `views` are aligned RGB faces, in order of yaw. Afterwards the network takes standardised faces.
    """
    torch.manual_seed(0)
    first = np.asarray(next(step for step in graph.operations if step.code == "CONV_2D").inputs[1].values)
    first *= _CONTRAST
    network, photos = Trainable(graph), torch.from_numpy(views).to(DEVICE).permute(0, 3, 1, 2)
    untaught = {key: value.detach() for key, value in network.constants().items()}
    optimiser = torch.optim.AdamW(network.parameters(), betas=(0.9, 0.99), weight_decay=0.1, fused=True)
    for done in progress:
        with torch.no_grad():
            chosen = torch.randint(len(photos), (_BATCH,), device=DEVICE)
            near = chosen + (_NEAR * len(photos) * (2 * torch.rand(_BATCH, device=DEVICE) - 1)).long()
            faces = invented(photos[chosen] / 255, photos[near.clamp(0, len(photos) - 1)] / 255)
            # The mirror image is averaged in here, so that a node need not spend a pass on it.
            clean = (2 * faces - 1) / _CONTRAST
            wanted = functional.normalize(network(clean, untaught) + network(clean.flip(3), untaught))
        loss = 1 - (network(_standardised(at_a_door(faces)), network.constants()) * wanted).sum(1).mean()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimiser.param_groups[0]["lr"] = _RATE * min(done / _WARM_UP + 0.01, 1 - done)
        optimiser.step()
        optimiser.zero_grad()
    for constant, values in network.constants().items():
        np.copyto(np.asarray(constant.values), array(untaught[constant].lerp(values, _KEPT)))


def examples(views: Image, count: int) -> Floats:
    """Inputs such as the network will meet, for choosing its 8-bit scales."""
    torch.manual_seed(0)
    faces = torch.from_numpy(views)[torch.randint(len(views), (count,))].permute(0, 3, 1, 2) / 255
    inputs: Floats = _standardised(at_a_door(faces)).permute(0, 2, 3, 1).contiguous().numpy()
    return inputs


def _standardised(faces: Values) -> Values:
    """As `face.cnn.standardised`. A dim face would otherwise use few of the 256 levels in each layer."""
    deviation, mean = torch.std_mean(faces, (1, 2, 3), keepdim=True)
    return (faces - mean) / (deviation + 2 / 255)
