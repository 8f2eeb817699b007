"""The CNN back end: each way that a network may want its input, and each way that one may be wrong."""

from types import SimpleNamespace

import numpy as np
import pytest

from doortally.errors import UsageError
from doortally.face import cnn
from doortally.face.features import Face
from doortally.face.landmarks import NAMES
from doortally.lab.networks.graph import Graph
from doortally.lab.networks.tflite import _File
from support.networks import OPTIONS, dense, tiny_graph, tiny_model, write

VIEW = np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8)


@pytest.fixture
def load(tmp_path):
    def load(content, **changes):
        (tmp_path / "model.tflite").write_bytes(content)
        options = {key: value for key, value in (OPTIONS | changes).items() if value is not None}
        return cnn.load(tmp_path / "model.tflite", options)

    return load


def identity(shape):
    graph = Graph(*shape)
    dense(graph, graph.input, np.eye(np.prod(shape)), np.zeros(np.prod(shape)))
    return write(graph)


def test_channels_levels_and_layout_are_as_the_manifest_says(load):
    view = VIEW[:16, :16]
    rgb = load(identity((16, 16, 3)), mean=[1, 2, 3], std=[2, 4, 8]).describe(view)
    np.testing.assert_allclose(rgb, ((view[..., ::-1] - np.array([1, 2, 3])) / (2, 4, 8)).ravel(), atol=1e-4)
    planar = load(identity((3, 16, 16)), channels="bgr", mean=0, std=1).describe(view)
    np.testing.assert_array_equal(planar, view.transpose(2, 0, 1).ravel())
    gray = load(identity((16, 16, 1)), channels="gray", mean=None, std=None, standardise=True)
    assert not gray.needs_colour
    levels = gray.describe(view[..., 0])
    assert (levels.mean(), levels.std()) == pytest.approx((0, 1), abs=0.04)


def test_options_may_be_text_as_a_manifest_gives_them(load):
    typed = load(
        tiny_model(), align="ArcFace", channels="RGB", mean=["127.5"] * 3, std="1.275e2", mirror="Yes"
    )
    np.testing.assert_array_equal(typed.describe(VIEW), load(tiny_model()).describe(VIEW))


def test_a_network_with_integer_ends_agrees_with_its_floats(load):
    graph, file = tiny_graph(), _File()
    source = file.tensor(graph.input, 1 / 127.5, 0)
    numbers = {graph.input: file.convert("DEQUANTIZE", source, file.tensor(graph.input))}
    for operation in graph.operations:
        file.operation(operation, numbers)
    last = graph.operations[-1].output
    content = file.finish(
        source, [file.convert("QUANTIZE", numbers[last], file.tensor(last, 0.02, 9))], "test"
    )
    np.testing.assert_allclose(load(content).describe(VIEW), load(tiny_model()).describe(VIEW), atol=0.03)


@pytest.mark.parametrize("shape", [(32, 32, 1), (40, 24, 1), (24, 40, 1)])
def test_named_landmarks_land_where_the_manifest_puts_them(load, shape):
    height, width, _ = shape
    network = load(tiny_model(shape), channels="gray", align={"left_eye": [0.35, 0.4], "chin": [0.5, 0.8]})
    points = np.zeros((len(NAMES), 2), np.float32)
    points[NAMES.index("left_eye")], points[NAMES.index("chin")] = (40, 50), (55, 60)
    y, x = np.mgrid[:100, :100]
    view = network.align(np.exp(-((x - 40) ** 2 + (y - 50) ** 2) / 6).astype(np.float32), points)
    assert view.shape == (height, width)
    centre = (np.indices(view.shape) * view).sum((1, 2)) / view.sum() + 0.5
    assert centre == pytest.approx((0.4 * height, width / 2 - 0.15 * height), abs=0.1)


def test_faces_pool_by_weight_and_grey_ones_serve_a_colour_network(load):
    network = load(tiny_model())
    landmarks = SimpleNamespace(points=np.random.default_rng(0).uniform(4, 28, (len(NAMES), 2)))
    colour, gray = Face(VIEW[..., 1], VIEW, landmarks), Face(VIEW[..., 1].copy(), None, landmarks)
    a, b = (network.embed([face], np.ones(1)) for face in (colour, gray))
    np.testing.assert_allclose(
        network.embed([colour, gray], np.array([0.75, 0.25])), 0.75 * a + 0.25 * b, atol=1e-5
    )
    np.testing.assert_allclose(
        network.embed([Face(gray.gray, np.dstack([gray.gray] * 3), landmarks)], [1]), b
    )


def test_a_lone_shot_can_be_mirrored_while_several_are_not(load):
    always, never, lone = (load(tiny_model(), mirror=choice) for choice in ("true", "false", "lone"))
    landmarks = SimpleNamespace(points=np.random.default_rng(0).uniform(4, 28, (len(NAMES), 2)))
    face = Face(VIEW[..., 1], VIEW, landmarks)
    assert not np.allclose(always.embed([face], [1]), never.embed([face], [1]))
    np.testing.assert_array_equal(lone.embed([face], [1]), always.embed([face], [1]))
    np.testing.assert_array_equal(lone.embed([face] * 2, [0.5] * 2), never.embed([face] * 2, [0.5] * 2))


def with_weights(value):
    graph = Graph(16, 16, 3)
    dense(graph, graph.input, np.full((16, 768), value), np.zeros(16))
    return write(graph)


def feature_map():
    graph = Graph(32, 32, 3)
    graph.conv(graph.input, np.ones((3, 8, 8, 3)), np.zeros(3), stride=8)
    return write(graph)


def unknown_operation():
    graph, file = tiny_graph(), _File()
    source = file.tensor(graph.input)
    return file.finish(source, [file.convert("CUSTOM", source, file.tensor(graph.input))], "test")


@pytest.mark.parametrize(
    ("content", "changes", "words"),
    [
        (bytes, {}, "not a model that LiteRT can run"),
        (lambda: b"version https://git-lfs.github.com/spec/v1\n", {}, "Git LFS"),
        (lambda: tiny_model()[:5000], {}, "not a model that LiteRT can run"),
        (unknown_operation, {}, "not a model that LiteRT can run"),
        (lambda: tiny_model((32, 32, 1)), {}, r"shape \[1, 32, 32, 1\], but `channels: rgb`"),
        (lambda: tiny_model((8, 8, 3)), {}, "sides of 16 to 512"),
        (lambda: tiny_model(dimensions=2), {}, "not one vector"),
        (feature_map, {}, "not one vector"),
        (lambda: with_weights(np.nan), {}, "no numbers|same output"),
        (lambda: with_weights(0), {}, "same output for every picture"),
        (tiny_model, {"align": None}, "missing required field `align`"),
        (tiny_model, {"chanels": "rgb"}, "chanels"),
        (tiny_model, {"std": None}, "give `mean` and `std`"),
        (tiny_model, {"standardise": True}, "or else `standardise"),
        (tiny_model, {"std": 0}, "`std` must lie"),
        (tiny_model, {"shots": 0}, "`shots` must lie"),
        (tiny_model, {"mean": float("nan")}, "`mean` must lie"),
        (tiny_model, {"align": {"left_eye": [38, 52], "right_eye": [74, 52]}}, "in shares"),
        (tiny_model, {"channels": "gray", "mean": [1, 2, 3]}, "one for each channel"),
        (tiny_model, {"align": {"left_ear": [0, 0], "chin": [1, 1]}}, "left_ear"),
        (tiny_model, {"align": {"chin": [1, 1]}}, "two landmarks"),
    ],
)
def test_a_wrong_model_is_refused_at_load_in_one_line_that_names_it(load, capfd, content, changes, words):
    with pytest.raises(UsageError, match=words) as error:
        load(content(), **changes)
    assert "model.tflite" in str(error.value)
    assert "\n" not in str(error.value)
    assert capfd.readouterr().err == ""
