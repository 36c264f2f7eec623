"""The search of a table for totals of every kind."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from betahat.sources.files.totals.evidence import END_ROWS, ColumnScales, Numbers, zero_filled
from betahat.sources.files.totals.labels import labelled_like, labelled_subtotals
from betahat.sources.files.totals.means import row_of_means
from betahat.sources.files.totals.runs import sums_of_runs


def find_totals(table: Numbers) -> dict[int, int]:
    """The number of each row that sums others up, and how many those are."""
    totals: dict[int, int] = {}
    usable = ~np.isinf(table.values).any(axis=1) & ~np.isnan(table.values).all(axis=1)
    table = table.take(np.flatnonzero(usable))
    with np.errstate(all="ignore"):
        # A grand total is a sum once the subtotals are gone.
        while found := _sums(table) or row_of_means(table):
            totals |= found
            table = table.without(list(found))
    return dict(sorted(totals.items()))


def _sums(table: Numbers) -> dict[int, int]:
    """Totals below their runs or, failing that, above them."""
    table = table.take(np.flatnonzero(zero_filled(table.values).any(axis=1)))
    if len(table.rows) < 3:
        return {}
    scales, upside_down = ColumnScales(table.values), table.take(slice(None, None, -1))
    return (
        labelled_subtotals(table, scales)
        or labelled_subtotals(upside_down, scales)
        or sums_of_runs(table, scales)
        or sums_of_runs(upside_down, scales)
    )


def may_hold_total(part: Numbers) -> bool:
    """Whether the first or the last rows of a long table give a reason to add all of it up."""
    values = zero_filled(part.values)
    inner, ends = values[END_ROWS:-END_ROWS], np.abs(np.vstack([values[:END_ROWS], values[-END_ROWS:]]))
    if not len(inner) or part.says_sum.any() or part.says_mean.any():
        return True
    mixed = (inner.min(axis=0) < 0) & (inner.max(axis=0) > 0)
    least = np.maximum(2 * np.abs(inner).max(axis=0), np.where(mixed, 0, np.abs(inner.sum(axis=0))))
    return bool(((ends > least) & (least > 0)).any() or find_totals(part))


def doubtful_totals(table: Numbers, totals: Collection[int]) -> list[int]:
    """The numbers of the rows that look like totals, though arithmetic does not explain them."""
    alike = labelled_like(table, totals) if totals else []
    return sorted({*alike, *_named_and_large(table.without(list(totals)))})


def _named_and_large(table: Numbers) -> list[int]:
    """Rows that are called a total, and dwarf the rest or come near their sum, if one is at either end."""
    named = table.says_sum
    if not named.any() or (~named).sum() < 4:
        return []
    own, others = np.abs(table.values[named]), zero_filled(table.values[~named])
    largest, whole = np.abs(others).max(axis=0), np.abs(others.sum(axis=0))
    dwarfs = 2 * (own > 3 * largest).sum(axis=1) >= np.maximum(np.isfinite(own).sum(axis=1), 1)
    near_sum = ((own > 1.25 * largest) & (np.abs(own - whole) < whole / 4)).any(axis=1)
    found = np.flatnonzero(named)[dwarfs | near_sum]
    at_end = (found < END_ROWS) | (found >= len(named) - END_ROWS)
    return list(table.rows[found].tolist()) if at_end.any() else []
