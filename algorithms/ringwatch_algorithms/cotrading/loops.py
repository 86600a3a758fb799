"""What the inner loops share."""

import numpy as np
from numpy.typing import NDArray

from ringwatch_algorithms.compiled import kernel

# For kernels that neither make nor return an array. Numba would otherwise count references to
# every array of a market on every call, which takes longer than the work.
uncounted = kernel(_nrt=False, forceinline=False)
inlined = kernel(_nrt=False, forceinline=True)


@kernel()
def stable_order(keys: NDArray[np.int64]) -> NDArray[np.int64]:
    """A stable `argsort` of small whole numbers, by one byte at a time."""
    order, spare = np.arange(len(keys)), np.empty(len(keys), np.int64)
    starts, bits = np.empty(257, np.int64), 0
    for key in keys:
        bits |= key
    for shift in range(0, 64, 8):
        if bits >> shift == 0:
            break
        starts[:] = 0
        for key in keys:
            starts[(key >> shift & 255) + 1] += 1
        for byte in range(256):
            starts[byte + 1] += starts[byte]
        for row in order:
            byte = keys[row] >> shift & 255
            spare[starts[byte]] = row
            starts[byte] += 1
        order, spare = spare, order
    return order
