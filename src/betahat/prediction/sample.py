"""Typical values of the predictors, from some of the rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from betahat.caching import once_each
from betahat.columns.bound_formula import BoundFormula
from betahat.columns.levels import in_order, level_names
from betahat.core.arrays import Floats, Indices
from betahat.core.codes import occurring
from betahat.frame.chunk import Chunk
from betahat.model.model import Model
from betahat.prediction.grid import DialValue

_SAMPLE_ROWS = 20_000
_SAMPLE_VALUES = 5_000_000


def predictors_of(model: Model) -> BoundFormula:
    """The formula of the columns on the right, less any fixed effects."""
    bound = model.design.bound
    return replace(bound, formula=replace(bound.formula, effects=())).predictors


@dataclass(frozen=True)
class Sample:
    """The rows of a fit, or a random part of them, with every level that occurs in any."""

    bound: BoundFormula
    counts: Floats
    numbers: Mapping[str, Floats]
    labels: Mapping[str, list[str]]
    levels: Mapping[str, set[str]]

    @classmethod
    def of(cls, model: Model, what: str) -> Sample:
        """It is drawn once, since a report asks for it with each of its pictures."""
        model.need_rows(what)
        return _once(model)

    @classmethod
    def drawn_from(cls, model: Model) -> Sample:
        bound, whole = predictors_of(model), model.design.bound
        if whole.weights is not None:
            bound = replace(bound, numbers={**bound.numbers, whole.weights: whole.numbers[whole.weights]})
        size = min(_SAMPLE_ROWS, _SAMPLE_VALUES // (len(bound.numbers) + len(bound.labels)))
        levels: dict[str, set[str]] = {name: set() for name in bound.labels}
        parts = []
        draw = partial(cls._drawn, bound, size / model.row_counts.rows)
        for part in model.need_rows("A sample").stream(draw):
            parts.append(replace(part, levels={}))
            for name, seen in part.levels.items():
                levels[name] |= seen
        return cls(
            bound,
            np.concatenate([part.counts for part in parts]),
            {name: np.concatenate([part.numbers[name] for part in parts]) for name in bound.numbers},
            {name: [level for part in parts for level in part.labels[name]] for name in bound.labels},
            levels,
        )

    @classmethod
    def _drawn(cls, bound: BoundFormula, share: float, chunk: Chunk) -> Sample:
        kept = np.flatnonzero(chunk.keep)
        rows = kept[np.random.default_rng(chunk.start).random(len(kept)) < share]
        labels, levels = {}, {}
        for name in bound.labels:
            codes, names = chunk.labels(name).codes, level_names(chunk.labels(name))
            labels[name] = [names[code] for code in codes[rows].tolist()]
            levels[name] = {names[code] for code in np.flatnonzero(occurring(codes, len(names), chunk.keep))}
        counts = np.ones(len(rows)) if chunk.counts is None else chunk.counts[rows]
        return cls(bound, counts, {name: chunk.column(name)[rows] for name in bound.numbers}, labels, levels)

    def quantiles(self, column: str, shares: Sequence[float]) -> list[DialValue]:
        found = np.quantile(self.numbers[column], shares, weights=self.counts, method="inverted_cdf")
        return list(np.unique(found).tolist())

    def commonest(self, columns: Sequence[str], most: int) -> list[tuple[str, ...]]:
        """Combinations of levels."""
        row_counts: Counter[tuple[str, ...]] = Counter()
        for count, *cell in zip(self.counts.tolist(), *(self.labels[c] for c in columns), strict=True):
            row_counts[tuple(cell)] += count
        return [cell for cell, _ in row_counts.most_common(most)]

    def categories(self, column: str, most: int) -> list[DialValue]:
        """A factor's levels in their order, or the commonest of them."""
        levels = self.levels[column]
        names = list(levels) if len(levels) <= most else [cell[0] for cell in self.commonest([column], most)]
        return [*in_order(names, self.bound.labels[column])]

    def typical(self, columns: Sequence[str]) -> dict[str, DialValue]:
        """Numbers at their medians, and factors at their commonest combination, which surely occurs."""
        factors = [name for name in columns if name in self.labels]
        cell = dict(zip(factors, self.commonest(factors, 1)[0], strict=True))
        return {name: cell[name] if name in cell else self.quantiles(name, [0.5])[0] for name in columns}

    def places(self, column: str, values: Sequence[DialValue], chunk: Chunk) -> Indices:
        """Which of the values each row has, with -1 for none; or, for numbers, is nearest to."""
        if column in self.labels:
            place, labels = {value: j for j, value in enumerate(values)}, chunk.labels(column)
            return np.array([*(place.get(name, -1) for name in level_names(labels)), -1])[labels.codes]
        numbers = np.array(values)
        return np.searchsorted((numbers[1:] + numbers[:-1]) / 2, chunk.column(column))


_once = once_each(Sample.drawn_from)
