"""Whole-number keys to dense codes."""

from __future__ import annotations

import numpy as np

from betahat.core import _kernels
from betahat.core.arrays import Codes, Flags, Floats, Indices

QUAD = 4  # the kernels read and add to tables so many columns at a time
_SPARSE = 4  # codes for each row, beyond which a table of them all costs more than hashing


def factorise(keys: Indices | Codes) -> tuple[Codes, Indices]:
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
    out = np.empty(len(codes), np.int32) if out is None else out
    _kernels.recode(codes, table, out)
    return out


def occurring(codes: Codes, count: int, keep: Flags | None = None) -> Flags:
    """Which of the codes some row has, among the rows to `keep`."""
    used = np.zeros(count, bool)
    _kernels.mark_used(codes, np.empty(0, bool) if keep is None or keep.all() else keep, used)
    return used


def lies_within(codes: Codes, count: int, others: Codes) -> bool:
    """Whether the rows that share a code also share one of the `others`."""
    return _kernels.lies_within(codes, count, others)


def renumbered(codes: Codes, used: Flags, out: Codes | None = None) -> Codes:
    """The codes that are `used`, numbered without gaps. The others become -1."""
    return codes if used.all() else recode(codes, used.cumsum(dtype=np.int32) * used - 1, out)


def without_unused(codes: Codes, count: int, keep: Flags | None = None) -> tuple[Codes, Indices]:
    """Numbered without those that have no row, or none to `keep`; and the old ones that are left.

    The time goes with the rows, however many codes there could be.
    """
    if keep is None and count > _SPARSE * len(codes):
        codes, distinct = factorise(codes)
        return renumbered(codes, distinct >= 0, codes), distinct[distinct >= 0]
    used = occurring(codes, count, keep)
    stand = keep is None and used[: np.count_nonzero(used)].all()  # only the last ones go
    return codes if stand else renumbered(codes, used), used.nonzero()[0]


def whole_quads(width: int) -> int:
    return -(-width // QUAD) * QUAD


def level_table(levels: int, width: int) -> Floats:
    """Zeros for lookups at random, in rows of whole quads.

    Unless they are few, they start on a cache line or on a huge page.
    """
    size = levels * whole_quads(width)
    if size < 2**12:
        return np.zeros((levels, whole_quads(width)))
    step = 2**18 if size > 2**18 else 8
    room = np.empty((size // step + 2) * step)
    table = room[-room.ctypes.data // 8 % step :][:size].reshape(levels, whole_quads(width))
    table.view(np.uint8).fill(0)
    return table


def sum_by(codes: Codes, count: int, values: Floats) -> Floats:
    """The sum of the rows of `values` for each code. Rows with a negative code are left out."""
    sums = np.zeros((count, values.shape[1]))
    _kernels.sum_by(codes, values, sums)
    return sums


def total_by(codes: Codes, count: int, weights: Floats | None = None) -> Floats:
    """How many rows have each code, or what they weigh."""
    if weights is not None:
        return sum_by(codes, count, weights[:, None])[:, 0]
    _kernels.count_codes(codes, counts := np.zeros(count, np.int64))
    return counts.astype(float)


def in_runs(codes: Codes, count: int) -> tuple[Indices | None, Indices]:
    """The order that brings each group's rows together (None if they are), and where each group starts in it.

    Rows with a negative code come before the first start.
    """
    if not (codes[1:] < codes[:-1]).any():
        return None, np.searchsorted(codes, np.arange(count + 1, dtype=np.int32))
    starts, order = np.empty(count + 2, np.int64), np.empty(len(codes), np.int64)
    _kernels.arrange(np.maximum(codes, -1, dtype=np.int32) + 1, starts, order)
    return order, starts[1:]
