"""Training scenes: examples of every set, cut, mixed and spoilt as a camera at a door would give them."""

import math
import random
from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from doortally.counting.detect.people import patches
from doortally.lab.training.people import crowds
from doortally.lab.training.people.crowds import Crowds, spread
from doortally.lab.training.people.examples import (
    BOX,
    COLUMNS,
    DOUBTFUL,
    HEAD,
    KIND,
    PERSON,
    ROUGHLY_BOXED,
    SHOWS,
    SIDE,
    Example,
    moved,
    table,
)
from doortally.lab.training.people.figures import Wardrobe
from doortally.lab.training.people.filming import Filming
from doortally.lab.training.people.photos import portrait
from doortally.system.arrays import Floats, Image

WIDTH, HEIGHT = 192, 160
_SIZE = WIDTH, HEIGHT
_MOST_PEOPLE = 48
# Each set's share of the scenes, and how often it is turned on its side or its head.
SETS = {
    "invented": (33, 0.12),
    "platform": (16, 0.3),
    "marked": (10, 0.6),
    "tracked": (3, 0.6),
    "boxed": (9, 0.15),
    "web": (14, 0.1),
    "indoor": (6, 0.1),
    "wheelchairs": (3.5, 0.05),
    "bus": (1, 0.4),
    "portraits": (3.5, 0),
}
# Drawing is slow, so each invented crowd is kept for a while and seen about twice.
_CROWDS_KEPT = 3000


class SceneMaker:
    def __init__(self, sets: Mapping[str, Sequence[Example]], wardrobe: Wardrobe) -> None:
        self._invented: list[Example] = []
        self._sets = {**sets, "invented": self._invented}
        self._rng = random.Random(0)  # much quicker than NumPy's for one number at a time
        self._filming = Filming(self._rng, _SIZE)
        self.crowds = Crowds(wardrobe, len(wardrobe.textures) // 2, self._backdrop, self._rng)

    def batch(self, count: int, seed: int) -> tuple[Floats, Floats]:
        """The network's inputs, and for each a table of people whose spare rows are zeros."""
        self._rng.seed(seed)
        inputs, labels = [], np.zeros((count, _MOST_PEOPLE, COLUMNS), np.float32)
        for rows in labels:
            layers, people = self.scene()
            inputs.append(patches(*layers))
            rows[: len(people)] = people
        return np.array(inputs), labels

    def scene(self) -> tuple[list[Image], Floats]:
        rng = self._rng
        (name,) = rng.choices(list(SETS), [share for share, _ in SETS.values()])
        if name == "invented" and (len(self._invented) < 2 or rng.random() < 0.5):
            self._invented.append(self.crowds.example())
            del self._invented[:-_CROWDS_KEPT]
        layers, people = self._cut(name)
        if rng.random() < 0.15:
            people = _pressed_in(layers, people, *self._cut(rng.choice(("boxed", "marked"))))
        if rng.random() < 0.12:
            self._filming.vessels(layers, people)
        while rng.random() < 0.33:
            people = self._intruded(layers, people)
        chance = rng.random()
        if chance < 0.1:  # the light has changed, or the bus has moved on
            layers[2] = cv2.addWeighted(layers[2], 10 * chance, self._backdrop(_SIZE), 1 - 10 * chance, 0)
        elif chance < 0.17:  # everyone has been there for a long time
            layers[2] = cv2.addWeighted(layers[0], 0.5, layers[1], 0.5, 0)
        if rng.random() < 0.06:
            layers[1] = layers[0].copy()
        return self._filming.spoilt(layers), people[:_MOST_PEOPLE]

    def _cut(self, name: str) -> tuple[list[Image], Floats]:
        """A part of one of the set's examples, in which somebody comes at some size to some place."""
        rng = self._rng
        example = rng.choice(self._sets[name])
        rows, columns = example.layers.shape[:2]
        fill = max(WIDTH / columns, HEIGHT / rows)
        zoom, middle = fill * spread(rng, 0.95, 1.3), np.array([columns / 2, rows / 2])
        sure = example.people[example.people[:, KIND] > 0]
        if name == "portraits":
            zoom = spread(rng, 0.1, 0.7)
            middle = (
                middle - np.array([rng.uniform(-0.5, 0.5) * WIDTH, rng.uniform(-0.3, 0.5) * HEIGHT]) / zoom
            )
        elif name != "invented":
            zoom, wanted = fill * spread(rng, 0.8, 2.2), middle
            if len(sure):
                one = rng.choices(sure, np.nan_to_num(sure[:, SIDE], nan=20).tolist())[0]
                side = one[SIDE] if one[SIDE] > 0 else (one[2:4] - one[:2]).mean() / 3
                zoom = min(max(spread(rng, 5, 55) / side, fill * rng.uniform(0.8, 1.1)), max(1.8, fill))
                wanted = (one[:2] + one[2:4]) / 2
            spare = np.maximum(middle - np.array(_SIZE) / 2 / zoom, 0)
            wanted = wanted + [rng.uniform(-0.45, 0.45) * pixels / zoom for pixels in _SIZE]
            middle = np.clip(wanted, middle - spare, middle + spare)
        turn = rng.gauss(0, 0.1)
        if rng.random() < SETS[name][1]:
            turn = 2 * turn + rng.randrange(4) * math.pi / 2
        # Recorders squeeze pictures, and the square photos were squeezed from wide ones.
        stretch = spread(rng, 0.8, 1.5 if rows == columns and name == "web" else 1.25)
        cos, sin = zoom * math.cos(turn), zoom * math.sin(turn)
        linear = np.array([[cos, sin], [-sin, cos]]) * (stretch**0.5 * rng.choice((-1, 1)), stretch**-0.5)
        move = np.column_stack([linear, np.array(_SIZE) / 2 - linear @ middle])
        people = moved(example.people, move)
        people[:, BOX] = people[:, BOX].clip(
            *moved(table([0, 0, columns, rows]), move)[0, BOX].reshape(2, 2)[:, [0, 1, 0, 1]]
        )
        move[:, 2] += linear.sum(1) / 2 - 0.5  # OpenCV counts from the middle of a pixel
        around = (
            self._backdrop(_SIZE)
            if name == "portraits"
            else np.full(_SIZE[::-1], rng.randrange(200), np.uint8)
        )
        layers = [
            cv2.warpAffine(layer, move, _SIZE, around.copy(), borderMode=cv2.BORDER_TRANSPARENT)
            for layer in cv2.split(example.layers)
        ]
        if len(layers) == 1:
            scene = around if name == "portraits" else self._guessed_scene(layers[0], people)
            layers += [layers[0], scene]
        if example.is_still:
            layers[1] = self._filming.earlier(layers[0], people)
        return layers, _in_view(people)

    def _intruded(self, layers: list[Image], people: Floats) -> Floats:
        """Puts in front a real head and its collar, or a thing or a scrap of a picture, which are nobody."""
        rng, kind = self._rng, self._rng.choice(("portraits", "things", "things", "things", ""))
        part, is_head = rng.choice(self._sets[kind]).layers if kind else self._backdrop(), kind == "portraits"
        side, mask = len(part), np.zeros(part.shape, np.float32)
        if is_head:
            cv2.ellipse(mask, ((0.49 * side, 0.45 * side), (0.56 * side, 0.78 * side), 0), (1,), -1)
            corners = np.array([(0.35, 0.75), (0.63, 0.75), (0.98, 0.98), (0.02, 0.98)])
        else:
            corners = np.array([(rng.random(), rng.random()) for _ in range(9)]) * (spread(rng, 0.3, 1), 1)
        cv2.fillConvexPoly(mask, cv2.convexHull((side * corners).astype(np.int32)), (1,))
        move = np.eye(2, 3) * spread(rng, *((14, 90) if is_head else (25, 170))) / side
        if kind == "things":  # of any shape and shade, and some are of glass
            mask[:] = cv2.blur((part > 0) * np.float32(min(rng.uniform(0.2, 2.5), 1)), (2, 2))
            move[0] *= spread(rng, 0.5, 1.2)
            part = cv2.convertScaleAbs(part, alpha=rng.uniform(0.4, 2.2), beta=-255 * (rng.random() < 0.3))
        move[:, 2] = np.multiply(_SIZE, (rng.random(), rng.random())) - move[0, 0] * side / 2
        if is_head and len(people):  # shorter people stand before the chests of taller ones
            left, top, right, bottom = rng.choice(people)[BOX]
            move = np.eye(2, 3) * max(min(right - left, bottom - top) * rng.uniform(0.4, 0.9), 14) / side
            move[:, 2] = (
                rng.uniform(left, right) - move[0, 0] * side / 2,
                rng.uniform(top, (top + bottom) / 2),
            )
        part = cv2.convertScaleAbs(part, alpha=rng.uniform(0.3, 1.1))
        for n, step in ((1, rng.uniform(0, 5)), (0, 0)):
            moving = move + np.array([(0, 0, rng.gauss(0, step)), (0, 0, rng.gauss(0, step))])
            share = cv2.warpAffine(mask, moving, _SIZE)
            layers[n] = cv2.blendLinear(cv2.warpAffine(part, moving, _SIZE), layers[n], share, 1 - share)
        newcomers = _in_view(moved(portrait(part).people, move)) if is_head else table([])
        newcomers[:, KIND] = np.where(newcomers[:, KIND] > 0, ROUGHLY_BOXED, DOUBTFUL)
        return np.vstack([_behind(people, share > 0.5), newcomers])

    def _guessed_scene(self, picture: Image, people: Floats) -> Image:
        """For a still: something else where its people are, and elsewhere too, or they would stand out."""
        rng, mask = self._rng, np.zeros((HEIGHT // 8, WIDTH // 8), np.float32)
        for left, top, right, bottom in (people[:, BOX] / 8).clip(0).astype(int).tolist():
            mask[top : bottom + 1, left : right + 1] = 1
        for _ in range(rng.randrange(4)):
            cv2.circle(
                mask, (rng.randrange(WIDTH // 8), rng.randrange(HEIGHT // 8)), rng.randrange(12), (1,), -1
            )
        mask = cv2.resize(mask, _SIZE) * rng.choice((0, rng.random(), 1))
        return cv2.blendLinear(self._backdrop(_SIZE), picture, mask, 1 - mask)

    def _backdrop(self, size: tuple[int, int] = (crowds.COLUMNS, crowds.ROWS)) -> Image:
        """A part of a real picture in which there is nobody, turned any way."""
        rng = self._rng
        while True:
            example = rng.choice(
                self._sets[rng.choice(("web", "web", "indoor", "wheelchairs", "marked", "boxed", "platform"))]
            )
            rows, columns = example.layers.shape[:2]
            side = round(min(rows, columns) * spread(rng, 0.25, 1))
            x, y = rng.randint(0, columns - side), rng.randint(0, rows - side)
            left, top, right, bottom = example.people[:, BOX].T
            if not ((left < x + side) & (right > x) & (top < y + side) & (bottom > y)).any():
                part = np.atleast_3d(example.layers)[y : y + side, x : x + side, 0]
                part = cv2.resize(np.rot90(part, rng.choice((0, 0, 1, 2, 3))), size)
                contrast = min(spread(rng, 0.3, 2), 1) * (rng.random() < 0.85)
                return cv2.convertScaleAbs(part, alpha=contrast, beta=(1 - contrast) * rng.uniform(20, 220))


def _in_view(people: Floats) -> Floats:
    """The people who are left in a cut. Those of whom too little is left become doubtful."""
    whole = (people[:, 2:4] - people[:, :2]).prod(1)
    people[:, BOX] = people[:, BOX].clip(0, _SIZE * 2)
    sides = people[:, 2:4] - people[:, :2]
    is_headless = (
        np.abs(people[:, HEAD] - np.divide(_SIZE, 2)) > np.divide(_SIZE, 2) + people[:, SIDE, None] / 8
    ).any(1)
    people[is_headless, SHOWS] = 0
    is_slight = (sides.prod(1) < 0.3 * whole) & (sides.min(1) < 40) | (people[:, KIND] != PERSON)
    people[is_slight & (people[:, SHOWS] != 1) | (sides.max(1) < 13), KIND] = DOUBTFUL
    return np.asarray(people[sides.min(1) > 2])


def _pressed_in(layers: list[Image], people: Floats, others: list[Image], newcomers: Floats) -> Floats:
    """Cuts real people out of `others` by their difference from the scene, and puts them in front."""
    boxed, sure = np.zeros_like(layers[0]), newcomers[newcomers[:, KIND] > 0]
    boxes = [np.s_[top:bottom, left:right] for left, top, right, bottom in sure[:, BOX].astype(int).tolist()]
    for box in boxes:
        boxed[box] = 1
    masks = [
        cv2.morphologyEx(
            (cv2.absdiff(layer, others[2]) > 16) * near, cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8)
        )
        for layer, near in zip(others, (boxed, cv2.dilate(boxed, np.ones((15, 15), np.uint8))), strict=False)
    ]
    if len(sure) < len(newcomers) or not all(0.35 < masks[0][box].mean() < 0.8 for box in boxes):
        return people
    for n, mask in enumerate(masks):
        share = cv2.blur(mask.astype(np.float32), (2, 2))
        layers[n] = cv2.blendLinear(others[n], layers[n], share, 1 - share)
    return np.vstack([_behind(people, masks[0]), sure])


def _behind(people: Floats, mask: Image) -> Floats:
    """Those whom a mask mostly covers become doubtful."""
    for row in people:
        corners = (
            row[BOX] if row[SHOWS] != 1 else np.tile(row[HEAD], 2) + row[SIDE] * np.array([-1, -1, 1, 1]) / 2
        )
        left, top, right, bottom = corners.clip(0).astype(int).tolist()
        if np.count_nonzero(covered := mask[top:bottom, left:right]) > 0.5 * covered.size:
            row[KIND] = DOUBTFUL
    return people
