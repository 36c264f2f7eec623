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


def subtract_by(codes: Codes, values: Floats, table: Floats) -> None:
    """Take from each row of `values`, in place, the row of `table` that its code names."""
    _kernels.subtract_by(codes, values, table)
