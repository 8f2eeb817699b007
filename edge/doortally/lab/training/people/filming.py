"""What cheap cameras and the weather do to the three layers of a picture."""

import random

import cv2
import numpy as np

from doortally.lab.training.people.crowds import spread
from doortally.lab.training.people.examples import BOX
from doortally.system.arrays import Floats, Image

_COARSE = 8  # pixels to a cell of a field of motion


class Filming:
    def __init__(self, rng: random.Random, size: tuple[int, int]) -> None:
        self._rng, self._size = rng, size
        self._grain = np.random.default_rng(0).standard_normal((2 * size[1], 2 * size[0]), np.float32)
        self._places = np.dstack(np.meshgrid(*map(np.arange, size))).astype(np.float32)

    def earlier(self, picture: Image, people: Floats) -> Image:
        """An invented look before a still, in which most people and a few other things were a step away."""
        rng, (width, height) = self._rng, self._size
        field = np.zeros((height // _COARSE, width // _COARSE, 2), np.float32)
        hurry = 0.25 * rng.random()
        others = np.tile([(rng.randrange(width), rng.randrange(height)) for _ in range(2)], 2)
        others += (-15, -25, 15, 25)
        for row in (*others, *people[np.argsort(people[:, 3])]):
            stride = hurry * min(row[2] - row[0], row[3] - row[1], 50) * (rng.random() < 0.8)
            left, top, right, bottom = (
                (row[BOX] / _COARSE + (-0.2, -0.5, 1.2, 1)).clip(0).astype(int).tolist()
            )
            field[top:bottom, left:right] = rng.gauss(0, stride), rng.gauss(0, stride)
        places = self._places + cv2.resize(field, self._size)
        return cv2.remap(picture, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload, no-any-return]

    def vessels(self, layers: list[Image], people: Floats) -> None:
        """Stands bottles, vases or bollards where nobody is. They have a person's outline and no limbs."""
        rng, (width, height) = self._rng, self._size
        for _ in range(rng.randint(1, 4)):
            tall, x, y = spread(rng, 35, 170), rng.uniform(0, width), rng.uniform(-0.1, 0.5) * height
            half, neck, cap = tall * spread(rng, 0.08, 0.2), rng.uniform(0.3, 0.55), rng.uniform(0.05, 0.14)
            left, top, right, bottom = people[:, BOX].T
            if ((left < x + half) & (right > x - half) & (top < y + tall) & (bottom > y)).any():
                continue
            radii = half * np.array(
                [neck, neck, 0.8 * neck, 1.2 * neck, 0.95, 1, rng.uniform(0.8, 1), 1, 0.8]
            )
            rows = tall * np.array(
                [0, cap, cap, cap + rng.uniform(0.02, 0.15), rng.uniform(0.3, 0.4), 0.5, 0.65, 0.9, 1]
            )
            outline = np.column_stack([np.r_[radii, -radii[::-1]], np.r_[rows, rows[::-1]]])
            body, lid, rim, opacity = (
                255 * rng.random(),
                255 * rng.random() ** 2,
                150 * rng.random(),
                rng.uniform(0.1, 1),
            )
            step, stays = 4 * (rng.random() < 0.5), rng.random() < 0.5
            for layer in layers[: 2 + stays]:
                points, drawn = (
                    (outline + np.array([x + rng.gauss(0, step / 3), y + rng.gauss(0, step)])).astype(
                        np.int32
                    ),
                    layer.copy(),
                )
                cv2.fillPoly(drawn, [points], (body,), cv2.LINE_AA)
                cv2.polylines(drawn, [points], True, (rim,), 1, cv2.LINE_AA)
                cv2.addWeighted(drawn, opacity, layer, 1 - opacity, 0, layer)
                cv2.fillPoly(layer, [points[[0, 1, -2, -1]]], (lid,), cv2.LINE_AA)

    def spoilt(self, layers: list[Image]) -> list[Image]:
        rng, (width, height) = self._rng, self._size
        if rng.random() < 0.06:
            self._snow(layers[:2])
        if rng.random() < 0.1:  # a recorder's clock
            at, tone, size = (
                (rng.randrange(width // 2), rng.randrange(height)),
                rng.choice((0, 255)),
                rng.uniform(0.2, 0.5),
            )
            for layer in layers:
                cv2.putText(layer, "2031-08-14 Cam 07:56", at, cv2.FONT_HERSHEY_SIMPLEX, size, (tone,))
        if rng.random() < 0.2:  # the camera trembles
            for n in (1, 2):
                shift = np.array([[1, 0, rng.gauss(0, 0.6 * n)], [0, 1, rng.gauss(0, 0.6 * n)]])
                layers[n] = cv2.warpAffine(layers[n], shift, self._size, borderMode=cv2.BORDER_REPLICATE)
        strip = np.vstack(layers)
        if rng.random() < 0.25:  # the sharpening that recorders apply
            amount = rng.uniform(0.4, 1.6)
            strip = cv2.addWeighted(strip, 1 + amount, cv2.blur(strip, (3, 3)), -amount, 0)
        elif rng.random() < 0.3:
            strip = cv2.blur(strip, rng.choice(((3, 1), (5, 1), (1, 3), (1, 5), (3, 3))))
        gain = spread(rng, 0.15, 0.7) if rng.random() < 0.15 else rng.uniform(0.7, 1.3)
        curve = gain * (255 * np.linspace(0, 1, 256) ** spread(rng, 0.55, 1.9) + 70 * rng.random() ** 3)
        if rng.random() < 0.06:  # few photos show white hair, or dark clothes that shine under infrared
            curve = curve[::-1]
        levels = np.asarray(cv2.LUT(strip, curve.astype(np.float32)), np.float32).reshape(3, height, width)
        if rng.random() < 0.4:  # pools of light and shade
            levels *= self._light(0.25)
        levels[1] *= np.exp(rng.gauss(0, 0.06 * rng.random() ** 3))
        levels[2] *= self._light(0.25 * rng.random() ** 3) * np.exp(rng.gauss(0, 0.3 * rng.random() ** 2))
        noise = 6 * rng.random() ** 2 * gain**0.5
        for layer in levels[:2]:
            layer += noise * self._noise(height, width)
        strip = cv2.convertScaleAbs(levels.reshape(-1, width))
        if rng.random() < 0.2:
            packed = cv2.imencode(".jpg", strip, (cv2.IMWRITE_JPEG_QUALITY, rng.randint(30, 85)))[1]
            strip = np.asarray(cv2.imdecode(packed, cv2.IMREAD_GRAYSCALE))
        return np.vsplit(strip, 3)

    def _snow(self, layers: list[Image]) -> None:
        """Streaks of snow or rain, which an infrared lamp lights up. Near ones are wider and longer."""
        rng = self._rng
        flakes, across, down = round(spread(rng, 4, 150)), rng.gauss(0, 0.5), spread(rng, 0.3, 2)
        for layer in layers:
            lit = np.zeros_like(layer)
            for near in (rng.random() ** 3 for _ in range(flakes)):
                x, y, length = rng.randrange(self._size[0]), rng.randrange(self._size[1]), 3 + 18 * near
                end = round(x + across * length), round(y + down * length)
                cv2.line(lit, (x, y), end, (rng.uniform(60, 200),), int(1 + 3.5 * near))
            cv2.add(layer, cv2.GaussianBlur(lit, (3, 3), 0.7), layer)

    def _light(self, depth: float) -> Floats:
        return np.asarray(cv2.resize(np.exp(depth * self._noise(4, 4)), self._size))

    def _noise(self, rows: int, columns: int) -> Floats:
        x, y = (self._rng.randrange(side) for side in self._size)
        return self._grain[y : y + rows, x : x + columns]
