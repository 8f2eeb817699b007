"""The small fitted models that take the place of rules in the tracker and the judge."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np

from doortally.system.arrays import Floats

# The most that a network may add to plain odds, or take from them.
MOST_CHANGE = 5.0


class Fitted:
    """A network of dense layers, each with its bias as a last row. It answers questions from clues."""

    FILE: str

    def __init__(self, layers: Sequence[Floats]) -> None:
        self.layers = layers

    @classmethod
    def load(cls, folder: Path = Path(__file__).parents[1] / "data") -> Self:
        with np.load(folder / cls.FILE) as file:
            return cls(list(file.values()))

    def answers(self, clues: Floats) -> Floats:
        """For each row of clues and each question, the logarithm of the odds that the answer is yes.

        A row may begin with plain odds for each question. The network then only corrects those, without
        seeing them, and so stays sensible in cases unlike any that it has learnt from.
        """
        first = clues.shape[-1] - len(self.layers[0][:-1])
        x = clues[..., first:]
        for n, layer in enumerate(self.layers):
            x = (np.maximum(x, 0) if n else x) @ layer[:-1] + layer[-1]
        return clues[..., :first] + MOST_CHANGE * np.tanh(x / MOST_CHANGE) if first else x
