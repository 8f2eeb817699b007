"""Varies batches of aligned faces for a network to learn from. They are RGB, with levels from 0 to 1."""

import math

import torch
from torch import Tensor
from torch.nn import functional

# The widths in pixels at which a camera records a view. The face fills four fifths of it.
_SIDES = (32, 40, 48, 56, 64, 72, 88, 112)


def invented(faces: Tensor, others: Tensor) -> Tensor:
    """New people: each face may take some features from another of the same pose, and is bent and tinted.

    A few thousand photos alone would teach the network those people, and make it worse on everyone else.
    """
    share = _field(faces, 1, 7) + 0.5
    share = (0.5 * (share + share.flip(3))).clamp(0, 1) * _chance(faces, 0.5)
    # The other face gives only its detail, so that skin and light stay of one piece.
    faces = faces.lerp(others * _coarse(faces) / _coarse(others), share)
    faces = _moved(faces, 0.035 * _field(faces, 2, 5) * _between(faces, 0, 1))
    tone = torch.exp(0.25 * _normal(faces, 1) + 0.06 * _normal(faces, 3))
    return torch.where(_chance(faces, 0.5), faces.flip(3), faces).clamp(0, 1) ** tone


def at_a_door(faces: Tensor) -> Tensor:
    """The faces as a doorway camera sees them. Some stay clean, so that the network forgets nothing."""
    lit = _relit(_covered(_tilted(faces)))
    parts = zip(lit.tensor_split(len(_SIDES)), _SIDES, strict=True)
    filmed = torch.cat([_filmed(part, side) for part, side in parts])
    # Cheap cameras wash colour out, and infrared ones have none.
    filmed = filmed.lerp(
        filmed.mean(1, keepdim=True), _between(faces, 0, 2).clamp(max=1) * _chance(faces, 0.3)
    )
    return torch.where(_chance(faces, 0.2), faces, filmed)


def _tilted(faces: Tensor) -> Tensor:
    """Seen from above, where the nose drops and the chin recedes, and with the landmarks a little off."""
    x, y = _places(faces)
    depth = 0.25 * torch.exp(-(x**2) / 0.02 - (y - 0.22) ** 2 / 0.06) - 0.6 * x**2 - 0.5 * (y - 0.25) ** 2
    pitch = _between(faces, -0.15, 0.6) * _chance(faces, 0.5)
    zoom, roll = 0.025 * _normal(faces, 1), 0.03 * _normal(faces, 1)
    across = zoom * x - roll * y
    down = zoom * y + roll * x - pitch * (depth + 0.05) + 0.3 * pitch**2 * (y - 0.25)
    return _moved(faces, torch.cat([across, down], 1) + 0.02 * _normal(faces, 2))


def _covered(faces: Tensor) -> Tensor:
    """Some wear a mask over mouth and nose, and some are partly hidden by a hand, a cap or a shoulder."""
    x, y = _places(faces)
    top = _between(faces, 0.02, 0.3) + _between(faces, 0.1, 0.6) * x**2
    outline = 1 - (x / _between(faces, 0.6, 0.75)) ** 2 - ((y - 0.3) / 0.72) ** 2
    mask = (30 * torch.minimum(y - top, outline)).clamp(0, 1) * _chance(faces, 0.1)
    across = (x - _between(faces, -1, 1)) / _between(faces, 0.2, 0.8)
    down = (y - _between(faces, -1, 1)) / _between(faces, 0.1, 0.5)
    patch = (8 * (1 - across**2 - down**2)).clamp(0, 1) * _chance(faces, 0.1)
    cloth = _between(faces, 0.05, 0.95) + 0.1 * _normal(faces, 3) + 0.04 * _field(faces, 1, 9)
    return faces.lerp(cloth, torch.maximum(mask, patch))


def _relit(faces: Tensor) -> Tensor:
    """Uneven light, another tone curve, under-exposure, and the haze of a bright door behind."""
    light = torch.exp(_between(faces, 0, 0.4) * _field(faces, 1, 3) + 0.05 * _normal(faces, 3))
    gain = torch.exp(_between(faces, -1.4, 0.6).clamp(max=0))
    curved = (faces * light).clamp(min=0) ** torch.exp(0.22 * _normal(faces, 1))
    return (curved * gain).lerp(faces.new_ones(1), 0.3 * _between(faces, 0, 1) ** 2)


def _filmed(faces: Tensor, side: int) -> Tensor:
    """Recorded at `side` pixels, with a soft lens, movement, noise and JPEG, and enlarged again."""
    small = functional.interpolate(faces, side, mode="bilinear", antialias=True)
    steps = torch.arange(-4.0, 5.0, device=faces.device)
    angle, soft = _between(faces, 0, math.pi), _between(faces, 0.2, 0.9)
    along = steps * angle.cos() + steps[:, None] * angle.sin()
    across = steps[:, None] * angle.cos() - steps * angle.sin()
    streak = soft + side / 40 * _between(faces, 0, 1) ** 3
    kernels = torch.exp(-0.5 * ((along / streak) ** 2 + (across / soft) ** 2))
    padded = functional.pad(small, (4, 4, 4, 4), mode="replicate").transpose(0, 1)
    small = functional.conv2d(padded, kernels / kernels.sum((2, 3), keepdim=True), groups=len(faces))
    small = small.transpose(0, 1)
    small += (
        0.025 * _between(faces, 0, 1) ** 2 * (torch.randn_like(small[:, :1]) + torch.randn_like(small) / 3)
    )
    grey = small.mean(1, keepdim=True)
    colour = functional.interpolate(functional.avg_pool2d(small - grey, 2), side, mode="bilinear")
    small = (_compressed(grey) + colour).clamp(0, 1)
    return functional.interpolate(small, faces.shape[-1], mode="bilinear")


def _compressed(grey: Tensor) -> Tensor:
    """Rounds the cosine transform of each block of 8×8 pixels, more coarsely for finer detail."""
    order = torch.arange(8.0, device=grey.device)
    cosines = functional.normalize(torch.cos(math.pi / 8 * order[:, None] * (order + 0.5)))
    blocks = grey[:, 0].unfold(1, 8, 8).unfold(2, 8, 8)
    step = (_between(grey, 0.15, 1) ** 2)[..., None] * (10 + 7 * (order + order[:, None])) / 255
    blocks = cosines.T @ ((cosines @ blocks @ cosines.T / step).round() * step) @ cosines
    return blocks.transpose(2, 3).reshape(grey.shape)


def _coarse(faces: Tensor) -> Tensor:
    small = functional.adaptive_avg_pool2d(faces, 7) + 0.02
    return functional.interpolate(small, faces.shape[-1], mode="bilinear")


def _places(faces: Tensor) -> tuple[Tensor, Tensor]:
    """Each pixel's x and y, from -1 to 1."""
    steps = (torch.arange(side := faces.shape[-1], device=faces.device) + 0.5) * 2 / side - 1
    return steps.expand(side, side), steps[:, None].expand(side, side)


def _moved(faces: Tensor, shifts: Tensor) -> Tensor:
    grid = (torch.stack(_places(faces)) + shifts).permute(0, 2, 3, 1)
    return functional.grid_sample(faces, grid, "bicubic", "border", align_corners=False)


def _field(faces: Tensor, channels: int, cells: int) -> Tensor:
    """Smooth noise over each face."""
    coarse = torch.randn(len(faces), channels, cells, cells, device=faces.device)
    return functional.interpolate(coarse, faces.shape[-1], mode="bicubic")


def _normal(faces: Tensor, channels: int) -> Tensor:
    return torch.randn(len(faces), channels, 1, 1, device=faces.device)


def _between(faces: Tensor, low: float, high: float) -> Tensor:
    return torch.empty(len(faces), 1, 1, 1, device=faces.device).uniform_(low, high)


def _chance(faces: Tensor, share: float) -> Tensor:
    return _between(faces, 0, 1) < share
