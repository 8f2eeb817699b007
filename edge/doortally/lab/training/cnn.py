"""Transfer learning from start to end: Espressif's network and faces in, a pack's feature out."""

import importlib.util
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from doortally.errors import UsageError
from doortally.face.cnn import ALIGNMENTS, Aligner
from doortally.face.features import Face
from doortally.face.manifest import Feature
from doortally.lab.networks.espdl import SIDE
from doortally.lab.networks.graph import Graph
from doortally.lab.networks.tflite import calibrate, write_quantised
from doortally.system.arrays import Image
from doortally.system.progress import progress

STEPS = 500
_OPTIONS = {"align": "arcface", "channels": "rgb", "standardise": True, "mirror": "lone", "shots": 3}


def require_torch() -> None:
    if not importlib.util.find_spec("torch"):
        raise UsageError("training a network needs PyTorch: install doortally with the `train` extra")


def transfer(graph: Graph, faces: Sequence[Face], folder: Path, steps: int) -> Feature:
    """Fine-tunes the network on these faces, and writes it into `folder`."""
    from doortally.lab.training.distillation import examples, fit

    views = aligned(faces)
    fit(graph, views, (step / steps for step in progress(range(steps), "Training")))
    scales = calibrate(graph, examples(views, 256), clipped=0.5)
    (folder / "model.tflite").write_bytes(write_quantised(graph, scales, "doortally face embedding"))
    return Feature("litert", "model.tflite", options=_OPTIONS)


def aligned(faces: Sequence[Face]) -> Image:
    """In RGB, and in order of yaw."""
    align = Aligner(ALIGNMENTS["arcface"], SIDE, SIDE)
    ordered = sorted(faces, key=lambda face: face.landmarks.yaw)
    return np.array([align(np.asarray(face.colour), face.landmarks.points)[..., ::-1] for face in ordered])
