"""PyTorch parts that can write themselves into a `Graph`, and the optimiser that trains them."""

from typing import Any, Literal

import torch
from torch import nn

from doortally.lab.networks.graph import Graph, Tensor
from doortally.system.arrays import Floats

Activation = Literal["none", "relu"]
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Layer(nn.Module):  # type: ignore[misc]
    def write(self, graph: Graph, x: Tensor) -> Tensor:
        """Appends what `forward` does once training is over."""
        raise NotImplementedError


class Chain(Layer):
    def __init__(self, *layers: Layer) -> None:
        super().__init__()
        self.layers = nn.Sequential(*layers)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.layers(x)

    def write(self, graph: Graph, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = layer.write(graph, x)
        return x


class Conv(Layer):
    """A convolution, batch normalisation (folded away when written) and an activation."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        size: int,
        stride: int = 1,
        activation: Activation = "relu",
        groups: int = 1,
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
        self.norm = nn.BatchNorm2d(outputs)
        self.activation = activation

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if x.is_cpu and self.conv.groups > 1 and self.conv.stride[0] > 1:
            # A CPU takes ten times as long over this kind in bfloat16.
            with torch.autocast("cpu", enabled=False):
                x = self.conv(x.float()).to(x.dtype)
        else:
            x = self.conv(x)
        x = self.norm(x)
        return x.relu_() if self.activation == "relu" else x

    def folded(self) -> tuple[Floats, Floats]:
        """The filters, as `Graph.conv` takes them, and the bias that do the normalisation's work too."""
        gain = self.norm.weight / torch.sqrt(self.norm.running_var + self.norm.eps)
        filters = self.conv.weight.permute(0, 2, 3, 1) * gain[:, None, None, None]
        return array(filters), array(self.norm.bias - gain * self.norm.running_mean)

    def write(self, graph: Graph, x: Tensor) -> Tensor:
        filters, bias = self.folded()
        stride, pad = self.conv.stride[0], self.conv.padding[0]
        relu = self.activation == "relu"
        return graph.conv(x, filters, bias, stride=stride, pad=pad, activation="RELU" if relu else "NONE")


def array(tensor: torch.Tensor) -> Floats:
    values: Floats = tensor.detach().float().cpu().numpy()
    return values


def fast_floats() -> Any:
    """A context that computes in bfloat16 where the processor has it, which doubles the speed there."""
    return torch.autocast(DEVICE, torch.bfloat16, DEVICE == "cuda" or torch.cpu._is_avx512_bf16_supported())


class Optimiser:
    """Orthogonalised momentum (Muon) for the matrices of `body`, and Adam for all the other parameters.

    Muon needs a fraction of Adam's steps, which decides what a CPU can train.
    """

    def __init__(self, body: nn.Module, *heads: nn.Module, rate: float, decay: float) -> None:
        self._matrices = [p for p in body.parameters() if p.requires_grad and p.ndim > 1 and p.shape[1] > 3]
        rest = [
            p for part in (body, *heads) for p in part.parameters() if all(p is not m for m in self._matrices)
        ]
        self._momenta = [torch.zeros_like(p) for p in self._matrices]
        self._adam = torch.optim.Adam(rest, betas=(0.9, 0.99), fused=True)
        self._rate, self._decay = rate, decay
        self.steps = 0

    def state(self) -> tuple[Any, ...]:
        return self.steps, self._momenta, self._adam.state_dict()

    def restore(self, state: tuple[Any, ...]) -> None:
        self.steps, self._momenta, adam = state
        self._adam.load_state_dict(adam)

    def step(self, loss: torch.Tensor, done: float) -> None:
        """`done` is the share of training that has passed: the rate falls to nothing as it nears 1."""
        loss.backward()
        self.steps += 1
        rate = self._adam.param_groups[0]["lr"] = self._rate * min(self.steps / 60, 1, (1 - done) / 0.8)
        self._adam.step()
        self._adam.zero_grad()
        with torch.no_grad(), fast_floats():
            for weight, momentum in zip(self._matrices, self._momenta, strict=True):
                momentum.lerp_(weight.grad, 0.08)
                update = _orthogonal(weight.grad.lerp_(momentum, 0.92).flatten(1))
                # Scaled to the size of a step of Adam's, so that one rate serves both.
                weight.mul_(1 - rate * self._decay)
                weight.sub_(update.reshape(weight.shape), alpha=0.2 * rate * max(update.shape) ** 0.5)
                weight.grad = None


def _orthogonal(matrix: torch.Tensor) -> torch.Tensor:
    """Newton-Schulz steps, with Keller Jordan's coefficients, that push every singular value towards 1."""
    tall = matrix.shape[0] > matrix.shape[1]
    x = (matrix.T if tall else matrix) / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.T if tall else x
