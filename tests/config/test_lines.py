"""The keys of a camera that counts both ways, as people type them."""

from pathlib import Path

import pytest

from doortally.config.services import CameraConfig
from doortally.config.yamlfile import parse_yaml
from doortally.config.yamlwriter import to_yaml
from doortally.errors import UsageError

LINE = "floor_line: [[0.1, 0.8], [0.9, 0.8]]\n"


def camera(text):
    return parse_yaml(
        f"door: a\ndirection: both\nsource: a.mp4\n{text}".encode(), CameraConfig, Path("a.yaml")
    )


@pytest.mark.parametrize(
    "text",
    [
        LINE + "inside: [0.5, 0.95]",
        "floor_line: [0.1, 0.8, 0.9, 0.8]\ninside: 0.5,0.95",
        "floor_line: .1,.8,.9,.8\ninside: '0.5, 0.95'",
        "floor_line: (0.1, 0.8) (0.9, 0.8)\ninside:\n- 0.5\n- 0.95",
    ],
)
def test_each_way_to_write_a_floor_line(text):
    read = camera(text)
    assert (read.floor_line, read.inside) == (((0.1, 0.8), (0.9, 0.8)), (0.5, 0.95))
    assert parse_yaml(to_yaml(read), CameraConfig, Path("a.yaml")) == read


@pytest.mark.parametrize(
    ("text", "traits"),
    [
        ("", ("faces", "clothes")),
        ("match: [clothes, faces]", ("faces", "clothes")),
        ("match: Faces, clothes", ("faces", "clothes")),
        ("match: clothes", ("clothes",)),
        ("match: none", ()),
        ("match: [none]", ()),
    ],
)
def test_each_way_to_write_match(text, traits):
    assert camera(text).match == traits
    assert parse_yaml(to_yaml(camera(text)), CameraConfig, Path("a.yaml")).match == traits


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("inside: [0.5, 0.9]", "floor_line: is missing"),
        (LINE, "inside: is missing"),
        (LINE + "inside: [0.95, 0.8]", "inside: lies on the floor line"),
        ("floor_line: [[0.5, 0.5], [0.5, 0.5]]\ninside: [0, 0]", "floor_line: has next to no length"),
        ("floor_line: [[1.2, 0], [1.2, 1]]\ninside: [0, 0]", "floor_line: '1.2' is not a share"),
        ("floor_line: 0,1 0,8 0,9 0,8\ninside: [0, 0]", "is not 4 numbers"),
        ("floor_line: nan,0,1,1\ninside: [0, 1]", "is not a number"),
        ("line: [[0, 0.5], [1, 0.5]]", "line: counts one way only"),
        ("match: [none, faces]", "is not a choice"),
        ("match:", "match: has no value"),
    ],
)
def test_a_wrong_value_gets_one_clear_error(text, message):
    with pytest.raises(UsageError, match=message):
        camera(text)
