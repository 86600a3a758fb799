"""Names for the array types that the density methods pass around."""

from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.signedinteger[Any]]
Mask = NDArray[np.bool_]

# For kernels to pass to each other: numba compiles a second copy of a callee given a literal 0.
ZERO = cast(int, np.int64(0))


def median(values: Floats) -> Any:
    """Along the first axis. On a few hundred values it takes a tenth of `np.median`'s time."""
    ordered = np.sort(values, axis=0)
    return (ordered[(len(values) - 1) // 2] + ordered[len(values) // 2]) / 2
