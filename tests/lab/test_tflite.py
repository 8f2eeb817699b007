"""The writer, against NumPy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from doortally.lab.networks.graph import Graph
from doortally.lab.networks.tflite import calibrate, write_quantised
from doortally.system.litert import Model
from support.networks import dense, write


def windows(x, size, stride, pad=0):
    padded = np.pad(x, ((pad, pad), (pad, pad), (0, 0)))
    return sliding_window_view(padded, (size, size), (0, 1))[::stride, ::stride]


def every_operation(seed):
    """A graph of random sizes that uses each operation, and the same function in NumPy."""
    rng = np.random.default_rng(seed)
    height, width, inner = rng.integers(14, 24), rng.integers(14, 24), rng.integers(3, 9)
    stride, pad = int(rng.integers(1, 3)), int(rng.integers(2))
    first, depthwise = rng.normal(0, 0.3, (inner, 3, 3, 2)), rng.normal(0, 0.3, (inner, 3, 3, 1))
    bias = rng.normal(0, 0.3, inner)
    slopes = rng.uniform(-1, 1.3, inner)
    graph = Graph(int(height), int(width), 2)
    x = graph.conv(graph.input, first, bias, stride=stride, pad=pad, activation="RELU")
    x = graph.add(x, graph.prelu(graph.conv(x, depthwise, bias, pad=1), slopes), "RELU")
    last = rng.normal(0, 0.3, (10, np.prod(x.shape)))
    dense(graph, x, last, np.ones(10))

    def function(x):
        x = np.maximum(np.einsum("yxcij,oijc->yxo", windows(x, 3, stride, pad), first) + bias, 0)
        y = np.einsum("yxcij,cij->yxc", windows(x, 3, 1, 1), depthwise[..., 0]) + bias
        return last @ np.maximum(x + np.where(y > 0, y, slopes * y), 0).ravel() + 1

    return graph, function, rng.normal(size=(40, height, width, 2)).astype(np.float32)


@pytest.mark.parametrize("seed", range(6))
def test_floats_compute_what_numpy_does(seed):
    graph, function, samples = every_operation(seed)
    model = Model(write(graph), "test")
    np.testing.assert_allclose(model.run(samples[:1]), function(samples[0]), atol=1e-4)


@pytest.mark.parametrize("seed", range(6))
def test_eight_bits_come_close(seed):
    graph, function, samples = every_operation(seed)
    model = Model(write_quantised(graph, calibrate(graph, samples[8:]), "test"), "test")
    got, wanted = np.array([(model.run(x[None]), function(x)) for x in samples[:8]]).swapaxes(0, 1)
    assert np.linalg.norm(got - wanted) < 0.04 * np.linalg.norm(wanted)


def test_a_dead_channel_and_a_dead_layer_survive_quantising():
    graph = Graph(4, 4, 2)
    filters = np.stack([np.zeros((1, 1, 2)), np.ones((1, 1, 2))])
    x = graph.conv(graph.input, filters, np.array([0.5, 0]))
    x = graph.add(x, graph.conv(x, 0 * filters, np.zeros(2)))
    dense(graph, x, np.tile(np.eye(2), 16) / 16, np.zeros(2))
    ones = np.ones((1, 4, 4, 2), np.float32)
    model = Model(write_quantised(graph, calibrate(graph, ones), "test"), "test")
    np.testing.assert_allclose(model.run(ones), (0.5, 2), atol=0.02)


@pytest.mark.parametrize("size", [(8, 12), (14, 6)])
def test_a_graph_that_unfolds_its_channels_runs_at_any_size(size):
    rng = np.random.default_rng(0)
    filters = rng.normal(size=(12, 1, 1, 2))
    graph = Graph(8, 12, 2)
    x = graph.unfold(graph.conv(graph.input, filters, np.zeros(12)))
    graph.conv(x, np.eye(3)[:, None, None], np.zeros(3))

    sample = rng.uniform(-1, 1, (*size, 2)).astype(np.float32)
    wanted = (sample @ filters[:, 0, 0].T).reshape(*size, 2, 2, 3).swapaxes(1, 2).ravel()
    scales = calibrate(graph, rng.uniform(-1, 1, (40, 8, 12, 2)))
    for content, error in ((write(graph), 1e-4), (write_quantised(graph, scales, ""), 0.05)):
        np.testing.assert_allclose(Model(content, "", (1, *size, 2)).run(sample[None]), wanted, atol=error)
