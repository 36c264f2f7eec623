"""A design without a response: factored once, and held as the rows of Q."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from betahat.columns.bound_formula import BoundFormula, holds_numbers
from betahat.columns.groups import Keys, join_keys
from betahat.core.arrays import Floats, Indices
from betahat.core.doubled import doubled
from betahat.core.fixed_effects.demeaner import Demeaner
from betahat.covariance.kind import CovarianceKind
from betahat.errors import FormulaError, LimitError, counted
from betahat.formula import parse
from betahat.formula.tree import Constant, Formula, Variable
from betahat.frame.chunk import Chunk
from betahat.frame.model_frame import rebinding
from betahat.model.demeaning import absorb
from betahat.model.fitting import frame_of
from betahat.model.least_squares import design_for, learn, read, solve_design
from betahat.model.model import Model
from betahat.planning.joint_distribution import MOST_VALUES
from betahat.sources import Source


def predictors_only(text: str, source: Source, exclude: Sequence[str] = ()) -> Formula:
    """A formula whose response, if it names one, is yet to be measured: it is only a label."""
    named = text.partition("~")[0].strip().strip("`") if isinstance(text, str) and "~" in text else ""
    names = [*source.names, named] if named and named not in source.names else source.names
    formula = parse(text, names, [*exclude, *source.index_names], partial(holds_numbers, source))
    if len(formula.responses) > 1:
        raise FormulaError('The formula has several responses. Leave them out, as in "~ x + z".')
    if not formula.terms and not formula.intercept:
        raise FormulaError('The formula has no columns. Name some, as in "~ x + z".')
    label = formula.responses[0].label if formula.responses else "the response"
    return replace(formula, responses=(Variable(label, Constant(0.0)),))


def factored(bind: Callable[[], BoundFormula], source: Source) -> Model:
    """The solve of a response of zeros, which gives the rank and the root as any fit of these rows would."""

    def solved() -> Model:
        frame = frame_of(bound := bind(), source, None)
        if bound.formula.effects:
            return absorb(frame, measured=False).model(None, measured=False)
        totals, rows = read(learn(frame))
        return solve_design(design_for(rows.raw_columns, totals), totals, rows)

    return rebinding(solved)


@dataclass(frozen=True)
class FixedDesign:
    """One entry for each observation: the kept rows, each as often as its count."""

    model: Model
    size: int  # the rows of the data, dropped ones included
    places: Indices  # the row of the data
    q: Floats
    root_weight: Floats
    offset: Floats
    keys: dict[str, Keys]  # of the columns that the covariance groups or orders by
    demean: Demeaner | None

    @classmethod
    def of(cls, model: Model, kind: CovarianceKind) -> FixedDesign:
        frame = model.need_rows("A simulation").local("A simulation").watching(kind.groups, kind.orders)
        if model.nobs * model.solution.rank > MOST_VALUES:
            raise LimitError(
                f"A simulation holds its design in memory, up to {MOST_VALUES:,} values, and this one has "
                f"{counted(model.nobs, 'row')} of {counted(model.solution.rank, 'column')}. Use fewer rows."
            )
        places, q, root_weight, offset, *keys = join_keys(frame.collect(partial(_observations, kind)))
        own = iter(keys)
        named: dict[str, Keys] = {name: (next(own),) for name in kind.groups}
        named |= {name: (next(own), next(own)) for name in kind.orders}
        demean = model.effects.demeaner(places, root_weight)
        return cls(model, model.row_counts.read, places, q, root_weight, offset, named, demean)

    def less_effects(self, weighted: Floats) -> Floats:
        """Each row holds a weighted value for each observation."""
        return weighted if self.demean is None else self.demean(weighted)

    def leverage(self) -> Floats:
        return self.model.by_row("A simulation", lambda chunk: chunk.leverage)[self.places]

    def column(self, j: int) -> Floats:
        """One of the model's columns."""
        form = self.model.projection.forms(doubled(np.eye(j + 1, 1, -j)), exact=False)
        return self.model.by_row("A simulation", lambda chunk: form.values(chunk.raw)[0])[self.places]


def _observations(kind: CovarianceKind, chunk: Chunk) -> Keys:
    q, kept = chunk.q, np.flatnonzero(chunk.keep)
    copies = np.arange(len(kept)).repeat(1 if chunk.counts is None else chunk.counts[kept].astype(np.int64))
    rows = kept[copies]
    root_weight = np.ones(len(rows)) if chunk.precision is None else np.sqrt(chunk.precision[rows])
    offset = np.zeros(len(rows)) if chunk.offset is None else chunk.offset[rows]
    keys = (own[copies] for own in chunk.keys(kind.groups, kind.orders))
    return chunk.start + rows, q.T[rows] * root_weight[:, None], root_weight, offset, *keys
