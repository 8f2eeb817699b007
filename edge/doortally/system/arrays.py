"""Names for the arrays that cross module borders."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# 8-bit pixels, (height, width) grey or (height, width, 3) BGR. OpenCV's stubs promise no dtype.
Image: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
# x, y, width, height in pixels.
Box: TypeAlias = tuple[float, float, float, float]
