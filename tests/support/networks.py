"""Small face networks, for tests of the CNN back end and of importing."""

import numpy as np

from doortally.lab.networks.graph import Graph
from doortally.lab.networks.tflite import write_floats

OPTIONS = {"align": "arcface", "channels": "rgb", "mean": 127.5, "std": 127.5}
MANIFEST = """\
name: mine
features:
  - kind: litert
    file: model.tflite
    options: {align: arcface, channels: rgb, mean: 127.5, std: 127.5}
"""


def write(graph):
    return write_floats(graph, [graph.operations[-1].output])


def dense(graph, x, weights, bias):
    """A fully connected layer. `weights` is (outputs, all of x's values in order)."""
    return graph.conv(graph.flat(x), weights[:, None, None], bias)


def tiny_graph(shape=(32, 32, 3), dimensions=32, seed=0):
    """A random projection of the pixels, which tells people apart about as well as Eigenfaces."""
    graph, size = Graph(*shape), int(np.prod(shape))
    weights = np.random.default_rng(seed).normal(0, size**-0.5, (dimensions, size))
    dense(graph, graph.input, weights, np.zeros(dimensions))
    return graph


def tiny_model(*arguments, **keywords):
    return write(tiny_graph(*arguments, **keywords))
