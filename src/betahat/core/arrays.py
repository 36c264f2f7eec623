"""The array types that the layers exchange."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Codes: TypeAlias = NDArray[np.int32]
Indices: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]

# Double-doubles: axis 0 has length two, and each value is the unevaluated sum of [0] and [1].
Doubled: TypeAlias = NDArray[np.float64]
