"""What a doorway does to a picture: bad light, distance, movement, a cheap sensor and a codec."""

import math
from functools import cache

import cv2
import numpy as np

from doortally.system.arrays import Floats, Image

Rng = np.random.Generator


def log_uniform(rng: Rng, low: float, high: float) -> float:
    return low * math.pow(high / low, rng.random())


def relit(picture: Image, rng: Rng, strength: float = 1.0) -> Image:
    """Uneven light, another tone curve, under-exposure, and the haze of a bright door behind."""
    height, width = picture.shape[:2]
    cells = int(rng.integers(2, 5))
    light: Image = np.exp(rng.normal(0, 0.45 * strength * rng.random(), (cells, cells))).astype(np.float32)
    light = cv2.resize(light, (width, height))
    if picture.ndim == 3:
        light = cv2.merge([light * tint for tint in np.exp(rng.normal(0, 0.08 * strength, 3)).tolist()])
    gain = log_uniform(rng, 0.15**strength, 1) if rng.random() < 0.45 else log_uniform(rng, 0.7, 1.4)
    haze = 0.3 * strength * rng.random() ** 3
    curve = (np.arange(256) / 255) ** math.exp(rng.normal(0, 0.3 * strength))
    levels = cv2.LUT(picture, (255 * gain * (1 - haze) * curve).astype(np.float32))
    return cv2.convertScaleAbs(levels * light, beta=255 * haze)


def filmed(picture: Image, rng: Rng, side: int, strength: float = 1.0) -> Image:
    """The square picture as a camera records it at `side` pixels: blurred, noisy and compressed."""
    full = len(picture)
    if rng.random() < 0.35 * strength:
        length, angle = 0.045 * full * rng.random(), math.pi * rng.random()
        reach = math.ceil(length) + 1
        dx, dy = round(length * math.cos(angle)), round(length * math.sin(angle))
        streak = np.zeros((2 * reach + 1,) * 2, np.float32)
        cv2.line(streak, (reach - dx, reach - dy), (reach + dx, reach + dy), (1,))
        picture = cv2.filter2D(picture, -1, streak / streak.sum())
    blur = 0.35 * (full / side - 1) + (strength * full / side * rng.random() if rng.random() < 0.35 else 0)
    if blur > 0.4:
        picture = cv2.GaussianBlur(picture, (0, 0), blur)
    picture = cv2.resize(picture, (side, side))
    start = int(rng.integers(len(_noise()) - picture.size))
    noise = _noise()[start : start + picture.size].reshape(picture.shape)
    picture = cv2.addWeighted(picture, 1, noise, log_uniform(rng, 0.3, 5 * strength), 0, dtype=cv2.CV_8U)
    if rng.random() < 0.35 * strength:
        coded = cv2.imencode(".jpg", picture, (cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(25, 90))))[1]
        return np.asarray(cv2.imdecode(coded, cv2.IMREAD_UNCHANGED))
    return picture


def clutter(rng: Rng, side: int) -> Image:
    """A grey picture of nothing human: stripes, lettering, door frames, blobs or cloud."""
    canvas: Image = np.full((side, side), rng.integers(256), np.uint8)
    kind = rng.integers(6)
    if kind == 0:
        stripes = np.resize(rng.integers(256, size=rng.integers(2, 6)), rng.integers(4, 40)).astype(np.uint8)
        canvas = cv2.resize(stripes[None], (side, side), interpolation=cv2.INTER_NEAREST)
        if rng.random() < 0.5:
            canvas = canvas // 2 + canvas.T // 2
    for _ in range(0 if kind == 0 else rng.integers(1, 60)):
        shade = (int(rng.integers(256)),)
        x, y = rng.integers(side, size=2).tolist()
        a, b = (int(log_uniform(rng, 1.5, side / 2)) for _ in range(2))
        if kind == 1:
            text = bytes(rng.integers(33, 123, 8).tolist()).decode()
            font, scale = int(rng.integers(8)), log_uniform(rng, 0.3, 2.5)
            cv2.putText(canvas, text, (x - side // 4, y), font, scale, shade, 1 + b % 4, cv2.LINE_AA)
        elif kind == 2:
            cv2.rectangle(
                canvas, (x - a, y - 2 * b), (x + a, y + 2 * b), shade, int(rng.choice((-1, -1, 2, 5)))
            )
        elif kind in (3, 4):
            cv2.ellipse(canvas, (x, y), (a, b), 180 * rng.random(), 0, 360, shade, -1)
    cells = rng.integers(2, side // 4, size=2)
    cloud: Image = rng.normal(0, log_uniform(rng, 1, 60 if kind > 3 else 15), cells).astype(np.float32)
    cloud = cv2.resize(cloud, (side, side), interpolation=cv2.INTER_CUBIC)
    turn = cv2.getRotationMatrix2D((side / 2, side / 2), rng.normal(0, rng.choice((3, 60))), 1)
    canvas = cv2.add(canvas, cloud, dtype=cv2.CV_8U)
    return cv2.warpAffine(canvas, turn, (side, side), borderMode=cv2.BORDER_REFLECT)


def oval(side: int, centre: Floats, radii: tuple[float, float], angle: float = 0.0, soft: int = 3) -> Floats:
    """A mask that is 1 inside an ellipse, with an edge `soft` pixels wide."""
    mask = np.zeros((side, side), np.float32)
    cv2.ellipse(mask, (tuple(centre.tolist()), (2 * radii[0], 2 * radii[1]), angle), (1,), -1)
    return np.asarray(cv2.blur(mask, (soft, soft)), np.float32)


def overlaid(picture: Image, cover: Image, mask: Floats) -> Image:
    return cv2.blendLinear(cover, picture, mask, 1 - mask)


@cache
def _noise() -> Floats:
    return np.random.default_rng(0).standard_normal(1 << 20, np.float32)
