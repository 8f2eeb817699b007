"""Crops for the landmark network to learn from: faces as a door sees them, and everything else."""

import math
from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from doortally.face.landmarks import CONTEXT, FIELDS, NAMES, SIDE, Landmarks
from doortally.lab.training.doors import Rng, clutter, filmed, log_uniform, oval, overlaid, relit
from doortally.lab.training.mesh import MeshLabeller, landmarks_of
from doortally.lab.training.portraits import Portrait
from doortally.system.arrays import Box, Floats, Image

OUTPUTS = 2 * len(NAMES) + len(FIELDS)
_SCENE, _BOX = 168, 68  # pixels of a posed scene, and of the face in it
_VIEW = 2 * SIDE
_NOTHING = np.zeros(OUTPUTS, np.float32)

# A crop, and the network's right answer. Its last value is 1 for a face; for no face, all are 0.
Sample = tuple[Image, Floats]


class Sampler:
    def __init__(self, portraits: Sequence[Portrait], labeller: MeshLabeller, rng: Rng) -> None:
        self._rng = rng
        self._portraits = sorted(portraits, key=lambda portrait: portrait.landmarks.yaw)
        self._clutter = [clutter(rng, _SCENE) for _ in range(3000)]
        # Photos hold bystanders too, who must not be taught as background.
        self._faces: list[list[Box]] = [[portrait.landmarks.box] for portrait in self._portraits]
        self._false_hits: list[tuple[Image, Box]] = []
        cascade = cv2.CascadeClassifier(f"{cv2.data.haarcascades}haarcascade_frontalface_alt.xml")  # type: ignore[attr-defined]
        for portrait, faces in zip(self._portraits, self._faces, strict=True):
            gray = portrait.picture
            for hit in cascade.detectMultiScale(gray, 1.25, 0, minSize=(22, 22), maxSize=(80, 80)):
                box: Box = tuple(np.asarray(hit).tolist())
                if any(_near(box, face) for face in faces):
                    continue
                if labeller.label(cv2.cvtColor(gray, cv2.COLOR_GRAY2BGR), box)[1] > -3:
                    faces.append(box)
                else:
                    self._false_hits.append((gray, box))

    def samples(self) -> Iterator[Sample]:
        """An endless stream, of which about six in ten are faces."""
        rng = self._rng
        while True:
            scene, truth = self._scene()
            for _ in range(7):
                yield self._face(scene, truth)
            yield self._misplaced(scene, truth), _NOTHING
            if rng.random() < 0.4:
                yield self._back_of_head(scene, truth), _NOTHING
            if rng.random() < 0.5 and self._false_hits:
                gray, box = self._false_hits[rng.integers(len(self._false_hits))]
                yield self._worn(self._cut(gray, self._jittered(box, 0.3))[0]), _NOTHING
            yield self._worn(self._texture(_VIEW)), _NOTHING
            yield self._worn(self._background(_VIEW)), _NOTHING
            yield self._worn(self._busy()), _NOTHING

    def _scene(self) -> tuple[Image, Landmarks]:
        rng, last = self._rng, len(self._portraits) - 1
        # The ends of the list hold the faces that are really turned, which are too few.
        index = round(last * (rng.random() if rng.random() < 0.75 else rng.beta(0.3, 0.3)))
        portrait = self._portraits[index]
        if rng.random() < 0.4:
            other = self._portraits[np.clip(index + rng.integers(-60, 60), 0, last)]
            portrait = portrait.blended(other, rng.random((4, 4)))
        yaw, pitch = 0.0, rng.normal(0, 4)
        if rng.random() < 0.5:
            # Turning further the same way hides the far cheek. Turning back would need one never seen.
            yaw = math.copysign(min(abs(rng.normal(0, 22)), 42), portrait.landmarks.yaw)
            pitch = np.clip(rng.normal(9, 14), -20, 36)
        scene, points = portrait.view(yaw, pitch, side=_SCENE, box=_BOX, rng=rng, bend=0.016)
        truth = landmarks_of(points)
        if rng.random() < 0.45:
            head = _centre(truth.box) - (_BOX * 0.25 * math.sin(math.radians(truth.yaw)), _BOX * 0.08)
            radii = _BOX * rng.uniform(0.5, 0.65), _BOX * rng.uniform(0.68, 0.85)
            keep = oval(_SCENE, head, radii, soft=int(rng.integers(2, 8)))
            if rng.random() < 0.7:
                keep = np.maximum(keep, oval(_SCENE, head + np.array((0, 1.35 * _BOX)), (_BOX, 0.75 * _BOX)))
            behind = self._texture(_SCENE) if rng.random() < 0.6 else self._background(_SCENE)
            if rng.random() < 0.5:  # against the light
                scene = cv2.convertScaleAbs(scene, alpha=rng.uniform(0.25, 0.7), beta=rng.uniform(0, 30))
                behind = cv2.convertScaleAbs(behind, alpha=rng.uniform(0.3, 1.2), beta=rng.uniform(60, 200))
            scene = overlaid(behind, scene, keep)
        return scene, truth

    def _face(self, scene: Image, truth: Landmarks) -> Sample:
        rng = self._rng
        # A third are placed well and left clean, as in a second pass on a best shot.
        easy = rng.random() < 0.3
        view, to_box = self._cut(scene, self._jittered(truth.box, 0.3 if easy else 1), 4 if easy else 12)
        places = np.vstack([truth.points, _centre(truth.box)]) @ to_box[:, :2].T + to_box[:, 2]
        log_size = math.log(truth.box[2] * math.hypot(*to_box[0, :2]))
        answer = [*places.ravel(), log_size, math.radians(truth.yaw), math.radians(truth.pitch), 1]
        middle = (places[-1] / CONTEXT + 0.5) * _VIEW
        return self._worn(view, middle, 0.4 if easy else 1), np.array(answer, np.float32)

    def _misplaced(self, scene: Image, truth: Landmarks) -> Image:
        rng = self._rng
        while True:
            size = _BOX * log_uniform(rng, 0.25, 1.4)
            x, y = (
                _centre(truth.box) + rng.uniform(-1, 1, 2) * _BOX * (0.4 if size < _BOX / 2 else 1) - size / 2
            )
            if not _near((x, y, size, size), truth.box):
                return self._worn(self._cut(scene, (x, y, size, size))[0])

    def _back_of_head(self, scene: Image, truth: Landmarks) -> Image:
        """A head's outline with hair where the face was."""
        x, y = (_centre(truth.box) - (0.3 * _BOX, 0.85 * _BOX)).clip(0).astype(int)
        hair = cv2.resize(scene[y : y + _BOX // 4, x : x + _BOX * 3 // 5], (_SCENE, _SCENE))
        mask = oval(_SCENE, _centre(truth.box), (0.5 * _BOX, 0.62 * _BOX), soft=9)
        return self._worn(self._cut(overlaid(scene, hair, mask), self._jittered(truth.box, 1))[0])

    def _background(self, side: int) -> Image:
        """Part of a photo that shows no whole face: hair, clothes, hands, a wall."""
        rng = self._rng
        while True:
            index = rng.integers(len(self._portraits))
            gray, faces = self._portraits[index].picture, self._faces[index]
            size = faces[0][2] * log_uniform(rng, 0.16, 0.75)
            x, y = rng.random(2) * (np.array(gray.shape[::-1]) - size)
            on_face = np.abs(_centre((x, y, size, size)) - _centre(faces[0])).max() < 0.45 * faces[0][2]
            if not on_face and not any(_near((x, y, size, size), face) for face in faces):
                return self._cut(gray, (x, y, size, size), rng.choice((10, 90)), side)[0]

    def _busy(self) -> Image:
        """Real detail as fine as a face's, which small patches of background lack once they are enlarged."""
        rng = self._rng
        if rng.random() < 0.4:
            gray = self._portraits[rng.integers(len(self._portraits))].picture[::-1]
            size = len(gray) * log_uniform(rng, 0.3, 0.7)
            left, top = rng.random(2) * (len(gray) - size)
            return self._cut(gray, (left, top, size, size), 25)[0]
        tiles = np.block([[self._background(_VIEW * 2 // 3) for _ in range(2)] for _ in range(2)])
        x, y = rng.integers(_VIEW // 3, size=2)
        return tiles[y : y + _VIEW, x : x + _VIEW].copy()

    def _texture(self, side: int) -> Image:
        size = _SCENE * log_uniform(self._rng, 0.2, 0.7)
        x, y = self._rng.random(2) * (_SCENE - size)
        return self._cut(self._clutter[self._rng.integers(len(self._clutter))], (x, y, size, size), 3, side)[
            0
        ]

    def _jittered(self, box: Box, spread: float) -> Box:
        dx, dy, grow = np.clip(self._rng.normal(0, (0.13, 0.13, 0.17)) * spread, -0.33, 0.33).tolist()
        size = box[2] * math.exp(grow)
        return (
            box[0] + dx * box[2] + (box[2] - size) / 2,
            box[1] + dy * box[2] + (box[2] - size) / 2,
            size,
            size,
        )

    def _cut(self, gray: Image, box: Box, roll: float = 10, side: int = _VIEW) -> tuple[Image, Floats]:
        """The box with its context, rolled at random, and the map from the picture to places in the box."""
        centre = _centre(box)
        to_box: Image = cv2.getRotationMatrix2D(tuple(centre), self._rng.normal(0, roll), 1 / box[2])
        to_box[:, 2] -= centre
        to_view = to_box * (side / CONTEXT)
        to_view[:, 2] += (side - 1) / 2
        view = cv2.warpAffine(gray, to_view, (side, side), borderMode=cv2.BORDER_REPLICATE)
        return view, np.asarray(to_box, np.float64)

    def _worn(self, view: Image, middle: Floats | None = None, strength: float = 1.0) -> Image:
        """Hides, lights, films and cuts off a view. Faces and the rest get the same, so none is a clue."""
        rng, box = self._rng, _VIEW / CONTEXT
        middle = np.full(2, _VIEW / 2) if middle is None else middle
        if rng.random() < 0.25 * strength:  # another head, a hand or a phone
            angle, radius = rng.uniform(-0.3, 1.3) * math.pi, box * rng.uniform(0.15, 0.6)
            centre = middle + (radius + box * rng.uniform(0.02, 0.4)) * np.array(
                (np.cos(angle), np.sin(angle))
            )
            cover = self._texture(_VIEW) if rng.random() < 0.3 else self._background(_VIEW)
            view = overlaid(view, cover, oval(_VIEW, centre, (radius, 1.25 * radius)))
        if rng.random() < 0.05 * strength:  # a cap, or a mask or scarf
            centre = middle + np.array((0, box * rng.choice((-0.55, 0.36))))
            cover = cv2.convertScaleAbs(self._texture(_VIEW), alpha=0.2, beta=rng.uniform(0, 200))
            view = overlaid(view, cover, oval(_VIEW, centre, (0.45 * box, 0.32 * box)))
        side = min(round(CONTEXT * log_uniform(rng, 19 if strength == 1 else 36, 110)), _VIEW)
        view = filmed(relit(view, rng, strength), rng, side, strength)
        if rng.random() < 0.16 * strength:  # the picture's edge
            axis, after = int(rng.random() < 0.65), rng.random() < 0.6
            reach = box * rng.uniform(0.08, 0.65)
            edge = int(np.clip((middle[1 - axis] + (reach if after else -reach)) * side / _VIEW, 0, side - 1))
            view = view.take((np.minimum if after else np.maximum)(np.arange(side), edge), axis)
        if side > 1.5 * SIDE:  # as `landmarks.crop` does
            view = cv2.resize(view, (_VIEW, _VIEW))
        return cv2.resize(view, (SIDE, SIDE))


def _centre(box: Box) -> Floats:
    return np.array((box[0] + (box[2] - 1) / 2, box[1] + (box[3] - 1) / 2))


def _near(box: Box, face: Box) -> bool:
    """Whether the box is close enough to the face that calling it background would be wrong."""
    dx = box[0] - face[0] + (box[2] - face[2]) / 2
    dy = box[1] - face[1] + (box[3] - face[3]) / 2
    return box[2] > 0.5 * face[2] and max(abs(dx), abs(dy)) < 0.55 * max(box[2], face[2])
