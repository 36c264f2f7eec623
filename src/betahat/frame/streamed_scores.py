"""The scores of a fit, summed by the kernels as the rows go by."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import iadd

import numpy as np

from betahat.caching import altered
from betahat.columns.groups import Grouped, GroupSums, join_keys, merge_each, places_among
from betahat.core.arrays import Doubled, Floats
from betahat.core.block import Block
from betahat.core.codes import QUAD, occurring, sum_by
from betahat.core.doubled import Sparse, doubled, transposed
from betahat.core.gram import Gram, gram_of
from betahat.core.products import tall_product
from betahat.frame.chunk import Chunk
from betahat.frame.derived import Groups
from betahat.frame.held_scores import Periods, cells_of, merge_cells
from betahat.frame.linear_forms import LinearForms
from betahat.frame.model_frame import ModelFrame
from betahat.frame.projection import Projection
from betahat.frame.rows_by_group import GroupedRows, RowsByGroup
from betahat.frame.scores import ClusterRows, Crossing, Keyed, Result, Scores, Squares, Way

# Columns that cancel by more than this would cost a sum of squares its 13th digit, so Q is formed first.
_GRAM_CANCELLATION = 1e7


@dataclass(frozen=True)
class StreamedScores(Scores):
    frame: ModelFrame
    projection: Projection
    sigma: float
    mean_weight: float
    scaled: bool  # some column lies near an end of float64

    def squares(self, power: int) -> Squares:
        gram, pinned, places = self.frame.fold(
            partial(_squares, self.sigma, power, self._in_q), _merge_squares
        )
        return Squares(self._of_q(gram), pinned, places)

    def hat_sum(self, way: Way, groups: Keyed) -> Floats:
        """The sum of Q_g'Q_g times the value of group g."""
        return self._of_q(self.frame.fold(partial(_hat_sum, way, groups, self._in_q), Gram.merge))

    @property
    def _in_q(self) -> bool:
        return self.projection.solution.most_amplified > _GRAM_CANCELLATION

    def _of_q(self, gram: Gram) -> Floats:
        """From what `_reweighted` gives."""
        return gram.about_zero() if self._in_q else self.projection.q.within(gram).around(gram.matrix)[0]

    def by(self, *groupings: Sequence[str]) -> list[Keyed]:
        return self._sums([(names, ()) for names in groupings])

    def crossed(self, columns: Sequence[str]) -> tuple[list[Keyed], list[Crossing]]:
        if len(columns) == 1 or not self.projection.solution.rank:
            return super().crossed(columns)
        each, cells = self.frame.fold(partial(cells_of, self._scaled_forms(), columns), merge_cells)
        k = self.projection.solution.rank
        return [Keyed(keys, sums[:, :k]) for keys, sums in map(Grouped.whole, each)], list(cells.crossings())

    def by_period(self, time: str) -> Keyed:
        found = self.frame.fold(partial(Periods.of, self._scaled_forms(), time), Periods.merge).whole()
        return Keyed((found.times, found.rests), found.sums)

    def _scaled_forms(self) -> LinearForms:
        """The residual over sigma, and Q."""
        forms, (sigma, exponent) = self.projection.residual_and_q, math.frexp(self.sigma)
        # Only a power of two leaves the residual's coefficients exact, so Q's take the rest.
        matrix = Sparse.diagonal(np.array([1 / sigma])).times(forms.matrix.reshape(2, 1, -1))
        matrix = matrix.reshape(forms.matrix.shape)
        matrix[:, :, 0] = np.ldexp(forms.matrix[:, :, 0], -exponent)
        return altered(forms, matrix=matrix)

    def pulls(self, directions: Floats) -> LinearForms:
        """Q times each column, before weighting."""
        matrix = Sparse.of(doubled(directions.T)).times(self.projection.solution.root)
        return self.projection.forms(transposed(matrix), exact=self.projection.q_cancels)

    def hat_times(self, direction: Floats, way: Way) -> Keyed:
        """Q_g'Q_g times a direction, for each group: the scores that the residuals Q d would have."""
        return self._sums([way], self.pulls(direction[:, None]).matrix)[0]

    def squares_by(self, way: Way, forms: LinearForms, *, raw: bool = False) -> Keyed:
        """Each group's weight, and then its weighted squares of each form. `raw` columns are not demeaned."""
        return Keyed(*self.frame.fold(partial(_squares_by, way, forms, raw), Grouped.merge).whole())

    def _sums(
        self, groupings: Sequence[tuple[Sequence[str], Sequence[str]]], residual: Doubled | None = None
    ) -> list[Keyed]:
        forms, onto_q = self._summed_forms(residual)
        found = map(Grouped.whole, self.frame.fold(partial(_sums, forms, groupings), merge_each))
        if onto_q is None:
            return [Keyed(keys, sums[:, : self.projection.solution.rank]) for keys, sums in found]
        return [Keyed(keys, tall_product(sums[:, : len(onto_q)], onto_q)) for keys, sums in found]

    def _summed_forms(self, residual: Doubled | None) -> tuple[LinearForms, Floats | None]:
        """The residual and the columns to sum by group, and any matrix that takes those sums to scores.

        Where the columns are many and little cancels, each group is turned to Q, in place of each row.
        """
        if residual is None:
            forms = self._scaled_forms()
        else:
            forms = self.projection.residual_and_q
            forms = altered(forms, matrix=np.concatenate([residual, forms.matrix[:, :, 1:]], axis=2))
        if (k := forms.design.width) <= QUAD or forms.exact or forms.origins or self.scaled:
            return forms, None
        plain = np.concatenate([forms.matrix[:, :, :1], doubled(np.eye(k + 1, k))], axis=2)
        return altered(forms, matrix=plain), forms.matrix[0, :k, 1:]

    def rows(self, groups: Sequence[str], orders: Sequence[str]) -> Keyed:
        parts = self.frame.fold(partial(_keyed_rows, self.sigma, groups, orders), iadd)
        return Keyed(join_keys([keys for keys, _ in parts]), np.concatenate([values for _, values in parts]))

    def fold(self, work: Callable[[Floats], Result], merge: Callable[[Result, Result], Result]) -> Result:
        return self.frame.fold(partial(_folded, self.sigma, work, merge), merge)

    def clusters(self, way: Way, beside: Floats | None = None, *, two_sided: bool) -> ClusterRows:
        """A large cluster is kept as the triangular factor of its rows."""
        work = partial(_cluster_rows, way, beside, self.sigma, self.mean_weight if two_sided else None)
        (codes, keys), rows = self.frame.fold(work, RowsByGroup.merge).whole()
        more = 0 if beside is None else len(beside)
        k = self.projection.solution.rank + more
        e, u = rows[:, :1], rows[:, 1 : k + 1]
        v = u if rows.shape[1] == k + 1 else rows[:, k + 1 :]
        return ClusterRows(keys, codes, u, v, lambda like_v: sum_by(codes, len(keys[0]), like_v * e), more, e)

    @staticmethod
    def crossprod(a: Floats, b: Floats | None = None) -> Floats:
        if b is None and a.shape[1]:
            return gram_of(Block.of(list(a.T))).about_zero()
        return a.T @ (a if b is None else b)


def _squares(sigma: float, power: int, in_q: bool, chunk: Chunk) -> tuple[Gram, Floats, list[str]]:
    leverage = chunk.leverage if power else np.zeros(1)
    pinned = np.flatnonzero(leverage == 1)
    omega = chunk.residual * (chunk.root_precision / sigma)
    omega *= omega
    if power:
        rest = 1 - leverage
        rest[pinned] = np.inf
        omega /= rest if power == 1 else np.square(rest, out=rest)
    gram, rank = _reweighted(chunk, omega, in_q), chunk.projection.solution.rank
    rows = ((part := chunk.take(pinned)).q * part.root_precision).T if len(pinned) else np.empty((0, rank))
    return gram, rows, [chunk.batch.place(row) for row in pinned.tolist()]


def _hat_sum(way: Way, groups: Keyed, in_q: bool, chunk: Chunk) -> Gram:
    codes, keys = chunk.groups(*way)
    values = np.append(groups.values[places_among(groups.keys, keys)], 0)
    return _reweighted(chunk, values[codes], in_q)


def _reweighted(chunk: Chunk, omega: Floats, in_q: bool) -> Gram:
    """Of Q or of the raw columns, under the fit's weights times omega, which it overwrites."""
    if chunk.weights is not None:
        omega *= chunk.weights
    if not in_q:
        return chunk.gram(weights=omega)
    omega[~chunk.keep] = 0
    q, runs = chunk.projection.q, chunk.runs(chunk.projection.solution.rank)
    parts = (Block.of(list(part.evaluate(q)), omega[span]) for span, part in runs)
    return reduce(Gram.merge, map(chunk.gram_of, parts))


def _merge_squares(
    first: tuple[Gram, Floats, list[str]], second: tuple[Gram, Floats, list[str]]
) -> tuple[Gram, Floats, list[str]]:
    return first[0].merge(second[0]), np.vstack([first[1], second[1]]), first[2] + second[2]


def _sums(
    forms: LinearForms, groupings: Sequence[tuple[Sequence[str], Sequence[str]]], chunk: Chunk
) -> list[Grouped]:
    groups = [chunk.groups(*grouping, loose=True) for grouping in groupings]
    narrow = [own.narrowed() for own in groups]
    found = chunk.block.scores(forms.on(chunk.block), [own[1:] for own in narrow])
    keep = chunk.block.mask().keep
    return [
        Grouped([GroupSums(own.keys, sums, occurring(codes, size, keep), places)])
        for own, (places, codes, size), sums in zip(groups, narrow, found, strict=True)
    ]


def _squares_by(way: Way, forms: LinearForms, raw: bool, chunk: Chunk) -> Grouped:
    groups, block = chunk.groups(*way, loose=True), chunk.raw if raw else chunk.block
    places, codes, size = groups.narrowed()
    sums = block.squares_by(forms.on(block), codes, size)
    return Grouped([GroupSums(groups.keys, sums, sums[:, 0] > 0, places)])


def _by_row(sigma: float, chunk: Chunk) -> Iterator[Floats]:
    """The scores of the kept rows, a run at a time."""
    for part in chunk.parts(chunk.projection.solution.rank + 1):
        values = part.evaluate(part.projection.residual_and_q)
        scale = values[0] / sigma if part.weights is None else values[0] / sigma * part.weights
        yield (values[1:] * scale).T[part.keep]


def _folded(
    sigma: float, work: Callable[[Floats], Result], merge: Callable[[Result, Result], Result], chunk: Chunk
) -> Result:
    return reduce(merge, map(work, _by_row(sigma, chunk)))


def _keyed_rows(sigma: float, groups: Sequence[str], orders: Sequence[str], chunk: Chunk) -> list[Keyed]:
    return [Keyed(chunk.keys(groups, orders), np.concatenate(list(_by_row(sigma, chunk))))]


def _cluster_rows(
    way: Way, beside: Floats | None, sigma: float, mean_weight: float | None, chunk: Chunk
) -> RowsByGroup:
    """Rows of [e, U, V], or of [e, U] where V is U. The mean weight keeps U and V alike in size."""
    parts, (codes, keys) = [], chunk.groups(*way)
    for span, part in chunk.runs(chunk.projection.solution.rank + 1 + (0 if beside is None else len(beside))):
        values, weights = part.evaluate(part.projection.residual_and_q), part.weights
        keep = slice(None) if part.keep.all() else part.keep
        values = (values if beside is None else np.vstack([values, part.own(beside)]))[:, keep]
        values[0] /= sigma
        if mean_weight is not None and part.precision is not None:
            values = np.vstack([values, values[1:] * (part.precision[keep] / mean_weight)])
            weights = mean_weight * (np.ones(part.size) if part.counts is None else part.counts)
        if weights is not None:
            values *= np.sqrt(weights[keep])
        parts.append(GroupedRows(Groups(codes[span][keep], keys), values.T).shrunk())
    return RowsByGroup(parts)
