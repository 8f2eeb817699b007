"""Aligned faces for an embedding network to learn from: many more, and more varied, than the photos given."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from doortally.face.cnn import ALIGNMENTS, Aligner
from doortally.face.features import Face
from doortally.lab.training.doors import Rng, clutter, filmed, log_uniform, oval, overlaid, relit
from doortally.lab.training.synthetic_faces import Cast
from doortally.lab.training.teacher import Teacher
from doortally.system.arrays import Floats, Image, Ints

ALIGNMENT = "dlib"


@dataclass(frozen=True)
class Lessons:
    views: Image  # (n, side, side, 3) BGR, clean, and larger than the network's input
    photos: Ints  # the face that each began as
    targets: Floats | None  # the teacher's vector for each


def lessons(
    faces: Sequence[Face], teacher: Teacher | None, side: int, count: int, progress: Iterable[int]
) -> Lessons:
    """`count` views for a network of input `side`; `progress` counts to `count`.

    With a teacher, most are of made-up people.
    """
    rng, cast = np.random.default_rng(0), Cast(faces)
    align = Aligner(ALIGNMENTS[ALIGNMENT], stored := side * 5 // 4, stored)
    views = np.empty((count, stored, stored, 3), np.uint8)
    targets = np.empty((count, teacher.network.dimensions), np.float32) if teacher else None
    for number in progress:
        rounds, index = divmod(number, len(faces))
        sitter = cast.sitter(index, rng, made_up=teacher is not None and rounds >= 2)
        # The teacher sees the face as photographed, and the pupil must say the same of it turned.
        picture, landmarks = sitter.photographed()
        if teacher and targets is not None:
            targets[number] = teacher.describe(picture, landmarks, mirrored=rounds % 2 == 1)
        if rounds and rng.random() < 0.55:
            picture, landmarks = sitter.turned(rng)
        views[number] = align(picture, landmarks.points)
    return Lessons(views, cast.order[np.arange(count) % len(faces)], targets)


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
