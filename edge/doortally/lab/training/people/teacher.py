"""The teacher: Facebook's DETR, which finds people far better than a board could, and far more slowly."""

import math

import cv2
import numpy as np
import torch
from safetensors.torch import load_file
from torch.nn import functional

from doortally.lab.networks.fetch import from_hub
from doortally.lab.training.layers import array, fast_floats
from doortally.system.arrays import Floats, Image

_REPOSITORY = "facebook/detr-resnet-50"
_BACKBONE = "model.backbone.conv_encoder.model."
_WIDTH, _HEADS, _LAYERS = 256, 8, 6
_PERSON = 1  # among COCO's classes
_PIXELS = 448 * 336


class Teacher:
    def __init__(self) -> None:
        self._weights = load_file(from_hub(_REPOSITORY, "model.safetensors"))
        self._folded: dict[str, tuple[torch.Tensor, torch.Tensor]] = {}

    def people(self, bgr: Image) -> Floats:
        """A hundred guesses, as rows of left, top, right, bottom and the chance that a person is there."""
        zoom = math.sqrt(_PIXELS / (bgr.shape[0] * bgr.shape[1]))
        small = cv2.resize(
            bgr, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR
        )
        levels = (small[..., ::-1] / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
        with torch.no_grad(), fast_floats():
            x = self._transformer(self._resnet(torch.from_numpy(levels).float()[None].permute(0, 3, 1, 2)))
        chances = array(self._linear("class_labels_classifier", x).softmax(1)[:, _PERSON])
        for layer in (0, 1):
            x = self._linear(f"bbox_predictor.layers.{layer}", x).relu()
        middle, size = np.hsplit(array(self._linear("bbox_predictor.layers.2", x).sigmoid()), 2)
        return np.column_stack(
            [np.hstack([middle - size / 2, middle + size / 2]) * (bgr.shape[1::-1] * 2), chances]
        )

    def _resnet(self, x: torch.Tensor) -> torch.Tensor:
        x = functional.max_pool2d(self._conv("conv1", "bn1", x, 2).relu_(), 3, 2, 1)
        for stage, blocks in enumerate((3, 4, 6, 3), 1):
            for block in range(blocks):
                name, stride = f"layer{stage}.{block}.", 2 if block == 0 and stage > 1 else 1
                y = self._conv(name + "conv1", name + "bn1", x, 1).relu_()
                y = self._conv(name + "conv2", name + "bn2", y, stride).relu_()
                if block == 0:
                    x = self._conv(name + "downsample.0", name + "downsample.1", x, stride)
                x = self._conv(name + "conv3", name + "bn3", y, 1).add_(x).relu_()
        return functional.conv2d(x, *self._pair("model.input_projection"))[0].float()

    def _transformer(self, cells: torch.Tensor) -> torch.Tensor:
        places, seen = _places(*cells.shape[1:]), cells.flatten(1).T
        for name in (f"model.encoder.layers.{n}." for n in range(_LAYERS)):
            seen = self._fed(name, self._attended(name + "self_attn", seen, places, seen, places))
        queries = self._weights["model.query_position_embeddings.weight"]
        x = torch.zeros_like(queries)
        for name in (f"model.decoder.layers.{n}." for n in range(_LAYERS)):
            x = self._attended(name + "self_attn", x, queries, x, queries)
            x = self._fed(name, self._attended(name + "encoder_attn", x, queries, seen, places))
        return self._norm("model.decoder.layernorm", x)

    def _attended(
        self, name: str, x: torch.Tensor, at: torch.Tensor, other: torch.Tensor, other_at: torch.Tensor
    ) -> torch.Tensor:
        parts = (
            self._linear(f"{name}.{part}_proj", source).unflatten(1, (_HEADS, -1)).transpose(0, 1)[None]
            for part, source in (("q", x + at), ("k", other + other_at), ("v", other))
        )
        mixed = functional.scaled_dot_product_attention(*parts)[0].transpose(0, 1).flatten(1)
        return self._norm(f"{name}_layer_norm", x + self._linear(f"{name}.out_proj", mixed))

    def _fed(self, name: str, x: torch.Tensor) -> torch.Tensor:
        hidden = self._linear(name + "fc1", x).relu_()
        return self._norm(name + "final_layer_norm", x + self._linear(name + "fc2", hidden))

    def _conv(self, conv: str, norm: str, x: torch.Tensor, stride: int) -> torch.Tensor:
        if conv not in self._folded:
            scale, shift = self._pair(_BACKBONE + norm)
            gain = scale / (self._weights[f"{_BACKBONE}{norm}.running_var"] + 1e-5).sqrt()
            filters = self._weights[f"{_BACKBONE}{conv}.weight"] * gain[:, None, None, None]
            bias = shift - gain * self._weights[f"{_BACKBONE}{norm}.running_mean"]
            self._folded[conv] = filters.contiguous(memory_format=torch.channels_last), bias
        filters, bias = self._folded[conv]
        return functional.conv2d(x, filters, bias, stride, filters.shape[2] // 2)

    def _linear(self, name: str, x: torch.Tensor) -> torch.Tensor:
        return functional.linear(x, *self._pair(name))

    def _norm(self, name: str, x: torch.Tensor) -> torch.Tensor:
        return functional.layer_norm(x, (_WIDTH,), *self._pair(name))

    def _pair(self, name: str) -> tuple[torch.Tensor, torch.Tensor]:
        return self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]


def _places(rows: int, columns: int) -> torch.Tensor:
    """The sines and cosines that tell the transformer where each cell lies."""
    periods = 10000 ** (torch.arange(_WIDTH // 4) / (_WIDTH // 4))
    axes = torch.meshgrid(*(torch.arange(1, n + 1) / n * math.tau for n in (rows, columns)), indexing="ij")
    angles = torch.stack(axes, -1)[..., None] / periods
    return torch.stack([angles.sin(), angles.cos()], -1).reshape(-1, _WIDTH)
