"""The fitted response along one column of the data, and the rows as they would lie on that picture."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from betahat.caching import cached_property
from betahat.columns.raw_columns import RawColumns
from betahat.core.arrays import Flags, Floats, Indices
from betahat.core.doubled import doubled
from betahat.covariance.covariance import Covariance
from betahat.errors import RequestError, listing, suggest
from betahat.formula import columns_of
from betahat.formula.tree import Call, Column
from betahat.frame.chunk import Chunk
from betahat.frame.cloud import MOST_GROUPS, MOST_POINTS, Cloud, Points, clouds
from betahat.frame.derived import Derived
from betahat.frame.given_rows import Given, GivenRows, picked
from betahat.inference.estimates import Estimates
from betahat.inference.lookup import find_term
from betahat.model.model import Model
from betahat.prediction.grid import DialValue
from betahat.prediction.predictor import Predictor
from betahat.prediction.sample import Sample, predictors_of

_MOST_CATEGORIES = 24


class Curve(NamedTuple):
    """NaN where the data does not determine a value."""

    fitted: Floats
    confidence: tuple[Floats, Floats]
    prediction: tuple[Floats, Floats] | None


@dataclass(frozen=True)
class Section:
    """A cut through the fitted surface along `across`, one for each value of `by`.

    A surface without a single height is shown `relative` to that at a `base` value.
    """

    model: Model
    covariance: Covariance
    sample: Sample
    across: str
    categories: Sequence[DialValue]  # none where `across` takes any number
    by: str | None
    groups: Sequence[DialValue]
    held: Mapping[str, DialValue]
    relative: bool

    @classmethod
    def of(cls, model: Model, covariance: Covariance, names: Sequence[str], *, relative: bool) -> Section:
        sample = Sample.of(model, "The fit plot")
        across, by = _chosen(model, sample, names, relative)
        categories: list[DialValue] = []
        if across in sample.labels:
            categories = sample.categories(across, _MOST_CATEGORIES)
        elif (
            len(ends := sorted(set(range_of(model, across)))) == 2
            and np.isin(sample.numbers[across], ends).all()
        ):
            categories = [*ends]
        groups = [] if by is None else _groups(sample, by)
        others = [name for name in {**sample.numbers, **sample.labels} if name not in (across, by)]
        return cls(
            model, covariance, sample, across, categories, by, groups, sample.typical(others), relative
        )

    @cached_property
    def base(self) -> DialValue:
        return self.sample.typical([self.across])[self.across]

    @cached_property
    def logarithmic(self) -> bool:
        """Whether `across` enters through its logarithm alone."""
        uses = [v.expression for term in self.model.design.terms for v in term.variables]
        return not self.categories and all(
            isinstance(use, Call)
            and use.function in ("log", "log2", "log10")
            and use.argument == Column(self.across)
            for use in uses
            if self.across in columns_of(use)
        )

    def grid(self, low: float, high: float, group: int) -> Floats:
        """Where to evaluate a curve. A factor that is computed from the column has only some levels."""
        if any(self.across in columns_of(factor.expression) for factor in self.sample.bound.factors):
            seen = np.array(self.sample.quantiles(self.across, np.linspace(0, 1, 200).tolist()))
            x: Floats = seen[(seen >= low) & (seen <= high)]
        else:
            x = (np.geomspace if self.logarithmic else np.linspace)(low, high, 200)
        return x[np.isfinite(self._heights(self._rows(x, np.full(len(x), group))))] if len(x) else x

    @cached_property
    def _raw_columns(self) -> RawColumns:
        return RawColumns(predictors_of(self.model))

    def _rows(self, x: Floats, group: Indices) -> Chunk:
        given: dict[str, Given] = {**self.held, self.across: x}
        if self.categories:
            given[self.across] = picked(self.categories, x.astype(np.int64))
        if self.by is not None:
            given[self.by] = picked(self.groups, group)
        return Chunk(self._raw_columns, GivenRows(len(x), given), Derived(projection=self.model.projection))

    def _heights(self, rows: Chunk) -> Floats:
        return rows.fitted - rows.at({self.across: self.base}).fitted if self.relative else rows.fitted

    def cloud(self, known: Flags, shift: Callable[[Floats], Floats]) -> Cloud:
        """Each row's residual on top of its curve, where that is `known`.

        A category's groups `shift` apart.
        """

        def work(chunk: Chunk) -> list[Points]:
            group = np.zeros(chunk.size, np.int64)
            if self.by is not None:
                group = self.sample.places(self.by, self.groups, chunk)
            if self.categories:
                place = self.sample.places(self.across, self.categories, chunk)
                shown, x = (place >= 0) & known[group, place], place.astype(np.float64)
            else:
                shown, x = known[group, 0], chunk.column(self.across)
            shown &= chunk.keep & (group >= 0)
            y: Floats = np.where(shown, chunk.residual, np.nan)
            if shown.any():
                y[shown] += self._heights(self._rows(x[shown], group[shown]))
            if self.categories:
                x = x + shift(group + np.random.default_rng(chunk.start).uniform(-0.35, 0.1, len(x)))
            elif self.logarithmic:
                x = np.log10(np.where(chunk.keep, x, np.nan))
            return [Points.of(x, y, chunk.weights, group)]

        return clouds(self.model.need_rows("The fit plot"), self.model.row_counts.rows, work)[0]

    def curve(self, x: Floats, group: int, level: float) -> Curve:
        if not len(x):
            return Curve(x, (x, x), None)
        model, rows = self.model, self._rows(x, np.full(len(x), group))
        if self.relative:
            columns = model.projection.forms(doubled(np.eye(model.design.width)))
            contrasts = rows.evaluate(columns) - rows.at({self.across: self.base}).evaluate(columns)
            found = Estimates.of(model, self.covariance, contrasts)
            found = replace(found, values=np.where(np.isnan(found.values), np.nan, self._heights(rows)))
            return Curve(found.values, found.interval(level), None)
        mean = Predictor(model, self.covariance, "confidence", level).at(rows, None)
        new = Predictor(model, self.covariance, "prediction", level).at(rows, model.design.bound.weights)
        return Curve(mean["fitted"], (mean["low"], mean["high"]), (new["low"], new["high"]))


def range_of(model: Model, column: str) -> tuple[float, float]:
    low, high = model.row_counts.ranges[list(model.design.bound.numbers).index(column)].tolist()
    return low, high


def data_columns(model: Model) -> list[str]:
    """The columns of the data that the terms read, those of numbers first."""
    names = dict.fromkeys(name for term in model.design.terms for name in term.reads)
    labels = predictors_of(model).labels
    return sorted(names, key=lambda name: name in labels)


def _chosen(model: Model, sample: Sample, names: Sequence[str], relative: bool) -> tuple[str, str | None]:
    known = data_columns(model)
    asked: list[str] = []
    for name in names:
        term = (
            model.design.term_of(model.names.index(name)) if name in model.names else find_term(model, name)
        )
        if name not in known and term is None:
            raise RequestError(f"The model has no predictor {name!r}. {suggest(name, known)}")
        asked += [name] if name in known or term is None else sorted(term.reads, key=known.index)[:2]
    if len(asked := list(dict.fromkeys(asked))) > 2:
        raise RequestError(
            f"The fit plot shows one or two columns, and not {listing(asked)}. Choose from them."
        )
    live = (term for term in model.design.terms if model.solution.kept[term.columns].any())
    across = (asked or sorted({name for term in live for name in term.reads}, key=known.index) or known)[0]
    return across, asked[1] if len(asked) == 2 else _partner(model, sample, across, relative)


def _partner(model: Model, sample: Sample, across: str, relative: bool) -> str | None:
    """A column that changes the slope, or else a small factor that shifts the curve."""
    small = [name for name, levels in sample.levels.items() if 1 < len(levels) <= MOST_GROUPS]
    terms = [columns for term in model.design.terms if across in (columns := term.reads)]
    crossed = sorted((name for term in terms for name in term), key=lambda name: name not in small)
    # Parallel curves are worth their clutter where they are few, and the points can take their colours.
    parallel = model.solution.kept.all() and not relative and model.row_counts.rows <= MOST_POINTS
    shifts = [
        name for name in small if parallel and across not in sample.labels and len(sample.levels[name]) <= 3
    ]
    return next((name for name in (*crossed, *shifts) if name != across), None)


def _groups(sample: Sample, by: str) -> list[DialValue]:
    if by in sample.labels:
        return sample.categories(by, MOST_GROUPS)
    if len(values := np.unique(sample.numbers[by])) <= 4:
        return list(values.tolist())
    return sample.quantiles(by, [0.1, 0.5, 0.9])
