"""Training scenes: what a camera at a door might see, with everyone in it labelled."""

import random
from collections.abc import Sequence

import cv2
import numpy as np

from doortally.counting.detect.people import brightened
from doortally.lab.training.people.canvas import SIDE, Canvas, placement
from doortally.lab.training.people.cutouts import Cutout
from doortally.lab.training.people.photos import COLUMNS, PERSON, LabelledPhoto, overlaps
from doortally.lab.training.people.stock import Stock
from doortally.system.arrays import Floats, Image

_MOST_PEOPLE = 32


class SceneMaker:
    def __init__(self, stock: Stock, seed: int) -> None:
        self._stock = stock
        self._peopled_photos = [photo for photo in stock.photos if PERSON in photo.labels[:, 4]]
        self._empty_photos = sorted(stock.photos, key=_crowding)[: len(stock.photos) // 2 + 1]
        self._rng = random.Random(seed)  # much quicker than NumPy's for one number at a time
        self._grain = np.random.default_rng(seed).standard_normal((2 * SIDE, 2 * SIDE), np.float32)

    def batch(self, count: int) -> tuple[Image, Floats]:
        """Pictures, and for each a table of labels whose spare rows are zeros."""
        pictures = np.empty((count, SIDE, SIDE), np.uint8)
        labels = np.zeros((count, _MOST_PEOPLE, COLUMNS), np.float32)
        kinds = self._photo, self._street, self._close_up, self._crowd, self._from_above
        for number, kind in enumerate(self._rng.choices(kinds, (42, 9, 4, 19, 26), k=count)):
            canvas = kind()
            found = canvas.labels()[:_MOST_PEOPLE]
            pictures[number], labels[number, : len(found)] = self._filmed(canvas.grey), found
        return pictures, labels

    def _photo(self) -> Canvas:
        """A real photo, moved so that one of its people comes at some size to some place."""
        rng = self._rng
        photo = rng.choice(self._peopled_photos)
        left, top, right, bottom = rng.choice(photo.labels[photo.labels[:, 4] == PERSON])[:4].tolist()
        fill = SIDE / min(photo.grey.shape)
        scale = min(max(self._spread(36, 300) / max(bottom - top, right - left, 1), 0.6 * fill), 2.8 * fill)
        turn = rng.uniform(-180, 180) if rng.random() < 0.25 else rng.gauss(0, 7)
        # The square photos were squeezed from wide ones.
        stretch = self._spread(0.85, 1.6 if photo.grey.shape[0] == photo.grey.shape[1] else 1.3)
        anchor = (left + right) / 2, top + (bottom - top) * rng.uniform(0.1, 0.6)
        canvas = self._floor()
        move = placement(anchor, self._place(0.15), scale, turn, stretch * rng.choice((-1, 1)))
        canvas.lay(photo, move)
        if rng.random() < 0.25:
            self._scatter(canvas, self._stock.things, 1, self._spread(30, 90), 10)
        return canvas

    def _street(self) -> Canvas:
        """Whole people side by side, as a surveillance camera cropped them."""
        rng, canvas = self._rng, self._backdrop()
        height, x = self._spread(40, 210), rng.uniform(-10, 30)
        turn = rng.uniform(-180, 180) if rng.random() < 0.3 else rng.gauss(0, 6)
        for _ in range(6):
            crop = rng.choice(self._stock.crops)
            rows, columns = crop.shape
            box = np.array([[0.13 * columns, 0.03 * rows, 0.87 * columns, 0.98 * rows, PERSON, 0, 0, 0, 0]])
            if rng.random() < 0.4:  # or the crop's own edge would give people away
                crop, box = self._empty_crop(rows, columns), box[:0]
            stretch = rng.uniform(0.75, 1.05) * rng.choice((-1, 1))
            at = x, rng.uniform(0.2, 0.85) * SIDE
            move = placement((columns / 2, rows / 2), at, height / rows, turn, stretch)
            canvas.lay(LabelledPhoto(crop, box, []), move, feathered=True)
            x += height * rng.uniform(0.42, 0.9) * (1 + abs(turn) / 45)
        return canvas

    def _close_up(self) -> Canvas:
        """Heads and shoulders that the bottom of the picture cuts off."""
        rng, canvas = self._rng, self._backdrop()
        x = rng.uniform(-10, 70)
        for portrait in rng.choices(self._stock.portraits, k=2):
            scale, side = self._spread(0.25, 0.8), len(portrait)
            bust = np.array([[0.05, 0.06, 0.95, 1, 0, 0.49, 0.44, 0.76, 0]]) * side
            bust[0, 4] = PERSON
            at = x, SIDE + side * scale * rng.uniform(0.03, 0.6)
            move = placement((side / 2, side), at, scale, rng.gauss(0, 6), rng.choice((-1, 1)))
            canvas.lay(LabelledPhoto(portrait, bust, []), move, feathered=True)
            x += side * scale / 2 + rng.uniform(75, 110)
        return canvas

    def _crowd(self) -> Canvas:
        """People before a level or tilted camera. The nearer ones are lower, larger, and hide the others."""
        rng, canvas = self._rng, self._backdrop()
        metre, growth = self._spread(26, 220), rng.uniform(0, 1.3)
        top = rng.uniform(-0.1, 0.5) * SIDE
        depth = rng.uniform(0.3, 1) * (SIDE - top)
        middle, width = rng.uniform(0.3, 0.7) * SIDE, min(rng.uniform(0.6, 3) * metre, 0.6 * SIDE)
        drawn, roll = rng.choice((0, 0.3, 0.8)), rng.gauss(0, 6)
        for nearness in sorted(rng.random() for _ in range(rng.randint(2, 8))):
            pool = self._stock.oblique if rng.random() < drawn else self._stock.pedestrians
            cutout = rng.choice(self._stock.things if rng.random() < 0.12 else pool)
            at = middle + rng.uniform(-width, width), top + nearness * depth + (0 if cutout.head else metre)
            size = metre * np.exp(growth * (nearness - 0.5)) * rng.uniform(0.9, 1.1)
            self._paste(canvas, cutout, at, size, roll + rng.gauss(0, 5), self._spread(0.9, 1.35))
        if rng.random() < 0.4:  # someone who is passing just under the camera
            cutout = rng.choice(rng.choice((self._stock.pedestrians, self._stock.oblique)))
            at = rng.uniform(0, SIDE), rng.uniform(0.6, 1.03) * SIDE
            self._paste(
                canvas, cutout, at, self._spread(170, 440), rng.gauss(0, 12), self._spread(0.85, 1.15)
            )
        return canvas

    def _from_above(self) -> Canvas:
        """People under a ceiling camera: scattered, or pressed together as at a train's door."""
        rng, canvas = self._rng, self._backdrop()
        metre = self._spread(36, 210)
        self._scatter(canvas, self._stock.things, rng.choice((0, 1, 1, 2)), 0.75 * metre, 180)
        self._cast_shadows(canvas, rng.choice((0, 1)))
        reach = min(rng.uniform(0.5, 2.5) * metre, 0.55 * SIDE)
        middle, below = np.array(self._place(0.3)), np.array(self._place(-0.2))
        places: list[Floats] = []
        for _ in range(round(self._spread(1, 11))):
            at = middle + np.array([rng.uniform(-reach, reach), rng.uniform(-reach, reach)])
            if all(np.hypot(*(at - other)) > 0.36 * metre for other in places):
                places.append(at)
        # Heads lean away from the point below the camera, over those who stand further from it.
        for at in sorted(places, key=lambda at: -np.hypot(*(at - below))):
            lean = np.degrees(np.arctan2(*((below - at).tolist()))) + rng.gauss(0, 25)
            cutout = rng.choice(self._stock.overhead if rng.random() < 0.92 else self._stock.oblique)
            size = metre * rng.uniform(0.85, 1.15)
            self._paste(canvas, cutout, (at[0], at[1]), size, lean, self._spread(0.85, 1.2))
        return canvas

    def _empty_crop(self, rows: int, columns: int) -> Image:
        """A piece of a photo that shows nobody, or failing that, of a floor."""
        photo = self._rng.choice(self._empty_photos)
        y, x = (
            self._rng.randint(0, max(side - part, 0))
            for side, part in zip(photo.grey.shape, (rows, columns), strict=True)
        )
        peopled = overlaps(np.array([x, y, x + columns, y + rows]), photo.labels[:, :4]).any()
        return (self._rng.choice(self._stock.floors) if peopled else photo.grey[y:, x:])[:rows, :columns]

    def _floor(self) -> Canvas:
        rng = self._rng
        turn = rng.choice((0, 90, rng.uniform(0, 360))) + rng.gauss(0, 4)
        move = placement((128, 128), self._place(0), self._spread(0.7, 1.8), turn, self._spread(0.7, 1.4))
        floor = rng.choice(self._stock.floors)
        return Canvas(cv2.warpAffine(floor, move, (SIDE, SIDE), borderMode=cv2.BORDER_REFLECT))

    def _backdrop(self) -> Canvas:
        """A floor, often under a piece of a photo, with things and shadows on it."""
        rng, canvas = self._rng, self._floor()
        if rng.random() < 0.65:
            photo = rng.choice(self._empty_photos)
            rows, columns = photo.grey.shape
            anchors = [(rng.uniform(0.15, 0.85) * columns, rng.uniform(0.15, 0.85) * rows) for _ in range(4)]
            middles = (photo.labels[:, :2] + photo.labels[:, 2:4]) / 2
            anchor = max(anchors, key=lambda at: np.abs(middles - at).max(1).min())
            turn = rng.choice((0, 0, 90, 180, rng.uniform(0, 360)))
            canvas.lay(photo, placement(anchor, self._place(0.4), self._spread(0.7, 1.6), turn, 1))
        self._scatter(canvas, self._stock.things, rng.choice((0, 0, 1, 2)), self._spread(35, 150), 15)
        self._cast_shadows(canvas, rng.choice((0, 0, 1, 2)))
        return canvas

    def _cast_shadows(self, canvas: Canvas, count: int) -> None:
        """The soft shadows of people who are out of view."""
        rng, stock = self._rng, self._stock
        for pool in rng.choices((stock.pedestrians, stock.oblique, stock.overhead), k=count):
            cutout, metre = rng.choice(pool), self._spread(35, 220)
            assert cutout.head
            move = placement(cutout.head, self._place(0), metre / cutout.metre, rng.uniform(0, 360), 1)
            canvas.shade(cutout, move, rng.uniform(0.2, 0.65), 4 + int(metre * rng.uniform(0.03, 0.2)))

    def _scatter(self, canvas: Canvas, pool: Sequence[Cutout], count: int, metre: float, turn: float) -> None:
        for cutout in self._rng.choices(pool, k=count):
            self._paste(canvas, cutout, self._place(0), metre, self._rng.uniform(-turn, turn), 1)

    def _paste(
        self,
        canvas: Canvas,
        cutout: Cutout,
        at: tuple[float, float],
        metre: float,
        turn: float,
        stretch: float,
    ) -> None:
        """Puts a person's head, or a thing's middle, `at` a place."""
        rng = self._rng
        rows, columns = cutout.pixels.shape[:2]
        stretch *= rng.choice((-1, 1))
        move = placement(cutout.head or (columns / 2, rows / 2), at, metre / cutout.metre, turn, stretch)
        if rng.random() < 0.4:
            feet = columns / 2, 0.85 * rows
            cast = placement(feet, move @ (*feet, 1), metre / cutout.metre, rng.uniform(0, 360), stretch)
            canvas.shade(cutout, cast, rng.uniform(0.15, 0.6), 3 + int(metre * rng.uniform(0.03, 0.25)))
        canvas.paste(cutout, move, self._spread(0.5, 1.4), 70 * rng.random() ** 2)

    def _filmed(self, grey: Image) -> Image:
        """As a cheap camera gives it: blurred, badly exposed and noisy."""
        rng = self._rng
        if rng.random() < 0.4:  # pools of light and shade
            x, y = rng.randrange(SIDE), rng.randrange(SIDE)
            light = cv2.resize(np.exp(0.3 * self._grain[y : y + 4, x : x + 4]), (SIDE, SIDE))
            grey = cv2.convertScaleAbs(grey * light)
        if rng.random() < 0.25:  # the sharpening that recorders apply
            amount = rng.uniform(0.4, 1.6)
            grey = cv2.addWeighted(grey, 1 + amount, cv2.blur(grey, (3, 3)), -amount, 0)
        elif rng.random() < 0.4:
            grey = cv2.GaussianBlur(grey, (5, 5), rng.uniform(0.4, 1.2))
        if rng.random() < 0.15:
            grey = cv2.blur(grey, rng.choice(((3, 1), (5, 1), (7, 1), (1, 3), (1, 5), (1, 7), (3, 3))))
        gain = self._spread(0.15, 0.7) if rng.random() < 0.15 else rng.uniform(0.65, 1.2)
        curve = gain * (255 * np.linspace(0, 1, 256) ** self._spread(0.6, 1.7) + 70 * rng.random() ** 3)
        x, y = rng.randrange(SIDE), rng.randrange(SIDE)
        grain = self._grain[y : y + SIDE, x : x + SIDE] * (6 * rng.random() ** 2 * gain**0.5)
        grey = cv2.convertScaleAbs(cv2.LUT(grey, curve.astype(np.float32)) + grain)
        if rng.random() < 0.25:
            packed = cv2.imencode(".jpg", grey, (cv2.IMWRITE_JPEG_QUALITY, rng.randint(25, 80)))[1]
            grey = np.asarray(cv2.imdecode(packed, cv2.IMREAD_GRAYSCALE))
        return brightened(grey)

    def _spread(self, low: float, high: float) -> float:
        """A factor between two others, as likely to be twice as half."""
        return float(low * (high / low) ** self._rng.random())

    def _place(self, margin: float) -> tuple[float, float]:
        return self._rng.uniform(margin, 1 - margin) * SIDE, self._rng.uniform(margin, 1 - margin) * SIDE


def _crowding(photo: LabelledPhoto) -> float:
    return float((photo.labels[:, 2:4] - photo.labels[:, :2]).prod(1).sum() / photo.grey.size)
