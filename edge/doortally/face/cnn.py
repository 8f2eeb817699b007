"""The feature back end for any `.tflite` network that turns one aligned face into one vector."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import cv2
import msgspec
import numpy as np
from numpy.typing import NDArray

from doortally.errors import UsageError
from doortally.face.alignment import similarity, warp
from doortally.face.features import Face
from doortally.face.landmarks import NAMES
from doortally.face.shots import MAX_SHOTS
from doortally.system.arrays import Floats, Image
from doortally.system.litert import Model

LARGEST_FILE = 512 << 20
_YES, _NO = ("true", "yes", "on"), ("false", "no", "off")
_SIDES = range(16, 513)
_DIMENSIONS = range(8, 4097)

# Where each family of networks expects a face's landmarks, as shares of the input's side.
ALIGNMENTS: dict[str, dict[str, tuple[float, float]]] = {
    # The median places of our landmarks in the chips that dlib's `get_face_chip` cuts from LFW.
    "dlib": {
        "left_eye_outer": (0.242, 0.304), "right_eye_outer": (0.758, 0.304),
        "left_eye_inner": (0.401, 0.312), "right_eye_inner": (0.599, 0.312),
        "left_nose_wing": (0.388, 0.535), "right_nose_wing": (0.612, 0.535),
        "left_mouth_corner": (0.347, 0.695), "right_mouth_corner": (0.653, 0.695),
        "nose_base": (0.5, 0.574),
    },
    # InsightFace's five points, which MobileFaceNet and most other recent networks share.
    "arcface": {
        "left_eye": (0.3464, 0.4660), "right_eye": (0.6610, 0.4643), "nose_tip": (0.5047, 0.6450),
        "left_mouth_corner": (0.3754, 0.8292), "right_mouth_corner": (0.6360, 0.8277),
    },
}  # fmt: skip


class Options(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """How a network wants its input. Nothing is guessed: a wrong guess gives poor matches and no error.

    Each level of 0 to 255 becomes (level - mean) / std, with the face's own mean and std if `standardise`.
    """

    # Ranges are checked below: msgspec 0.23 corrupts memory on a union of a bounded number and a tuple.
    align: Literal["dlib", "arcface"] | dict[str, list[float]]
    channels: Literal["rgb", "bgr", "gray"]
    mean: float | list[float] | None = None
    std: float | list[float] | None = None
    standardise: bool = False
    # Averaging with the mirror image doubles the time. It helps most a lone shot, which has time to spare.
    mirror: bool | Literal["lone"] = True
    shots: int = MAX_SHOTS

    def __post_init__(self) -> None:
        if [self.mean is None, self.std is None] != [self.standardise] * 2:
            raise ValueError("give `mean` and `std`, or else `standardise: true`")
        if not 1 <= self.shots <= MAX_SHOTS:
            raise ValueError(f"`shots` must lie between 1 and {MAX_SHOTS}")
        for key, value, low in (("mean", self.mean, -1024), ("std", self.std, 0.001)):
            numbers = np.ravel(1 if value is None else value)
            if numbers.size not in (1, 1 if self.channels == "gray" else 3):
                raise ValueError(f"`{key}` takes one number, or one for each channel")
            if not all(low <= number <= 1024 for number in numbers):
                raise ValueError(f"`{key}` must lie between {low} and 1024")
        if isinstance(self.align, dict):
            for name, place in self.align.items():
                if name not in NAMES:
                    raise ValueError(f"`align` names {name[:40]!r}, which is none of {', '.join(NAMES)}")
                if len(place) != 2 or not all(-1 <= share <= 2 for share in place):
                    raise ValueError(f"`align` wants {name} as [x, y], in shares of the input's side")
            if len(set(map(tuple, self.align.values()))) < 2:
                raise ValueError("`align` needs two landmarks or more, at different places")


def standardised(view: Image) -> Floats:
    """Levels with the exposure taken out. The floor keeps a black picture's noise from being blown up."""
    levels = view.astype(np.float32)
    mean, deviation = cv2.meanStdDev(levels.reshape(len(levels), -1))
    return (levels - mean.item()) * (1 / (deviation.item() + 2))


class Aligner:
    """Cuts out a face so that named landmarks lie at given shares of the view's height."""

    def __init__(self, places: Mapping[str, Sequence[float]], height: int, width: int) -> None:
        self._indices = [NAMES.index(name) for name in places]
        # A narrow view is the middle of a square one.
        self._target = np.array(list(places.values())) * height - (0.5 + (height - width) / 2, 0.5)
        self._height, self._width = height, width

    def __call__(self, picture: Image, points: Floats) -> Image:
        matrix = similarity(points[self._indices], self._target)
        return warp(picture, matrix, max(self._height, self._width))[: self._height, : self._width]


class Network:
    """See `features.Backend`. Not for two threads at once."""

    def __init__(self, content: bytes, options: Options, name: str) -> None:
        self._options, self._name = options, name
        self._model = Model(content, name)
        self.needs_colour = options.channels != "gray"
        self.shots = options.shots
        channels = 3 if self.needs_colour else 1
        shape = self._model.input["shape"].tolist()
        self._planar = len(shape) == 4 and shape[1] == channels
        sides = shape[2:] if self._planar else shape[1:3]
        if (
            shape not in ([1, *sides, channels], [1, channels, *sides])
            or [s in _SIDES for s in sides] != [True] * 2
        ):
            raise UsageError(
                f"{name} takes an input of shape {shape}, but `channels: {options.channels}` needs "
                f"[1, height, width, {channels}] with sides of 16 to 512: is it a face embedding model?"
            )
        outputs = [output["shape"].tolist() for output in self._model.outputs]
        self.dimensions: int = math.prod(outputs[0]) if len(outputs) == 1 else 0
        if self.dimensions not in _DIMENSIONS or self.dimensions not in outputs[0]:
            raise UsageError(
                f"{name} gives outputs of shape {str(outputs)[:80]}, not one vector of 8 to 4096 numbers: "
                "is it a face embedding model?"
            )
        if self._model.input["dtype"] not in (np.float32, np.uint8, np.int8):
            raise UsageError(
                f"{name} takes {self._model.input['dtype'].__name__}: export it for float32 or 8 bits"
            )
        self.height, self.width = sides
        self.align = Aligner(
            ALIGNMENTS[options.align] if isinstance(options.align, str) else options.align, *sides
        )
        # A damaged model often loads, and only shows itself when it runs.
        ramp = np.indices((*sides, 3)).sum(axis=0).astype(np.uint8)
        if np.array_equal(self.describe(ramp), self.describe(~ramp)):
            raise UsageError(
                f"{name} gives the same output for every picture: check it, and its `mean` and `std`"
            )

    def embed(self, faces: Sequence[Face], weights: Floats) -> Floats:
        mirror = len(faces) == 1 if self._options.mirror == "lone" else self._options.mirror
        vectors = []
        for face in faces:
            picture = face.colour if self.needs_colour and face.colour is not None else face.gray
            view = self.align(picture, face.landmarks.points)
            vector = self.describe(view)
            vectors.append((vector + self.describe(view[:, ::-1])) / 2 if mirror else vector)
        pooled: Floats = np.asarray(weights, np.float32) @ np.array(vectors)
        return pooled

    def describe(self, view: Image) -> Floats:
        """The network's vector for one aligned BGR or grey view of the input's size."""
        output = self._model.run(self._input(view)).astype(np.float32)
        step, zero = self._model.outputs[0]["quantization"]
        if not np.isfinite(output).all():
            raise UsageError(f"{self._name} gives values that are no numbers: it is damaged, so replace it")
        return (output - zero) * step if step else output

    def _input(self, view: Image) -> NDArray[Any]:
        options = self._options
        if view.ndim == 2 and self.needs_colour:
            view = cv2.cvtColor(view, cv2.COLOR_GRAY2BGR)
        elif view.ndim == 3 and options.channels != "bgr":
            view = cv2.cvtColor(view, cv2.COLOR_BGR2RGB if self.needs_colour else cv2.COLOR_BGR2GRAY)
        values: NDArray[Any] = np.atleast_3d(view).astype(np.float32)
        if options.standardise:
            values = standardised(values)
        elif (options.mean, options.std) != (0, 1):
            values -= np.asarray(options.mean, np.float32)
            values /= np.asarray(options.std, np.float32)
        dtype = self._model.input["dtype"]
        if dtype != np.float32:
            step, zero = self._model.input["quantization"]
            limits = np.iinfo(dtype)
            values = np.rint(values / (step or 1) + zero).clip(limits.min, limits.max).astype(dtype)
        return np.ascontiguousarray(values.transpose(2, 0, 1) if self._planar else values)[None]


def load(path: Path, options: dict[str, Any]) -> Network:
    try:
        parsed = msgspec.convert({key: _typed(value) for key, value in options.items()}, Options)
    except msgspec.ValidationError as error:
        raise UsageError(
            f"the manifest's options for {path} are wrong: {error}. "
            f"They are {', '.join(Options.__struct_fields__)}; see docs/models.md"
        ) from None
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise UsageError(f"{path} is over {LARGEST_FILE >> 20} MB: use a smaller model")
        return Network(path.read_bytes(), parsed, str(path))
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}. Check `file` in the manifest") from None


def _typed(value: Any) -> Any:
    """A manifest's options arrive as text, spelt as a person spells them."""
    if isinstance(value, dict):
        return {key: _typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_typed(item) for item in value]
    if not isinstance(value, str):
        return value
    try:
        return int(value) if value.isdecimal() else float(value)
    except ValueError:
        word = value.lower()
        return word in _YES if word in _YES + _NO else word
