"""Names for the array types that every layer passes around."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.signedinteger[Any]]
Mask: TypeAlias = NDArray[np.bool_]
Axes: TypeAlias = tuple[int, ...]
Shape: TypeAlias = tuple[int, ...]
