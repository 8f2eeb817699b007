"""A pack's network as a teacher, and what it says of faces for LBP features to learn from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from doortally.errors import UsageError
from doortally.face.cnn import Network
from doortally.face.features import Face
from doortally.face.finder import FaceFinder
from doortally.face.landmarks import Landmarks
from doortally.face.pack import load_pack
from doortally.lab.training.samples import COPIES, degraded
from doortally.lab.training.synthetic_faces import Cast
from doortally.system.arrays import Floats, Image
from doortally.system.progress import progress

# The shares of made-up faces that the pupil sees turned, and through a doorway camera.
_TURNED, _DEGRADED = 0.3, 0.35


@dataclass(frozen=True, slots=True)
class Teacher:
    """`unit` is as in the manifest of its pack."""

    network: Network
    unit: bool

    @classmethod
    def named(cls, name: str) -> Self:
        pack = load_pack(name)
        if len(pack.backends) > 1 or not isinstance(pack.backends[0], Network):
            raise UsageError(f"--teacher: {name} is not a pack of one network; use dlib-resnet or cnn")
        return cls(pack.backends[0], pack.manifest.features[0].unit)

    def describe(self, picture: Image, landmarks: Landmarks, *, mirrored: bool = False) -> Floats:
        view = self.network.align(picture, landmarks.points)
        return self.network.describe(view[:, ::-1] if mirrored else view)

    def made_up(self, faces: Sequence[Face], batches: int) -> Iterator[tuple[list[Face], Floats]]:
        """Batches of `COPIES` people made from `faces`, and what the teacher says of each when seen well."""
        cast, finder, rng = Cast(faces), FaceFinder(), np.random.default_rng(0)
        for batch in progress(range(batches), "Making up faces"):
            shown, said = [], []
            for number in range(batch * COPIES, (batch + 1) * COPIES):
                sitter = cast.sitter(number % len(faces), rng, made_up=True)
                picture, landmarks = sitter.photographed()
                said.append(self.describe(picture, landmarks))
                if rng.random() < _TURNED:
                    picture, landmarks = sitter.turned(rng)
                gray = cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY)
                face = Face(gray, None, finder.landmarker.refine(gray, landmarks.box))
                shown.append(degraded(face, finder, rng) if rng.random() < _DEGRADED else face)
            yield shown, np.array(said)
