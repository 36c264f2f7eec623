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
from betahat.formula.functions import learns
from betahat.formula.tree import Column
from betahat.frame.chunk import Chunk

_MOST_LEVELS = 30  # of a factor whose interactions are tried
_MOST_PAIRED = 200  # columns whose products are tried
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
    def scales(self) -> list[Standardiser]:
        return [self.evidence.scale(values) for values in self.evidence.sample.values]

    def parts(self, j: int) -> list[AddedColumn]:
        """What a predictor brings to an interaction."""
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
        widths = np.cumsum([len(self.parts(j)) for j in mains])
        return mains[: np.searchsorted(widths, _MOST_PAIRED, side="right")]

    @cached_property
    def all(self) -> list[Addition]:
        predictors = self.evidence.predictors
        found = [curve for j, own in enumerate(predictors) if not own.levels for curve in self._curves(j)]
        for i, j in combinations(self.paired, 2):
            a, b = predictors[i], predictors[j]
            if not (a.terms & b.terms or a.shares_columns(b)):
                columns = tuple((left, right) for left in self.parts(i) for right in self.parts(j))
                found += [Addition((i, j), columns)] if 0 < len(columns) <= _MOST_PAIRED else []
        return found

    def _value(self, part: AddedColumn, values: Floats) -> Floats:
        j, which = part
        if self.evidence.predictors[j].levels:
            return np.asarray(values == which, float)
        if which == _LOG:
            return np.log(values / (self.scales[j].centre or self.scales[j].unit))
        power = z = self.scales[j](values)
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
