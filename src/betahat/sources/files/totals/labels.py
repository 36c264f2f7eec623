"""Subtotals that share a label, a word of one or a blank. It shows where each run starts and ends."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from betahat.core.arrays import Floats, Indices
from betahat.sources.files.totals.evidence import (
    CERTAIN,
    ColumnScales,
    Numbers,
    sums_above,
    tolerance,
    zero_filled,
)

_TRIED_ROWS = 20
_AGREEING = 0.75  # the least share of the rows with a label that must add up


def labelled_subtotals(table: Numbers, scales: ColumnScales) -> dict[int, int]:
    """The number of each row that sums those since the last with its label, and how many those are."""
    values = zero_filled(table.values)
    sums = sums_above(values)
    # The first subtotal is the sum of all above it, so only the labels of such rows are tried.
    size, terms = np.abs(values), np.arange(len(values))[:, None]
    near = (np.abs(values - sums[:-1]) <= tolerance(size, scales.step, terms)) & (size > 0)
    firsts = np.flatnonzero(near[1:].any(axis=1))[:_TRIED_ROWS] + 1
    for tags in _tags(table) if len(firsts) else ():
        for row in firsts:
            rows = np.flatnonzero(tags == tags[row])
            if rows[0] == row and len(rows) > 1 and (found := _adding_up(values, sums, scales.step, rows)):
                return {int(table.rows[at]): length for at, length in found.items()}
    return {}


def labelled_like(table: Numbers, totals: Collection[int]) -> list[int]:
    """The numbers of the other rows with a label that mostly marks totals."""
    is_total = np.isin(table.rows, list(totals))
    others = np.zeros(len(is_total), bool)
    for tags in _tags(table):
        _, label, sizes = np.unique(tags, return_inverse=True, return_counts=True)
        found = np.bincount(label, is_total)
        others |= ((found > 1) & (found > _AGREEING * sizes))[label]
    others &= ~is_total & zero_filled(table.values).any(axis=1)
    return list(table.rows[others].tolist())


def _tags(table: Numbers) -> list[Indices]:
    """A label may be a number, such as a year, so the pattern of a row's empty cells counts too."""
    gaps = np.isnan(table.values) @ (1 << np.arange(table.values.shape[1]))
    return [*table.tags.T, gaps]


def _adding_up(values: Floats, sums: Floats, step: Floats, rows: Indices) -> dict[int, int]:
    """If these rows are subtotals beyond chance in some column, those that agree there and their lengths."""
    starts = np.append(0, rows[:-1] + 1)
    own, length = values[rows], rows - starts
    size, miss = np.abs(own), np.abs(own - (sums[rows] - sums[starts]))
    agrees = (miss <= tolerance(size, step, length[:, None])) & (length[:, None] > 0)
    # Above a grand total, everything has been counted twice.
    grand = np.abs(own - sums[rows] / 2) <= tolerance(size, step, rows[:, None])
    grand &= (size > 0) & (length[:, None] == 0)
    for column in np.flatnonzero((agrees | grand).mean(axis=0) >= _AGREEING):
        terms = np.append(0, np.cumsum(values[:, column] != 0))
        telling = agrees[:, column] & (terms[rows] - terms[starts] > 1) & (size[:, column] > 0)
        _, distinct = np.unique(own[telling, column], return_index=True)
        chances = np.minimum(4 * (2 * miss + step)[telling, column] / size[telling, column], 1)[distinct]
        if len(chances) > 1 and chances.prod() * len(step) < CERTAIN:
            found = agrees[:, column] | grand[:, column]
            return dict(
                zip(rows[found].tolist(), np.where(length, length, rows)[found].tolist(), strict=True)
            )
    return {}
