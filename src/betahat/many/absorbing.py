"""One fixed effect taken out of many small groups at once: a level's mean within each group."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from betahat.core.arrays import Codes, Doubled, Flags, Floats
from betahat.core.block import Block, Combinations
from betahat.core.codes import cross, sum_by, total_by
from betahat.core.doubled import doubled
from betahat.core.many import summarise_runs
from betahat.formula.tree import Formula
from betahat.frame.group_scores import Runs
from betahat.model.fixed_effects import grouping_of

MOST_COLUMNS = 64  # each level of a factor becomes a dense column


def has_one_plain_effect(formula: Formula) -> bool:
    return len(formula.effects) == 1 and not formula.slopes_of(formula.effects[0])


class Absorbed(NamedTuple):
    """What demeaning took out of some runs."""

    levels: Codes  # of each row, numbered through all the runs
    rank: Floats  # the levels in each run
    raw: Doubled  # each run's summary before that, without its singletons
    between: Floats  # in each run, the squares of the levels' means about that of the run, by column
    rounded: bool  # whether forming the columns has rounded them

    def figures(self, within: Doubled, y: int) -> Floats:
        """The rank and the TSS of this raw column, as `Figures` takes them."""
        return np.array([self.rank, within[0, :, y, y] + self.between[:, y - 1]])


@np.errstate(all="ignore")
def absorb(runs: Runs) -> Absorbed:
    """From here on the runs' chunk has demeaned columns, and no singletons."""
    chunk, count = runs.chunk, len(runs.fits)
    raw, width = chunk.raw, len(chunk.raw.keys)
    values = raw.values(Combinations(doubled(np.eye(width)[1:]), np.zeros(raw.dense), exact=False))
    own, groups = runs.codes, chunk.grouped(grouping_of(chunk.bound.formula.effects[0]))
    levels, run_of, _ = cross(own, groups.codes, groups.size)
    levels[own < 0] = -1
    sizes = total_by(levels, len(run_of), chunk.counts)
    single = (sizes == 1) & (total_by(levels, len(run_of)) == 1) & _usable(runs, values, levels, len(run_of))
    values[0, np.append(single, False)[levels]] = np.nan
    block = Block.of(list(values), chunk.weights)
    before, totals = summarise_runs(block, runs.starts)[0], total_by(levels, len(run_of), chunk.weights)
    each = Combinations(doubled(np.eye(width)), np.zeros(width), exact=False)
    for _ in range(2):  # the second takes out what the first mean was rounded by
        (means,) = block.scores(each, [(levels, len(run_of))])
        means /= np.where(totals > 0, totals, np.inf)[:, None]
        block = block.demeaned([(levels, means, None)])
    chunk.raw = chunk.block = replace(block, keys=raw.keys)
    chunk.mask = block.mask()
    rank = np.bincount(run_of[(sizes > 0) & ~single], minlength=count).astype(float)
    apart = (
        sum(layer.table[:, : raw.dense - 1] for layer in block.layers)
        - (before[0, :, 0, 1 : raw.dense] / before[0, :, 0, :1])[run_of]
    )
    between = sum_by(run_of.astype(np.int32), count, np.where(single, 0, totals)[:, None] * apart**2)
    return Absorbed(levels, rank, before, between, not raw.plain)


def _usable(runs: Runs, values: Floats, levels: Codes, count: int) -> Flags:
    """Which levels hold nothing that a fit would refuse. The others stay, and spoil their group's summary."""
    weights = runs.chunk.weights
    sound = np.isfinite(values).all(axis=0) & (
        True if weights is None else np.isfinite(weights) & (weights > 0)
    )
    return np.asarray(total_by(levels, count, (~sound).astype(float)) == 0)
