"""Whole-number keys to dense codes."""

from __future__ import annotations

import numpy as np

from betahat.core import _kernels
from betahat.core.arrays import Codes, Floats, Indices


def factorise(keys: Indices) -> tuple[Codes, Indices]:
    """Number the distinct keys in order of appearance. Returns each key's code, and the key of each code."""
    codes = np.empty(len(keys), np.int32)
    return codes, _kernels.factorise(np.require(keys, np.int64, ["C", "A"]), codes)


def cross(first: Codes, second: Codes, cells: int) -> tuple[Codes, Indices, Indices]:
    """Codes for the pairs that occur, and each pair's two codes. `cells` bounds `second`.

    A missing code counts as zero, since the row mask drops that row anyway.
    """
    cells = max(cells, 1)
    codes, pairs = factorise(np.maximum(first, 0).astype(np.int64) * cells + np.maximum(second, 0))
    return codes, pairs // cells, pairs % cells


def recode(codes: Codes, table: Codes, out: Codes | None = None) -> Codes:
    """`table[codes]`, in which a negative code stays -1."""
    out = np.empty_like(codes) if out is None else out
    _kernels.recode(codes, table, out)
    return out


def level_table(levels: int, width: int) -> Floats:
    """Zeros for lookups at random, which start on a cache line or, if they are many, on a huge page."""
    size = levels * width
    step = 2**18 if size > 2**16 else 8
    room = np.zeros((size // step + 2) * step)
    return room[-room.ctypes.data // 8 % step :][:size].reshape(levels, width)


def sum_by(codes: Codes, count: int, values: Floats, onto: Floats | None = None) -> Floats:
    """The sum of the rows of `values` for each code. Rows with a negative code are left out."""
    sums = np.zeros((count, values.shape[1])) if onto is None else onto
    _kernels.sum_by(codes, values, sums)
    return sums


def total_by(codes: Codes, count: int, weights: Floats | None = None) -> Floats:
    """How many rows have each code, or what they weigh."""
    return sum_by(
        codes, count, np.broadcast_to(1.0, (len(codes), 1)) if weights is None else weights[:, None]
    )[:, 0]
