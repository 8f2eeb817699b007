"""The small fitted models that take the place of rules in the tracker and the judge."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np

from doortally.system.arrays import Floats


class Fitted:
    """A network of dense layers, each with its bias as a last row. It answers a question from clues."""

    FILE: str

    def __init__(self, layers: Sequence[Floats]) -> None:
        self.layers = layers

    @classmethod
    def load(cls, folder: Path = Path(__file__).parents[1] / "data") -> Self:
        with np.load(folder / cls.FILE) as file:
            return cls(list(file.values()))

    def answer(self, clues: Floats) -> Floats:
        """For each row of clues, the logarithm of the odds that the answer is yes.

        A question may have several parts, of which the least likely decides. A row then begins with each
        part's plain odds. The network corrects those without seeing them, so it cannot stray far from them.
        """
        plain, x = np.split(clues, [-len(self.layers[0][:-1])], axis=-1)
        for n, layer in enumerate(self.layers):
            x = (np.maximum(x, 0) if n else x) @ layer[:-1] + layer[-1]
        return np.asarray((x + plain).min(-1) if plain.size else x[..., 0])
