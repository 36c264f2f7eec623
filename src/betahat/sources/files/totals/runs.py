"""Rows that are the sum of the run of rows above them, told by arithmetic from rows that add up by chance.

Each match gets the probability that data would come so close, times the number of places where it was
looked for. Subtotals that follow each other down the table pool their evidence.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from betahat.core.arrays import Flags, Floats, Indices
from betahat.sources.files.totals.evidence import (
    CERTAIN,
    END_ROWS,
    EXACT,
    ColumnScales,
    Numbers,
    end_factor,
    label_factor,
    sums_above,
    tolerance,
    zero_filled,
)

_PLAUSIBLE = 0.1  # the highest chance of one subtotal among others
_SEARCHED_COLUMNS = 3
_FLAW = 100  # how much less is shown by a match that is not exact, or not in every column


class _Match(NamedTuple):
    row: int
    start: int  # of the run that ends just above the row
    chance: float  # 1 where the run is a single row, which a row of data may equal
    flaws: float  # what the chance is multiplied by, once for all the subtotals of a table
    differing: frozenset[int]  # the columns that hold something else than the sum
    loose: bool  # it agrees in half the columns or fewer, in none exactly, or in one for few rows
    value: float  # tells a match from a repetition of it

    @property
    def doubt(self) -> float:
        return self.chance * self.flaws if self.chance < 1 else math.inf

    def is_like(self, other: _Match) -> bool:
        return self.differing <= other.differing


def sums_of_runs(table: Numbers, scales: ColumnScales) -> dict[int, int]:
    """The number of each row that is certainly such a sum, and the length of its run."""
    values, count = zero_filled(table.values), len(table.rows)
    sums = sums_above(values)
    # Totals stand out, so runs are looked for in the columns that have the largest values for their size.
    searched = np.argsort(-scales.unevenness)[:_SEARCHED_COLUMNS]
    near = _near_sums(values[:, searched], sums[:, searched], scales.step[searched])
    of_all_above = np.arange(max(count - END_ROWS, 2), count) * count
    rows, starts = np.divmod(np.union1d(of_all_above, near), count)
    return {
        int(table.rows[match.row]): abs(int(table.rows[match.row] - table.rows[match.start]))
        for chain in _chains(_matches(table, scales, sums, rows, starts))
        if _is_certain(chain, table.says_sum)
        for match in chain
    }


def _near_sums(values: Floats, sums: Floats, steps: Floats) -> Indices:
    """As row * count + start, the rows that equal a run's sum in one column, or nearly so in several."""
    count = len(values)
    running = np.ascontiguousarray(sums[:-1].T)
    wanted = running - values.T  # the running sum at the start of a run that adds up to the row
    starts = np.array([_nearest(own, target) for own, target in zip(running, wanted, strict=True)])
    column, rows = np.nonzero(starts < np.arange(count))
    starts = starts[column, rows]
    miss = np.abs(running[column, starts] - wanted[column, rows])
    size, step = np.abs(values[rows, column]), steps[column]
    near = (miss <= tolerance(size, step, rows - starts)) & (2 * miss + step < size / 4)
    votes = np.where(miss <= EXACT * size, 2, 1)[near]
    pairs, counts = np.unique(np.repeat((rows * count + starts)[near], votes), return_counts=True)
    return np.asarray(pairs[counts >= min(len(steps), 2)])


def _nearest(values: Floats, targets: Floats) -> Indices:
    """For each target, the first place of the value that is closest to it."""
    ordered, places = np.unique(values, return_index=True)
    right = np.minimum(ordered.searchsorted(targets), len(ordered) - 1)
    left = right - 1
    return places[np.where(abs(targets - ordered[left]) < abs(ordered[right] - targets), left, right)]


def _matches(
    table: Numbers, scales: ColumnScales, sums: Floats, rows: Indices, starts: Indices
) -> list[_Match]:
    """Those of these rows that hold the sum of the rows from `starts` on."""
    own, length = table.values[rows], rows - starts
    size, miss = np.abs(own), np.abs(own - (sums[rows] - sums[starts]))
    exact = miss <= EXACT * size + 1e-6 * scales.step
    agrees = exact | (miss <= tolerance(size, scales.step, length[:, None]))
    if not (agrees & (size > 0)).any():
        return []
    differs = ~np.isnan(own) & ~agrees
    differing = differs.sum(axis=1)

    # An agreement tells something if it takes two terms or more, and does not repeat the row above.
    terms = sums_above(zero_filled(table.values) != 0)
    telling = agrees & (terms[rows] - terms[starts] > 1) & (size > 0) & (own != table.values[rows - 1])
    # Where other columns differ, one that is the sum of two rows follows a rule of its own.
    telling[(differing > 0) & (telling.sum(axis=1) < 2) & (length < 3)] = False
    told = telling.sum(axis=1)

    chance = _chance(scales, own, miss, telling, length) * np.where(starts > 0, length, 1)
    named = table.says_sum[rows] & (starts == 0)
    single = (length == 1) & (exact.sum(axis=1) >= differing)
    loose = (told <= differing) | ~(telling & exact).any(axis=1) | ((told < 2) & (length < 5))
    return [
        _Match(
            row=int(rows[at]),
            start=int(starts[at]),
            chance=min(chance[at], 1),
            flaws=_flaws(exact[at], agrees[at], differs[at]),
            differing=frozenset(np.flatnonzero(differs[at]).tolist()),
            loose=bool(loose[at]),
            value=own[at, agrees[at]].sum(),
        )
        for at in np.flatnonzero((chance < np.where(named, 1, _PLAUSIBLE)) | single)
    ]


def _chance(scales: ColumnScales, own: Floats, miss: Floats, telling: Flags, length: Indices) -> Floats:
    """That a row of data is as large as each of these and as close to its sum, or simply repeats it."""
    if not telling.any():
        return np.ones(len(own))
    room = np.minimum(np.abs(own), 2.5 * scales.spread * np.sqrt(length[:, None]))
    close = np.where(telling, np.minimum((2 * miss + scales.grid) / room, 1), 1).prod(axis=1)
    as_large, equal = (np.where(telling, shares, 1).min(axis=1) for shares in scales.shares(own))
    return np.asarray(np.maximum(close * as_large, equal))


def _flaws(exact: Flags, agrees: Flags, differs: Flags) -> float:
    flaws = 1 if (exact == agrees).all() else _FLAW
    if differs.any():  # any other choice of the differing columns would have done as well
        flaws *= _FLAW * math.comb(int((agrees | differs).sum()), int(differs.sum()))
    return flaws


def _chains(matches: list[_Match]) -> Iterator[list[_Match]]:
    """Like matches whose runs each start just below the one before, from the least doubtful on."""
    ranked = sorted(matches, key=lambda match: match.doubt)
    by_row = {match.row: match for match in reversed(ranked)}
    by_start = {match.start: match for match in reversed(ranked) if by_row[match.row] is match}
    taken: set[int] = set()
    for best in (match for match in ranked if match.chance < 1 and match.row not in taken):
        beside = (by_row.get(row) for row in (best.row - 1, best.row + 1))
        if any(other and other.flaws == best.flaws and other.chance < _PLAUSIBLE for other in beside):
            continue  # a series such as 1, 2, 4, 8
        chain = deque([best])
        while (above := by_row.get(chain[0].start - 1)) and above.row not in taken and above.is_like(best):
            chain.appendleft(above)
        while (below := by_start.get(chain[-1].row + 1)) and below.row not in taken and below.is_like(best):
            chain.append(below)
        taken.update(match.row for match in chain)
        single = sum(match.chance == 1 for match in chain)  # many are rows of data, each there twice
        yield [match for match in chain if match.chance < 1 or 2 * single <= len(chain)]


def _is_certain(chain: list[_Match], named: Flags) -> bool:
    first, count, best = chain[0], len(named), min(chain, key=lambda match: match.doubt)
    chances = {match.value: match.chance for match in chain if match.chance < 1}
    doubt = math.prod(chances.values()) * best.flaws
    if named[best.row]:
        doubt *= label_factor(int(named.sum()) - len(chain))
    if first.start == 0 and first.row >= count - END_ROWS:
        return doubt * end_factor(first.row, count) < CERTAIN
    # Within a table, rows of data are related in too many ways for a lone, loose match to be trusted.
    several = len(chances) > (2 if first.start else 1)
    return (several or named[best.row] or not best.loose) and doubt * count < CERTAIN
