"""How wrong the network's cells are about the people in a batch of scenes."""

import torch
from torch.nn import functional

from doortally.lab.training.people.photos import DOUBTFUL, PERSON
from doortally_kernels.people import CELL

_CELLS_A_BODY, _CELLS_A_HEAD = 7, 4
_SMALLEST_HEAD = 7  # pixels


def detection_loss(out: torch.Tensor, people: torch.Tensor) -> torch.Tensor:
    """`out` holds each scene's cells, and `people` its table of labels."""
    rows, columns = torch.meshgrid(torch.arange(out.shape[1]), torch.arange(out.shape[2]), indexing="ij")
    centres = (torch.stack([columns, rows], -1).flatten(0, 1) + 0.5) * CELL
    out = out.flatten(1, 2)
    reach = out[..., :4].clamp(max=5).exp() * CELL
    bodies = torch.cat([centres - reach[..., :2], centres + reach[..., 2:]], -1)
    heads = _squares(centres + CELL * out[..., 9:11], CELL * out[..., 11:12].clamp(max=4).exp())

    on_bodies = _Lesson(centres, bodies, out[..., 4], people[..., :5], _CELLS_A_BODY)
    on_heads = _Lesson(centres, heads, out[..., 12], _head_labels(people), _CELLS_A_HEAD)
    # A body's cells also guess where its head is, and a head's cells its body, so that the two can be paired.
    guessed_heads = _guess_loss(
        out[on_bodies.cells][:, 5:9], bodies[on_bodies.cells].detach(), people[on_bodies.owners][:, 5:]
    )
    guessed_bodies = _box_loss(bodies[on_heads.cells], people[on_heads.owners])
    return on_bodies.loss(0.7 * guessed_heads) + 0.7 * on_heads.loss(guessed_bodies)


class _Lesson:
    """Teaches each box to the few cells that already describe it best, whose scores learn how well they fit.

    This is task-aligned assignment (Feng and others, 2021). Cells on doubtful boxes learn nothing.
    """

    @torch.no_grad()  # type: ignore[untyped-decorator]
    def __init__(
        self,
        centres: torch.Tensor,
        boxes: torch.Tensor,
        logits: torch.Tensor,
        labels: torch.Tensor,
        cells: int,
    ) -> None:
        self._boxes, self._logits, self._labels = boxes, logits, labels
        scene, row = labels[..., 4].nonzero().T
        corners, doubtful = labels[scene, row, :4], labels[scene, row, 4] == DOUBTFUL
        middle, half = (corners[:, :2] + corners[:, 2:]) / 2, (corners[:, 2:] - corners[:, :2]) / 2
        across, down = (
            (centres[:, n] - middle[:, n, None]).abs() / half[:, n, None].clamp(min=0.75 * CELL)
            for n in (0, 1)
        )
        inside = across.maximum(down) <= 1
        doubts = torch.zeros_like(logits).index_add(0, scene[doubtful], inside[doubtful].float())
        fits = _overlap(boxes[scene], corners[:, None])[0] * (inside & ~doubtful[:, None])
        merit = fits**4 * logits.sigmoid().sqrt()[scene] * torch.exp(-(across**2 + down**2).clamp(max=2))
        merit *= merit >= merit.topk(cells).values[:, -1:]
        # A cell that two boxes want goes to the one that it fits better.
        claims = fits * (merit > 0)
        best = torch.zeros_like(logits).scatter_reduce(0, scene[:, None].expand_as(claims), claims, "amax")
        merit *= claims >= best[scene]
        quality = (merit / (merit.amax(1, keepdim=True) + 1e-12)).sqrt() * claims.amax(1, keepdim=True)
        box, cell = merit.nonzero().T
        self.cells, self.owners = (scene[box], cell), (scene[box], row[box])
        self._wanted = torch.zeros_like(logits).index_put(self.cells, quality[box, cell])
        self._taught = ((self._wanted > 0) | (doubts == 0)).float()

    def loss(self, extra: torch.Tensor) -> torch.Tensor:
        """`extra` is a further loss for each of `cells`."""
        scores = functional.binary_cross_entropy_with_logits(
            self._logits, self._wanted, self._taught, reduction="sum"
        )
        shapes = 2.5 * _box_loss(self._boxes[self.cells], self._labels[self.owners]) + extra
        return (scores + shapes @ self._wanted[self.cells]) / self._wanted.sum().clamp(min=1)


def _head_labels(people: torch.Tensor) -> torch.Tensor:
    """Corners and kinds. Where nobody marked the head, the whole body is doubtful."""
    kind, side, in_view = people[..., 4:5], people[..., 7:8], people[..., 8:9]
    clear = (kind == PERSON) & (in_view > 0) & (side >= _SMALLEST_HEAD)
    corners = torch.where(side > 0, _squares(people[..., 5:7], side), people[..., :4])
    return torch.cat([corners, torch.where(clear, PERSON, DOUBTFUL * kind.abs())], -1)


def _squares(centres: torch.Tensor, sides: torch.Tensor) -> torch.Tensor:
    return torch.cat([centres - sides / 2, centres + sides / 2], -1)


def _box_loss(boxes: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    fit, slack = _overlap(boxes, labels[:, :4])
    return 1 - fit + slack


def _guess_loss(out: torch.Tensor, bodies: torch.Tensor, heads: torch.Tensor) -> torch.Tensor:
    side, in_view = heads[:, 2].clamp(min=1), heads[:, 3]
    centres = (bodies[:, :2] + bodies[:, 2:] + out[:, :2] * (bodies[:, 2:] - bodies[:, :2])) / 2
    off = torch.log1p((centres - heads[:, :2]).abs().sum(1) / side) * (0.3 + 0.7 * in_view)
    size = (out[:, 2] - torch.log(side / CELL)).abs()
    seen = functional.binary_cross_entropy_with_logits(out[:, 3], in_view, reduction="none")
    return (off + 0.5 * size + 0.3 * seen) * (heads[:, 2] > 0)


def _overlap(a: torch.Tensor, b: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Intersection over union, and the share of the box around both that neither covers."""
    (al, at, ar, ab), (bl, bt, br, bb) = a.unbind(-1), b.unbind(-1)
    shared = (ar.minimum(br) - al.maximum(bl)).relu() * (ab.minimum(bb) - at.maximum(bt)).relu()
    union = (ar - al) * (ab - at) + (br - bl) * (bb - bt) - shared
    around = (ar.maximum(br) - al.minimum(bl)) * (ab.maximum(bb) - at.minimum(bt))
    return shared / union, 1 - union / around
