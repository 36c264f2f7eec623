"""Plain matrix products that leave BLAS's threads asleep: woken, they spin on and take the pool's cores."""

from __future__ import annotations

import numpy as np

from betahat.core import _kernels
from betahat.core.arrays import Floats
from betahat.core.threads import ordered_map

UNTHREADED = 2**17  # multiplications that BLAS does on one thread


def tall_product(a: Floats, b: Floats) -> Floats:
    """a @ b for many rows and few columns, in pieces that BLAS does on one thread.

    Its columns are contiguous.
    """
    if len(a) <= (step := max(UNTHREADED // max(b.size, 1), 32)):
        return (b.T @ a.T).T
    out = np.empty((b.shape[1], len(a)))

    def fill(starts: range) -> None:
        for start in starts:
            np.matmul(b.T, a[start : start + step].T, out=out[:, start : start + step])

    starts = range(0, len(a), step)
    list(ordered_map(fill, (starts[j : j + 64] for j in range(0, len(starts), 64))))
    return out.T


def own_product(a: Floats, b: Floats) -> Floats:
    """a @ b on this thread alone, for work that fills the pool already."""
    width = b.shape[1]
    if width < 8:  # the least that the kernel takes
        b = np.hstack([b, np.zeros((len(b), 8 - width))])
    out = np.empty((len(a), b.shape[1]))
    _kernels.matrix_product(np.ascontiguousarray(a), np.ascontiguousarray(b), out)
    return out[:, :width]
