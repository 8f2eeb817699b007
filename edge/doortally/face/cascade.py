"""OpenCV's Haar cascade files, read into the tables that the scan kernel takes."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np

from doortally.errors import DoortallyError, UsageError
from doortally.system.arrays import Floats, Ints
from doortally_kernels.haar import LARGEST_RECTANGLE

# x, y, width, height, weight
Rectangle = tuple[int, int, int, int, int]
Tables = tuple[Ints, Ints, Floats, Floats, Floats]

# OpenCV lowers every stage's threshold by this much.
_SLACK = 1e-5
# Keeps a window's sum of squares within 32 bits, and one row of a rectangle within 16.
_LARGEST_WINDOW = 128


@dataclass(frozen=True, eq=False)
class Cascade:
    """A cascade of boosted Haar features. `doortally_kernels.haar` describes the tables."""

    window: tuple[int, int]
    rectangles: Ints
    pairs: Floats
    nodes: Floats
    stages: Floats
    _tables: dict[tuple[int, int], Tables] = field(default_factory=dict)

    def tables(self, stride: int, step: int) -> Tables:
        """The tables for an integral image with rows of `stride`, scanned every `step` pixels."""
        if (stride, step) not in self._tables:
            x, y, width, height, weights = self.rectangles.T
            xs = np.stack([x, x + width, x, x + width], axis=1)
            ys = np.stack([y, y, y + height, y + height], axis=1)
            corners = (ys * stride + xs % step * (stride // 2) + xs // step).astype(np.uint32)
            self._tables[stride, step] = (
                corners,
                weights.astype(np.int16),
                self.pairs,
                self.nodes,
                self.stages,
            )
        return self._tables[stride, step]


def stock_cascade(name: str = "frontalface_alt") -> Path:
    """The path of a cascade that comes with OpenCV."""
    folder = Path(cv2.__file__).parent / "data"
    if not any(folder.glob("haarcascade_*.xml")):
        # All of OpenCV's wheels unpack into one folder, so another may have replaced ours.
        raise DoortallyError(
            f"OpenCV {cv2.__version__} comes with no face cascades; uninstall every opencv package, "
            "then run `pip install 'opencv-python-headless<5'`"
        )
    return folder / f"haarcascade_{name}.xml"


@lru_cache(maxsize=8)
def load_cascade(path: Path) -> Cascade:
    try:
        return _read(ElementTree.parse(path).getroot())
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}; give the path of an OpenCV Haar cascade file") from None
    except (ElementTree.ParseError, ValueError, IndexError) as error:
        raise UsageError(f"{path}: {error}; use a cascade such as {stock_cascade().name}") from None


def _numbers(element: ElementTree.Element, tag: str) -> list[float]:
    if not (text := element.findtext(tag)):
        raise ValueError(f"not a Haar cascade: it has no <{tag}>")
    return [float(word) for word in text.split()]


def _feature(element: ElementTree.Element, window: tuple[int, int]) -> list[Rectangle]:
    if int(element.findtext("tilted", "0")):
        raise ValueError("tilted features are not supported")
    rectangles = []
    for rectangle in element.iterfind("rects/_"):
        x, y, width, height, weight = map(float, (rectangle.text or "").split())
        inside = 0 <= x < x + width <= window[0] and 0 <= y < y + height <= window[1]
        if not (inside and weight.is_integer()):
            raise ValueError("a feature leaves the window or has a fractional weight")
        rectangles.append((int(x), int(y), int(width), int(height), int(weight)))
    return rectangles


def _is_pair(feature: list[Rectangle]) -> bool:
    """Whether a feature is a part against the whole around it, with a value that always fits in 16 bits."""
    if len(feature) != 2 or feature[0][4] != -1:
        return False
    (x, y, width, height, _), (part_x, part_y, part_width, part_height, weight) = feature
    within = x <= part_x <= x + width - part_width and y <= part_y <= y + height - part_height
    part = part_width * part_height
    return within and 255 * max(abs(weight - 1) * part, width * height - part) < 2**15 and weight > 0


def _strips(feature: list[Rectangle]) -> Iterator[Rectangle]:
    """The same feature in rectangles whose sums fit in 16 bits."""
    for x, y, width, height, weight in feature:
        rows = LARGEST_RECTANGLE // width
        for top in range(0, height, rows):
            yield x, y + top, width, min(rows, height - top), weight


def _read(root: ElementTree.Element) -> Cascade:
    if root.findtext("cascade/featureType", "").strip() != "HAAR":
        raise ValueError("not a Haar cascade in the format of OpenCV 3 and 4")
    window = int(_numbers(root, "cascade/width")[0]), int(_numbers(root, "cascade/height")[0])
    if not 3 <= min(window) <= max(window) <= _LARGEST_WINDOW:
        raise ValueError(f"its window must be 3 to {_LARGEST_WINDOW} pixels on each side")
    features = [_feature(element, window) for element in root.iterfind("cascade/features/_")]

    paired: list[Rectangle] = []
    others: list[Rectangle] = []
    pairs: list[tuple[float, float]] = []
    nodes: list[tuple[float, ...]] = []
    stages = []
    for stage in root.iterfind("cascade/stages/_"):
        first_pair, first_node = len(pairs), len(nodes)
        needed = _numbers(stage, "stageThreshold")[0] - _SLACK
        for tree in stage.iterfind("weakClassifiers/_"):
            splits, leaves = _numbers(tree, "internalNodes"), _numbers(tree, "leafValues")
            for n in range(len(splits) // 4):
                *children, index, threshold = splits[4 * n : 4 * n + 4]
                if any(child > 0 and child != n + 1 for child in children):
                    raise ValueError("trees that branch on both sides are not supported")
                feature = features[int(index)]
                left, right = (0 if child > 0 else leaves[-int(child)] for child in children)
                if len(splits) == 4 and _is_pair(feature):
                    paired += feature
                    pairs.append((threshold, left - right))
                    needed -= right
                else:
                    start = len(others)
                    others += _strips(feature)
                    goes_on = [child > 0 for child in children]
                    nodes.append((threshold, left, right, *goes_on, not any(goes_on), start, len(others)))
        stages.append((first_pair, len(pairs), first_node, len(nodes), needed))
    if not stages:
        raise ValueError("it has no stages")

    node_table = np.array(nodes, np.float32).reshape(-1, 8)
    node_table[:, 6:] += len(paired)
    return Cascade(
        window,
        np.array(paired + others, np.int64).reshape(-1, 5),
        np.array(pairs, np.float32).reshape(-1, 2),
        node_table,
        np.array(stages, np.float32),
    )
