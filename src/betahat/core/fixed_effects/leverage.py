"""The leverage that the fixed effects give a row: the largest effect's, and that of what it leaves of
the others.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from betahat.caching import cached_property
from betahat.core.arrays import Codes, Floats
from betahat.core.fixed_effects.cells import NONE, Cells, Order, Other
from betahat.core.fixed_effects.graph import EffectGraph
from betahat.core.fixed_effects.solver import reciprocal

MOST_LEVELS = 5_000  # of the effects other than the largest, whose Schur complement is inverted whole


class Leverage:
    """Of rows of weight one, so that it is the variance of their fitted effects over sigma^2."""

    def __init__(self, graph: EffectGraph) -> None:
        self.graph, self.first = graph, graph.active[0]
        self.levels = sum(graph.widths[e] for e in graph.active[1:])

    @cached_property
    def inverse(self) -> Floats:
        """Of as many levels as the Schur complement has rank, with zeros for the rest."""
        from scipy.linalg import lapack

        if not self.levels:
            return np.empty((0, 0))
        schur, rank = self.graph.schur, self.graph.rank - self.graph.widths[self.first]
        scale = 1 / np.sqrt(np.where(schur.totals > 0, schur.totals, np.inf))
        inverse = np.zeros((len(scale), len(scale)))
        if rank:
            factor, pivots, found, _ = lapack.dpstrf(
                (schur.cells.columns() * scale * scale[:, None]).T, 0.0, overwrite_a=True
            )
            kept = pivots[: min(rank, found)] - 1
            upper = np.triu(lapack.dpotri(factor[: len(kept), : len(kept)])[0])
            inverse[np.ix_(kept, kept)] = (upper + np.triu(upper, 1).T) * scale[kept] * scale[kept, None]
        return inverse

    @cached_property
    def rows(self) -> Floats:
        """Of the rows of the fit."""
        graph = self.graph
        found = _of_first(graph.totals[self.first], graph.codes[self.first], graph.slopes[self.first].columns)
        if self.levels:
            found += graph.arrangement.undone(graph.schur.cells.quadratic_forms(self.inverse))
        return found

    @property
    def links(self) -> Links:
        graph = self.graph
        rows = slice(None if self.levels else 0)  # one effect needs none
        weights = None if graph.weights is None else graph.weights[rows]
        return Links(
            graph.parts,
            [own[rows] for own in graph.codes],
            graph.totals,
            weights,
            [own.columns[:, rows] for own in graph.slopes],
            self.inverse,
        )


def _of_first(totals: Floats, codes: Codes, slopes: Floats) -> Floats:
    own: Floats = reciprocal(totals).take(codes)
    return own * (1 + (slopes * slopes).sum(axis=0)) if len(slopes) else own


class Links(NamedTuple):
    """What gives the leverage of other rows. It is arrays alone, so it can travel to a worker."""

    parts: Sequence[tuple[int, int]]
    codes: Sequence[Codes]
    totals: Sequence[Floats]
    weights: Floats | None
    slopes: Sequence[Floats]
    inverse: Floats

    def at(self, codes: Sequence[Codes], slopes: Sequence[Floats]) -> Floats:
        """Of new rows, with these levels and slope columns of each effect.

        They join the fit's without weight.
        """
        first = self.parts[0][0]
        found = _of_first(self.totals[first], codes[first], slopes[first])
        if not len(self.inverse):
            return found
        needed = np.zeros(len(self.totals[first]) + 1, bool)
        needed[codes[first]] = True
        needed[-1] = False
        old = np.flatnonzero(needed[self.codes[first]])
        known = (
            np.all([own >= 0 for own in codes], axis=0)
            & np.isfinite(np.vstack(slopes)).all(axis=0)  # or its gap would spread through its level
            & needed[codes[first]]
            & (self.totals[first] > 0)[codes[first]]
        )
        both = [
            np.append(own[old], np.where(known, new, -1)).astype(np.int32)
            for own, new in zip(self.codes, codes, strict=True)
        ]
        columns = [np.hstack([own[:, old], new]) for own, new in zip(self.slopes, slopes, strict=True)]
        weights = np.append(
            np.ones(len(old)) if self.weights is None else self.weights[old], np.zeros(len(known))
        )
        others = [
            Other(both[e], columns[e][j - 1] if j else NONE, len(self.totals[e]))
            for e, j in self.parts
            if e != first
        ]
        order = Order(both[first], len(needed) - 1)
        cells = Cells.of(order, weights, list(columns[first]), others)
        return found + order.undone(cells.quadratic_forms(self.inverse))[len(old) :]
