"""Small face networks and pictures, for tests of the CNN back end and of importing."""

import importlib.util
from pathlib import Path

import numpy as np

from doortally.lab.networks.dlib_resnet import FILE
from doortally.lab.networks.graph import Graph
from doortally.lab.networks.tflite import write
from support.needs import missing

OPTIONS = {"align": "arcface", "channels": "rgb", "mean": 127.5, "std": 127.5}
MANIFEST = """\
name: mine
features:
  - kind: litert
    file: model.tflite
    options: {align: arcface, channels: rgb, mean: 127.5, std: 127.5}
"""


def tiny_graph(shape=(32, 32, 3), dimensions=32, seed=0):
    """A random projection of the pixels, which tells people apart about as well as Eigenfaces."""
    graph, size = Graph(*shape), int(np.prod(shape))
    weights = np.random.default_rng(seed).normal(0, size**-0.5, (dimensions, size))
    graph.dense(graph.input, weights, np.zeros(dimensions))
    return graph


def tiny_model(*arguments, **keywords):
    return write(tiny_graph(*arguments, **keywords), "test")


def dlib_file():
    # Importing the package would need pkg_resources.
    spec = importlib.util.find_spec("face_recognition_models") or missing(
        "face-recognition-models is not installed"
    )
    return Path(spec.origin).parent / "models" / FILE


def drawn_chip(seed):
    """A 150x150 RGB face of soft blobs. It uses no library whose next version could draw another."""
    a, b, c = (np.sin(seed * k + k) for k in (1.7, 2.9, 4.3))
    y, x = np.mgrid[:150, :150] - np.array([0, 74.5])[:, None, None]

    def blob(cx, cy, width, height):
        return np.exp(-((((np.abs(x) - cx) / width) ** 2 + ((y - cy) / height) ** 2) ** 1.5))[..., None]

    skin = blob(0, 75, 66 + 5 * a, 90)
    picture = 60 * (1 - skin) + skin * np.array([200, 155, 130]) * (0.85 + 0.2 * b)
    for *shape, shade in (
        (27, 45, 16, 9, 0.3), (27, 45, 5, 4 + c, 0.8), (30, 29 + 2 * a, 18, 3.5, 0.55 + 0.2 * c),
        (9 + b, 83, 6, 3, 0.55), (14, 70, 5, 16, 0.15), (0, 105, 23 + 3 * c, 4 + a, 0.5),
    ):  # fmt: skip
        picture *= 1 - shade * blob(*shape)
    return picture.astype(np.uint8)
