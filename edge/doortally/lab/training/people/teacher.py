"""The detector's teacher: DINOv2, fine-tuned to give the same cells. It is far too slow for a board.

It has seen so many photos that what invented people teach it, such as where hidden feet are, carries over to
real ones. It passes that on to the small network, for pictures that nobody has labelled too.
"""

import torch
from torch import nn
from torch.nn import functional
from transformers import Dinov2Model

from doortally.lab.training.layers import fast_floats
from doortally.lab.training.people.network import head
from doortally_kernels.people import CELL, PATCH


class Teacher(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.body = Dinov2Model.from_pretrained("facebook/dinov2-small", use_mask_token=False)
        self.head = head(self.body.config.hidden_size)
        # The three colours become the grey picture. The two other layers begin with no say.
        filters = self.body.embeddings.patch_embeddings.projection.weight.data
        filters[:, 0] = filters.sum(1)
        filters[:, 1:] = 0

    def forward(self, patches: torch.Tensor) -> torch.Tensor:
        layers = functional.pixel_shuffle(patches.permute(0, 3, 1, 2), PATCH) / 58  # ImageNet's deviation
        # Enlarged, so that each of DINOv2's tokens is one cell.
        large = functional.interpolate(
            layers, scale_factor=self.body.config.patch_size / CELL, mode="bilinear"
        )
        with fast_floats():
            tokens = self.body(large).last_hidden_state[:, 1:]
        return self.head(tokens.float()).unflatten(1, (layers.shape[2] // CELL, -1))
