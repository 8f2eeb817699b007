"""Transfer learning from start to end: an ImageNet network and faces in, a pack's feature out."""

import importlib.util
from collections.abc import Sequence
from pathlib import Path

from doortally.errors import UsageError
from doortally.face.features import Face
from doortally.face.manifest import Feature, sha256
from doortally.lab.networks.fetch import from_hub
from doortally.lab.training.teacher import Teacher
from doortally.system.arrays import Ints
from doortally.system.progress import progress

STEPS = 3000
_WEIGHTS = "model.safetensors"
_SHOWINGS = 2.25  # how often each view is shown, in another light each time
_VIEWS_BYTES = 4 << 30


def require_torch() -> None:
    if not all(map(importlib.util.find_spec, ("torch", "safetensors"))):
        raise UsageError("training a network needs PyTorch: install doortally with the `train` extra")


class Transfer:
    """Checks its arguments at once, so that a misspelt one does not wait for the photos."""

    def __init__(self, backbone: str, teacher: Teacher | None = None) -> None:
        """`backbone` is a timm model on the hub, or its folder or weights."""
        require_torch()
        from doortally.lab.training.backbones import load_backbone

        self._backbone, self._side = load_backbone(_weights(backbone))
        self._teacher = teacher

    def train(self, faces: Sequence[Face], people: Ints, folder: Path, steps: int = STEPS) -> Feature:
        """Writes the network into `folder`. `people` has a number for each face."""
        import torch

        from doortally.lab.training import embedding
        from doortally.lab.training.embedding_samples import lessons

        torch.manual_seed(0)
        count = max(
            min(round(steps * embedding.BATCH / _SHOWINGS), _VIEWS_BYTES // (5 * self._side**2)), len(faces)
        )
        views = lessons(faces, self._teacher, self._side, count, progress(range(count), "Making views"))
        dimensions = self._teacher.network.dimensions if self._teacher else embedding.DIMENSIONS
        embedder = embedding.Embedder(self._backbone, self._side, dimensions)
        embedding.fit(embedder, views, people, (step / steps for step in progress(range(steps), "Training")))
        path = folder / "model.tflite"
        path.write_bytes(embedding.export(embedder, views))
        unit = self._teacher.unit if self._teacher else True
        return Feature("litert", path.name, sha256=sha256(path), unit=unit, options=embedding.OPTIONS)


def _weights(backbone: str) -> Path:
    path = Path(backbone)
    if path.exists():
        return path / _WEIGHTS if path.is_dir() else path
    if weights := from_hub(backbone, _WEIGHTS):
        return weights
    raise UsageError(f"{backbone} has no {_WEIGHTS}: use timm/resnet18.a1_in1k")
