"""Aligned faces for an embedding network to learn from: many more, and more varied, than the photos given."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from doortally.arrays import Floats, Image, Ints
from doortally.face.cnn import ALIGNMENTS, Aligner, Network
from doortally.face.features import Face
from doortally.training.doors import Rng, clutter, filmed, log_uniform, oval, overlaid, relit
from doortally.training.portraits import Portrait

ALIGNMENT = "dlib"
_SCENE, _BOX = 136, 100  # pixels of a posed scene, and of the face in it


@dataclass(frozen=True)
class Lessons:
    views: Image  # (n, side, side, 3) BGR, clean, and larger than the network's input
    photos: Ints  # the face that each began as
    targets: Floats | None  # the teacher's vector for each


def lessons(
    faces: Sequence[Face], teacher: Network | None, side: int, count: int, progress: Iterable[int]
) -> Lessons:
    """`count` views for a network of input `side`; `progress` counts to `count`.

    A teacher can describe people who do not exist, so with one, most views are of faces put together from
    several photos. That is what lets a few thousand photos stand in for a few million.
    """
    rng = np.random.default_rng(0)
    order = np.argsort([face.landmarks.yaw for face in faces])
    portraits = [Portrait.guessed(_colour(faces[i]), faces[i].landmarks.points) for i in order]
    align = Aligner(ALIGNMENTS[ALIGNMENT], stored := side * 5 // 4, stored)
    views = np.empty((count, stored, stored, 3), np.uint8)
    targets = np.empty((count, teacher.dimensions), np.float32) if teacher else None
    for number in progress:
        rounds, index = divmod(number, len(faces))
        portrait, bend = portraits[index], 0.0
        if teacher and rounds >= 2:
            bend = 0.014 * rng.random() ** 0.5
            for _ in range(rng.choice(3, p=(0.15, 0.65, 0.2))):
                other = portraits[(index + rng.integers(-150, 150)) % len(faces)]
                if abs(other.landmarks.yaw - portrait.landmarks.yaw) < 12:
                    portrait = portrait.blended(other, _share(rng))
        # The teacher sees the face as photographed, and the pupil must say the same of it turned.
        seed = int(rng.integers(2**32))
        scene, points = _posed(portrait, 0, 0, bend, seed) if bend else (portrait.picture, portrait.points)
        if teacher and targets is not None:
            seen = teacher.align(scene, points[:, :2])
            targets[number] = teacher.describe(seen[:, ::-1] if rounds % 2 else seen)
        if rounds and rng.random() < 0.55:
            yaw = math.copysign(min(abs(rng.normal(0, 17)), 32), portrait.landmarks.yaw) * rng.choice(
                (1, 1, 1, -0.4)
            )
            scene, points = _posed(portrait, yaw, np.clip(rng.normal(7, 11), -15, 30), bend, seed)
        views[number] = align(scene, points[:, :2])
    return Lessons(views, order[np.arange(count) % len(faces)], targets)


def at_a_door(view: Image, side: int, rng: Rng) -> Image:
    """A lesson's view as the network might meet it: a little misaligned, badly lit, small and blurred."""
    full = len(view)
    matrix: Image = cv2.getRotationMatrix2D((full / 2, full / 2), rng.normal(0, 2), 1 + rng.normal(0, 0.025))
    matrix[:, 2] += rng.normal(0, 0.012 * full, 2)
    view = cv2.warpAffine(view, matrix, (full, full), borderMode=cv2.BORDER_REPLICATE)
    if rng.random() < 0.5:
        view = cv2.flip(view, 1)
    if rng.random() < 0.1:
        cover = cv2.cvtColor(clutter(rng, full), cv2.COLOR_GRAY2BGR)
        radii = full * rng.uniform(0.1, 0.4), full * rng.uniform(0.05, 0.2)
        view = overlaid(view, cover, oval(full, rng.random(2) * full, radii, 180 * rng.random()))
    hard = rng.random() < 0.55
    view = relit(view, rng, 0.8 if hard else 0.35)
    if hard:
        view = filmed(view, rng, min(round(log_uniform(rng, 30, 100)), full), 0.7)
    if rng.random() < 0.35:  # cheap cameras wash colour out, and infrared ones have none
        gray = cv2.cvtColor(cv2.cvtColor(view, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
        kept = max(rng.uniform(-0.5, 1), 0)
        view = cv2.addWeighted(view, kept, gray, 1 - kept, 0)
    return cv2.resize(view, (side, side))


def _colour(face: Face) -> Image:
    return cv2.cvtColor(face.gray, cv2.COLOR_GRAY2BGR) if face.colour is None else face.colour


def _share(rng: Rng) -> Floats:
    """Whole features from one face or the other, alike on both sides. An even mix is an average face."""
    half = np.clip(rng.normal(0.5, 0.7, (9, 4)), 0, 1)
    return np.hstack([half, half[:, -2::-1]])


def _posed(portrait: Portrait, yaw: float, pitch: float, bend: float, seed: int) -> tuple[Image, Floats]:
    return portrait.view(yaw, pitch, side=_SCENE, box=_BOX, rng=np.random.default_rng(seed), bend=bend)
