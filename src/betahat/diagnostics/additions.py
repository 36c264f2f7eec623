"""The curves and interactions that a model might have missed, and the columns that test each."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from betahat.caching import cached_property
from betahat.core.arrays import Floats
from betahat.diagnostics.evidence import Evidence, Standardiser
from betahat.diagnostics.finding import CHECKING
from betahat.diagnostics.residual_scan import sigma_hat
from betahat.formula.functions import learns
from betahat.formula.tree import Column
from betahat.frame.chunk import Chunk

_MOST_LEVELS = 30  # of a factor whose interactions are tried
_MOST_PAIRED = 200  # columns whose products are tried
_CELLS = 2**20  # rows times columns that are tested in full; beyond it, only the promising ones are
_LOG = 0  # as a power


class AddedColumn(NamedTuple):
    """A power of a predictor that is a number, or the dummy for one level of a factor."""

    predictor: int
    which: int


class Addition(NamedTuple):
    predictors: tuple[int, ...]  # one for a curve, two for an interaction
    columns: tuple[tuple[AddedColumn, ...], ...]  # each a product

    @property
    def names(self) -> list[str]:
        return [str(column) for column in self.columns]

    @property
    def power(self) -> int:
        """The highest of a curve, which is zero for a logarithm."""
        return self.columns[-1][0].which


@dataclass(frozen=True)
class Additions:
    evidence: Evidence

    @cached_property
    def _scales(self) -> list[Standardiser]:
        return [self.evidence.scale(values) for values in self.evidence.sample.values]

    def _parts(self, j: int) -> list[AddedColumn]:
        levels = len(self.evidence.predictors[j].levels)
        return [AddedColumn(j, level) for level in range(1, levels)] if levels else [AddedColumn(j, 1)]

    def _curves(self, j: int) -> Iterator[Addition]:
        evidence = self.evidence
        own = evidence.predictors[j]
        spline = own.basis is not None and learns(own.basis) == "knots"
        highest = max(own.powers, default=1)
        for top in (4, 6) if spline else (highest + 1, highest + 2):
            if top < evidence.distinct[j]:
                yield Addition((j,), tuple((AddedColumn(j, power),) for power in range(1, top + 1)))
        if isinstance(own.expression, Column) and own.powers == {1} and not spline:
            model = evidence.model
            low, high = model.row_counts.ranges[list(model.design.bound.numbers).index(own.expression.name)]
            if 0 < 5 * low < high and evidence.distinct[j] > 3:
                yield Addition((j,), ((AddedColumn(j, _LOG),),))

    @cached_property
    def paired(self) -> list[int]:
        """The predictors whose interactions are tried."""
        mains = [j for j, own in enumerate(self.evidence.predictors) if own.degree]
        mains = [j for j in mains if len(self.evidence.predictors[j].levels) <= _MOST_LEVELS]
        widths = np.cumsum([len(self._parts(j)) for j in mains])
        return mains[: np.searchsorted(widths, _MOST_PAIRED, side="right")]

    @cached_property
    def all(self) -> list[Addition]:
        predictors = self.evidence.predictors
        found = [curve for j, own in enumerate(predictors) if not own.levels for curve in self._curves(j)]
        for i, j in combinations(self.paired, 2):
            a, b = predictors[i], predictors[j]
            if not (a.terms & b.terms or a.shares_columns(b)):
                columns = tuple((left, right) for left in self._parts(i) for right in self._parts(j))
                found += [Addition((i, j), columns)] if 0 < len(columns) <= _MOST_PAIRED else []
        return found

    def _value(self, part: AddedColumn, values: Floats) -> Floats:
        j, which = part
        if self.evidence.predictors[j].levels:
            return np.asarray(values == which, float)
        if which == _LOG:
            return np.log(values / (self._scales[j].centre or self._scales[j].unit))
        power = z = self._scales[j](values)
        for _ in range(which - 1):
            power = power * z
        return power

    def spanned(self, column: tuple[AddedColumn, ...]) -> bool:
        """Whether the model surely has it."""
        (j, power), *others = column
        return not others and 0 < power <= self.evidence.predictors[j].degree

    def columns(self, additions: Sequence[Addition], chunk: Chunk) -> dict[str, Floats]:
        wanted = dict.fromkeys(column for own in additions for column in own.columns)
        parts = {part for column in wanted for part in column}
        values = {j: self.evidence.predictors[j].values(chunk) for j in {part.predictor for part in parts}}
        made = {part: self._value(part, values[part.predictor]) for part in parts}
        return {str(own): made[own[0]] * made[own[1]] if own[1:] else made[own[0]] for own in wanted}

    @cached_property
    def promising(self) -> list[Addition]:
        """Those to test in full: all of them, unless that would take long."""
        additions = [
            own._replace(columns=tuple(column for column in own.columns if not self.spanned(column)))
            for own in self.all
        ]
        room = min(max(_CELLS // self.evidence.model.row_counts.rows, 6), 150)
        if len({column for own in additions for column in own.columns}) <= room:
            return additions
        scores = self._scores(additions)
        least = 1 if self.evidence.model.effects else 2.5  # the variances include what effects would absorb
        chosen: list[Addition] = []
        taken: set[tuple[AddedColumn, ...]] = set()
        for j in np.argsort(-scores, kind="stable").tolist():
            if scores[j] < least or (len(taken) >= room and np.isfinite(scores[j])):
                break
            chosen.append(additions[j])
            taken.update(additions[j].columns)
        bent = {own.predictors for own in chosen if len(own.predictors) == 1}
        return [own for own in additions if own in chosen or own.predictors in bent]

    def _scores(self, additions: Sequence[Addition]) -> Floats:
        """A rough t for each, from one pass that costs about as much as the Gram matrix.

        The products with the residual are over all rows. Their variances are from the sample, and allow
        only for the model's columns that each product is made of.
        """
        evidence = self.evidence
        sample, predictors, sigma = evidence.sample, evidence.predictors, sigma_hat(evidence.model)
        numbers = [AddedColumn(j, 1) for j, own in enumerate(predictors) if not own.levels]
        parts = list(dict.fromkeys([*(part for j in self.paired for part in self._parts(j)), *numbers]))
        place, paired = (
            {part: i for i, part in enumerate(parts)},
            sum(len(self._parts(j)) for j in self.paired),
        )

        def matrix(values: Sequence[Floats], rows: slice) -> Floats:
            z = np.empty((len(parts), len(values[0][rows])))
            for own, (j, level) in zip(z, parts, strict=True):
                if predictors[j].levels:
                    np.equal(values[j][rows], level, out=own)
                else:
                    self._scales[j](values[j][rows], out=own)
            return z

        def sums(chunk: Chunk) -> Floats:
            values, total = [own.values(chunk) for own in predictors], np.zeros((len(parts), paired + 2))
            e = chunk.residual / sigma * (1.0 if chunk.weights is None else chunk.weights)
            if not chunk.keep.all():
                values, e = [own[chunk.keep] for own in values], e[chunk.keep]
            for start in range(0, len(e), step := max(2**16 // len(parts), 512)):
                z = matrix(values, rows := slice(start, start + step))
                ze = z * e[rows]
                total[:paired, :paired] += ze[:paired] @ z[:paired].T
                ze *= z
                total[:, -2] += np.einsum("ij->i", ze)
                total[:, -1] += np.einsum("ij,ij->i", ze, z)
            return total

        scores = evidence.model.need_rows(CHECKING).sum(sums)
        weights = sample.counts * sample.root_precision**2 * evidence.model.row_counts.rows / len(sample.e)
        z = matrix(list(sample.values), slice(None))
        centred = z - (np.average(z, 1, weights)[:, None] if evidence.model.centred else 0)
        squares = centred[:paired] ** 2
        variances = (squares * weights) @ squares.T
        bends = {}
        for part in numbers:
            x = z[place[part]]
            powers = np.array([np.ones(len(x)) * evidence.model.centred, x, x * x, x * x * x])
            moments = (powers * weights) @ powers.T
            left = moments[2:, 2:] - moments[2:, :2] @ np.linalg.pinv(moments[:2, :2]) @ moments[:2, 2:]
            own = scores[place[part], -2:]
            bends[part.predictor] = abs(own @ np.linalg.pinv(left, hermitian=True) @ own) ** 0.5

        def score(addition: Addition) -> float:
            if len(addition.predictors) == 1:
                (j,) = addition.predictors
                plain = predictors[j].powers == {1} and predictors[j].basis is None
                return float(bends[j]) if plain else np.inf
            at = tuple(np.array([[place[part] for part in column] for column in addition.columns]).T)
            squared = scores[at] ** 2 / np.where(variances[at] > 0, variances[at], np.inf)
            return float(np.sqrt(squared.sum()) - np.sqrt(len(squared) - 1) + (len(squared) > 1))

        return np.array([score(own) for own in additions])
