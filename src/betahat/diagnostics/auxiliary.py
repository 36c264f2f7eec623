"""Auxiliary regressions: what further columns would add to a model, without fitting it again."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from betahat.core.arrays import Floats
from betahat.core.block import Block, Combinations
from betahat.core.doubled import Sparse, doubled
from betahat.core.gram import Gram
from betahat.diagnostics.finding import CHECKING
from betahat.diagnostics.residual_scan import sigma_hat
from betahat.frame.chunk import Chunk
from betahat.frame.level_sums import LevelSums, level_sums, merge_sums
from betahat.inference.distributions import f_tail
from betahat.model.fixed_effects import parts_of
from betahat.model.model import Model

Columns: TypeAlias = Callable[[Chunk], Mapping[str, Floats]]

_ALIASED = 1e-11  # of a column's squares: with less left, the others span it


class Gain(NamedTuple):
    """Of some columns, added to the model."""

    kept: tuple[str, ...]  # those that it does not span already
    share: float  # of the RSS that they explain
    df_left: int

    @property
    def df(self) -> int:
        return len(self.kept)

    @property
    def testable(self) -> bool:
        return self.df > 0 and self.df_left > 0

    @property
    def f(self) -> float:
        return self.share / self.df / max((1 - self.share) / self.df_left, 1e-300)

    @property
    def p(self) -> float:
        return f_tail(self.f, self.df, self.df_left)

    @property
    def strength(self) -> float:
        """About a normal score, so that gains can be ranked where their p-values underflow."""
        deviance = -(self.df_left + self.df / 2) * np.log(max(1 - self.share, 1e-14))
        return float(np.sqrt(deviance) - np.sqrt(self.df - 1))


class Partialled(NamedTuple):
    """Products of columns from which the model's were taken out (Frisch-Waugh-Lovell).

    "e" is the residual.
    """

    places: Mapping[str, int]
    products: Floats
    squares: Floats  # of each column before that
    df_resid: int
    gram: Gram  # of the model's raw columns and these

    def product(self, a: str, b: str) -> float:
        return float(self.products[self.places[a], self.places[b]])

    def gain(self, names: Sequence[str]) -> Gain:
        chosen = [self.places[name] for name in (*names, "e")]
        work, kept = self.products[np.ix_(chosen, chosen)], []
        for j, name in enumerate(names):
            if work[j, j] > _ALIASED * self.squares[chosen[j]]:
                work -= np.outer(work[j], work[j] / work[j, j])
                kept.append(name)
        share = min(max(1 - work[-1, -1] / self.product("e", "e"), 0.0), 1.0)
        return Gain(tuple(kept), float(share), self.df_resid - len(kept))


def partialled(model: Model, columns: Columns) -> Partialled:
    """One pass, or two with fixed effects. The columns should be of moderate size."""
    sigma = sigma_hat(model)

    def with_residual(chunk: Chunk) -> Mapping[str, Floats]:
        with np.errstate(all="ignore"):  # dropped rows may hold anything
            return {**columns(chunk), "e": chunk.residual / sigma}

    within, between = _demeaned(model, with_residual) if model.effects else (with_residual, 0.0)
    gram = model.need_rows(CHECKING).fold(lambda chunk: chunk.gram(within(chunk)), Gram.merge)
    names = [key for key in gram.keys if isinstance(key, str)]
    added, q = np.array([gram.places[name] for name in names]), model.projection.q.within(gram)
    # Rows for Q's columns, then for the added ones, each put back on its origin.
    rows, unit = np.arange(q.height, q.height + len(added)), np.ldexp(1.0, gram.exponent)
    forms = Sparse(q.height + len(added), q.rows, q.columns, q.values).plus(rows, added, doubled(unit[added]))
    forms = forms.plus(rows, np.zeros_like(added), doubled(gram.origin[added] * unit[0]))
    products = forms.around(gram.matrix, None)[0]
    along, own = products[: q.height, q.height :], products[q.height :, q.height :]
    places = {name: j for j, name in enumerate(names)}
    return Partialled(places, own - along.T @ along, own.diagonal() + between, model.df_resid, gram)


def _demeaned(model: Model, columns: Columns) -> tuple[Columns, Floats]:
    """The columns less their fixed effects, and their sums of squares before that."""
    graph = model.effects.graph
    assert graph is not None
    parts = parts_of(graph, model.design.bound.formula.effects)

    def sums(chunk: Chunk) -> tuple[Floats, list[LevelSums]]:
        values = [
            own if chunk.keep.all() else np.where(chunk.keep, own, 0.0) for own in columns(chunk).values()
        ]
        weights = np.where(chunk.keep, 1.0 if chunk.weights is None else chunk.weights, 0.0)
        by_level = level_sums(chunk, Block.of(values, weights), parts, np.ones(len(values)))
        return np.array([np.einsum("i,i,i->", own, own, weights) for own in values]), by_level

    squares, found = model.need_rows(CHECKING).fold(sums, lambda a, b: (a[0] + b[0], merge_sums(a[1], b[1])))
    graph.solve(tables := [own.whole().table for own in found], np.sqrt(squares))

    def within(chunk: Chunk) -> Mapping[str, Floats]:
        given = columns(chunk)
        layers = [
            (chunk.grouped(own).codes, table, None if by is None else chunk.own(by))
            for (own, by), table in zip(parts, tables, strict=True)
        ]
        each = Combinations(doubled(np.eye(len(given) + 1)[1:]), np.zeros(len(given) + 1), exact=False)
        return dict(zip(given, Block.of([*given.values()]).demeaned(layers).values(each), strict=True))

    return within, squares
