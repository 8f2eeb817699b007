"""How wrong the network's cells are about the people in a batch of scenes."""

import torch
from torch.nn import functional

from doortally.lab.training.layers import DEVICE
from doortally.lab.training.people.examples import BOX, FEET, HEAD, KIND, PERSON, SHOWS, SIDE
from doortally_kernels.people import CELL

_MOST_CELLS = 9  # that learn one person


def detection_loss(out: torch.Tensor, tables: torch.Tensor) -> torch.Tensor:
    """`out` holds each scene's cells, and `tables` its people."""
    rows, columns = torch.meshgrid(*(torch.arange(n, device=DEVICE) for n in out.shape[1:3]), indexing="ij")
    centres = (torch.stack([columns, rows], -1).flatten(0, 1) + 0.5) * CELL
    out = out.flatten(1, 2)
    scenes, numbers = tables[..., KIND].nonzero().T
    people = tables[scenes, numbers]
    shares, taught = _lessons(centres, out[..., 0].detach(), scenes, people)
    who, cell = shares.nonzero().T
    weights = shares[who, cell]
    wanted = torch.zeros_like(taught).index_put((scenes[who], cell), weights)
    scores = functional.binary_cross_entropy_with_logits(out[..., 0], wanted, taught, reduction="sum")
    shapes = _shape_loss(out[scenes[who], cell], centres[cell], people[who])
    # A large head has more cells than a small one, and should not count for more.
    evened = weights / shares.sum(1)[who]
    return 1.5 * scores / weights.sum().clamp(min=1) + shapes @ evened / evened.sum().clamp(min=1)


@torch.no_grad()  # type: ignore[untyped-decorator]
def _lessons(
    centres: torch.Tensor, logits: torch.Tensor, scenes: torch.Tensor, people: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """The score that each cell should give to each person, and which cells of each scene learn a score.

    A person belongs to the cells on their head. Where that is unknown or hidden, they belong to the cells
    that already see them best.
    """
    middles, halves = (people[:, :2] + people[:, 2:4]) / 2, (people[:, 2:4] - people[:, :2]) / 2
    inside = ((centres - middles[:, None]).abs() <= halves[:, None].clamp(min=0.6 * CELL)).all(2)
    is_known = people[:, SHOWS, None] == 1
    by_head = (people[:, SHOWS, None] != 0) & (people[:, SIDE, None] > 0)
    reach = (people[:, SIDE, None] * torch.where(is_known, 0.3, 0.7)).clamp(min=0.6 * CELL)
    anchors, reach = torch.where(by_head, people[:, HEAD], middles), torch.where(by_head, reach, halves + 1)
    merit = torch.exp(-0.5 * ((centres - anchors[:, None]) / reach[:, None]).square().sum(2))
    merit *= torch.where(is_known, 1, inside * logits.sigmoid()[scenes].pow(0.6)) * (
        people[:, KIND, None] > 0
    )
    merit /= merit.amax(1, keepdim=True) + 1e-9
    merit *= (merit >= merit.topk(_MOST_CELLS).values[:, -1:]) & (merit > 0.35)
    # A cell that two people want goes to the one who wants it more.
    best = torch.zeros_like(logits).scatter_reduce(0, scenes[:, None].expand_as(merit), merit, "amax")
    doubts = torch.zeros_like(logits).index_add(0, scenes, (inside & (people[:, KIND, None] < 0)).float())
    return (1.4 * merit - 0.2).clamp(0, 1) * (merit >= best[scenes]), ((best > 0) | (doubts == 0)).float()


def _shape_loss(out: torch.Tensor, centres: torch.Tensor, people: torch.Tensor) -> torch.Tensor:
    """For each cell, the error in all that is labelled of its person."""
    known, people = ~people.isnan(), people.nan_to_num(1)
    reach = CELL * out[:, 1:5].clamp(max=5).exp()
    box = _box_loss(torch.cat([centres - reach[:, :2], centres + reach[:, 2:]], 1), people[:, BOX])
    head, feet = (CELL * out[:, n : n + 2].clamp(-5, 5).sinh() for n in (5, 9))
    side, shows = people[:, SIDE].clamp(min=4), people[:, SHOWS]
    misplaced = torch.log1p((centres + head - people[:, HEAD]).abs().sum(1) / side)
    missized = (out[:, 7] - torch.log(side / CELL)).abs()
    hidden = functional.binary_cross_entropy_with_logits(out[:, 8], shows, reduction="none")
    # The likelihood of a Laplace distribution, which teaches the network how far to trust itself.
    doubt = out[:, 11].clamp(-2, 4)
    astray = (centres + feet - people[:, FEET]).abs().mean(1) / (CELL * doubt.exp()) + doubt
    return (
        2 * box * (people[:, KIND] == PERSON)
        + (1.2 * misplaced + 0.7 * missized)
        * known[:, SIDE]
        * torch.where(known[:, SHOWS], 0.3 + 0.7 * shows, 0.15)
        + 0.3 * hidden * known[:, SHOWS]
        + 0.35 * astray * known[:, FEET.start]
    )


def _box_loss(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """One less the generalised intersection over union."""
    shared = (a[:, 2:].minimum(b[:, 2:]) - a[:, :2].maximum(b[:, :2])).relu().prod(1)
    union = (a[:, 2:] - a[:, :2]).prod(1) + (b[:, 2:] - b[:, :2]).prod(1) - shared
    around = (a[:, 2:].maximum(b[:, 2:]) - a[:, :2].minimum(b[:, :2])).prod(1)
    return 2 - shared / union - union / around
