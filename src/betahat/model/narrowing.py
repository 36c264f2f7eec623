"""The first pass of one model, taken from that of a wider one on the same rows."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from betahat.caching import cached_property
from betahat.columns.bound_formula import BoundFormula
from betahat.columns.design import Design
from betahat.columns.raw_columns import RESPONSE, Key, RawColumns
from betahat.core.arrays import Floats
from betahat.core.block import CONSTANT
from betahat.core.codes import level_table
from betahat.formula.tree import union_of
from betahat.frame.derived import EffectValues
from betahat.frame.model_frame import ModelFrame
from betahat.model.least_squares import Totals


def widest(bounds: Sequence[BoundFormula]) -> BoundFormula:
    """With the terms of them all, among which stand the responses after the first."""
    formula = union_of([bound.formula for bound in bounds])
    first, *others = formula.responses
    terms = sorted(dict.fromkeys([*formula.terms, *((response,) for response in others)]), key=len)
    return replace(
        bounds[0],
        formula=replace(formula, responses=(first,), terms=tuple(terms)),
        numbers={name: field for bound in bounds for name, field in bound.numbers.items()},
        labels={name: field for bound in bounds for name, field in bound.labels.items()},
    )


def with_facts(bound: BoundFormula, wide: BoundFormula) -> BoundFormula:
    """With what the wide formula has learned from the rows."""
    return replace(bound, frozen={call: wide.frozen[call] for call in bound.calls() if call in wide.frozen})


def narrowed_totals(totals: Totals, wide: BoundFormula, own: RawColumns) -> Totals:
    (gram, counts), bound, terms = totals, own.bound, wide.formula.terms
    places = {terms.index(term): t for t, term in enumerate(bound.formula.terms)}
    found: dict[Hashable, int] = {CONSTANT: 0}
    for place, key in enumerate(gram.keys[1:], 1):
        if (t := places.get(cast(Key, key)[0])) is not None:
            found[t, *cast(Key, key)[1:]] = place
    response = bound.formula.responses
    found[RESPONSE] = gram.places[
        RESPONSE if response == wide.formula.responses else (terms.index(response), 0, ())
    ]
    keys = list(dict.fromkeys([*own.keys, *found]))
    ranges = counts.ranges[list(map(list(wide.numbers).index, bound.numbers))]
    levels = {factor.label: counts.levels[factor.label] for factor in bound.factors}
    return Totals(
        gram.pick([found[key] for key in keys], keys), replace(counts, ranges=ranges, levels=levels)
    )


def columns_among(wide: Design, own: Design) -> list[int] | None:
    """Where its columns and its response stand in the wide design.

    None if a term is coded otherwise there.
    """
    spans = {term.sides: term.columns for term in wide.terms}
    if any(term.sides not in spans for term in own.terms):
        return None
    response = own.bound.formula.responses
    y = (
        [wide.width]
        if response == wide.bound.formula.responses
        else next(t.columns for t in wide.terms if t.variables == response)
    )
    return [*(j for term in own.terms for j in spans[term.sides]), *y]


@dataclass
class PickedLayers(Sequence[EffectValues]):
    """Some columns of the wide model's effects. Most fits never ask for them, so they are copied late."""

    wide: Sequence[EffectValues]
    columns: Sequence[int]

    @cached_property
    def _layers(self) -> list[EffectValues]:
        return [own._replace(table=_columns_of(own.table, self.columns)) for own in self.wide]

    def __len__(self) -> int:
        return len(self.wide)

    def __getitem__(self, place: Any) -> Any:
        return self._layers[place]


def _columns_of(table: Floats, columns: Sequence[int]) -> Floats:
    picked = level_table(len(table), len(columns))
    np.take(table, np.resize(columns, picked.shape[1]), axis=1, out=picked, mode="clip")
    picked[:, len(columns) :] = 0
    return picked


def narrowed_frame(wide: ModelFrame, own: RawColumns) -> ModelFrame:
    """It has no stamp of its own, so the wide one watches for a change in the rows."""
    return replace(wide.unchecked(), raw_columns=own, guard=wide)
